//! The control batch that ends a transaction in one partition.

use bytes::Buf;

use super::{Batch, BatchBuilder, BatchHeader, Codec, RecordIter};
use crate::Producer;

const VERSION: [u8; 2] = [0; 2];
const ABORT: i16 = 0;
const COMMIT: i16 = 1;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Marker {
    pub committed: bool,
    /// The leader epoch of the coordinator that decided, by which a deposed one is known.
    pub coordinator_epoch: i32,
}

impl Marker {
    pub fn to_batch(self, producer: Producer, timestamp: i64) -> Batch {
        let kind = if self.committed { COMMIT } else { ABORT };
        let key = [VERSION, kind.to_be_bytes()].concat();
        let value = [&VERSION[..], &self.coordinator_epoch.to_be_bytes()].concat();
        let mut builder = BatchBuilder::new(BatchHeader::control(producer));
        builder.add(timestamp, Some(&key), Some(&value));
        builder.finish(Codec::None)
    }

    /// `None` for any other batch, and for a marker that compaction has emptied.
    #[inline]
    pub fn parse(header: &BatchHeader, body: &[u8]) -> Option<Self> {
        if !header.is_control() || header.codec() != Some(Codec::None) {
            return None;
        }
        let record = RecordIter::new(header, body).next()?.ok()?;
        let committed = match record.key?.get(VERSION.len()..)?.try_get_i16().ok()? {
            ABORT => false,
            COMMIT => true,
            _ => return None,
        };
        let coordinator_epoch = record.value?.get(VERSION.len()..)?.try_get_i32().ok()?;
        Some(Self { committed, coordinator_epoch })
    }
}
