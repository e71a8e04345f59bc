//! The broker's pulse: it drives the timers of all replicas, and keeps the broker's session alive.

use std::sync::Arc;

use anyhow::{Error, anyhow};
use spliceway_replication::{Heartbeat, Resignation};
use tokio::time::{MissedTickBehavior, interval};

use crate::node::Node;

/// Returns only if another process has registered as this broker.
pub async fn keep_session(node: &Node) -> Error {
    let cluster = &node.cluster;
    let mut beats = interval(cluster.timing.heartbeat);
    beats.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        beats.tick().await;
        // A heartbeat vouches for every shard, so it waits for them all.
        let resignations = tick_shards(node).await;
        let image = cluster.quorum.image();
        let Some(me) = cluster.me(&image) else {
            return anyhow!("broker {} was unregistered, or started again elsewhere", node.id);
        };
        let heartbeat =
            Heartbeat { broker: me.incarnation(), version: image.version(), resignations };
        cluster.quorum.send_heartbeat(heartbeat, cluster.timing.session);
    }
}

async fn tick_shards(node: &Node) -> Vec<Resignation> {
    // With the quorum down, no other leader can appear, so a follower's silence means nothing.
    let heard = (!node.cluster.quorum.is_down()).then(|| Arc::new(node.cluster.heard()));
    let ticks = node.mailboxes.iter().map(|mailbox| {
        let heard = heard.clone();
        mailbox.call(async move |shard| {
            let now = shard.node.cluster.now();
            let heard =
                |id| heard.as_ref().map_or(now, |it| it.get(&id).copied().unwrap_or_default());
            shard
                .partitions()
                .iter()
                .filter_map(|partition| partition.tick(now, heard))
                .collect::<Vec<_>>()
        })
    });
    let mut resignations = Vec::new();
    for tick in ticks.collect::<Vec<_>>() {
        resignations.extend(tick.await);
    }
    resignations
}
