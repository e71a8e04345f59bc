//! The offsets that a group has committed.

mod commit;
mod fetch;
mod pending;
mod removal;
mod survey;

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;
use spliceway_protocol::group::{GroupRecord, StoredOffset};
use spliceway_protocol::{ProducerId, Uuid};

pub use commit::{Commit, Committer, NewOffset};
use pending::Pending;
pub use survey::{Survey, SurveyedGroup};

use super::limits::ENTRY_BYTES;
use super::step::Step;

/// What a table of a topic's partitions costs with its first few entries.
const TOPIC_BYTES: usize = 1024;

#[derive(Default)]
pub(super) struct Offsets {
    topics: BTreeMap<String, BTreeMap<i32, StoredOffset>>,
    /// By topic and partition, in the order in which they were written.
    pending: BTreeMap<(String, i32), Vec<Pending>>,
    /// The same by producer, so that a marker visits only its own.
    pending_of: BTreeSet<(ProducerId, (String, i32))>,
    bytes: usize,
}

impl Offsets {
    pub fn is_empty(&self) -> bool {
        self.topics.is_empty() && self.pending.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    fn get(&self, topic: &str, partition: i32) -> Option<&StoredOffset> {
        self.topics.get(topic)?.get(&partition)
    }

    pub fn apply(&mut self, topic: String, partition: i32, value: Option<StoredOffset>) {
        let key = (topic, partition);
        if !self.pending.is_empty() {
            self.overtake_pending(&key, value.is_none());
        }
        self.store(key.0, partition, value);
    }

    fn store(&mut self, topic: String, partition: i32, value: Option<StoredOffset>) {
        use std::collections::btree_map::Entry;
        let topic_bytes = TOPIC_BYTES + topic.len();
        let mut entry = match self.topics.entry(topic) {
            Entry::Occupied(entry) => entry,
            Entry::Vacant(entry) => {
                self.bytes += topic_bytes;
                entry.insert_entry(BTreeMap::new())
            }
        };
        self.bytes += value.as_ref().map_or(0, weight);
        let old = match value {
            Some(value) => entry.get_mut().insert(partition, value),
            None => entry.get_mut().remove(&partition),
        };
        self.bytes -= old.as_ref().map_or(0, weight);
        if entry.get().is_empty() {
            entry.remove();
            self.bytes -= topic_bytes;
        }
    }

    fn set(
        &mut self,
        step: &mut Step<'_>,
        topic: String,
        partition: i32,
        value: Option<StoredOffset>,
        transaction: Option<ProducerId>,
    ) {
        let record = GroupRecord::Offset { topic, partition, value };
        step.write(&record);
        let GroupRecord::Offset { topic, partition, value } = record else { return };
        match (transaction, value) {
            (Some(producer), Some(value)) => self.apply_pending(producer, topic, partition, value),
            (_, value) => self.apply(topic, partition, value),
        }
    }

    /// A group can hold more offsets than one batch should, so their removal is not atomic.
    /// `doomed` also learns whether the offset's partition has any that are pending.
    pub fn remove_where(
        &mut self,
        step: &mut Step<'_>,
        doomed: impl Fn(&str, &StoredOffset, bool) -> bool,
    ) {
        let mut keys = BTreeSet::new();
        for (topic, partitions) in &self.topics {
            let partitions = partitions
                .iter()
                .filter(|(index, offset)| doomed(topic, offset, self.is_pending(topic, **index)));
            keys.extend(partitions.map(|(partition, _)| (topic.clone(), *partition)));
        }
        for (key, offsets) in &self.pending {
            keys.extend(
                offsets.iter().any(|it| doomed(&key.0, &it.value, true)).then(|| key.clone()),
            );
        }
        for (topic, partition) in keys {
            self.set(step, topic, partition, None, None);
            step.journal.allow_break();
        }
    }

    pub fn has_topic_among(&self, names: &HashSet<&str>) -> bool {
        let pending = self.pending.keys().map(|(topic, _)| topic);
        self.topics.keys().chain(pending).any(|topic| names.contains(topic.as_str()))
    }

    /// An offset with its own expiry is stored without a topic id, and goes with the name.
    pub fn forget_removed_topics(&mut self, step: &mut Step<'_>) {
        let topics = step.topics;
        self.remove_where(step, |name, offset, _| match offset.topic_id {
            Uuid::ZERO => topics.shape(name).is_none(),
            id => topics.was_removed(id),
        });
    }
}

fn weight(offset: &StoredOffset) -> usize {
    ENTRY_BYTES + offset.metadata.len()
}
