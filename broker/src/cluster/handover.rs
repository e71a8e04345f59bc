//! Leaving in good order: others take over before this broker stops serving.

use std::time::Duration;

use spliceway_replication::{BrokerState, Record};
use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::node::Node;
use crate::shard::Shard;

/// For followers to fetch the last records, which saves those of `acks=1`.
const DRAIN: Duration = Duration::from_millis(50);

/// For the quorum to record the stop. Without that, the controller notices as it does a crash.
const PATIENCE: Duration = Duration::from_secs(3);

/// For clients to be told the new leaders, which is faster than finding their connection closed.
const LINGER: Duration = Duration::from_millis(200);

pub async fn hand_over(node: &Node) {
    let quorum = &node.cluster.quorum;
    let Some(broker) = node.cluster.me(&quorum.image()).map(|me| me.incarnation()) else { return };
    if quorum.is_down() {
        return;
    }
    // First, so that the next leader has taken over by the time that partitions depend on it.
    quorum.hand_over().await;
    let (resume, resumed) = watch::channel(());
    let drained = node.mailboxes.iter().map(|mailbox| {
        let ((report, drained), mut resumed) = (oneshot::channel(), resumed.clone());
        drop(mailbox.call(async move |shard| {
            tokio::select! {
                () = hold_writes(&shard, report) => {}
                _ = resumed.changed() => {}
            }
        }));
        drained
    });
    let deadline = Instant::now() + DRAIN;
    for drained in drained.collect::<Vec<_>>() {
        let _late = timeout_at(deadline, drained).await;
    }
    let stop = async {
        let record = Record::SetBrokerState { broker, state: BrokerState::Stopped };
        node.controller.applied(quorum.propose(vec![record]).await.ok()?.version).await;
        Some(())
    };
    let stopped = timeout(PATIENCE, stop).await;
    drop(resume);
    match stopped {
        Ok(Some(())) => sleep(LINGER).await,
        _ => tracing::warn!("the metadata quorum does not answer, so nothing is handed over"),
    }
}

/// Stops appending to what this shard leads, and reports when the followers have it all.
async fn hold_writes(shard: &Shard, report: oneshot::Sender<()>) {
    let mut partitions = shard.partitions();
    for partition in &partitions {
        let _late = partition.arrival().await;
    }
    partitions.retain(|partition| partition.check_leader().is_ok() && partition.is_replicated());
    let mut held = Vec::new();
    for partition in &partitions {
        held.push(partition.hold_writes().await);
    }
    for partition in &partitions {
        partition.all_committed().await;
    }
    let _late = report.send(());
    std::future::pending().await
}
