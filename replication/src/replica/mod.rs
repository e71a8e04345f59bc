//! One broker's copy of a partition, as leader or follower. It decides, and does no I/O.
//!
//! A replica learns of every decision of the controller from its broker's image, in order. What it
//! wants decided it returns as a [`Record`], again and again until the image shows the outcome.

mod leader;
mod log_view;
#[cfg(test)]
mod tests;

use spliceway_protocol::{BrokerId, LeaderEpoch, Offset};

pub use leader::FollowerFetch;
use leader::Leader;
pub use log_view::{LogView, Mismatch, Position};

use crate::{Incarnation, Moment, PartitionId, PartitionState, Record, Resignation, Timing};

enum Role {
    /// The broker is not registered yet, or a write of an earlier epoch may be in flight.
    Changing,
    Leader(Box<Leader>),
    Follower,
    Leaderless {
        reported: Option<Moment>,
    },
}

/// What a follower asks its leader.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Question {
    pub leader: BrokerId,
    pub epoch: LeaderEpoch,
    pub position: Position,
}

/// What a follower must do to its log, to agree with its leader's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Correction {
    Truncate(Offset),
    /// Drop everything, and go on from this offset.
    Restart(Offset),
}

pub struct Replica {
    id: PartitionId,
    timing: Timing,
    me: Option<Incarnation>,
    state: PartitionState,
    role: Role,
    high_watermark: Offset,
    /// Its disk takes writes.
    is_fit: bool,
    /// When it last asked to leave the ISR, since it does not.
    withdrew: Option<Moment>,
}

impl Replica {
    pub fn new(id: PartitionId, timing: Timing, high_watermark: Offset) -> Self {
        let (state, role) = (PartitionState::default(), Role::Changing);
        Self { id, timing, me: None, state, role, high_watermark, is_fit: true, withdrew: None }
    }

    pub fn state(&self) -> &PartitionState {
        &self.state
    }

    /// The records below this are committed.
    pub fn high_watermark(&self) -> Offset {
        self.high_watermark
    }

    /// Takes the partition's latest state. A new leader epoch ends the present role at once, and
    /// the next begins with [`Self::settle`].
    pub fn on_state(&mut self, now: Moment, me: Incarnation, state: &PartitionState) {
        let is_first = self.me.replace(me).is_none();
        if is_first || state.leader_epoch != self.state.leader_epoch {
            self.role = Role::Changing;
        } else if state.partition_epoch == self.state.partition_epoch {
            return;
        }
        self.state = state.clone();
        if let Role::Leader(leader) = &mut self.role {
            leader.on_state(now, me.id, state);
            self.advance(now);
        }
    }

    pub fn is_settling(&self) -> bool {
        self.me.is_some() && matches!(self.role, Role::Changing)
    }

    /// Takes up the role of the latest state. Nothing may be in flight that changes `log`.
    pub fn settle(&mut self, now: Moment, log: LogView<'_>) {
        let Some(me) = self.me.filter(|_| self.is_settling()) else { return };
        self.role = match self.state.leader {
            None => Role::Leaderless { reported: None },
            Some(leader) if leader != me.id => Role::Follower,
            Some(_) => {
                let mut leader = Box::new(Leader::new(now, log.end));
                leader.on_state(now, me.id, &self.state);
                Role::Leader(leader)
            }
        };
        self.advance(now);
    }

    /// The record that is due to be proposed, if there is one.
    pub fn proposal(&mut self, now: Moment, log: LogView<'_>) -> Option<Record> {
        let (broker, partition) = (self.me?, self.id);
        match &mut self.role {
            Role::Leader(leader) => leader.proposal(now, self.timing, partition, &self.state),
            Role::Leaderless { reported } => {
                let is_due = reported.is_none_or(|at| now.since(at) >= self.timing.retry());
                (is_due && !self.state.reports.contains_key(&broker.id)).then(|| {
                    *reported = Some(now);
                    let leader_epoch = self.state.leader_epoch;
                    Record::ReportLog { partition, leader_epoch, broker, log: log.report() }
                })
            }
            Role::Changing | Role::Follower => self.withdrawal(now),
        }
    }
}

