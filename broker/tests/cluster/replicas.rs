//! The ISR, the high watermark, and what followers serve.

use spliceway_protocol::ErrorCode;
use spliceway_protocol::messages::*;
use spliceway_protocol::wire::Records;

use crate::harness::{Cluster, Connection, Topic, eventually, eventually_ok, records, requests};
use crate::{await_same_logs, read, segments, steady, write};

const LATEST: i64 = ListOffsetsPartition::LATEST;

fn produce(
    leader: &mut Connection,
    topic: &Topic,
    acks: i16,
    timeout_ms: i32,
) -> ProducedPartition {
    let request = requests::produce(topic, 0, records::batch(["value"]).to_bytes());
    leader
        .ask(&ProduceRequest { acks, timeout_ms, ..request })
        .topics
        .remove(0)
        .partitions
        .remove(0)
}

#[test]
fn followers_hold_the_leaders_bytes_whatever_their_shards() {
    let mut cluster = Cluster::start_with(3, |id, node| node.shards([1, 2, 8][id as usize - 1]));
    let topic = cluster.create_on("t", &[&[2, 3, 1]], &[("segment.bytes", "1000000")]);
    for seed in 0..40 {
        cluster.produce(&topic, 0, &records::batch([records::noise(seed, 1 << (seed % 20))]));
    }
    await_same_logs(&mut cluster, &[1, 2, 3], &topic);
    assert!(segments(&mut cluster, 1, &topic).len() > 1);
}

#[test]
fn a_record_is_neither_acknowledged_nor_shown_until_the_isr_has_it() {
    let mut cluster =
        Cluster::start_with(3, |_, node| node.set("broker.session.timeout.ms", "10min"));
    let topic = cluster.create_on("t", &[&[1, 2, 3]], &[]);
    write(&cluster, &topic, &["first"]);
    cluster.broker(3).pause();
    let mut leader = cluster.connect(1);
    assert_eq!(produce(&mut leader, &topic, 1, 0).base_offset, 1);
    assert_eq!(produce(&mut leader, &topic, -1, 100).error_code, ErrorCode::REQUEST_TIMED_OUT);
    assert_eq!(
        (leader.list_offset(&topic, 0, LATEST), leader.fetch(&topic, 0, 1)),
        (Ok(1), Ok(vec![]))
    );

    let long_poll =
        FetchRequest { max_wait_ms: 600_000, min_bytes: 1, ..requests::fetch(&topic, &[(0, 1)]) };
    let waiting = leader.send(12, &long_poll).unwrap();
    cluster.broker(3).resume();
    assert!(leader.receive(waiting).unwrap().topics[0].partitions[0].high_watermark > 1);
}

#[test]
fn below_the_minimum_isr_nothing_is_committed() {
    let mut cluster = Cluster::start_with(5, steady);
    let topic = cluster.create_on("t", &[&[1, 4, 5]], &[]);
    let resources = vec![DescribeConfigsResource {
        resource_type: ResourceType::TOPIC,
        resource_name: topic.name.clone(),
        configuration_keys: Some(vec!["min.insync.replicas".into()]),
    }];
    let described =
        cluster.connect(2).ask(&DescribeConfigsRequest { resources, ..Default::default() });
    assert_eq!(described.results[0].configs[0].value.as_deref(), Some("2"));

    cluster.broker(5).kill();
    write(&cluster, &topic, &["by two"]);
    cluster.broker(4).kill();
    assert_eq!(cluster.await_isr(&topic, 0, &[1]).offline_replicas, [4, 5]);
    let mut leader = cluster.connect(1);
    assert_eq!(produce(&mut leader, &topic, -1, 1000).error_code, ErrorCode::NOT_ENOUGH_REPLICAS);
    assert_eq!(produce(&mut leader, &topic, 1, 0).error_code, ErrorCode::NONE);
    assert_eq!(read(&cluster, &topic), ["by two"]);

    leader.set_config(&topic, "min.insync.replicas", "1");
    assert_eq!(read(&cluster, &topic), ["by two", "value"]);
}

