use std::time::Duration;

use spliceway_protocol::ErrorCode;
use spliceway_protocol::messages::{JoinGroupRequest, JoinGroupResponse, JoinProtocol};

use super::requests::{assignment, join_as, join_static, subscription};
use super::stage::{REBALANCE, RETENTION_CHECK, SESSION, Stage};
use crate::coordinator::Machine;
use crate::group::Reply;

const SECOND: Duration = Duration::from_secs(1);

#[test]
fn a_lone_member_is_answered_at_once_and_its_assignment_waits_for_the_log() {
    let mut stage = Stage::new();
    let invited = stage.join(9, join_as(""));
    assert_eq!(invited.error_code, ErrorCode::MEMBER_ID_REQUIRED);
    let member = stage.join(9, join_as(&invited.member_id));
    assert_eq!((member.generation_id, &member.leader), (1, &invited.member_id));
    assert!(!stage.coordinator.has_batches());

    stage.send_sync(&member, &[(&member.member_id, assignment(&[0]))]);
    let [(needed, ..)] = stage.coordinator.take_replies().try_into().unwrap();
    let [(_, reached)] = stage.coordinator.take_batches().try_into().unwrap();
    assert_eq!(needed, reached);
}

#[test]
fn the_first_rebalance_waits_as_long_as_members_keep_coming() {
    let mut stage = Stage::with(|config| config.initial_rebalance_delay = 3 * SECOND);
    stage.send_join(3, join_as(""));
    stage.advance(2 * SECOND);
    stage.send_join(3, join_as(""));
    stage.advance(3 * SECOND);
    assert_eq!(stage.joined(), []);
    stage.advance(SECOND);
    assert_eq!(stage.joined().iter().map(|join| join.members.len()).collect::<Vec<_>>(), [2, 0]);
}

#[test]
fn a_member_that_never_uses_its_id_times_out_and_the_group_can_become_empty() {
    let mut stage = Stage::new();
    let member = stage.lone_member(join_as(""));
    assert_eq!(stage.join(9, join_as("")).error_code, ErrorCode::MEMBER_ID_REQUIRED);
    stage.leave(&member.member_id);
    assert_eq!(stage.state(), "classic PreparingRebalance");
    stage.advance(SESSION);
    assert_eq!(stage.state(), "classic Empty");
    stage.advance(RETENTION_CHECK);
    assert_eq!((stage.state().as_str(), stage.coordinator.next_deadline()), ("none", None));
}

#[test]
fn the_join_completes_at_once_when_the_last_awaited_member_leaves() {
    let mut stage = Stage::new();
    let [leader, follower] = stage.pair(join_as(""));
    stage.send_join(3, join_as(&leader.member_id));
    assert_eq!(stage.heartbeat(&follower), ErrorCode::REBALANCE_IN_PROGRESS);
    assert_eq!(stage.leave(&follower.member_id), ErrorCode::NONE);
    assert_eq!(stage.joined()[0].generation_id, leader.generation_id + 1);
}

#[test]
fn a_member_that_beats_but_neither_joins_nor_syncs_is_left_behind() {
    let mut stage = Stage::new();
    let [leader, follower] = stage.pair(join_as(""));
    let beat_until_timeout = |stage: &mut Stage, member| {
        for _ in 0..REBALANCE.as_secs() {
            assert_ne!(stage.heartbeat(member), ErrorCode::UNKNOWN_MEMBER_ID);
            stage.advance(SECOND);
        }
        assert_eq!(stage.heartbeat(member), ErrorCode::UNKNOWN_MEMBER_ID);
    };
    stage.send_join(3, join_as(&leader.member_id));
    beat_until_timeout(&mut stage, &follower);
    let [leader] = stage.joined().try_into().unwrap();
    beat_until_timeout(&mut stage, &leader);
    assert_eq!(stage.state(), "classic Empty");
}

#[test]
fn a_rebalance_turns_away_the_members_that_wait_for_an_assignment() {
    let mut stage = Stage::new();
    let first = stage.lone_member(join_as(""));
    stage.send_join(3, join_as(""));
    stage.send_join(3, join_as(&first.member_id));
    let follower = stage.joined().remove(0);
    stage.send_sync(&follower, &[]);
    stage.send_join(3, join_as(""));
    let [Reply::Sync(response)] = &stage.replies()[..] else { panic!("expected one sync") };
    assert_eq!(response.error_code, ErrorCode::REBALANCE_IN_PROGRESS);
}