/// With a disk that is full, hung or damaged.
impl Replica {
    /// An unfit leader resigns, and an unfit follower leaves the ISR. True if this is a change.
    pub fn set_fit(&mut self, is_fit: bool) -> bool {
        std::mem::replace(&mut self.is_fit, is_fit) != is_fit
    }

    /// Ends the present leadership, if it is this replica's and another member of the ISR is there.
    pub fn step_down(&mut self) {
        if let Role::Leader(leader) = &mut self.role {
            leader.steps_down |= self.state.isr.len() > 1;
        }
    }

    /// For a leader that cannot mend damage which reaches to `end`. If that is not committed, it
    /// never will be, since no follower can copy it. A replica that is in sync or eligible lacks
    /// nothing that is. The former takes over by a resignation, and the latter by this record.
    pub fn abdicate(
        &mut self,
        end: Offset,
        is_active: impl Fn(BrokerId) -> bool,
    ) -> Option<Record> {
        if !self.is_leader() || end <= self.high_watermark {
            return None;
        }
        // One that has come past it has the same damage, and would hand the leadership back.
        if self.state.isr.iter().any(|id| self.end_of(*id).is_some_and(|at| at < end)) {
            self.step_down();
        }
        (self.state.isr.len() == 1 && self.state.eligible.iter().copied().any(is_active))
            .then_some(Record::LogMissing { partition: self.id, broker: self.me? })
    }

    /// It leaves only if the others can then commit.
    fn withdrawal(&mut self, now: Moment) -> Option<Record> {
        let (me, state) = (self.me.filter(|_| !self.is_fit)?.id, &self.state);
        let is_spare = state.leader != Some(me) && state.isr.len() > state.min_isr as usize;
        let is_due = self.withdrew.is_none_or(|at| now.since(at) >= self.timing.retry());
        (is_spare && is_due && self.is_in_sync()).then(|| {
            self.withdrew = Some(now);
            Record::AlterIsr {
                partition: self.id,
                partition_epoch: state.partition_epoch,
                joining: Vec::new(),
                leaving: vec![me],
                synced: false,
            }
        })
    }
}

/// As the leader.
impl Replica {
    fn leader(&self) -> Option<&Leader> {
        if let Role::Leader(leader) = &self.role { Some(leader) } else { None }
    }

    #[inline]
    pub fn is_leader(&self) -> bool {
        self.leader().is_some()
    }

    /// A leader that none of its ISR reaches serves no client, since another may lead by now.
    #[inline]
    pub fn is_cut_off(&self) -> bool {
        self.leader().is_some_and(|leader| leader.is_cut_off)
    }

    /// A write that hangs can keep a replica from taking up the leadership that it resigns.
    pub fn resignation(&self) -> Option<Resignation> {
        let is_elected = self.state.leader == Some(self.me?.id) && self.state.isr.len() > 1;
        let is_unwilling = !self.is_fit || self.leader().is_some_and(|leader| leader.steps_down);
        (self.is_cut_off() || (is_elected && is_unwilling))
            .then_some(Resignation { partition: self.id, leader_epoch: self.state.leader_epoch })
    }

    /// False while an earlier leader may have shown a higher one (KIP-207).
    pub fn is_high_watermark_current(&self) -> bool {
        self.leader().is_some_and(|leader| self.high_watermark >= leader.epoch_start)
    }

    /// How far a follower has said that it has come.
    pub fn end_of(&self, follower: BrokerId) -> Option<Offset> {
        self.leader()?.end_of(follower)
    }

    /// Where a follower has said that its log starts.
    pub fn start_of(&self, follower: BrokerId) -> Option<Offset> {
        self.leader()?.start_of(follower)
    }

