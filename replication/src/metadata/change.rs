//! The rules of ISRs, elections and moves.
//!
//! They run when a record is applied, so that a broker's departure and the elections that follow
//! from it are one step, on every node.

use std::collections::{BTreeMap, BTreeSet};

use spliceway_protocol::{BrokerId, LeaderEpoch};

use super::{
    Broker, Configs, Election, Incarnation, LogReport, PartitionState, Reassignment, Rejection,
};

pub const MIN_ISR_KEY: &str = "min.insync.replicas";
const UNCLEAN_ELECTIONS_KEY: &str = "unclean.leader.election.enable";

/// The settings that elections depend on.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct Policy {
    /// `None` for 2 with three or more replicas, and otherwise 1.
    pub min_isr: Option<u32>,
    pub unclean_elections: bool,
}

impl Policy {
    pub(super) fn overridden_by(self, topic: &Configs) -> Self {
        let unclean = topic.get(UNCLEAN_ELECTIONS_KEY).and_then(|text| text.parse().ok());
        Self {
            min_isr: topic.get(MIN_ISR_KEY).and_then(|text| text.parse().ok()).or(self.min_isr),
            unclean_elections: unclean.unwrap_or(self.unclean_elections),
        }
    }

    /// The minimum ISR that holds for a partition of this many replicas.
    pub fn min_isr_of(self, replicas: usize) -> u32 {
        self.min_isr.unwrap_or(if replicas >= 3 { 2 } else { 1 }).min(replicas as u32).max(1)
    }
}

/// What a replica has left when it drops out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Departure {
    Intact,
    /// What it had synced.
    Damaged,
    Wiped,
}

/// A partition's state while one record changes it.
pub(super) struct Change<'a> {
    state: PartitionState,
    brokers: &'a BTreeMap<BrokerId, Broker>,
    policy: Policy,
    /// What the replicas know of each other no longer holds.
    new_epoch: bool,
}

fn check_assignment(replicas: &[BrokerId]) -> Result<(), Rejection> {
    if replicas.is_empty() || BTreeSet::from_iter(replicas).len() < replicas.len() {
        return Err(Rejection::InvalidAssignment);
    }
    Ok(())
}

/// True if `id` was there.
fn take(ids: &mut Vec<BrokerId>, id: BrokerId) -> bool {
    ids.iter().position(|other| *other == id).map(|at| ids.remove(at)).is_some()
}

impl<'a> Change<'a> {
    pub(super) fn new(
        state: PartitionState,
        brokers: &'a BTreeMap<BrokerId, Broker>,
        policy: Policy,
    ) -> Self {
        Self { state, brokers, policy, new_epoch: false }
    }

    /// The state of a new partition on `replicas`.
    pub(super) fn create(mut self, replicas: &[BrokerId]) -> Result<PartitionState, Rejection> {
        check_assignment(replicas)?;
        self.state.replicas = replicas.to_vec();
        self.state.isr = self.usable().collect();
        self.settle();
        self.state.leader.ok_or(Rejection::NoActiveReplica)?;
        Ok(self.state)
    }

    /// The new state with its epochs, if it differs from `old`.
    pub(super) fn finish(mut self, old: &PartitionState) -> Option<PartitionState> {
        self.settle();
        let mut state = self.state;
        if self.new_epoch || state.leader != old.leader {
            state.leader_epoch.0 = state.leader_epoch.0.saturating_add(1);
        }
        (state != *old).then(|| PartitionState {
            partition_epoch: old.partition_epoch.wrapping_add(1),
            ..state
        })
    }

    fn is_usable(&self, id: BrokerId) -> bool {
        self.brokers.get(&id).is_some_and(Broker::is_active) && !self.state.offline.contains(&id)
    }

    fn usable(&self) -> impl Iterator<Item = BrokerId> {
        self.state.replicas.iter().copied().filter(|id| self.is_usable(*id))
    }

    fn check_replica(&self, broker: Incarnation) -> Result<(), Rejection> {
        let is_current = self.brokers.get(&broker.id).is_some_and(|it| it.epoch == broker.epoch);
        (is_current && self.state.replicas.contains(&broker.id))
            .then_some(())
            .ok_or(Rejection::Stale)
    }

