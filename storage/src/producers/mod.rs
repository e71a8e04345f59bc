//! What a log remembers of its producers (KIP-98): enough to refuse gaps, to recognise retries,
//! and to know where each one's open transaction began.

mod progress;
pub(crate) mod snapshot;
mod transactions;

use foldhash::HashMap;
use spliceway_protocol::batch::{BatchHeader, Marker};
use spliceway_protocol::{Offset, ProducerId};

pub use progress::Progress;
use transactions::Transactions;

use crate::segment::Aborted;

/// As many as a producer may have in flight.
const REMEMBERED_BATCHES: usize = 5;

/// Producers of one partition, beside those with an open transaction. At the limit, the half that
/// has been quiet for longest is forgotten.
const MAX_PRODUCERS: usize = 100_000;

/// The part of a written batch that identifies a retry of it, and answers that retry.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Written {
    pub(crate) last_sequence: i32,
    pub(crate) offset_delta: i32,
    pub(crate) last_offset: Offset,
    pub(crate) timestamp: i64,
}

impl Written {
    pub(crate) fn of(batch: &BatchHeader) -> Self {
        Self {
            last_sequence: batch.last_sequence(),
            offset_delta: batch.last_offset_delta,
            last_offset: batch.last_offset(),
            timestamp: batch.max_timestamp,
        }
    }

    /// Stands in until the first batch of an epoch.
    fn none(last_offset: Offset, timestamp: i64) -> Self {
        Self { last_sequence: -1, offset_delta: 0, last_offset, timestamp }
    }

    pub(crate) fn is_repeated_by(&self, batch: &BatchHeader) -> bool {
        self.last_sequence == batch.last_sequence() && self.offset_delta == batch.last_offset_delta
    }

    pub(crate) fn base_offset(&self) -> Offset {
        self.last_offset + -i64::from(self.offset_delta)
    }
}

/// A producer as an operator sees it.
pub struct ActiveProducer {
    pub id: ProducerId,
    pub progress: Progress,
    pub last_timestamp: i64,
    pub transaction_start: Option<Offset>,
}

#[derive(Debug, Clone)]
struct Producer {
    epoch: i16,
    count: u8,
    coordinator_epoch: i32,
    /// The broker's time, so that a producer of old records does not expire while it is writing.
    seen_ms: i64,
    transaction_start: Option<Offset>,
    /// The first `count` are in use, newest first. The first always tells how far it has come.
    batches: [Written; REMEMBERED_BATCHES],
}

impl Producer {
    fn new(epoch: i16) -> Box<Self> {
        let batches = [Written::none(Offset(-1), -1); REMEMBERED_BATCHES];
        let (coordinator_epoch, transaction_start) = (-1, None);
        Box::new(Self {
            epoch,
            count: 0,
            coordinator_epoch,
            seen_ms: 0,
            transaction_start,
            batches,
        })
    }

    fn batches(&self) -> &[Written] {
        &self.batches[..self.count.into()]
    }

    #[inline]
    fn progress(&self) -> Progress {
        Progress {
            epoch: self.epoch,
            last_sequence: self.batches[0].last_sequence,
            coordinator_epoch: self.coordinator_epoch,
            in_transaction: self.transaction_start.is_some(),
        }
    }

    /// Takes note of a batch, or of a marker as [`Written::none`].
    #[inline]
    fn remember(&mut self, epoch: i16, written: Written, seen_ms: i64) {
        if self.epoch != epoch {
            (self.epoch, self.count) = (epoch, 0);
        }
        self.seen_ms = seen_ms;
        if written.last_sequence >= 0 {
            self.batches.copy_within(..REMEMBERED_BATCHES - 1, 1);
            self.count = (self.count + 1).min(REMEMBERED_BATCHES as u8);
        } else if self.count > 0 {
            return;
        }
        self.batches[0] = written;
    }
}

#[derive(Debug, Default, Clone)]
pub(crate) struct Producers {
    /// Boxed, because up to half of a table's slots are empty, and it is copied as it grows.
    by_id: HashMap<ProducerId, Box<Producer>>,
    transactions: Transactions,
}

