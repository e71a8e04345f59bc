use std::sync::Arc;

use spliceway_protocol::ErrorCode;
use spliceway_protocol::messages::{
    ConsumerGroupHeartbeatRequest, JoinGroupRequest, OffsetFetchGroup, OffsetFetchTopic,
};

use super::requests::{GROUP, consumer_join, join_as, join_static};
use super::stage::Stage;
use crate::coordinator::Budget;
use crate::group::limits::{MAX_MEMBERSHIP_BYTES, MAX_PROTOCOLS, MAX_REGEXES};

#[test]
fn a_full_group_takes_only_its_own_members() {
    let mut stage = Stage::with(|config| config.max_classic_members = 1);
    stage.lone_member(join_static("i"));
    assert_eq!(stage.join(9, join_as("")).error_code, ErrorCode::GROUP_MAX_SIZE_REACHED);
    assert_eq!(stage.join(9, join_static("i")).error_code, ErrorCode::NONE);

    let mut stage = Stage::with(|config| config.max_consumer_members = 1);
    let first = stage.beat(consumer_join("a"));
    assert_eq!(stage.beat(consumer_join("b")), Err(ErrorCode::GROUP_MAX_SIZE_REACHED));
    assert_eq!(stage.beat(consumer_join("a")), first);
}

#[test]
fn oversized_members_and_assignments_change_nothing() {
    let mut stage = Stage::new();
    let huge = bytes::Bytes::from(vec![0; MAX_MEMBERSHIP_BYTES]);
    let mut request = join_as("");
    request.protocols[0].metadata = huge.clone();
    assert_eq!(stage.join(3, request).error_code, ErrorCode::GROUP_MAX_SIZE_REACHED);
    let protocols = vec![join_as("").protocols.remove(0); MAX_PROTOCOLS + 1];
    let response = stage.join(3, JoinGroupRequest { protocols, ..join_as("") });
    assert_eq!(response.error_code, ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
    assert_eq!(stage.state(), "none");

    let member = stage.join(3, join_as(""));
    assert_eq!(
        stage.sync(&member, &[(&member.member_id, huge)]),
        Err(ErrorCode::UNKNOWN_SERVER_ERROR)
    );
    assert_eq!((stage.state().as_str(), stage.flush()), ("classic CompletingRebalance", 0));
}

#[test]
fn a_group_has_a_limited_number_of_regular_expressions() {
    let mut stage = Stage::with(|config| config.max_consumer_members = usize::MAX);
    let mut join = |member: usize, regex: usize| {
        let subscribed_topic_regex = Some(format!("t{regex}"));
        stage
            .beat(ConsumerGroupHeartbeatRequest {
                subscribed_topic_regex,
                ..consumer_join(&member.to_string())
            })
            .err()
    };
    (0..MAX_REGEXES).for_each(|member| assert_eq!(join(member, member), None));
    assert_eq!(join(MAX_REGEXES, MAX_REGEXES), Some(ErrorCode::INVALID_REGULAR_EXPRESSION));
    assert_eq!(join(MAX_REGEXES, 0), None);
}

#[test]
fn oversized_commits_change_nothing() {
    let mut stage = Stage::with(|config| config.max_commit_bytes = 1000);
    let cases = [
        (4097, ErrorCode::OFFSET_METADATA_TOO_LARGE),
        (1000, ErrorCode::INVALID_COMMIT_OFFSET_SIZE),
    ];
    for (length, error) in cases {
        let mut commit = stage.new_commit(("", -1), "orders", 0, 1);
        commit.offsets[0].metadata = "x".repeat(length);
        assert_eq!(stage.send_commit(commit), error);
    }
    assert_eq!((stage.state().as_str(), stage.flush()), ("none", 0));
}

#[test]
fn without_memory_nothing_grows_and_what_exists_keeps_working() {
    let mut stage = Stage::with(|config| config.budget = Arc::new(Budget::new(20_000)));
    stage.set_topic("orders", 1000);
    let member = stage.lone_member(join_as(""));
    let me = (member.member_id.as_str(), 1);
    let refused =
        (0..1000).map(|at| stage.commit(me, "orders", at, 1)).find(|error| error.is_error());
    assert_eq!(refused, Some(ErrorCode::INVALID_COMMIT_OFFSET_SIZE));
    let mut newcomer = join_as("");
    newcomer.protocols[0].metadata = vec![0; 2000].into();
    assert_eq!(stage.join(3, newcomer).error_code, ErrorCode::GROUP_MAX_SIZE_REACHED);
    assert_eq!(stage.commit(me, "orders", 0, 2), ErrorCode::NONE);
    assert_eq!(stage.join(3, join_as(me.0)).generation_id, 2);

    stage.leave(me.0);
    stage.coordinator.delete(stage.now(), GROUP).unwrap();
    assert_eq!(stage.config.budget.used(), 0);
}

#[test]
fn an_offset_is_sent_once_however_often_it_is_asked_for() {
    let mut stage = Stage::new();
    stage.commit(("", -1), "orders", 0, 1);
    let topic =
        OffsetFetchTopic { name: "orders".into(), partition_indexes: vec![0; 9], ..<_>::default() };
    let request =
        OffsetFetchGroup { group_id: GROUP.into(), topics: Some(vec![topic; 2]), ..<_>::default() };
    let topics = stage.coordinator.fetch_offsets(&request, false, false).unwrap();
    assert_eq!(topics.iter().map(|topic| topic.partitions.len()).sum::<usize>(), 1);
}

#[test]
fn a_protocol_that_is_offered_twice_counts_for_one_member() {
    let mut stage = Stage::new();
    let mut twice = join_as("");
    twice.protocols.push(twice.protocols[0].clone());
    let first = stage.lone_member(twice);
    stage.send_join(3, join_as(""));
    assert_eq!(stage.heartbeat(&first), ErrorCode::REBALANCE_IN_PROGRESS);
}

#[test]
fn topics_that_come_later_cannot_grow_a_group_without_bound() {
    const LIMIT: usize = 20_000;
    let by_regex = |member: &str| ConsumerGroupHeartbeatRequest {
        subscribed_topic_regex: Some("later.*".into()),
        ..consumer_join(member)
    };
    for (topics, partitions) in [(1, 10_000), (1000, 1)] {
        let mut stage = Stage::with(|config| config.budget = Arc::new(Budget::new(LIMIT)));
        stage.beat(by_regex("a")).unwrap();
        let names = Vec::from_iter((0..topics).map(|number| format!("later-{number}")));
        names.iter().for_each(|name| stage.set_topic(name, partitions));
        stage.beat(by_regex("a")).unwrap();
        assert!(stage.config.budget.used() <= 2 * LIMIT);

        names.iter().for_each(|name| stage.remove_topic(name));
        stage.beat(by_regex("a")).unwrap();
        assert_eq!(stage.state(), "consumer Stable");
    }
}
