//! What the cluster knows of one partition.

use std::collections::BTreeMap;

use spliceway_protocol::{BrokerId, LeaderEpoch, Offset, Uuid};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PartitionId {
    pub topic: Uuid,
    pub index: i32,
}

#[derive(Debug, Default, Clone, PartialEq, Eq)]
pub struct PartitionState {
    /// A member of the ISR, unless that is empty.
    pub leader: Option<BrokerId>,
    pub leader_epoch: LeaderEpoch,
    /// Counts every change to this state.
    pub partition_epoch: i32,
    /// The preferred leader first. During a move, the old replicas and the new.
    pub replicas: Vec<BrokerId>,
    pub isr: Vec<BrokerId>,
    /// With a smaller ISR, nothing is committed.
    pub min_isr: u32,
    /// Outside the ISR, yet complete, since nothing was committed without them (KIP-966).
    pub eligible: Vec<BrokerId>,
    /// The replicas that have left the ISR, in the order in which they did.
    pub departed: Vec<BrokerId>,
    /// Those of them that a recovery waits for. They may hold committed records that the ISR has
    /// only in memory, until a leader has synced its log.
    pub awaited: Vec<BrokerId>,
    /// Replicas whose files are out of service until their broker restarts.
    pub offline: Vec<BrokerId>,
    /// What the replicas hold, while there is no leader.
    pub reports: BTreeMap<BrokerId, LogReport>,
    pub reassignment: Option<Box<Reassignment>>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reassignment {
    pub original: Vec<BrokerId>,
    pub target: Vec<BrokerId>,
}

/// The shape of a replica's log.
#[derive(Debug, Default, Clone, PartialEq, Eq)]
pub struct LogReport {
    pub start: Offset,
    pub end: Offset,
    /// The latest epochs that have batches, oldest first, each with its first offset.
    pub epochs: Vec<(LeaderEpoch, Offset)>,
}

impl PartitionState {
    /// The replicas that it has, or is moving to.
    pub fn target(&self) -> &[BrokerId] {
        self.reassignment.as_ref().map_or(&self.replicas, |moving| &moving.target)
    }

    /// The replicas that it has, or is moving from.
    pub fn original(&self) -> &[BrokerId] {
        self.reassignment.as_ref().map_or(&self.replicas, |moving| &moving.original)
    }

    pub fn adding(&self) -> impl Iterator<Item = BrokerId> {
        self.replicas.iter().copied().filter(|id| !self.original().contains(id))
    }

    pub fn removing(&self) -> impl Iterator<Item = BrokerId> {
        self.replicas.iter().copied().filter(|id| !self.target().contains(id))
    }

    pub fn has_min_isr(&self) -> bool {
        self.isr.len() >= self.min_isr as usize
    }

    /// Of the reports of `candidates`, that of the log which holds the most committed records.
    ///
    /// That is the one with the latest epoch and then the highest end, unless two logs conflict. A
    /// leader can commit records of an older epoch than those that a deposed one wrote in vain, so
    /// then the epoch proves nothing, and the replica that stayed in the ISR for longer is right.
    pub(super) fn best_report(&self, candidates: impl Fn(BrokerId) -> bool) -> Option<BrokerId> {
        let never_in_sync = self.replicas.iter().filter(|id| !self.departed.contains(id));
        let latest_first = self.departed.iter().rev().chain(never_in_sync);
        let reports = latest_first
            .filter(|id| candidates(**id))
            .filter_map(|id| Some((*id, self.reports.get(id)?)));
        reports
            .reduce(|best, other| if other.1.extends(best.1) { other } else { best })
            .map(|it| it.0)
    }
}

impl LogReport {
    fn epoch_at(&self, offset: Offset) -> Option<LeaderEpoch> {
        self.epochs.iter().rfind(|(_, start)| *start <= offset).map(|(epoch, _)| *epoch)
    }

    /// Whether this log has all that `other` has, and more. Two logs with the same epoch at an
    /// offset are the same up to there.
    fn extends(&self, other: &Self) -> bool {
        let last = other.end + -1;
        let agrees = match (self.epoch_at(last), other.epoch_at(last)) {
            (Some(ours), Some(theirs)) => ours == theirs,
            // That part is deleted, or too long ago to be in dispute.
            _ => true,
        };
        self.end > other.end && agrees
    }
}
