//! Founding, growing and repairing a cluster, and what is refused.

use std::collections::BTreeSet;

use spliceway_protocol::ErrorCode;
use spliceway_protocol::messages::*;

use crate::harness::{Broker, BrokerBuilder, Cluster, Port, Topic, eventually, records, requests};
use crate::{await_same_logs, read, steady, write};

fn ids(members: &[QuorumReplica]) -> Vec<i32> {
    members.iter().map(|member| member.replica_id).collect()
}

#[track_caller]
fn assert_refused(node: BrokerBuilder, words: &str) {
    let stderr = node.try_start().err().expect("the start is refused").stderr;
    assert!(stderr.contains(words), "{stderr}");
}

#[test]
fn any_broker_takes_any_request_and_one_has_no_vote() {
    let cluster = Cluster::start(4);
    let quorum = cluster.quorum();
    assert_eq!((ids(&quorum.current_voters), ids(&quorum.observers)), (vec![1, 2, 3], vec![4]));

    let mut producers = BTreeSet::new();
    for id in 1..=4 {
        let (mut here, mut next) = (cluster.connect(id), cluster.connect(id % 4 + 1));
        let created =
            here.ask(&requests::create_topics([requests::creatable("t", 4, &[])])).topics.remove(0);
        assert_eq!(created.error_code, ErrorCode::NONE);
        let topic = Topic { name: created.name, id: created.topic_id };
        next.set_config(&topic, "retention.ms", "1000");
        here.delete_topic(&topic);
        assert!(producers.insert(here.producer_id()));
    }
}

#[test]
fn replicas_are_spread_over_racks_and_leaders_over_brokers() {
    let cluster =
        Cluster::start_with(4, |id, node| node.set("broker.rack", ["a", "b"][id as usize / 3]));
    let topic = cluster.create_topic("t", 8, 2, &[]);
    let mut leaders = Vec::new();
    for partition in
        cluster.connect(1).ask(&requests::metadata(&[&topic.name])).topics.remove(0).partitions
    {
        assert_ne!(partition.replica_nodes[0] / 3, partition.replica_nodes[1] / 3, "{partition:?}");
        leaders.push(partition.leader_id);
    }
    leaders.sort();
    assert_eq!(leaders, [1, 1, 2, 2, 3, 3, 4, 4]);
}

#[test]
fn a_single_node_grows_into_a_cluster_with_its_data() {
    let mut single = Broker::builder().set("node.id", 2).start();
    let topic = single.connect().create_topic("t", 1, &[]);
    single.connect().produce(&topic, 0, &records::batch(["alone"]));
    single.terminate();

    let mut cluster = Cluster::plan(3);
    cluster.add(1..=3, |id, node| if id == 2 { node.data_dir(single.data_dir()) } else { node });
    assert_eq!(ids(&cluster.quorum().current_voters), [1, 2, 3]);
    let partitions = vec![ReassignablePartition { index: 0, replicas: Some(vec![2, 3, 1]) }];
    let topics = vec![ReassignableTopic { name: topic.name.clone(), partitions }];
    cluster.connect(1).ask(&AlterPartitionReassignmentsRequest { topics, ..Default::default() });
    cluster.await_isr(&topic, 0, &[1, 2, 3]);
    cluster.broker(2).kill();
    write(&cluster, &topic, &["together"]);
    assert_eq!(read(&cluster, &topic), ["alone", "together"]);

    let stderr = single.try_restart().unwrap_err().stderr;
    assert!(stderr.contains("start with --cluster-listen and --voters"), "{stderr}");
}

#[test]
fn every_voter_in_turn_is_wiped_or_moved_and_nothing_is_lost() {
    let mut cluster = Cluster::start_with(3, steady);
    let topic = cluster.create_on("t", &[&[1, 2, 3]], &[]);
    let elsewhere = Port::reserve();
    let voters = [1, 2].map(|id| format!("{id}@{}", cluster.cluster_address(id)));
    for id in 1..=3 {
        write(&cluster, &topic, &[&id.to_string()]);
        cluster.broker(id).kill();
        cluster.add([id], |id, node| match id {
            // The others go on listing its old address.
            3 => steady(id, node)
                .set("cluster.listen", elsewhere.address())
                .set("voters", format!("{},3@{}", voters.join(","), elsewhere.address())),
            _ => steady(id, node),
        });
        await_same_logs(&mut cluster, &[1, 2, 3], &topic);
        cluster.await_isr(&topic, 0, &[1, 2, 3]);
    }
    cluster.broker(1).kill();
    assert_eq!(read(&cluster, &topic), ["1", "2", "3"]);
    assert_eq!(ids(&cluster.quorum().current_voters), [1, 2, 3]);
}

#[test]
fn a_directory_of_another_cluster_or_node_is_refused_and_so_is_a_second_node() {
    let mut cluster = Cluster::start(3);
    let mut stranger = Broker::builder().set("node.id", 3).start();
    stranger.terminate();
    cluster.broker(3).terminate();
    let own_dir = cluster.broker(3).data_dir().to_owned();

    assert_refused(
        cluster.as_node(3, Broker::builder().data_dir(stranger.data_dir())),
        "belongs to cluster",
    );
    assert_refused(
        cluster.as_node(4, Broker::builder().data_dir(own_dir)),
        "belongs to node 3, not node 4",
    );
    assert_refused(
        cluster
            .as_node(4, Broker::builder())
            .set("node.id", 2)
            .set("voters", format!("1@{}", cluster.cluster_address(1))),
        "node 2 is already running",
    );
    cluster.restart(&[3]);
}

#[test]
fn incomplete_or_impossible_settings_are_refused() {
    let node = |voters: &str| {
        Broker::builder()
            .set("node.id", 1)
            .set("cluster.listen", "127.0.0.1:0")
            .set("voters", voters)
    };
    assert_refused(
        Broker::builder().set("voters", "1@localhost:9093"),
        "--node-id, --cluster-listen and --voters",
    );
    assert_refused(node("localhost:9093"), "ID@HOST:PORT");
    assert_refused(node("1@localhost:9093,1@localhost:9094"), "no id or address twice");
    assert_refused(
        node("1@localhost:9093").set("broker.session.timeout.ms", 500),
        "at least three times",
    );
}

#[test]
fn a_lone_voter_says_what_it_waits_for_and_stops_when_told() {
    let mut node = Cluster::plan(3).as_node(1, Broker::builder()).spawn();
    eventually("it explains", || {
        node.log().contains("waiting for all voters, to found the cluster; node 2")
    });
    node.terminate();
}
