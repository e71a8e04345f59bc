//! The offsets that a group has committed.

mod commit;
mod fetch;
mod removal;
mod survey;

use std::collections::BTreeMap;

use spliceway_protocol::Uuid;
use spliceway_protocol::group::{GroupRecord, StoredOffset};

pub use commit::{Commit, Committer, NewOffset};
pub use survey::{Survey, SurveyedGroup};

use super::limits::ENTRY_BYTES;
use super::step::Step;

/// What a table of a topic's partitions costs with its first few entries.
const TOPIC_BYTES: usize = 1024;

#[derive(Default)]
pub(super) struct Offsets {
    topics: BTreeMap<String, BTreeMap<i32, StoredOffset>>,
    bytes: usize,
}

impl Offsets {
    pub fn is_empty(&self) -> bool {
        self.topics.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    fn get(&self, topic: &str, partition: i32) -> Option<&StoredOffset> {
        self.topics.get(topic)?.get(&partition)
    }

    pub fn apply(&mut self, topic: String, partition: i32, value: Option<StoredOffset>) {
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
    ) {
        let record = GroupRecord::Offset { topic, partition, value };
        step.write(&record);
        if let GroupRecord::Offset { topic, partition, value } = record {
            self.apply(topic, partition, value);
        }
    }

    /// A group can hold more offsets than one batch should, so their removal is not atomic.
    pub fn remove_where(
        &mut self,
        step: &mut Step<'_>,
        doomed: impl Fn(&str, &StoredOffset) -> bool,
    ) {
        let mut keys = Vec::new();
        for (topic, partitions) in &self.topics {
            let partitions = partitions.iter().filter(|(_, offset)| doomed(topic, offset));
            keys.extend(partitions.map(|(partition, _)| (topic.clone(), *partition)));
        }
        for (topic, partition) in keys {
            self.set(step, topic, partition, None);
            step.journal.allow_break();
        }
    }

    /// An offset with its own expiry is stored without a topic id, and goes with the name.
    pub fn forget_removed_topics(&mut self, step: &mut Step<'_>) {
        let topics = step.topics;
        self.remove_where(step, |name, offset| match offset.topic_id {
            Uuid::ZERO => topics.shape(name).is_none(),
            id => topics.was_removed(id),
        });
    }
}

fn weight(offset: &StoredOffset) -> usize {
    ENTRY_BYTES + offset.metadata.len()
}
