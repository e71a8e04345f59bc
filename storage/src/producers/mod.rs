//! What a log remembers of idempotent producers (KIP-98), to refuse gaps and recognise retries.

pub(crate) mod snapshot;

use foldhash::HashMap;
use spliceway_protocol::batch::BatchHeader;
use spliceway_protocol::{Offset, ProducerId};

use crate::AppendError;

/// As many as a producer may have in flight.
const REMEMBERED_BATCHES: usize = 5;

/// Producers of one partition. At the limit, the half that has been quiet for longest is forgotten.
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

    pub(crate) fn is_repeated_by(&self, batch: &BatchHeader) -> bool {
        self.last_sequence == batch.last_sequence() && self.offset_delta == batch.last_offset_delta
    }

    pub(crate) fn base_offset(&self) -> Offset {
        self.last_offset + -i64::from(self.offset_delta)
    }
}

/// How far a producer has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Progress {
    pub(crate) epoch: i16,
    pub(crate) last_sequence: i32,
}

impl Progress {
    pub(crate) fn after(batch: &BatchHeader) -> Self {
        Self { epoch: batch.producer_epoch, last_sequence: batch.last_sequence() }
    }

    /// Checks that `batch` is the next one.
    pub(crate) fn check(self, batch: &BatchHeader) -> Result<(), AppendError> {
        let expected = match batch.producer_epoch {
            epoch if epoch < self.epoch => {
                return Err(AppendError::StaleEpoch { sent: epoch, current: self.epoch });
            }
            epoch if epoch > self.epoch => 0,
            _ => self.last_sequence.wrapping_add(1) & i32::MAX,
        };
        if batch.base_sequence != expected {
            return Err(AppendError::OutOfOrder { sent: batch.base_sequence, expected });
        }
        Ok(())
    }
}

#[derive(Debug, Default, Clone)]
struct Producer {
    epoch: i16,
    count: u8,
    /// The broker's time, so that a producer of old records does not expire while it is writing.
    seen_ms: i64,
    /// The first `count` are in use, newest first.
    batches: [Written; REMEMBERED_BATCHES],
}

impl Producer {
    fn batches(&self) -> &[Written] {
        &self.batches[..self.count.into()]
    }
}

/// Boxed, because up to half of a table's slots are empty, and it is copied as it grows.
#[derive(Debug, Default, Clone)]
pub(crate) struct Producers(HashMap<ProducerId, Box<Producer>>);

impl Producers {
    pub(crate) fn progress(&self, id: ProducerId) -> Option<Progress> {
        let producer = self.0.get(&id)?;
        Some(Progress { epoch: producer.epoch, last_sequence: producer.batches[0].last_sequence })
    }

    /// The written batch that `batch` repeats.
    pub(crate) fn original_of(&self, batch: &BatchHeader) -> Option<Written> {
        let producer =
            self.0.get(&batch.producer()?).filter(|known| known.epoch == batch.producer_epoch)?;
        producer.batches().iter().copied().find(|written| written.is_repeated_by(batch))
    }

    pub(crate) fn observe(&mut self, batch: &BatchHeader, seen_ms: i64) {
        if let Some(id) = batch.producer().filter(|_| !batch.is_control()) {
            self.remember(id, batch.producer_epoch, Written::of(batch), seen_ms);
        }
    }

    fn remember(&mut self, id: ProducerId, epoch: i16, written: Written, seen_ms: i64) {
        if self.0.len() >= MAX_PRODUCERS {
            self.forget_quieter_half();
        }
        let producer = self.0.entry(id).or_default();
        let kept = if producer.epoch == epoch { producer.count } else { 0 };
        producer.batches.copy_within(..REMEMBERED_BATCHES - 1, 1);
        producer.batches[0] = written;
        producer.count = (kept + 1).min(REMEMBERED_BATCHES as u8);
        producer.epoch = epoch;
        producer.seen_ms = seen_ms;
    }

    fn forget_quieter_half(&mut self) {
        let mut offsets: Vec<_> = self.last_offsets().map(|(_, offset)| offset).collect();
        let (_, &mut median, _) = offsets.select_nth_unstable(self.0.len() / 2);
        self.0.retain(|_, producer| producer.batches[0].last_offset > median);
    }

    pub(crate) fn expire(&mut self, quiet_since_ms: i64) {
        self.0.retain(|_, producer| producer.seen_ms > quiet_since_ms);
        self.0.shrink_to(self.0.len() * 2);
    }

    /// The last offset that each producer wrote.
    pub(crate) fn last_offsets(&self) -> impl Iterator<Item = (ProducerId, Offset)> {
        self.0.iter().map(|(&id, producer)| (id, producer.batches[0].last_offset))
    }
}
