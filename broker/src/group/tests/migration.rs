use bytes::Bytes;
use spliceway_protocol::ErrorCode;
use spliceway_protocol::group::MemberAssignment;
use spliceway_protocol::messages::{ConsumerGroupHeartbeatRequest, JoinGroupRequest};

use super::requests::{
    assignment, consumer_beat, consumer_join, join_as, join_static, subscription,
};
use super::stage::Stage;

fn still_owning(member_id: &str, owned: &[i32]) -> JoinGroupRequest {
    let mut request = join_as(member_id);
    request.protocols[0].metadata = subscription("orders", owned);
    request
}

#[test]
fn a_group_moves_to_the_new_protocol_and_back_with_its_offsets() {
    let mut stage = Stage::new();
    let old = stage.lone_member(join_as(""));
    stage.commit((&old.member_id, 1), "orders", 0, 42);
    assert_eq!(stage.beat(consumer_join("new")), Ok((2, Some(vec![]))));
    stage.fail_over();

    assert_eq!(stage.heartbeat(&old), ErrorCode::REBALANCE_IN_PROGRESS);
    let old = stage.join(9, still_owning(&old.member_id, &[0, 1, 2, 3]));
    assert_eq!((old.generation_id, stage.sync(&old, &[])), (1, Ok(assignment(&[0, 1]))));
    assert_eq!(stage.beat(consumer_beat("new", 2)), Ok((2, None)));
    let old = stage.join(9, still_owning(&old.member_id, &[0, 1]));
    assert_eq!((old.generation_id, stage.sync(&old, &[])), (2, Ok(assignment(&[0, 1]))));
    assert_eq!(stage.beat(consumer_beat("new", 2)), Ok((2, Some(vec![2, 3]))));
    assert_eq!(stage.state(), "consumer Stable");

    // The partitions of the member that left need a rebalance, which a failover must not lose.
    stage.beat(consumer_beat("new", -1)).unwrap();
    stage.fail_over();
    assert_eq!(stage.heartbeat(&old), ErrorCode::REBALANCE_IN_PROGRESS);
    let old = stage.join(9, join_as(&old.member_id));
    assert_eq!((old.generation_id, &old.leader), (3, &old.member_id));
    assert_eq!(stage.offsets(), [42]);
}

#[test]
fn an_upgrade_respects_what_a_cooperative_member_has_yet_to_give_up() {
    let mut stage = Stage::new();
    let old = stage.join(3, still_owning("", &[0, 1, 2, 3]));
    stage.sync(&old, &[(&old.member_id, assignment(&[0, 1]))]).unwrap();
    assert_eq!(stage.beat(consumer_join("new")), Ok((2, Some(vec![]))));
    stage.join(9, still_owning(&old.member_id, &[0, 1]));
    assert_eq!(stage.beat(consumer_beat("new", 2)), Ok((2, Some(vec![2, 3]))));
}

#[test]
fn a_static_member_changes_protocol_in_place() {
    let mut stage = Stage::new();
    stage.lone_member(join_static("i"));
    let request =
        ConsumerGroupHeartbeatRequest { instance_id: Some("i".into()), ..consumer_join("new") };
    assert_eq!(stage.beat(request), Ok((2, Some(vec![0, 1, 2, 3]))));
    let back = stage.join(9, join_static("i"));
    assert_eq!((back.generation_id, stage.sync(&back, &[])), (2, Ok(assignment(&[0, 1, 2, 3]))));
    assert_eq!(stage.state(), "classic Stable");
}

#[test]
fn a_group_that_cannot_be_upgraded_is_left_as_it_is() {
    let custom = MemberAssignment { user_data: Some("state".into()), ..<_>::default() }.to_bytes(3);
    let cases = [
        (false, "consumer", assignment(&[0])),
        (true, "connect", assignment(&[0])),
        (true, "consumer", Bytes::from("?")),
        (true, "consumer", custom),
    ];
    for (may_upgrade, protocol_type, share) in cases {
        let mut stage = Stage::with(|config| config.may_upgrade = may_upgrade);
        let old =
            stage.join(3, JoinGroupRequest { protocol_type: protocol_type.into(), ..join_as("") });
        stage.sync(&old, &[(&old.member_id, share)]).unwrap();
        let records = stage.flush();
        assert_eq!(stage.beat(consumer_join("new")), Err(ErrorCode::GROUP_ID_NOT_FOUND));
        assert_eq!((stage.heartbeat(&old), stage.flush()), (ErrorCode::NONE, records));
    }
}
