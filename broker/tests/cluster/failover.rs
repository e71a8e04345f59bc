//! Leadership moves, and takes every acknowledged record along.

use spliceway_protocol::ErrorCode;
use spliceway_protocol::messages::{ListOffsetsPartition, ProduceRequest};

use crate::harness::{Broker, Cluster, Kept, Load, eventually, records, requests};
use crate::relay::Relay;
use crate::{await_same_logs, read, steady, write};

/// Takes each leader in turn away under load, and brings it back.
fn lose_each_leader(lose: fn(&mut Broker)) {
    let mut cluster = Cluster::start_with(3, steady);
    let topic = cluster.create_on("t", &[&[1, 2, 3]], &[("segment.bytes", "200000")]);
    let mut load = Load::new(&mut cluster.connect(1), &topic, [0; 4]);
    for _ in 0..3 {
        let leader = cluster.leader(&topic, 0);
        load.run(cluster.address(leader), |progress| {
            progress.advance(200);
            lose(cluster.broker(leader));
        });
        let mut successor = cluster.connect_leader(&topic, 0);
        assert_eq!(load.check(&mut successor, Kept::Acknowledged), 0);
        load.check_retries(&mut successor);
        cluster.restart(&[leader]);
        cluster.await_isr(&topic, 0, &[1, 2, 3]);
        await_same_logs(&mut cluster, &[1, 2, 3], &topic);
    }
}

#[test]
fn a_killed_leaders_successor_has_its_records_and_knows_their_retries() {
    lose_each_leader(Broker::kill);
}

#[test]
fn a_terminated_leader_hands_over_first() {
    lose_each_leader(|broker| {
        broker.terminate();
        assert!(broker.log().contains("is stopped"), "{}", broker.log());
    });
}

#[test]
fn a_silent_leader_is_replaced_drops_what_only_it_wrote_and_leads_again() {
    let mut cluster =
        Cluster::start_with(5, |_, node| node.set("leader.imbalance.check.interval.seconds", 1));
    let topic = cluster.create_on("t", &[&[1, 4, 5]], &[]);
    write(&cluster, &topic, &["shared"]);
    [4, 5].into_iter().for_each(|id| cluster.broker(id).pause());
    let mut leader = cluster.connect(1);
    // The first answers the followers' long polls, and waits in their sockets.
    for value in ["in flight", "only here"] {
        let request = ProduceRequest {
            acks: 1,
            ..requests::produce(&topic, 0, records::batch([value]).to_bytes())
        };
        assert_eq!(leader.ask(&request).topics[0].partitions[0].error_code, ErrorCode::NONE);
    }
    cluster.broker(1).pause();
    [4, 5].into_iter().for_each(|id| cluster.broker(id).resume());
    write(&cluster, &topic, &["after"]);

    cluster.broker(1).resume();
    cluster.await_partition(&topic, 0, "the preferred replica leads", |it| {
        it.leader_id == 1 && it.leader_epoch > 1
    });
    await_same_logs(&mut cluster, &[1, 4, 5], &topic);
    let values = read(&cluster, &topic);
    assert_eq!(
        (values.first().unwrap().as_str(), values.last().unwrap().as_str()),
        ("shared", "after")
    );
    assert!(cluster.broker(1).log().contains("to agree with broker"), "{values:?}");
}

#[test]
fn a_silent_follower_leaves_the_isr_and_returns() {
    let mut cluster = Cluster::start(3);
    let topic = cluster.create_on("t", &[&[2, 1, 3]], &[]);
    cluster.broker(1).pause();
    assert_eq!(cluster.connect(2).try_produce(&topic, 0, &records::batch(["v"])), Ok(0));
    cluster.await_isr(&topic, 0, &[2, 3]);
    cluster.broker(1).resume();
    assert_eq!(cluster.await_isr(&topic, 0, &[1, 2, 3]).leader_epoch, 0);
}

