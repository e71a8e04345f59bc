//! Appending batches that already have their offsets and epochs, as copies of another log's.

use bytes::Bytes;
use spliceway_protocol::batch::{BatchHeader, HEADER_BYTES, HeaderError};
use spliceway_protocol::{LeaderEpoch, Offset};

use super::{Admission, Append, Log, Roll};
use crate::segment::{MAX_OFFSET, MAX_SPAN};

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum CopyError {
    #[error(transparent)]
    Header(#[from] HeaderError),
    #[error("the batch at offset {0} does not match its CRC")]
    Checksum(Offset),
    #[error("a batch of offsets {first} to {last} cannot follow a log that ends at {end}")]
    Offsets { first: Offset, last: Offset, end: Offset },
    #[error("the batch at offset {offset} has leader epoch {epoch}, and the newest is {newest}")]
    Epoch { offset: Offset, epoch: LeaderEpoch, newest: LeaderEpoch },
    #[error("the batch at offset {0} has an earlier leader epoch than the one before it")]
    EarlierEpoch(Offset),
    #[error("the batch at offset {first} leaves a gap after a log that ends at {end}")]
    Gap { first: Offset, end: Offset },
}

/// Batches to copy. A last one that is cut short is ignored.
pub struct Copies {
    bytes: Bytes,
    newest_epoch: LeaderEpoch,
    allows_gaps: bool,
}

/// The next thing to do for some [`Copies`].
pub enum CopyStep {
    Write(Append),
    Roll(Roll),
    Done,
}

impl Copies {
    pub fn new(bytes: Bytes, newest_epoch: LeaderEpoch) -> Self {
        Self { bytes, newest_epoch, allows_gaps: true }
    }

    /// No CRC covers a base offset, so in a log that is not compacted a gap may be damage.
    pub fn refuse_gaps(&mut self) {
        self.allows_gaps = false;
    }

    /// Where the first batch that is left starts.
    pub fn first_offset(&self) -> Option<Offset> {
        Some(self.header_at(0).ok()??.base_offset)
    }

    fn header_at(&self, position: usize) -> Result<Option<BatchHeader>, HeaderError> {
        let rest = &self.bytes[position..];
        let header = rest.first_chunk().map(BatchHeader::parse).transpose()?;
        Ok(header.filter(|header| header.size() <= rest.len()))
    }

    /// The batch at `position`, if it is intact and can follow `end`. Compaction leaves gaps.
    fn checked(&self, position: usize, end: Offset) -> Result<Option<BatchHeader>, CopyError> {
        let Some(header) = self.header_at(position)? else { return Ok(None) };
        let (first, last) = (header.base_offset, header.last_offset());
        if first < end || last < first || last >= MAX_OFFSET {
            return Err(CopyError::Offsets { first, last, end });
        }
        if first > end && !self.allows_gaps {
            return Err(CopyError::Gap { first, end });
        }
        if let Some(epoch) = header.leader_epoch.filter(|epoch| *epoch > self.newest_epoch) {
            return Err(CopyError::Epoch { offset: first, epoch, newest: self.newest_epoch });
        }
        let body = &self.bytes[position + HEADER_BYTES..position + header.size()];
        if header.checksum(body) != header.crc {
            return Err(CopyError::Checksum(first));
        }
        Ok(Some(header))
    }
}

impl Log {
    /// Takes as many batches off `copies` as one append holds. Their bytes stay where they are.
    pub fn stage_copies(&self, copies: &mut Copies, now_ms: i64) -> Result<CopyStep, CopyError> {
        let mut append = self.begin_append(0);
        let mut epoch = self.epochs.at(self.end() + -1);
        while let Some(batch) = copies.checked(append.size() as usize, append.next_offset())? {
            if batch.leader_epoch.is_some() && batch.leader_epoch < epoch {
                return Err(CopyError::EarlierEpoch(batch.base_offset));
            }
            epoch = batch.leader_epoch.or(epoch);
            match self.room_for(&append, &batch, batch.last_offset(), now_ms) {
                Admission::Fits => {
                    let body = &copies.bytes[append.size() as usize..][HEADER_BYTES..batch.size()];
                    append.count(batch, body, self.config.index_interval_bytes);
                }
                Admission::NextAppend => break,
                Admission::NeedsRoll => return Ok(CopyStep::Roll(self.roll_for(&batch))),
            }
        }
        if append.is_empty() {
            return Ok(CopyStep::Done);
        }
        append.add_chunk(copies.bytes.split_to(append.size() as usize));
        Ok(CopyStep::Write(append))
    }

    /// Recovery ends a log at an unsynced gap between segments, so only a gap that is too wide for
    /// an index goes there.
    fn roll_for(&self, batch: &BatchHeader) -> Roll {
        let is_far = batch.last_offset() - self.end() > MAX_SPAN;
        self.roll_at(if is_far { batch.base_offset } else { self.end() })
    }
}