    fn check_epoch(&self, assumed: LeaderEpoch) -> Result<(), Rejection> {
        (assumed == self.state.leader_epoch).then_some(()).ok_or(Rejection::Stale)
    }

    pub(super) fn depart(&mut self, id: BrokerId, departure: Departure) {
        let state = &mut self.state;
        if take(&mut state.isr, id) {
            // It stays eligible only if that leaves too few to commit anything.
            state.eligible.push(id);
            state.departed.push(id);
            state.awaited.push(id);
        }
        if state.leader == Some(id) {
            (state.leader, self.new_epoch) = (None, true);
        }
        if departure != Departure::Intact {
            take(&mut state.eligible, id);
            state.reports.remove(&id);
        }
        if departure == Departure::Wiped && state.awaited.contains(&id) {
            // The others were released because this one had their records on its disk.
            state.awaited = state.departed.clone();
        }
    }

    pub(super) fn restart(&mut self, id: BrokerId, departure: Departure) {
        self.depart(id, departure);
        take(&mut self.state.offline, id);
    }

    pub(super) fn take_offline(&mut self, broker: Incarnation) -> Result<(), Rejection> {
        self.check_replica(broker)?;
        self.depart(broker.id, Departure::Damaged);
        take(&mut self.state.offline, broker.id);
        self.state.offline.push(broker.id);
        Ok(())
    }

    pub(super) fn lose_log(&mut self, broker: Incarnation) -> Result<(), Rejection> {
        self.check_replica(broker).map(|()| self.depart(broker.id, Departure::Wiped))
    }

    fn join(&mut self, id: BrokerId) {
        let state = &mut self.state;
        for ids in [&mut state.isr, &mut state.eligible, &mut state.departed, &mut state.awaited] {
            take(ids, id);
        }
        state.isr.push(id);
    }

    pub(super) fn alter_isr(
        &mut self,
        partition_epoch: i32,
        joining: &[Incarnation],
        leaving: &[BrokerId],
        synced: bool,
    ) -> Result<(), Rejection> {
        if partition_epoch != self.state.partition_epoch || self.state.leader.is_none() {
            return Err(Rejection::Stale);
        }
        // The leader waits for this, even if none of its request can be granted.
        self.state.partition_epoch = partition_epoch.wrapping_add(1);
        if synced && self.state.has_min_isr() {
            self.state.awaited.clear();
        }
        for &broker in joining {
            if self.check_replica(broker).is_ok() && self.is_usable(broker.id) {
                self.join(broker.id);
            }
        }
        leaving.iter().for_each(|&id| self.depart(id, Departure::Intact));
        Ok(())
    }

    pub(super) fn resign(&mut self, epoch: LeaderEpoch, to: BrokerId) -> Result<(), Rejection> {
        self.check_epoch(epoch)?;
        let leader = self.state.leader.filter(|id| *id != to && self.state.isr.contains(&to));
        self.depart(leader.ok_or(Rejection::Stale)?, Departure::Intact);
        self.state.leader = Some(to);
        Ok(())
    }

    pub(super) fn report(
        &mut self,
        epoch: LeaderEpoch,
        broker: Incarnation,
        log: &LogReport,
    ) -> Result<(), Rejection> {
        self.check_epoch(epoch).and(self.check_replica(broker))?;
        if self.state.leader.is_some() || self.state.offline.contains(&broker.id) {
            return Err(Rejection::Stale);
        }
        self.state.reports.insert(broker.id, log.clone());
        Ok(())
    }

    pub(super) fn raise_epoch(&mut self, above: LeaderEpoch) -> Result<(), Rejection> {
        if self.state.leader_epoch > above {
            return Err(Rejection::Stale);
        }
        (self.state.leader_epoch, self.new_epoch) = (above, true);
        Ok(())
    }