#[test]
fn a_partition_without_a_leader_gives_no_hint() {
    let mut cluster = Cluster::start(3);
    let topic = cluster.create_on("t", &[&[3]], &[]);
    cluster.broker(3).kill();
    let mut other = cluster.connect(1);
    eventually("it has no leader", || {
        other.partition(&topic, 0).is_some_and(|it| it.leader_id < 0)
    });
    let fetched = &other.ask(&requests::fetch(&topic, &[(0, 0)])).topics[0].partitions[0];
    assert_eq!(fetched.error_code, ErrorCode::NOT_LEADER_OR_FOLLOWER);
    assert_eq!(fetched.current_leader, CurrentLeader::default());
    assert_eq!(produce(&mut other, &topic, -1, 0).current_leader, CurrentLeader::default());
}

#[test]
fn a_client_at_the_wrong_broker_is_told_the_leader_and_cannot_pose_as_a_follower() {
    let cluster = Cluster::start(3);
    let topic = cluster.create_on("t", &[&[1, 2]], &[]);
    for id in [2, 3] {
        let response = cluster.connect(id).ask(&requests::produce(
            &topic,
            0,
            records::batch(["v"]).to_bytes(),
        ));
        let refused = &response.topics[0].partitions[0];
        assert_eq!(
            (refused.error_code, refused.current_leader.leader_id),
            (ErrorCode::NOT_LEADER_OR_FOLLOWER, 1)
        );
        assert_eq!(response.node_endpoints[0].port, i32::from(cluster.address(1).port()));
    }
    let replica_state = ReplicaState { replica_id: 2, replica_epoch: 2 };
    let posing = cluster
        .connect(1)
        .ask(&FetchRequest { replica_state, ..requests::fetch(&topic, &[(0, 0)]) });
    assert_eq!(posing.topics[0].partitions[0].error_code, ErrorCode::NOT_LEADER_OR_FOLLOWER);
}

