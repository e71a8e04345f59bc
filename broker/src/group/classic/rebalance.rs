//! From one generation to the next: members leave or time out, and the rest join again.

use std::cmp::Reverse;
use std::time::Duration;

use spliceway_protocol::ErrorCode;
use spliceway_protocol::messages::LeavingMember;

use super::member::Waiting;
use super::{ClassicGroup, Phase};
use crate::group::membership::find_leaving;
use crate::group::step::{Step, millis};

/// The least that a rebalance waits again when only absent static members are left.
const MIN_RETRY: Duration = Duration::from_secs(1);

impl ClassicGroup {
    pub fn leave(&mut self, step: &mut Step<'_>, leaving: &[LeavingMember]) -> Vec<ErrorCode> {
        let is_known =
            |id: &str| self.members.seat_of(id).is_some() || self.invitations.contains_key(id);
        let holder_of = |name: &str| Some(self.members.id(self.members.holder_of(name)?).as_str());
        let (ids, errors) = find_leaving(leaving, is_known, holder_of);
        self.remove(step, &ids);
        errors
    }

    pub fn on_time(&mut self, step: &mut Step<'_>) {
        let sync_is_due = step.is_due(self.sync_deadline);
        self.sync_deadline.take_if(|_| sync_is_due);
        let mut overdue = Vec::new();
        for (id, member) in self.members.iter() {
            let is_expected = member.waiting.is_none() || member.is_new;
            if (is_expected && step.is_due(member.deadline)) || (sync_is_due && member.owes_sync) {
                overdue.push(id.clone());
            }
        }
        let lapsed = self.invitations.iter().filter(|(_, deadline)| step.is_due(Some(**deadline)));
        overdue.extend(lapsed.map(|(id, _)| id.clone()));
        self.remove(step, &overdue);

        match self.phase {
            Phase::Gathering { until, at_most, grew } if step.is_due(Some(until)) => {
                if grew && until < at_most {
                    let until = at_most.min(step.now.instant + step.config.initial_rebalance_delay);
                    step.wake_by(until);
                    self.phase = Phase::Gathering { until, at_most, grew: false };
                } else {
                    self.complete_join(step);
                }
            }
            Phase::Preparing { until } if step.is_due(Some(until)) => self.complete_join(step),
            _ => {}
        }
    }

    /// Removes members and invitations, and moves on without them.
    pub(super) fn remove(&mut self, step: &mut Step<'_>, ids: &[String]) {
        let before = self.members.len();
        ids.iter().for_each(|id| self.withdraw_invitation(id));
        self.evict(step, ids);
        if self.members.len() < before || matches!(self.phase, Phase::Preparing { .. }) {
            self.rebalance(step);
        }
    }

    fn evict(&mut self, step: &mut Step<'_>, ids: &[String]) {
        for mut member in ids.iter().filter_map(|id| self.members.remove(id)) {
            member.turn_away(step, ErrorCode::UNKNOWN_MEMBER_ID, "");
        }
    }

    /// Starts a rebalance unless one is under way, and ends its wait if nobody is missing.
    pub(super) fn rebalance(&mut self, step: &mut Step<'_>) {
        let delay = step.config.initial_rebalance_delay;
        match self.phase {
            Phase::Empty if delay.is_zero() => return self.complete_join(step),
            Phase::Empty => {
                let at_most = step.now.instant + self.rebalance_timeout();
                let until = step.deadline_in(delay);
                return self.enter(step, Phase::Gathering { until, at_most, grew: false });
            }
            Phase::Gathering { .. } if self.has_members() => return,
            Phase::Gathering { .. } => return self.complete_join(step),
            Phase::Preparing { .. } => {}
            Phase::Completing | Phase::Stable => self.prepare(step),
        }
        if !self.has_invitations() && self.members.joined() == self.members.len() {
            self.complete_join(step);
        }
    }

    fn prepare(&mut self, step: &mut Step<'_>) {
        self.sync_deadline = None;
        self.members.change_all(|id, member| {
            if let Some(Waiting::Sync(_)) = member.waiting {
                member.turn_away(step, ErrorCode::REBALANCE_IN_PROGRESS, id);
                member.keep_alive(step);
            }
        });
        let until = step.deadline_in(self.rebalance_timeout());
        self.enter(step, Phase::Preparing { until });
    }

    /// Starts the next generation with the members that have joined, and the static ones.
    fn complete_join(&mut self, step: &mut Step<'_>) {
        let absent = self
            .members
            .iter()
            .filter(|(_, member)| !member.has_joined() && member.profile.instance_id.is_none());
        self.evict(step, &Vec::from_iter(absent.map(|(id, _)| id.clone())));
        let mut present = self.members.iter().filter(|(_, member)| member.has_joined());
        let leader = present.clone().find(|(id, _)| Some(*id) == self.leader.as_ref());
        let leader = leader.or_else(move || present.next()).map(|(id, _)| id.clone());
        if leader.is_none() && self.has_members() {
            let until = step.deadline_in(self.rebalance_timeout().max(MIN_RETRY));
            self.phase = Phase::Preparing { until };
            return;
        }
        self.generation = self.generation.checked_add(1).unwrap_or(1);
        (self.leader, self.protocol) = (leader, self.choose_protocol());
        if !self.has_members() {
            self.enter(step, Phase::Empty);
            return self.store(step);
        }
        self.enter(step, Phase::Completing);
        self.sync_deadline = Some(step.deadline_in(self.rebalance_timeout()));
        let mut joins = Vec::new();
        self.members.change_all(|id, member| {
            (member.is_new, member.owes_sync) = (false, true);
            member.keep_alive(step);
            if let Some(Waiting::Join(ticket)) = member.waiting.take() {
                joins.push((ticket, id.clone()));
            }
        });
        joins
            .into_iter()
            .for_each(|(ticket, id)| step.answer_join(ticket, self.join_response(&id)));
    }

    /// Each member votes for its first choice among the protocols that all offer.
    pub(super) fn choose_protocol(&self) -> Option<String> {
        let offered =
            self.members.values().next()?.profile.protocols.iter().map(|offer| &offer.name);
        let mut votes: Vec<_> =
            offered.filter(|name| self.members.all_offer(name)).map(|name| (name, 0)).collect();
        for member in self.members.values() {
            let mut choices = member.profile.protocols.iter();
            let choice =
                choices.find_map(|offer| votes.iter().position(|vote| *vote.0 == offer.name));
            votes[choice?].1 += 1;
        }
        votes.into_iter().min_by_key(|(_, count)| Reverse(*count)).map(|(name, _)| name.clone())
    }

    fn rebalance_timeout(&self) -> Duration {
        let timeouts = self.members.values().map(|member| member.profile.rebalance_timeout_ms);
        millis(timeouts.max().unwrap_or(0))
    }
}