    pub(super) fn elect(&mut self, election: Election) -> Result<(), Rejection> {
        let preferred = self.state.replicas[0];
        match (election, self.state.leader) {
            (Election::Preferred, leader) if leader == Some(preferred) => {
                Err(Rejection::ElectionNotNeeded)
            }
            (Election::Preferred, _) if self.state.isr.contains(&preferred) => {
                self.state.leader = Some(preferred);
                Ok(())
            }
            (Election::Preferred, _) => Err(Rejection::PreferredLeaderNotInSync),
            (Election::Unclean, Some(_)) => Err(Rejection::ElectionNotNeeded),
            (Election::Unclean, None) => self.elect_uncleanly().ok_or(Rejection::NoActiveReplica),
        }
    }

    fn elect_uncleanly(&mut self) -> Option<()> {
        let winner = self.state.best_report(|id| self.is_usable(id)).or(self.usable().next())?;
        let state = &mut self.state;
        (state.eligible, state.departed, state.awaited) = Default::default();
        self.join(winner);
        Some(())
    }

    pub(super) fn reassign(&mut self, target: Option<&[BrokerId]>) -> Result<(), Rejection> {
        let original = self.state.original().to_vec();
        if target.is_none() && self.state.reassignment.is_none() {
            return Err(Rejection::NoReassignment);
        }
        let target = target.unwrap_or(&original).to_vec();
        check_assignment(&target)?;
        let mut replicas = target.clone();
        replicas.extend(original.iter().filter(|id| !target.contains(id)));

        let state = &self.state;
        let is_kept = |id: &BrokerId| replicas.contains(id);
        let keeps_a_complete_one = state.isr.iter().chain(&state.eligible).any(is_kept);
        if !keeps_a_complete_one && !state.isr.iter().chain(&state.awaited).all(is_kept) {
            return Err(Rejection::WouldLoseRecords);
        }
        self.set_replicas(replicas);
        self.state.reassignment =
            (target != original).then(|| Box::new(Reassignment { original, target }));
        Ok(())
    }

    fn set_replicas(&mut self, replicas: Vec<BrokerId>) {
        for id in std::mem::replace(&mut self.state.replicas, replicas) {
            if !self.state.replicas.contains(&id) {
                self.depart(id, Departure::Wiped);
                let state = &mut self.state;
                for ids in [&mut state.departed, &mut state.awaited, &mut state.offline] {
                    take(ids, id);
                }
                // A fetch that it has on its way must not count if it is assigned again.
                self.new_epoch = true;
            }
        }
    }

    /// Draws the consequences of whatever has changed.
    fn settle(&mut self) {
        if self.is_move_complete() {
            self.set_replicas(self.state.target().to_vec());
            self.state.reassignment = None;
        }
        if self.state.isr.is_empty() {
            self.refill_isr();
        }
        let state = &mut self.state;
        state.min_isr = self.policy.min_isr_of(state.target().len().min(state.original().len()));
        if state.has_min_isr() {
            state.eligible.clear();
        }
        let first_in_sync = || state.replicas.iter().copied().find(|id| state.isr.contains(id));
        state.leader = state.leader.or_else(first_in_sync);
        if state.leader.is_some() {
            state.reports.clear();
        }
    }

    fn is_move_complete(&self) -> bool {
        let (state, target) = (&self.state, self.state.target());
        let in_sync = target.iter().filter(|id| state.isr.contains(id)).count();
        state.reassignment.is_some()
            && state.adding().all(|id| state.isr.contains(&id))
            && in_sync >= self.policy.min_isr_of(target.len()) as usize
    }

    fn refill_isr(&mut self) {
        let state = &self.state;
        let has_reported = |id: BrokerId| state.reports.contains_key(&id);
        let all_reported = self.usable().all(has_reported);
        let safe = match state.replicas[..] {
            [only] => Some(only),
            _ if !state.eligible.is_empty() => {
                state.eligible.iter().copied().rfind(|id| self.is_usable(*id))
            }
            _ if all_reported && state.awaited.iter().copied().all(has_reported) => {
                state.best_report(|id| state.awaited.contains(&id) || self.is_usable(id))
            }
            _ => None,
        };
        match safe.filter(|id| self.is_usable(*id)) {
            Some(winner) => self.join(winner),
            None if all_reported && self.policy.unclean_elections => _ = self.elect_uncleanly(),
            None => {}
        }
    }
}