#[test]
fn a_batch_does_not_overtake_one_that_came_before_its_topic() {
    let cluster = Cluster::start(1);
    let mut broker = cluster.connect(1);
    let (id, early) = (broker.producer_id(), Topic { name: "t".into(), id: Default::default() });
    let mut send = |sequence| {
        let batch = records::idempotent(records::batch(["v"]), id, 0, sequence);
        broker.call(9, &requests::produce(&early, 0, batch.to_bytes())).unwrap().topics[0]
            .partitions[0]
            .error_code
    };
    assert_eq!(send(0), ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
    cluster.create_topic("t", 1, 1, &[]);
    assert_eq!(
        [1, 0, 1].map(send),
        [ErrorCode::NOT_ENOUGH_REPLICAS, ErrorCode::NONE, ErrorCode::NONE]
    );
}

/// Told that they are out of order, librdkafka would send its batches again under a new epoch.
#[test]
fn batches_in_flight_behind_a_refused_one_are_to_be_sent_again() {
    const STORED: ErrorCode = ErrorCode::NONE;
    const AGAIN: ErrorCode = ErrorCode::NOT_ENOUGH_REPLICAS;
    const GAP: ErrorCode = ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER;

    let mut cluster = Cluster::start(3);
    let topic = cluster.create_on("t", &[&[1, 2]], &[("min.insync.replicas", "2")]);
    let (mut leader, mut admin) = (cluster.connect(1), cluster.connect(1));
    let id = leader.producer_id();
    let mut send = |sequence| {
        let batch = records::idempotent(records::batch(["v"]), id, 0, sequence);
        leader.ask(&requests::produce(&topic, 0, batch.to_bytes())).topics[0].partitions[0]
            .error_code
    };
    assert_eq!([0, 2].map(&mut send), [STORED, GAP]);
    cluster.broker(2).kill();
    cluster.await_isr(&topic, 0, &[1]);
    assert_eq!(send(1), AGAIN);
    admin.set_config(&topic, "min.insync.replicas", "1");
    let without_producer = || produce(&mut admin, &topic, -1, 1000).error_code == STORED;
    eventually("the partition to take writes", without_producer);

    assert_eq!([2, 3, 4, 5, 6].map(&mut send), [AGAIN, AGAIN, AGAIN, AGAIN, GAP]);
    assert_eq!([1, 2, 4].map(&mut send), [STORED, STORED, GAP]);
}

#[test]
fn a_consumer_is_sent_to_its_rack_and_served_there() {
    let cluster = Cluster::start_with(3, |id, node| node.set("broker.rack", format!("rack-{id}")));
    let topic = cluster.create_on("t", &[&[1, 2, 3]], &[]);
    write(&cluster, &topic, &["near"]);
    let fetch = |id, rack: &str| {
        let request = FetchRequest {
            rack_id: rack.into(),
            max_wait_ms: 30_000,
            min_bytes: 1,
            ..requests::fetch(&topic, &[(0, 0)])
        };
        let fetched = cluster.connect(id).ask(&request).topics.remove(0).partitions.remove(0);
        (
            fetched.preferred_read_replica,
            records::split(fetched.records.map(Records::into_bytes).unwrap()).len(),
        )
    };
    assert_eq!(fetch(1, "rack-3"), (3, 0));
    assert_eq!([fetch(3, "rack-3"), fetch(1, "rack-1"), fetch(1, "elsewhere")], [(-1, 1); 3]);

    let too_old = cluster.connect(3).call(10, &requests::fetch(&topic, &[(0, 0)])).unwrap();
    assert_eq!(too_old.topics[0].partitions[0].error_code, ErrorCode::NOT_LEADER_OR_FOLLOWER);
}

#[test]
fn deleted_records_stay_deleted_on_every_replica() {
    let mut cluster = Cluster::start_with(3, steady);
    let topic = cluster.create_on("t", &[&[1, 2, 3]], &[]);
    write(&cluster, &topic, &["a"]);
    cluster.broker(3).terminate();
    cluster.produce(&topic, 0, &records::batch(["b", "c", "d"]));
    assert_eq!(cluster.connect_leader(&topic, 0).delete_records(&topic, 0, 3), Ok(3));
    assert_eq!(cluster.connect(2).fetch(&topic, 0, 2), Err(ErrorCode::OFFSET_OUT_OF_RANGE));

    // Its log ends before the leader's starts, which is inside a batch.
    cluster.restart(&[3]);
    cluster.await_isr(&topic, 0, &[1, 2, 3]);
    eventually("the follower's start moves", || {
        cluster.connect(3).fetch(&topic, 0, 2) == Err(ErrorCode::OFFSET_OUT_OF_RANGE)
    });
    assert_eq!(records::records_of(&cluster.connect(3).fetch(&topic, 0, 3).unwrap()[0]).len(), 3);
    cluster.broker(1).kill();
    assert_eq!(read(&cluster, &topic), ["d"]);
}

#[test]
fn a_deleted_topic_leaves_every_disk_even_one_that_was_away() {
    let mut cluster = Cluster::start(3);
    let topic = cluster.create_on("t", &[&[1, 2, 3]], &[]);
    write(&cluster, &topic, &["old"]);
    cluster.broker(3).kill();
    eventually_ok("it is deleted", || {
        let code = cluster.connect(1).ask(&requests::delete_topics(&["t"])).responses[0].error_code;
        (code != ErrorCode::REQUEST_TIMED_OUT).then_some(()).ok_or(code)
    });
    let topic = cluster.create_on("t", &[&[1, 2, 3]], &[]);
    write(&cluster, &topic, &["new"]);
    cluster.restart(&[3]);
    await_same_logs(&mut cluster, &[1, 2, 3], &topic);
    assert_eq!(read(&cluster, &topic), ["new"]);
}
