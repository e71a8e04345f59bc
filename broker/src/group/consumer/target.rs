//! The group's epoch, and the target assignment that follows it.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::rc::Rc;

use foldhash::HashMap;
use spliceway_protocol::Uuid;
use spliceway_protocol::group::{GroupRecord, StoredEpoch, StoredMember, StoredTargetEpoch};

use super::ConsumerGroup;
use super::member::{PARTITION_BYTES, regex_of, target_record};
use crate::group::Config;
use crate::group::assignor::{Assignor, Subscriber};
use crate::group::step::Step;
use crate::group::topics::{TopicShape, Topics};

impl ConsumerGroup {
    /// The one that most members ask for.
    pub(super) fn assignor(&self, config: &Config) -> Assignor {
        let votes = |assignor: &Assignor| self.census.assignors.of(assignor.name());
        let assignors = config.assignors.iter().copied();
        assignors.min_by_key(|assignor| Reverse(votes(assignor))).expect("there is a default")
    }

    /// The ids of the topics that a member reads, sorted.
    pub(super) fn topics_of(&self, about: &StoredMember, topics: &dyn Topics) -> Rc<[Uuid]> {
        let matched = regex_of(about).and_then(|regex| self.matches.get(regex));
        let names = about.subscribed_topic_names.iter().chain(matched.into_iter().flatten());
        let ids: BTreeSet<_> = names.filter_map(|name| Some(topics.shape(name)?.id)).collect();
        ids.into_iter().collect()
    }

    fn shapes(&self, topics: &dyn Topics) -> Vec<TopicShape> {
        self.subscribed_topics().into_iter().filter_map(|name| topics.shape(name)).collect()
    }

    /// Starts a new epoch if the members have changed, or the topics that they read.
    pub(super) fn refresh_epoch(&mut self, step: &mut Step<'_>, members_changed: bool) {
        let topics_changed =
            self.topics_seen.replace(step.topics_version) != Some(step.topics_version);
        if !members_changed && !topics_changed {
            return;
        }
        let matches_changed = self.refresh_matches(step, topics_changed);
        let metadata_hash = digest(&self.shapes(step.topics));
        if members_changed || matches_changed || metadata_hash != self.metadata_hash {
            let epoch = self.epoch.saturating_add(1);
            self.record(step, GroupRecord::Epoch(Some(StoredEpoch { epoch, metadata_hash })));
        }
    }

    /// The others get their new targets when they next call.
    pub fn note_departures(&mut self, step: &mut Step<'_>) {
        self.refresh_epoch(step, true);
        if !self.has_members() {
            self.record_target_epoch(step);
        }
    }

    /// Computes the targets of the current epoch. Members that come in a burst share one run.
    pub(super) fn refresh_target(&mut self, step: &mut Step<'_>) {
        let since_last = step.now.epoch_ms.abs_diff(self.assigned_at);
        let is_too_soon = u128::from(since_last) < step.config.assignment_interval.as_millis();
        if self.epoch <= self.target_epoch || (is_too_soon && self.members.len() > 1) {
            return;
        }
        if !step.config.budget.has_reserve(self.growth_of_targets(step)) {
            return;
        }
        for record in self.changed_targets(step) {
            self.record(step, record);
        }
        self.record_target_epoch(step);
    }

    /// A partition is first in a target, and then also held.
    fn growth_of_targets(&self, step: &Step<'_>) -> usize {
        let all: usize = self.shapes(step.topics).iter().map(|it| it.partitions as usize).sum();
        all.saturating_sub(self.census.targets) * 2 * PARTITION_BYTES
    }

    fn record_target_epoch(&mut self, step: &mut Step<'_>) {
        let (assignment_epoch, assignment_timestamp) = (self.epoch, step.now.epoch_ms);
        let value = StoredTargetEpoch { assignment_epoch, assignment_timestamp };
        self.record(step, GroupRecord::TargetEpoch(Some(value)));
    }

    fn changed_targets(&self, step: &Step<'_>) -> Vec<GroupRecord> {
        // Static members go by their instance ids, so that a restart does not move their ranges.
        let mut members: Vec<_> = self.members.iter().collect();
        members.sort_by_key(|(_, member)| {
            (member.about.instance_id.is_none(), &member.about.instance_id)
        });
        let mut subscriptions = HashMap::default();
        let subscribers = members.iter().map(|(_, member)| {
            let about = &member.about;
            let topics = subscriptions
                .entry((&about.subscribed_topic_names, regex_of(about)))
                .or_insert_with(|| self.topics_of(about, step.topics));
            Subscriber { topics: topics.clone(), previous: &member.target }
        });
        let subscribers: Vec<_> = subscribers.collect();
        let shares = self.assignor(step.config).assign(&self.shapes(step.topics), &subscribers);
        let changed = members.into_iter().zip(shares).filter_map(|((id, member), share)| {
            let share = BTreeSet::from_iter(share);
            (share != member.target).then(|| target_record(id, &share))
        });
        changed.collect()
    }
}

/// FNV, because the value is stored and must not depend on the process. Zero for no topics.
fn digest(topics: &[TopicShape]) -> i64 {
    let bytes = topics
        .iter()
        .flat_map(|topic| topic.id.0.into_iter().chain(topic.partitions.to_be_bytes()));
    bytes.fold(0_u64, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)) as i64
}
