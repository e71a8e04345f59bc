//! Keeps a new producer's batches in order when its first one is refused.
//!
//! A log lets a producer that it does not know start at any sequence. If the first batch is refused
//! for a passing reason, such as a full disk, the one pipelined behind it would be taken for the
//! first, and every retry of the real one would then be out of order.

use std::cell::RefCell;
use std::hash::Hash;

use foldhash::HashMap;
use spliceway_protocol::ProducerId;
use spliceway_protocol::batch::BatchHeader;
use spliceway_storage::{AppendError, Log};

use crate::catalog::PartitionKey;

/// At the limit all are forgotten, which leaves a producer no worse off than with Kafka.
const MAX_REFUSALS: usize = 100_000;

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
}

/// The earliest refused batch of each producer and partition that has not been sent again.
pub struct Refusals<K = PartitionKey>(RefCell<HashMap<(K, ProducerId), Sequence>>);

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
        refusals.remove(&(partition(), batch.producer))
    }

    pub fn note(&self, partition: K, batch: Option<Sequence>) {
        let Some(batch) = batch else { return };
        let mut refusals = self.0.borrow_mut();
        if refusals.len() >= MAX_REFUSALS {
            refusals.clear();
        }
        let earliest = refusals.entry((partition, batch.producer)).or_insert(batch);
        if !batch.is_after(*earliest) {
            *earliest = batch;
        }
    }
}

impl Refusals {
    /// Refuses a batch that would overtake a refused one, unless the log can tell for itself.
    #[inline]
    pub fn check(
        &self,
        partition: PartitionKey,
        batch: Option<Sequence>,
        log: &Log,
    ) -> Result<(), AppendError> {
        let mut refusals = self.0.borrow_mut();
        let Some(batch) = batch.filter(|_| !refusals.is_empty()) else { return Ok(()) };
        let key = (partition, batch.producer);
        match refusals.get(&key) {
            Some(&refused)
                if batch.is_after(refused) && log.progress(None, batch.producer).is_none() =>
            {
                Err(AppendError::OutOfOrder { sent: batch.first, expected: refused.first })
            }
            _ => {
                refusals.remove(&key);
                Ok(())
            }
        }
    }
}
