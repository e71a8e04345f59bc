//! Replicas that move between the shards of their nodes.

use spliceway_protocol::messages::MetadataPartition;

use crate::harness::{Cluster, Load, eventually};
use crate::{await_same_logs, steady};

#[test]
fn leaders_and_followers_move_without_a_failed_write_or_an_election() {
    let mut cluster = Cluster::start_with(3, |id, node| {
        let node = steady(id, node).shards(2).long_sessions().set("metrics.listen", "127.0.0.1:0");
        node.set("shard.balance.bytes", "64KiB")
    });
    let topic = cluster.create_on("skewed", &[&[1, 2, 3][..]; 8], &[("min.insync.replicas", "3")]);
    let states = |cluster: &Cluster| -> Vec<MetadataPartition> {
        (0..8).map(|index| cluster.await_isr(&topic, index, &[1, 2, 3])).collect()
    };
    let before = states(&cluster);

    // Partitions are dealt out in turn, so on every node these are on one shard.
    let mut load = Load::new(&mut cluster.connect(1), &topic, [0, 0, 2, 2, 4, 4, 6, 6]).gentle();
    load.run_undisturbed(cluster.address(1), || {
        for id in 1..=3 {
            let is_spread = || !cluster.broker(id).written_by_shards().contains(&0.0);
            eventually("both shards of the node write", is_spread);
        }
    });
    assert_eq!(states(&cluster), before);
    await_same_logs(&mut cluster, &[1, 2, 3], &topic);
}
