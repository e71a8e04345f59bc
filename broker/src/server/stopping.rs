//! Stopping cleanly.

use anyhow::Result;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::node::Node;
use crate::{cluster, partition};

/// Answers the requests in flight, then syncs every log, so that the next start scans nothing.
pub async fn stop(node: &Node) {
    let stopping =
        node.mailboxes.iter().map(|mailbox| mailbox.call(async |shard| shard.stop_serving().await));
    for stopped in stopping.collect::<Vec<_>>() {
        stopped.await;
    }
    let mut flushing = Vec::new();
    for (mailbox, volume) in node
        .mailboxes
        .iter()
        .flat_map(|mailbox| node.volumes.iter().map(move |volume| (mailbox, volume.clone())))
    {
        flushing.push(
            mailbox.call(async move |shard| partition::flush_for_shutdown(&shard, &volume).await),
        );
    }
    let mut unsynced = 0;
    for flushed in flushing {
        unsynced += flushed.await;
    }
    if unsynced > 0 {
        tracing::warn!("{unsynced} partitions could not be synced; the next start recovers them");
    }
    for volume in &node.volumes {
        if let Err(error) = volume.save_checkpoints().await {
            tracing::warn!("{error}");
        }
    }
    if !node.cluster.quorum.is_alone() {
        cluster::note_clean_stop(node).await;
    }
}

pub struct Signals([Signal; 2]);

impl Signals {
    pub fn new() -> Result<Self> {
        Ok(Self([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]))
    }

    pub async fn next(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}
