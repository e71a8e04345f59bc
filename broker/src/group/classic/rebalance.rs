//! From one generation to the next: members leave or time out, and the rest join again.

use std::cmp::Reverse;
use std::time::Duration;

use foldhash::HashSet;
use spliceway_protocol::ErrorCode;
use spliceway_protocol::messages::LeavingMember;

use super::member::Waiting;
use super::{ClassicGroup, Member, Phase};
use crate::group::membership::find_leaving;
use crate::group::step::{Step, millis};

/// The least that a rebalance waits again when only absent static members are left.
const MIN_RETRY: Duration = Duration::from_secs(1);

impl ClassicGroup {
    pub fn leave(&mut self, step: &mut Step<'_>, leaving: &[LeavingMember]) -> Vec<ErrorCode> {
        let members = self.members.iter();
        let members =
            members.map(|(id, member)| (id.as_str(), member.profile.instance_id.as_deref()));
        let invited = self.invitations.keys().map(|id| (id.as_str(), None));
        let (ids, errors) = find_leaving(members.chain(invited), leaving);
        self.remove(step, &ids);
        errors
    }

    pub fn on_time(&mut self, step: &mut Step<'_>) {
        let sync_is_due = step.is_due(self.sync_deadline);
        self.sync_deadline.take_if(|_| sync_is_due);
        let mut overdue = Vec::new();
        for (id, member) in &self.members {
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
        let ids: HashSet<_> = ids.iter().collect();
        let before = self.members.len();
        self.invitations.retain(|id, _| !ids.contains(id));
        self.evict(step, |id, _| ids.contains(id));
        if self.members.len() < before || matches!(self.phase, Phase::Preparing { .. }) {
            self.rebalance(step);
        }
    }

    fn evict(&mut self, step: &mut Step<'_>, doomed: impl Fn(&String, &Member) -> bool) {
        self.members.retain(|id, member| {
            let stays = !doomed(id, member);
            if !stays {
                member.turn_away(step, ErrorCode::UNKNOWN_MEMBER_ID, "");
            }
            stays
        });
        self.weigh();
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
        if !self.has_invitations() && self.members.values().all(Member::has_joined) {
            self.complete_join(step);
        }
    }

    fn prepare(&mut self, step: &mut Step<'_>) {
        self.sync_deadline = None;
        for (id, member) in &mut self.members {
            if let Some(Waiting::Sync(_)) = member.waiting {
                member.turn_away(step, ErrorCode::REBALANCE_IN_PROGRESS, id);
                member.keep_alive(step);
            }
        }
        let until = step.deadline_in(self.rebalance_timeout());
        self.enter(step, Phase::Preparing { until });
    }

    /// Starts the next generation with the members that have joined, and the static ones.
    fn complete_join(&mut self, step: &mut Step<'_>) {
        self.evict(step, |_, member| !member.has_joined() && member.profile.instance_id.is_none());
        let mut present = self.members.iter().filter(|(_, member)| member.has_joined());
        let leader = present.clone().find(|(id, _)| Some(*id) == self.leader.as_ref());
        let leader = leader.or_else(|| present.next()).map(|(id, _)| id.clone());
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
        for index in 0..self.members.len() {
            let (id, member) = self.members.get_index_mut(index).expect("the index is in range");
            (member.is_new, member.owes_sync) = (false, true);
            member.keep_alive(step);
            if let Some(Waiting::Join(ticket)) = member.waiting.take() {
                let id = id.clone();
                step.answer_join(ticket, self.join_response(&id));
            }
        }
    }

    /// Each member votes for its first choice among the protocols that all offer.
    pub(super) fn choose_protocol(&self) -> Option<String> {
        let offered = self.members.first()?.1.profile.protocols.iter().map(|offer| &offer.name);
        let mut votes: Vec<_> =
            offered.filter(|name| self.all_offer(name)).map(|name| (name, 0)).collect();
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