    /// The lowest log start among this replica and those that are `live`.
    pub fn low_watermark(&self, own: Offset, live: impl Fn(BrokerId) -> bool) -> Option<Offset> {
        let (leader, state) = (self.leader()?, &self.state);
        let others = state
            .replicas
            .iter()
            .copied()
            .filter(|id| Some(*id) != state.leader && live(*id) && !state.offline.contains(id));
        Some(others.map(|id| leader.start_of(id).unwrap_or_default()).fold(own, Offset::min))
    }

    /// True if a sync would let the controller stop waiting for the replicas that have left.
    pub fn wants_sync(&self, log: LogView<'_>) -> bool {
        self.leader().is_some_and(|leader| leader.wants_sync(log))
    }

    /// The log has reached `end`, as durably as its topic asks.
    #[inline]
    pub fn on_append(&mut self, now: Moment, end: Offset) {
        if let Role::Leader(leader) = &mut self.role {
            leader.end = end;
            self.advance(now);
        }
    }

    /// For a fetch of the present epoch that [`LogView::check`] has passed.
    pub fn on_follower_fetch(&mut self, now: Moment, fetch: FollowerFetch) {
        if let Role::Leader(leader) = &mut self.role {
            leader.on_fetch(now, fetch, &self.state, self.high_watermark);
            self.advance(now);
        }
    }

    /// To be called at every heartbeat, with when each broker last fetched anything from this one.
    pub fn on_tick(&mut self, now: Moment, log: LogView<'_>, heard: impl Fn(BrokerId) -> Moment) {
        if let Role::Leader(leader) = &mut self.role {
            leader.review(now, self.timing, &self.state, log, heard);
            self.advance(now);
        }
    }

    #[inline]
    fn advance(&mut self, now: Moment) {
        if let Some(leader) = self.leader().filter(|_| self.state.has_min_isr()) {
            self.high_watermark = self.high_watermark.max(leader.replicated(now, &self.state));
        }
    }
}

/// As a follower.
impl Replica {
    /// The broker that this replica follows.
    pub fn following(&self) -> Option<BrokerId> {
        self.state.leader.filter(|_| matches!(self.role, Role::Follower))
    }

    /// An answer counts only while this is still its question. An unfit replica outside the ISR has
    /// none, or it would be taken back in only to hold up the next write.
    pub fn question(&self, log: LogView<'_>) -> Option<Question> {
        let (leader, epoch) = (self.following()?, self.state.leader_epoch);
        (self.is_fit || self.is_in_sync()).then(|| Question {
            leader,
            epoch,
            position: log.position(),
        })
    }

    pub fn is_in_sync(&self) -> bool {
        self.me.is_some_and(|me| self.state.isr.contains(&me.id))
    }

    /// True if copies must be synced before the next question: a move deletes the old replica,
    /// which had them on its disk, as soon as this one has caught up.
    pub fn syncs_copies(&self) -> bool {
        !self.is_in_sync() && self.me.is_some_and(|me| self.state.adding().any(|id| id == me.id))
    }

    pub fn correction(mismatch: Mismatch, log: LogView<'_>) -> Correction {
        match mismatch {
            Mismatch::Diverges { epoch, end } => Correction::Truncate(log.divergence(epoch, end)),
            Mismatch::OutOfRange { start } => Correction::Restart(start),
        }
    }

    /// The records of an answer without a mismatch are in `log`.
    pub fn on_copied(&mut self, leaders_high_watermark: Offset, log: LogView<'_>) {
        self.high_watermark = self.high_watermark.max(leaders_high_watermark.min(log.end));
    }

    /// A correction is in `log`. It takes committed records only after an election that lost them.
    pub fn on_corrected(&mut self, log: LogView<'_>) {
        self.high_watermark = self.high_watermark.clamp(log.start, log.end);
    }
}
