//! What the log and the metrics say about changes to the cluster.

use std::sync::atomic::{AtomicU64, Ordering};

use spliceway_protocol::BrokerId;
use spliceway_replication::{Image, PartitionState, TopicChange};

/// Counts, since the start, for the partitions that this broker leads.
#[derive(Default)]
pub struct Changes {
    pub leaderships: AtomicU64,
    pub isr_shrinks: AtomicU64,
    pub isr_expands: AtomicU64,
}

/// Names the first partition of a kind, and counts the rest: a failover changes thousands at once.
#[derive(Default)]
struct Tally {
    first: Option<String>,
    count: usize,
}

impl Tally {
    fn add(&mut self, describe: impl FnOnce() -> String) {
        self.first.get_or_insert_with(describe);
        self.count += 1;
    }

    fn text(self) -> Option<String> {
        Some(match self.count {
            1 => self.first?,
            count => format!("{} (and {} more)", self.first?, count.checked_sub(1)?),
        })
    }
}

pub fn log_changes(me: BrokerId, old: &Image, new: &Image, counts: &Changes) {
    for broker in new.brokers().filter(|broker| old.broker(broker.id()) != Some(broker)) {
        tracing::info!("broker {} is {}", broker.id(), broker.state);
    }
    let [mut led, mut shrunk, mut grown, mut leaderless] = <[Tally; 4]>::default();
    for change in new.changes_since(old) {
        let TopicChange::Updated { old, new } = change else { continue };
        for (index, (was, is)) in old.partitions.iter().zip(&new.partitions).enumerate() {
            let name = || format!("{}-{index}", new.name);
            let isr = || format!("the ISR of {} is now {}", name(), list(&is.isr));
            match is.leader {
                None if is.replicas.contains(&me) && was != is => {
                    leaderless
                        .add(|| format!("{} has no leader, and waits for {}", name(), awaited(is)));
                }
                leader if leader != Some(me) => {}
                leader if leader != was.leader => led.add(|| format!("leading {}", name())),
                _ if is.isr.len() < was.isr.len() => shrunk.add(isr),
                _ if is.isr.len() > was.isr.len() => grown.add(isr),
                _ => {}
            }
        }
    }
    counts.leaderships.fetch_add(led.count as u64, Ordering::Relaxed);
    counts.isr_shrinks.fetch_add(shrunk.count as u64, Ordering::Relaxed);
    counts.isr_expands.fetch_add(grown.count as u64, Ordering::Relaxed);
    [led, grown].into_iter().filter_map(Tally::text).for_each(|text| tracing::info!("{text}"));
    [shrunk, leaderless]
        .into_iter()
        .filter_map(Tally::text)
        .for_each(|text| tracing::warn!("{text}"));
}

fn awaited(state: &PartitionState) -> String {
    if !state.eligible.is_empty() {
        return format!("any of the brokers {}", list(&state.eligible));
    }
    let missing = state.awaited.iter().copied().filter(|id| !state.reports.contains_key(id));
    match &missing.collect::<Vec<_>>()[..] {
        [] => "the replica with the longest log".into(),
        missing => format!("all of the brokers {}", list(missing)),
    }
}

fn list(brokers: &[BrokerId]) -> String {
    brokers.iter().map(BrokerId::to_string).collect::<Vec<_>>().join(",")
}
