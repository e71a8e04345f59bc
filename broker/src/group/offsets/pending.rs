//! Offsets whose transactions have not ended.
//!
//! Of the offsets of a partition that come to count, the one that was written last wins, whichever
//! marker comes last. Compaction keeps the same one.

use spliceway_protocol::ProducerId;
use spliceway_protocol::group::StoredOffset;

use super::{Offsets, TOPIC_BYTES, weight};

pub(super) struct Pending {
    producer: ProducerId,
    pub value: StoredOffset,
    /// A later offset counts already.
    is_superseded: bool,
}

impl Offsets {
    pub fn apply_pending(
        &mut self,
        producer: ProducerId,
        topic: String,
        partition: i32,
        value: StoredOffset,
    ) {
        let key = (topic, partition);
        self.take_pending(&key, producer);
        self.bytes += pending_weight(&key.0, &value);
        self.pending_of.insert((producer, key.clone()));
        self.pending.entry(key).or_default().push(Pending {
            producer,
            value,
            is_superseded: false,
        });
    }

    pub fn settle(&mut self, producer: ProducerId, committed: bool) {
        let later = self.pending_of.range((producer, (String::new(), i32::MIN))..);
        let theirs = later.take_while(|(owner, _)| *owner == producer);
        for key in Vec::from_iter(theirs.map(|(_, key)| key.clone())) {
            let (at, pending) = self.take_pending(&key, producer).expect("it was just seen");
            if committed && !pending.is_superseded {
                self.supersede(&key, at);
                self.store(key.0, key.1, Some(pending.value));
            }
        }
    }

    pub(super) fn is_pending(&self, topic: &str, partition: i32) -> bool {
        !self.pending.is_empty() && self.pending.contains_key(&(topic.into(), partition))
    }

    /// To be called for an offset outside a transaction, or without one for a deletion.
    pub(super) fn overtake_pending(&mut self, key: &(String, i32), is_deletion: bool) {
        if is_deletion {
            for gone in self.pending.remove(key).into_iter().flatten() {
                self.forget_pending(key, &gone);
            }
        }
        self.supersede(key, usize::MAX);
    }

    fn supersede(&mut self, key: &(String, i32), count: usize) {
        let earlier = self.pending.get_mut(key).into_iter().flatten().take(count);
        earlier.for_each(|pending| pending.is_superseded = true);
    }

    /// With the number of those that were written before it.
    fn take_pending(
        &mut self,
        key: &(String, i32),
        producer: ProducerId,
    ) -> Option<(usize, Pending)> {
        let offsets = self.pending.get_mut(key)?;
        let at = offsets.iter().position(|it| it.producer == producer)?;
        let pending = offsets.remove(at);
        if offsets.is_empty() {
            self.pending.remove(key);
        }
        self.forget_pending(key, &pending);
        Some((at, pending))
    }

    fn forget_pending(&mut self, key: &(String, i32), pending: &Pending) {
        self.pending_of.remove(&(pending.producer, key.clone()));
        self.bytes -= pending_weight(&key.0, &pending.value);
    }
}

/// As much as it can come to take once it counts.
fn pending_weight(topic: &str, value: &StoredOffset) -> usize {
    TOPIC_BYTES + topic.len() + weight(value)
}