#[test]
fn members_vote_among_the_protocols_that_all_offer() {
    let offering = |names: &[&str]| {
        let offer =
            |name: &&str| JoinProtocol { name: (*name).into(), metadata: name.to_string().into() };
        let protocols = names.iter().map(offer).collect();
        JoinGroupRequest { protocol_type: "connect".into(), protocols, ..join_as("") }
    };
    let mut stage = Stage::with(|config| config.initial_rebalance_delay = SECOND);
    for names in [&["a", "b", "c"][..], &["d", "b", "a"], &["c", "b", "a"]] {
        stage.send_join(3, offering(names));
    }
    for stranger in [offering(&["c"]), offering(&[]), join_as("")] {
        assert_eq!(stage.join(3, stranger).error_code, ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
    }
    stage.advance(2 * SECOND);
    let leader = stage.joined().remove(0);
    assert_eq!(leader.protocol_name.as_deref(), Some("b"));
    assert_eq!(
        leader.members.iter().map(|member| &member.metadata[..]).collect::<Vec<_>>(),
        [b"b"; 3]
    );
}

#[test]
fn stale_generations_and_unknown_members_change_nothing() {
    let mut stage = Stage::new();
    let [leader, _] = stage.pair(join_as(""));
    let records = stage.flush();
    let stale = JoinGroupResponse { generation_id: leader.generation_id - 1, ..leader.clone() };
    let unknown = JoinGroupResponse { member_id: "nobody".into(), ..leader };
    for (member, error) in
        [(stale, ErrorCode::ILLEGAL_GENERATION), (unknown, ErrorCode::UNKNOWN_MEMBER_ID)]
    {
        assert_eq!(stage.heartbeat(&member), error);
        assert_eq!(stage.sync(&member, &[]), Err(error));
        assert_eq!(stage.commit((&member.member_id, member.generation_id), "orders", 0, 1), error);
    }
    assert_eq!(stage.join(9, join_as("nobody")).error_code, ErrorCode::UNKNOWN_MEMBER_ID);
    assert_eq!(stage.leave("nobody"), ErrorCode::UNKNOWN_MEMBER_ID);
    assert_eq!((stage.state().as_str(), stage.flush()), ("classic Stable", records));
}

#[test]
fn a_static_member_restarts_without_a_rebalance_and_survives_a_failover() {
    let mut stage = Stage::new();
    let [leader, old] = stage.pair(join_static("i"));
    let new = stage.join(9, join_static("i"));
    assert_eq!(stage.sync(&new, &[]), Ok(assignment(&[2, 3])));
    stage.fail_over();
    assert_eq!(stage.heartbeat_as(&new, Some("i")), ErrorCode::NONE);
    assert_eq!(stage.heartbeat_as(&old, Some("i")), ErrorCode::FENCED_INSTANCE_ID);
    assert_eq!(stage.heartbeat(&leader), ErrorCode::NONE);
}

#[test]
fn a_static_member_that_restarted_during_a_rebalance_is_not_fenced_by_a_failover() {
    let mut stage = Stage::new();
    let [leader, _] = stage.pair(join_static("i"));
    stage.send_join(3, join_as(&leader.member_id));
    let new = stage.join(9, join_static("i"));
    stage.fail_over();
    assert_eq!(stage.heartbeat_as(&new, Some("i")), ErrorCode::ILLEGAL_GENERATION);
    stage.send_join(9, JoinGroupRequest { member_id: new.member_id, ..join_static("i") });
    assert_eq!(stage.join(9, join_as(&leader.member_id)).error_code, ErrorCode::NONE);
}

#[test]
fn a_restarted_static_leader_makes_no_assignment_unless_it_reads_other_topics() {
    let mut stage = Stage::new();
    let first = stage.lone_member(join_static("i"));
    let old_client = stage.join(8, join_static("i"));
    assert_eq!((&old_client.leader, old_client.members.len()), (&first.member_id, 0));
    let new_client = stage.join(9, join_static("i"));
    assert!(new_client.skip_assignment && new_client.leader == new_client.member_id);
    assert_eq!(new_client.generation_id, first.generation_id);

    let mut elsewhere = join_static("i");
    elsewhere.protocols[0].metadata = subscription("refunds", &[]);
    assert_eq!(stage.join(9, elsewhere).generation_id, first.generation_id + 1);
}
