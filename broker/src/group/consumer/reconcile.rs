//! Moves one member towards its target. It first gives up what it is to lose, and gets a partition
//! only once no other member holds it.

use std::collections::BTreeSet;

use spliceway_replication::PartitionId;

use super::ConsumerGroup;
use super::member::{Holdings, Member, Progress, State};
use crate::group::step::Step;
use crate::group::topics::Topics;

impl ConsumerGroup {
    /// `owned` is what the member says that it owns, if it says. True if its assignment changed.
    pub(super) fn reconcile(
        &mut self,
        step: &mut Step<'_>,
        id: &str,
        owned: Option<&BTreeSet<PartitionId>>,
        resubscribed: bool,
    ) -> bool {
        let member = &self.members[id];
        let now = &member.progress;
        let still_owns = |holdings: &Holdings| {
            holdings.keys().any(|partition| owned.is_none_or(|owned| owned.contains(partition)))
        };
        if (now.has_reached(self.target_epoch) && !resubscribed) || still_owns(&now.revoking) {
            return false;
        }
        let wanted = self.wanted(member, step.topics);
        let (assigned, lost): (Holdings, Holdings) =
            now.assigned.iter().partition(|(partition, _)| wanted.contains(partition));
        let mut next = Progress { assigned, revoking: Holdings::new(), ..*now };
        if still_owns(&lost) {
            (next.state, next.revoking) = (State::Revoking, lost);
        } else {
            (next.state, next.epoch) = (State::Stable, self.target_epoch);
            for partition in
                wanted.into_iter().filter(|partition| !now.assigned.contains_key(partition))
            {
                if self.is_free_for(now, partition) {
                    next.assigned.insert(partition, next.epoch);
                } else {
                    next.state = State::Waiting;
                }
            }
        }
        if next == *now {
            return false;
        }
        next.previous_epoch = now.epoch;
        let was_reassigned = !next.assigned.keys().eq(now.assigned.keys());
        self.record(step, next.to_record(id));
        was_reassigned
    }

    /// Its target, less the topics that it has stopped reading since that was computed.
    fn wanted(&self, member: &Member, topics: &dyn Topics) -> BTreeSet<PartitionId> {
        if self.epoch <= self.target_epoch {
            return member.target.clone();
        }
        let readable = self.topics_of(&member.about, topics);
        let target = member.target.iter().copied();
        target.filter(|partition| readable.binary_search(&partition.topic).is_ok()).collect()
    }

    fn is_free_for(&self, member: &Progress, partition: PartitionId) -> bool {
        let own = usize::from(member.held_since(partition).is_some());
        self.census.holders.get(&partition).is_none_or(|holders| *holders <= own)
    }

    /// Whether another member still holds some of this one's target.
    pub(super) fn is_blocked(&self, member: &Member) -> bool {
        let progress = &member.progress;
        let mut missing =
            member.target.iter().filter(|partition| !progress.assigned.contains_key(partition));
        missing.any(|partition| !self.is_free_for(progress, *partition))
    }
}
