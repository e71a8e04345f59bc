//! The records that a coordinator has produced and its log has not yet been given.

use std::mem;

use spliceway_protocol::Producer;
use spliceway_protocol::batch::{Batch, BatchBuilder, BatchHeader, Codec, Marker};

/// A batch ends at the first chance after this size.
const BATCH_BYTES: usize = 256 << 10;

/// With more than this waiting, requests that write a whole group for a few bytes are put off.
const MAX_BACKLOG_BYTES: usize = 64 << 20;

/// Counts the records that a coordinator has produced since it was loaded.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position(u64);

impl Position {
    pub fn plus(self, records: usize) -> Self {
        Self(self.0 + records as u64)
    }
}

#[derive(Default)]
pub struct Journal {
    end: Position,
    open: BatchBuilder,
    /// Each with the position after its last record.
    sealed: Vec<(Batch, Position)>,
    last_batch_bytes: usize,
    key: Vec<u8>,
    value: Vec<u8>,
}

impl Journal {
    pub fn end(&self) -> Position {
        self.end
    }

    /// `encode` fills in a key and a value. No value makes a tombstone.
    pub fn write(&mut self, timestamp: i64, encode: impl FnOnce(&mut Vec<u8>, &mut Vec<u8>)) {
        self.key.clear();
        self.value.clear();
        encode(&mut self.key, &mut self.value);
        let value = (!self.value.is_empty()).then_some(&self.value[..]);
        if self.open.record_count() == 0 {
            self.open.reserve(self.last_batch_bytes);
        }
        self.open.add(timestamp, Some(&self.key), value);
        self.end.0 += 1;
    }

    /// Makes the records up to the next [`Self::seal`] part of a transaction.
    pub fn enter_transaction(&mut self, producer: Producer) {
        self.seal();
        self.open = BatchBuilder::new(BatchHeader::transactional(producer, 0));
    }

    pub fn write_marker(&mut self, timestamp: i64, producer: Producer, marker: Marker) {
        self.seal();
        self.end.0 += 1;
        self.sealed.push((marker.to_batch(producer, timestamp), self.end));
    }

    /// Marks a place where the log may end after a failure. Only whole batches survive one.
    pub fn allow_break(&mut self) {
        if self.open.body_len() >= BATCH_BYTES {
            self.seal();
        }
    }

    pub fn is_empty(&self) -> bool {
        self.sealed.is_empty() && self.open.record_count() == 0
    }

    pub fn is_backlogged(&self) -> bool {
        self.sealed.iter().map(|(batch, _)| batch.body.len()).sum::<usize>() > MAX_BACKLOG_BYTES
    }

    pub fn take(&mut self) -> Vec<(Batch, Position)> {
        self.seal();
        mem::take(&mut self.sealed)
    }

    /// Ends the open batch.
    pub fn seal(&mut self) {
        let open = mem::take(&mut self.open);
        if open.record_count() > 0 {
            self.last_batch_bytes = open.body_len().min(BATCH_BYTES).next_power_of_two();
            self.sealed.push((open.finish(Codec::None), self.end));
            self.value.clear();
            self.value.shrink_to(4096);
        }
    }
}
