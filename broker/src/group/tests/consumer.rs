use std::time::Duration;

use spliceway_protocol::ErrorCode;
use spliceway_protocol::messages::ConsumerGroupHeartbeatRequest as Request;

use super::requests::{GROUP, consumer_beat, consumer_join};
use super::stage::{REBALANCE, SESSION, Stage};

const SECOND: Duration = Duration::from_secs(1);

/// `a` has all four partitions at epoch 2, and has been told to give two to `b`, at epoch 3.
fn handing_over() -> Stage {
    let mut stage = Stage::new();
    assert_eq!(stage.beat(consumer_join("a")), Ok((2, Some(vec![0, 1, 2, 3]))));
    assert_eq!(stage.beat(consumer_join("b")), Ok((3, Some(vec![]))));
    assert_eq!(stage.beat(consumer_beat("a", 2)), Ok((2, Some(vec![0, 1]))));
    stage
}

#[test]
fn a_partition_moves_only_once_its_owner_has_let_go() {
    let mut stage = handing_over();
    stage.fail_over();
    assert_eq!(stage.owning("a", 2, &[0, 1, 2]), Ok((2, None)));
    assert_eq!(stage.beat(consumer_beat("b", 3)), Ok((3, None)));
    assert_eq!(stage.state(), "consumer Reconciling");
    assert_eq!(stage.owning("a", 2, &[0, 1]), Ok((3, None)));
    assert_eq!(stage.beat(consumer_beat("b", 3)), Ok((3, Some(vec![2, 3]))));
    assert_eq!(stage.state(), "consumer Stable");
}

#[test]
fn a_member_that_does_not_let_go_is_removed() {
    let mut stage = handing_over();
    for _ in 0..REBALANCE.as_secs() {
        assert_eq!(stage.beat(consumer_beat("a", 2)), Ok((2, None)));
        assert_eq!(stage.beat(consumer_beat("b", 3)), Ok((3, None)));
        stage.advance(SECOND);
    }
    assert_eq!(stage.beat(consumer_beat("a", 2)), Err(ErrorCode::UNKNOWN_MEMBER_ID));
    assert_eq!(stage.beat(consumer_beat("b", 3)), Ok((4, Some(vec![0, 1, 2, 3]))));
}

#[test]
fn only_a_member_that_missed_one_answer_may_use_its_old_epoch() {
    let mut stage = handing_over();
    stage.owning("a", 2, &[0, 1]).unwrap();
    let records = stage.flush();
    for (epoch, owned) in [(1, &[0][..]), (4, &[0]), (2, &[0, 2])] {
        assert_eq!(stage.owning("a", epoch, owned), Err(ErrorCode::FENCED_MEMBER_EPOCH));
    }
    assert_eq!(stage.owning("a", 2, &[0, 1]), Ok((3, None)));
    assert_eq!(stage.flush(), records);
}

#[test]
fn a_late_commit_counts_only_for_partitions_held_since_its_epoch() {
    let mut stage = handing_over();
    stage.owning("a", 2, &[0, 1]).unwrap();
    stage.beat(consumer_beat("b", 3)).unwrap();
    stage.fail_over();
    assert_eq!(stage.commit(("a", 2), "orders", 0, 7), ErrorCode::NONE);
    for (member, partition) in [(("a", 2), 2), (("a", 1), 0), (("a", 4), 0), (("b", 2), 2)] {
        assert_eq!(stage.commit(member, "orders", partition, 9), ErrorCode::STALE_MEMBER_EPOCH);
    }
    assert_eq!(stage.offsets(), [7]);
}

#[test]
fn a_regular_expression_follows_the_topics() {
    let matching = |regex: &str| Request {
        subscribed_topic_names: None,
        subscribed_topic_regex: Some(regex.into()),
        ..consumer_join("a")
    };
    let mut stage = Stage::new();
    assert_eq!(stage.beat(matching("eu(")), Err(ErrorCode::INVALID_REGULAR_EXPRESSION));
    assert_eq!(stage.state(), "none");
    assert_eq!(stage.beat(matching("eu-.*")), Ok((2, Some(vec![]))));
    stage.set_topic("eu-orders", 1);
    assert_eq!(stage.beat(consumer_beat("a", 2)), Ok((3, Some(vec![0]))));
    stage.set_topic("not-eu-orders", 1);
    stage.fail_over();
    assert_eq!(stage.beat(consumer_beat("a", 3)), Ok((3, None)));
    stage.set_topic("eu-orders", 2);
    assert_eq!(stage.beat(consumer_beat("a", 3)), Ok((4, Some(vec![0, 1]))));
    stage.remove_topic("eu-orders");
    assert_eq!(stage.beat(consumer_beat("a", 4)), Ok((4, Some(vec![]))));
}

#[test]
fn a_static_member_keeps_its_partitions_while_it_is_away_for_less_than_a_session() {
    let of_instance = |request| Request { instance_id: Some("i".into()), ..request };
    let mut stage = Stage::new();
    let first = stage.beat(of_instance(consumer_join("a")));
    assert_eq!(stage.beat(of_instance(consumer_join("b"))), Err(ErrorCode::UNRELEASED_INSTANCE_ID));
    assert_eq!(stage.beat(of_instance(consumer_join("a"))), first);
    stage.beat(of_instance(consumer_beat("a", -2))).unwrap();
    stage.fail_over();
    assert_eq!(stage.beat(of_instance(consumer_join("b"))), first);
    assert_eq!(stage.beat(of_instance(consumer_beat("a", 2))), Err(ErrorCode::FENCED_INSTANCE_ID));
    stage.beat(of_instance(consumer_beat("b", -2))).unwrap();
    stage.advance(SESSION);
    assert_eq!(stage.state(), "consumer Empty");
}

#[test]
fn members_that_come_in_a_burst_share_one_run_of_the_assignor_that_most_want() {
    let wanting =
        |id, name: &str| Request { server_assignor: Some(name.into()), ..consumer_join(id) };
    let mut stage = Stage::with(|config| config.assignment_interval = SECOND);
    assert_eq!(stage.beat(wanting("a", "sticky")), Err(ErrorCode::UNSUPPORTED_ASSIGNOR));
    for (id, name) in [("a", "uniform"), ("b", "range"), ("c", "range")] {
        assert_eq!(stage.beat(wanting(id, name)).unwrap().0, 2);
    }
    assert_eq!(stage.state(), "consumer Assigning");
    stage.advance(SECOND);
    assert_eq!(stage.beat(consumer_beat("b", 2)), Ok((4, None)));
    assert_eq!(stage.coordinator.describe_consumer(GROUP).unwrap().assignor_name, "range");
}
