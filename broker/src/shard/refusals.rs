//! Deals with the batches that were pipelined behind a refused one.
//!
//! A log lets a producer that it does not know start at any sequence. If the first batch is refused
//! for a passing reason, such as a full disk, the one pipelined behind it would be taken for the
//! first, and every retry of the real one would then be out of order.
//!
//! Nor is the one behind told that it is out of order. librdkafka answers that by starting a new
//! epoch, under which it sends again all that is unanswered in any partition, stored or not.

use std::cell::RefCell;
use std::hash::Hash;

use foldhash::HashMap;
use spliceway_protocol::ProducerId;
use spliceway_protocol::batch::BatchHeader;
use spliceway_storage::{AppendError, Progress};

use crate::catalog::PartitionKey;

/// At the limit all are forgotten, which leaves a producer no worse off than with Kafka.
const MAX_REFUSALS: usize = 100_000;

/// A producer has at most five batches in flight. One that sends more has left a gap, and is told.
const MAX_BEHIND: u8 = 4;

/// Where a batch stands among its producer's.
#[derive(Debug, Clone, Copy)]
pub struct Sequence {
    producer: ProducerId,
    epoch: i16,
    first: i32,
}

impl Sequence {
    #[inline]
    pub fn of(batch: &BatchHeader) -> Option<Self> {
        Some(Self {
            producer: batch.producer()?,
            epoch: batch.producer_epoch,
            first: batch.base_sequence,
        })
    }

    fn is_after(self, other: Self) -> bool {
        self.epoch == other.epoch && self.first > other.first
    }

    fn leaves_gap_after(self, log: Progress) -> bool {
        self.epoch > log.epoch || self.epoch == log.epoch && self.first - 1 > log.last_sequence
    }
}

struct Refusal {
    batch: Sequence,
    /// How many have been told to wait for it.
    behind: u8,
}

/// The earliest refused batch of each producer and partition that has not been sent again.
pub struct Refusals<K = PartitionKey>(RefCell<HashMap<(K, ProducerId), Refusal>>);

/// Stands for a partition that has no key, because this broker has yet to hear of it: a hash of
/// what the request calls it. Clients learn of a new topic from any broker.
pub type Unrouted = u64;

impl<K> Default for Refusals<K> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<K: Copy + Eq + Hash> Refusals<K> {
    #[inline]
    pub fn take(&self, partition: impl FnOnce() -> K, batch: Option<Sequence>) -> Option<Sequence> {
        let mut refusals = self.0.borrow_mut();
        let batch = batch.filter(|_| !refusals.is_empty())?;
        refusals.remove(&(partition(), batch.producer)).map(|refusal| refusal.batch)
    }

    pub fn note(&self, partition: K, batch: Option<Sequence>) {
        let Some(batch) = batch else { return };
        let mut refusals = self.0.borrow_mut();
        if refusals.len() >= MAX_REFUSALS {
            refusals.clear();
        }
        let key = (partition, batch.producer);
        if refusals.get(&key).is_none_or(|earliest| !batch.is_after(earliest.batch)) {
            refusals.insert(key, Refusal { batch, behind: 0 });
        }
    }
}

impl Refusals {
    /// For a partition that leaves the shard.
    pub fn take_all(&self, partition: PartitionKey) -> Vec<Sequence> {
        let mut refusals = self.0.borrow_mut();
        refusals.extract_if(|(key, _), _| *key == partition).map(|(_, it)| it.batch).collect()
    }

    /// Refuses a batch that would overtake a refused one.
    #[inline]
    pub fn check(
        &self,
        partition: PartitionKey,
        batch: Option<Sequence>,
        progress: impl FnOnce() -> Option<Progress>,
    ) -> Result<(), AppendError> {
        let mut refusals = self.0.borrow_mut();
        let Some(batch) = batch.filter(|_| !refusals.is_empty()) else { return Ok(()) };
        let key = (partition, batch.producer);
        match refusals.get(&key) {
            Some(&Refusal { batch: refused, .. })
                if batch.is_after(refused)
                    && progress().is_none_or(|it| batch.leaves_gap_after(it)) =>
            {
                Err(AppendError::OutOfOrder { sent: batch.first, expected: refused.first })
            }
            _ => {
                refusals.remove(&key);
                Ok(())
            }
        }
    }

    /// Whether a batch that is out of order has only to be sent again, after the refused one.
    pub fn defers(&self, partition: PartitionKey, batch: Sequence) -> bool {
        let mut refusals = self.0.borrow_mut();
        refusals.get_mut(&(partition, batch.producer)).is_some_and(|refusal| {
            refusal.behind = refusal.behind.saturating_add(1);
            refusal.behind <= MAX_BEHIND
        })
    }
}