impl Producers {
    #[inline]
    pub(crate) fn progress(&self, id: ProducerId) -> Option<Progress> {
        self.by_id.get(&id).map(|producer| producer.progress())
    }

    /// The written batch that `batch` repeats.
    pub(crate) fn original_of(&self, batch: &BatchHeader) -> Option<Written> {
        let producer = self
            .by_id
            .get(&batch.producer()?)
            .filter(|known| known.epoch == batch.producer_epoch)?;
        producer.batches().iter().copied().find(|written| written.is_repeated_by(batch))
    }

    /// Takes note of the next batch of the log. Returns the transaction that it aborts.
    #[inline]
    pub(crate) fn observe(
        &mut self,
        batch: &BatchHeader,
        marker: Option<Marker>,
        seen_ms: i64,
    ) -> Option<Aborted> {
        let id = batch.producer().filter(|_| marker.is_some() || !batch.is_control())?;
        let (epoch, offset) = (batch.producer_epoch, batch.base_offset);
        if self.by_id.len() >= MAX_PRODUCERS + self.transactions.open_count() {
            self.forget_quieter_half();
        }
        let producer = self.by_id.entry(id).or_insert_with(|| Producer::new(epoch));
        let Some(marker) = marker else {
            producer.remember(epoch, Written::of(batch), seen_ms);
            if batch.is_transactional() && producer.transaction_start.is_none() {
                producer.transaction_start = Some(offset);
                self.transactions.begin(offset);
            }
            return None;
        };
        producer.remember(epoch, Written::none(offset, batch.max_timestamp), seen_ms);
        producer.coordinator_epoch = marker.coordinator_epoch;
        let first = producer.transaction_start.take()?;
        let stable = self.transactions.end(first, offset);
        (!marker.committed).then_some(Aborted { producer: id, first, marker: offset, stable })
    }

    #[inline]
    pub(crate) fn last_stable(&self, high_watermark: Offset) -> Offset {
        self.transactions.last_stable(high_watermark)
    }

    #[inline]
    pub(crate) fn forget_ended_before(&mut self, high_watermark: Offset) {
        self.transactions.forget_ended_before(high_watermark);
    }

    fn forget_quieter_half(&mut self) {
        let idle = self.by_id.values().filter(|producer| producer.transaction_start.is_none());
        let mut offsets: Vec<_> = idle.map(|producer| producer.batches[0].last_offset).collect();
        offsets.sort_unstable();
        let Some(&median) = offsets.get(offsets.len() / 2) else { return };
        self.forget(|producer| producer.batches[0].last_offset <= median);
    }

    pub(crate) fn expire(&mut self, quiet_since_ms: i64) {
        self.forget(|producer| producer.seen_ms <= quiet_since_ms);
        self.by_id.shrink_to(self.by_id.len() * 2);
    }

    #[inline]
    pub(crate) fn count(&self) -> usize {
        self.by_id.len()
    }

    /// When each producer that may be forgotten last wrote.
    pub(crate) fn last_seen(&self) -> impl Iterator<Item = i64> {
        let idle = self.by_id.values().filter(|producer| producer.transaction_start.is_none());
        idle.map(|producer| producer.seen_ms)
    }

    fn forget(&mut self, is_gone: impl Fn(&Producer) -> bool) {
        self.by_id.retain(|_, producer| producer.transaction_start.is_some() || !is_gone(producer));
    }

    /// The last batch of each producer, or the marker that began its epoch.
    pub(crate) fn last_offsets(&self) -> impl Iterator<Item = Offset> {
        self.by_id.values().map(|producer| producer.batches[0].last_offset)
    }

    pub(crate) fn describe(&self) -> impl Iterator<Item = ActiveProducer> {
        self.by_id.iter().map(|(&id, producer)| {
            let progress = producer.progress();
            let follows_marker = progress.coordinator_epoch >= 0 && !progress.in_transaction;
            let last_timestamp =
                if follows_marker { producer.seen_ms } else { producer.batches[0].timestamp };
            let transaction_start = producer.transaction_start;
            ActiveProducer { id, progress, last_timestamp, transaction_start }
        })
    }
}
