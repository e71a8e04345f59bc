//! One member of a consumer group.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use spliceway_protocol::group::{
    GroupRecord, HeldPartitions, StoredMember, StoredProgress, StoredTarget,
};
use spliceway_protocol::messages::TopicIdPartitions;
use spliceway_protocol::{ErrorCode, Uuid};
use spliceway_replication::PartitionId;

use crate::access::Identity;
use crate::group::classic::protocol_bytes;
use crate::group::limits::MEMBER_BYTES;
use crate::group::step::{Step, millis};

pub(super) const PARTITION_BYTES: usize = 48;
const NAME_BYTES: usize = 48;

/// Partitions, each with the member epoch at which it was assigned.
pub(super) type Holdings = BTreeMap<PartitionId, i32>;

/// The numbers are those of the record.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    #[default]
    Stable = 0,
    /// It stays at its epoch until it has given up some partitions.
    Revoking = 1,
    /// Others still hold some of its target.
    Waiting = 2,
}

#[derive(Debug, Default, Clone, PartialEq, Eq)]
pub(super) struct Progress {
    pub epoch: i32,
    /// What a member that missed the last answer still believes.
    pub previous_epoch: i32,
    pub state: State,
    pub assigned: Holdings,
    pub revoking: Holdings,
}

#[derive(Default)]
pub(super) struct Member {
    /// Its topic names are sorted.
    pub about: StoredMember,
    pub target: BTreeSet<PartitionId>,
    pub progress: Progress,
    /// Known from its first heartbeat to this coordinator, if there is an authoriser.
    pub identity: Option<Arc<Identity>>,
    pub session_deadline: Option<Instant>,
    /// When it must have revoked its partitions, or as a classic member have joined or synced.
    pub action_deadline: Option<Instant>,
}

impl Member {
    pub fn is_classic(&self) -> bool {
        self.about.classic.is_some()
    }

    pub fn stale_epoch_error(&self) -> ErrorCode {
        if self.is_classic() {
            ErrorCode::ILLEGAL_GENERATION
        } else {
            ErrorCode::STALE_MEMBER_EPOCH
        }
    }

    pub fn keep_alive(&mut self, step: &mut Step<'_>) {
        let own = self.about.classic.as_ref().map(|terms| millis(terms.session_timeout_ms));
        let timeout = own.unwrap_or(step.config.consumer_session_timeout);
        self.session_deadline = Some(step.deadline_in(timeout));
    }

    /// Starts its rebalance timeout, unless that is running.
    pub fn expect_action(&mut self, step: &mut Step<'_>) {
        let timeout = millis(self.about.rebalance_timeout_ms);
        self.action_deadline.get_or_insert_with(|| step.deadline_in(timeout));
    }

    pub fn bytes(&self, id: &str) -> usize {
        let partitions =
            self.target.len() + self.progress.assigned.len() + self.progress.revoking.len();
        about_bytes(id, &self.about) + partitions * PARTITION_BYTES
    }
}

impl Progress {
    pub fn has_reached(&self, target_epoch: i32) -> bool {
        self.state == State::Stable && self.epoch == target_epoch
    }

    pub fn held(&self) -> impl Iterator<Item = PartitionId> {
        self.assigned.keys().chain(self.revoking.keys()).copied()
    }

    pub fn held_since(&self, partition: PartitionId) -> Option<i32> {
        self.assigned.get(&partition).or(self.revoking.get(&partition)).copied()
    }

    pub fn to_record(&self, id: &str) -> GroupRecord {
        let stored = |holdings: &Holdings| {
            let held = by_topic(holdings.keys()).into_iter().map(|(topic, partitions)| {
                let epochs =
                    partitions.iter().map(|&index| holdings[&PartitionId { topic, index }]);
                let assignment_epochs = Some(epochs.collect());
                HeldPartitions { topic_id: topic, partitions, assignment_epochs }
            });
            held.collect()
        };
        let value = StoredProgress {
            member_epoch: self.epoch,
            previous_member_epoch: self.previous_epoch,
            state: self.state as i8,
            assigned: stored(&self.assigned),
            pending_revocation: stored(&self.revoking),
        };
        GroupRecord::Progress(id.into(), Some(value))
    }
}

impl From<StoredProgress> for Progress {
    fn from(stored: StoredProgress) -> Self {
        let holdings = |held: Vec<HeldPartitions>| {
            let held = held.into_iter().flat_map(|held| {
                let id = move |index| PartitionId { topic: held.topic_id, index };
                let epochs = held.assignment_epochs.into_iter().flatten();
                let epochs = epochs.chain(std::iter::repeat(stored.member_epoch.max(0)));
                held.partitions.into_iter().map(id).zip(epochs)
            });
            held.collect()
        };
        Self {
            epoch: stored.member_epoch,
            previous_epoch: stored.previous_member_epoch,
            state: match stored.state {
                0 => State::Stable,
                1 => State::Revoking,
                _ => State::Waiting,
            },
            assigned: holdings(stored.assigned),
            revoking: holdings(stored.pending_revocation),
        }
    }
}

pub(super) fn regex_of(about: &StoredMember) -> Option<&str> {
    about.subscribed_topic_regex.as_deref().filter(|regex| !regex.is_empty())
}

pub(super) fn about_bytes(id: &str, about: &StoredMember) -> usize {
    let optional = [&about.instance_id, &about.rack_id, &about.subscribed_topic_regex];
    let strings = optional.into_iter().flatten().chain([&about.client_id, &about.client_host]);
    let protocols = about.classic.as_ref().map_or(0, |terms| protocol_bytes(&terms.protocols));
    let strings: usize = strings.map(String::len).sum();
    MEMBER_BYTES + id.len() + strings + protocols + name_bytes(&about.subscribed_topic_names)
}

pub(super) fn name_bytes(names: &[String]) -> usize {
    names.iter().map(|name| NAME_BYTES + name.len()).sum()
}

pub(super) fn tombstones(id: &str) -> [GroupRecord; 3] {
    [
        GroupRecord::Progress(id.into(), None),
        GroupRecord::Target(id.into(), None),
        GroupRecord::Member(id.into(), None),
    ]
}

pub(super) fn target_record(id: &str, target: &BTreeSet<PartitionId>) -> GroupRecord {
    GroupRecord::Target(id.into(), Some(StoredTarget { topic_partitions: to_wire(target) }))
}

/// Gathers partitions that come in order.
pub(super) fn by_topic<'a>(
    partitions: impl IntoIterator<Item = &'a PartitionId>,
) -> Vec<(Uuid, Vec<i32>)> {
    let mut topics: Vec<(Uuid, Vec<i32>)> = Vec::new();
    for partition in partitions {
        match topics.last_mut() {
            Some((topic, indexes)) if *topic == partition.topic => indexes.push(partition.index),
            _ => topics.push((partition.topic, vec![partition.index])),
        }
    }
    topics
}

pub(super) fn to_wire<'a>(
    partitions: impl IntoIterator<Item = &'a PartitionId>,
) -> Vec<TopicIdPartitions> {
    let topics = by_topic(partitions).into_iter();
    topics.map(|(topic_id, partitions)| TopicIdPartitions { topic_id, partitions }).collect()
}

pub(super) fn partitions_in(topics: &[TopicIdPartitions]) -> BTreeSet<PartitionId> {
    let partitions = topics.iter().flat_map(|topic| {
        topic.partitions.iter().map(|&index| PartitionId { topic: topic.topic_id, index })
    });
    partitions.collect()
}
