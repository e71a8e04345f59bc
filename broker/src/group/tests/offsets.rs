use spliceway_protocol::ErrorCode;

use super::requests::{GROUP, consumer_beat, consumer_join, join_as};
use super::stage::{RETENTION, RETENTION_CHECK, SESSION, Stage};
use crate::coordinator::Machine;
use crate::group::Commit;

const NO_MEMBER: (&str, i32) = ("", -1);

/// Commits to `orders`, which the member reads, and to another topic, and then only beats.
fn outlast_retention(stage: &mut Stage, member: (&str, i32), mut beat: impl FnMut(&mut Stage)) {
    stage.set_topic("refunds", 1);
    assert_eq!(stage.commit(member, "orders", 0, 1), ErrorCode::NONE);
    assert_eq!(stage.commit(member, "refunds", 0, 2), ErrorCode::NONE);
    while stage.elapsed < 2 * RETENTION {
        beat(stage);
        stage.advance(SESSION / 2);
    }
    assert_eq!(stage.offsets(), [1]);

    stage.advance(RETENTION / 2);
    stage.fail_over();
    stage.advance(RETENTION / 2);
    assert_eq!(stage.offsets(), [1]);
    stage.advance(SESSION + RETENTION_CHECK);
    assert_eq!(stage.state(), "none");
    let end = stage.flush();
    stage.compact(end, false);
    assert_eq!(stage.log, []);
}

#[test]
fn offsets_of_a_live_classic_group_stay_and_the_clock_starts_when_it_empties() {
    let mut stage = Stage::new();
    let member = stage.lone_member(join_as(""));
    outlast_retention(&mut stage, (&member.member_id, 1), |stage| _ = stage.heartbeat(&member));
}

#[test]
fn offsets_of_a_live_consumer_group_stay_and_the_clock_starts_when_it_empties() {
    let mut stage = Stage::new();
    stage.beat(consumer_join("a")).unwrap();
    outlast_retention(&mut stage, ("a", 2), |stage| _ = stage.beat(consumer_beat("a", 2)));
}

#[test]
fn offsets_without_members_expire_one_by_one() {
    let mut stage = Stage::new();
    stage.commit(NO_MEMBER, "orders", 0, 1);
    let brief = Commit { retention_ms: Some(1), ..stage.new_commit(NO_MEMBER, "orders", 1, 2) };
    stage.send_commit(brief);
    stage.fail_over();
    stage.advance(RETENTION / 2);
    stage.commit(NO_MEMBER, "orders", 2, 3);
    assert_eq!(stage.offsets(), [1, 3]);
    stage.advance(RETENTION / 2 + RETENTION_CHECK);
    assert_eq!(stage.offsets(), [3]);
}

#[test]
fn offsets_go_with_their_topic_even_if_the_coordinator_fails_meanwhile() {
    let mut stage = Stage::new();
    stage.commit(NO_MEMBER, "orders", 0, 1);
    stage.flush();
    stage.remove_topic("orders");
    stage.set_topic("orders", 4);
    assert_eq!(stage.offsets(), [0; 0]);
    stage.reload();
    let end = stage.flush();
    stage.compact(end, false);
    assert_eq!(stage.log, []);
}

#[test]
fn nothing_that_a_member_uses_can_be_deleted_or_overwritten_from_outside() {
    let mut stage = Stage::new();
    stage.set_topic("refunds", 1);
    stage.commit(NO_MEMBER, "orders", 0, 1);
    stage.commit(NO_MEMBER, "refunds", 0, 2);
    let member = stage.lone_member(join_as(""));
    assert_eq!(stage.commit(NO_MEMBER, "orders", 0, 9), ErrorCode::UNKNOWN_MEMBER_ID);
    assert_eq!(stage.coordinator.delete(stage.now(), GROUP), Err(ErrorCode::NON_EMPTY_GROUP));
    let both = vec![("orders".into(), 0), ("refunds".into(), 0)];
    let errors = stage.coordinator.delete_offsets(stage.now(), GROUP, both);
    assert_eq!(errors, Ok(vec![ErrorCode::GROUP_SUBSCRIBED_TO_TOPIC, ErrorCode::NONE]));
    assert_eq!(stage.offsets(), [1]);

    stage.leave(&member.member_id);
    assert_eq!(stage.coordinator.delete(stage.now(), GROUP), Ok(()));
    let (_, end) = stage.coordinator.take_batches().pop().unwrap();
    assert_eq!(stage.coordinator.written(GROUP), end);
    assert_eq!(stage.coordinator.delete(stage.now(), GROUP), Err(ErrorCode::GROUP_ID_NOT_FOUND));
}
