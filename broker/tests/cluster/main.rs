//! Real brokers in a cluster, through kills, pauses and lost disks.

#[path = "../harness/mod.rs"]
mod harness;

mod balance;
mod clients;
mod damage;
mod failover;
mod forming;
mod losses;
mod relay;
mod replicas;

use std::fs;
use std::path::PathBuf;

use harness::{BrokerBuilder, Cluster, Topic, eventually, records};

/// Leaves leaderships where a failure has put them.
fn steady(_: i32, node: BrokerBuilder) -> BrokerBuilder {
    node.set("auto.leader.rebalance.enable", false)
}

/// The segment files of a node's replica of partition 0, in order.
fn segments(cluster: &mut Cluster, id: i32, topic: &Topic) -> Vec<PathBuf> {
    let dir = cluster.broker(id).data_dir().join(format!("{}-0", topic.name));
    let mut files: Vec<_> =
        fs::read_dir(dir).into_iter().flatten().map(|it| it.unwrap().path()).collect();
    files.retain(|file| file.extension().is_some_and(|it| it == "log"));
    files.sort();
    files
}

/// Waits until the nodes have the same bytes for partition 0.
#[track_caller]
fn await_same_logs(cluster: &mut Cluster, ids: &[i32], topic: &Topic) {
    eventually("the replicas are the same", || {
        let mut log = |id: &i32| {
            let files = segments(cluster, *id, topic).into_iter();
            files.flat_map(|file| fs::read(file).unwrap_or_default()).collect::<Vec<u8>>()
        };
        let first = log(&ids[0]);
        !first.is_empty() && ids.iter().all(|id| log(id) == first)
    });
}

/// Writes a batch for each value to partition 0.
#[track_caller]
fn write(cluster: &Cluster, topic: &Topic, values: &[&str]) {
    for value in values {
        cluster.produce(topic, 0, &records::batch([value]));
    }
}

/// The committed values of partition 0.
#[track_caller]
fn read(cluster: &Cluster, topic: &Topic) -> Vec<String> {
    let stored = cluster.connect_leader(topic, 0).fetch_all(topic, 0).into_iter();
    stored.map(|record| String::from_utf8(record.value.unwrap().into()).unwrap()).collect()
}