#[test]
fn a_leader_that_its_followers_cannot_reach_yields() {
    let mut cluster = Cluster::plan(3);
    let relay = Relay::to(cluster.cluster_address(3));
    let voters = format!(
        "1@{},2@{},3@{}",
        cluster.cluster_address(1),
        cluster.cluster_address(2),
        relay.address
    );
    cluster.add(1..=3, |id, node| steady(id, node).set("voters", &voters));
    let topic = cluster.create_on("t", &[&[3, 1, 2]], &[]);
    write(&cluster, &topic, &["before"]);

    // Its own heartbeats still arrive, so it is not fenced.
    let silence = relay.silence();
    let mut cut_off = cluster.connect(3);
    assert_eq!(
        cut_off.try_produce(&topic, 0, &records::batch(["in vain"])),
        Err(ErrorCode::NOT_LEADER_OR_FOLLOWER)
    );
    let stale = cut_off.ask(&requests::metadata(&["t"]));
    assert_eq!((stale.topics[0].partitions[0].leader_id, stale.brokers.len()), (-1, 2));
    eventually("another leads", || {
        cluster.connect(1).try_produce(&topic, 0, &records::batch(["after"])).is_ok()
    });

    drop(silence);
    cluster.await_isr(&topic, 0, &[1, 2, 3]);
    assert_eq!(read(&cluster, &topic), ["before", "after"]);
}

#[test]
fn a_leader_that_may_have_been_replaced_does_not_reset_a_consumer_that_is_ahead() {
    let mut cluster = Cluster::start(4);
    let topic = cluster.create_on("t", &[&[4]], &[]);
    write(&cluster, &topic, &["a"]);
    let mut client = cluster.connect(4);
    let mut ask = || {
        let later_epoch = client.ask(&requests::epoch_end(&topic, 0, 9)).topics.remove(0);
        (later_epoch.partitions[0].error_code, client.fetch(&topic, 0, 5).unwrap_err())
    };
    eventually("it is sure", || ask() == (ErrorCode::NONE, ErrorCode::OFFSET_OUT_OF_RANGE));

    (1..=3).for_each(|id| cluster.broker(id).pause());
    assert_eq!(ask(), (ErrorCode::NOT_LEADER_OR_FOLLOWER, ErrorCode::NOT_LEADER_OR_FOLLOWER));
    assert_eq!(client.fetch(&topic, 0, 0).unwrap().len(), 1);
}

#[test]
fn without_a_quorum_healthy_partitions_keep_serving() {
    let mut cluster = Cluster::start(5);
    let healthy = cluster.create_on("healthy", &[&[4, 5, 3]], &[]);
    let orphaned = cluster.create_on("orphaned", &[&[3, 1, 2]], &[]);
    write(&cluster, &orphaned, &["kept"]);
    // Together, so that neither is fenced.
    [1, 2].into_iter().for_each(|id| cluster.broker(id).pause());
    [1, 2].into_iter().for_each(|id| cluster.broker(id).kill());

    // This takes longer than a leader waits for silent followers.
    let request = ProduceRequest {
        timeout_ms: 5000,
        ..requests::produce(&orphaned, 0, records::batch(["v"]).to_bytes())
    };
    assert_eq!(
        cluster.connect(3).ask(&request).topics[0].partitions[0].error_code,
        ErrorCode::REQUEST_TIMED_OUT
    );
    let refused =
        cluster.connect(4).ask(&requests::delete_topics(&["healthy"])).responses.remove(0);
    assert!(refused.error_message.unwrap().contains("has no leader"));

    let batch =
        records::idempotent(records::batch(["served"]), cluster.connect(4).producer_id(), 0, 0);
    assert_eq!(cluster.connect(4).try_produce(&healthy, 0, &batch), Ok(0));
    assert_eq!(
        (read(&cluster, &healthy), read(&cluster, &orphaned)),
        (vec!["served".into()], vec!["kept".into()])
    );

    cluster.restart(&[1]);
    eventually("the rest is committed", || {
        cluster.connect(3).list_offset(&orphaned, 0, ListOffsetsPartition::LATEST) == Ok(2)
    });
}
