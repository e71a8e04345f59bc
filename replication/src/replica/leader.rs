//! A leader's view of its followers: what is committed, and who belongs in the ISR.

use std::time::Duration;

use spliceway_protocol::{BrokerId, Offset};

use super::LogView;
use crate::safeguard::Safeguard;
use crate::{Incarnation, Moment, PartitionId, PartitionState, Record, Timing};

/// A follower outside the ISR that has kept up this recently holds back the high watermark. Under
/// a steady load it would otherwise never reach it.
const CLOSING_IN: Duration = Duration::from_millis(500);

/// A fetch whose position agrees with the leader's log.
#[derive(Debug, Clone, Copy)]
pub struct FollowerFetch {
    pub follower: Incarnation,
    /// As far as this broker knows.
    pub is_active: bool,
    pub offset: Offset,
    pub log_start: Offset,
}

struct Progress {
    id: BrokerId,
    latest: Option<FollowerFetch>,
    /// When the latest fetch came, and where the leader's log ended then.
    fetched: (Moment, Offset),
    /// The last time at which the leader had nothing that this follower has not fetched since.
    caught_up: Moment,
    /// Until when it holds back the high watermark from outside the ISR.
    closing_in: Moment,
}

/// A change to the ISR that may yet be committed. There is one at a time (KIP-497).
struct Pending {
    joining: Vec<Incarnation>,
    leaving: Vec<BrokerId>,
    synced: bool,
    sent: Option<Moment>,
}

pub(super) struct Leader {
    pub(super) epoch_start: Offset,
    /// How far this replica itself has come.
    pub(super) end: Offset,
    since: Moment,
    followers: Vec<Progress>,
    pending: Option<Pending>,
    /// Once the log is synced up to here, no recovery needs the replicas that have left the ISR.
    release_at: Option<Offset>,
    pub(super) is_cut_off: bool,
    /// It would rather that another member of the ISR led.
    pub(super) steps_down: bool,
}

impl Leader {
    pub(super) fn new(now: Moment, end: Offset) -> Self {
        Self {
            epoch_start: end,
            end,
            since: now,
            followers: Vec::new(),
            pending: None,
            release_at: None,
            is_cut_off: false,
            steps_down: false,
        }
    }

    /// Any new state settles the pending change: its record assumes the old one.
    pub(super) fn on_state(&mut self, now: Moment, me: BrokerId, state: &PartitionState) {
        self.pending = None;
        self.release_at = (!state.awaited.is_empty()).then_some(self.end);
        for &id in state.replicas.iter().filter(|id| **id != me) {
            if self.follower(id).is_none() {
                let (fetched, closing_in) = ((now, Offset(i64::MAX)), Moment::default());
                self.followers.push(Progress {
                    id,
                    latest: None,
                    fetched,
                    caught_up: now,
                    closing_in,
                });
            }
        }
        self.followers.iter_mut().for_each(|follower| follower.closing_in = Moment::default());
    }

    fn follower(&self, id: BrokerId) -> Option<&Progress> {
        self.followers.iter().find(|follower| follower.id == id)
    }

    pub(super) fn on_fetch(
        &mut self,
        now: Moment,
        fetch: FollowerFetch,
        state: &PartitionState,
        high_watermark: Offset,
    ) {
        let id = fetch.follower.id;
        let Some(follower) = self.followers.iter_mut().find(|it| it.id == id) else { return };
        if follower.latest.is_some_and(|latest| latest.follower.epoch > fetch.follower.epoch) {
            return;
        }
        let (then, end_then) = std::mem::replace(&mut follower.fetched, (now, self.end));
        follower.latest = Some(fetch);
        let caught_up = match fetch.offset {
            offset if offset >= self.end => Some(now),
            offset => (offset >= end_then).then_some(then),
        };
        follower.caught_up = follower.caught_up.max(caught_up.unwrap_or_default());

        if state.isr.contains(&id) || !fetch.is_active || state.offline.contains(&id) {
            return;
        }
        let is_complete = fetch.offset >= high_watermark.max(self.epoch_start);
        if is_complete && self.pending.is_none() {
            // Or it would be thrown out for its lag as soon as it is in.
            follower.caught_up = now;
            let joining = vec![fetch.follower];
            self.pending =
                Some(Pending { joining, leaving: Vec::new(), synced: false, sent: None });
        } else if let Some(caught_up) = caught_up {
            follower.closing_in = caught_up + CLOSING_IN;
        }
    }

    /// The offset that every replica has reached which is in the ISR, or may be by now.
    #[inline]
    pub(super) fn replicated(&self, now: Moment, state: &PartitionState) -> Offset {
        let is_joining = |id| {
            let mut joining = self.pending.iter().flat_map(|pending| &pending.joining);
            Safeguard::PendingIsr.holds() && joining.any(|broker| broker.id == id)
        };
        let counts =
            |it: &&Progress| state.isr.contains(&it.id) || is_joining(it.id) || now < it.closing_in;
        let ends = self.followers.iter().filter(counts).map(Progress::end);
        ends.fold(self.end, Offset::min)
    }

    pub(super) fn end_of(&self, follower: BrokerId) -> Option<Offset> {
        Some(self.follower(follower)?.latest?.offset)
    }

    pub(super) fn start_of(&self, follower: BrokerId) -> Option<Offset> {
        Some(self.follower(follower)?.latest?.log_start)
    }

    pub(super) fn wants_sync(&self, log: LogView<'_>) -> bool {
        self.release_at.is_some_and(|offset| log.synced < offset)
    }

    /// Judges the followers. `heard` says when each broker last fetched anything from this one.
    pub(super) fn review(
        &mut self,
        now: Moment,
        timing: Timing,
        state: &PartitionState,
        log: LogView<'_>,
        heard: impl Fn(BrokerId) -> Moment,
    ) {
        let in_sync = || self.followers.iter().filter(|it| state.isr.contains(&it.id));
        let is_silent = |it: &Progress| now.since(heard(it.id).max(self.since)) > timing.silence();
        let lags = |it: &Progress| {
            it.latest.is_none_or(|latest| latest.offset < self.end)
                && now.since(it.caught_up) > timing.max_lag
        };
        // With all of them silent, the fault is more likely here, and one of them should lead.
        self.is_cut_off = state.isr.len() > 1 && in_sync().all(is_silent);
        let leaving = in_sync().filter(|it| lags(it) || (is_silent(it) && !self.is_cut_off));
        let leaving: Vec<_> = leaving.map(|follower| follower.id).collect();
        let synced = self.release_at.is_some() && !self.wants_sync(log) && state.has_min_isr();
        if self.pending.is_none() && (synced || !leaving.is_empty()) {
            self.pending = Some(Pending { joining: Vec::new(), leaving, synced, sent: None });
        }
    }

    pub(super) fn proposal(
        &mut self,
        now: Moment,
        timing: Timing,
        partition: PartitionId,
        state: &PartitionState,
    ) -> Option<Record> {
        let is_due = |it: &&mut Pending| it.sent.is_none_or(|at| now.since(at) >= timing.retry());
        let pending = self.pending.as_mut().filter(is_due)?;
        pending.sent = Some(now);
        Some(Record::AlterIsr {
            partition,
            partition_epoch: state.partition_epoch,
            joining: pending.joining.clone(),
            leaving: pending.leaving.clone(),
            synced: pending.synced,
        })
    }
}

impl Progress {
    fn end(&self) -> Offset {
        self.latest.map_or(Offset(0), |fetch| fetch.offset)
    }
}
