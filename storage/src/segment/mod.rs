//! One segment of a log: what is known about it in memory, and how to find a batch in it.

mod abort_check;
pub(crate) mod aborts;
mod files;
pub(crate) mod index;
mod load;
mod names;
mod scanner;
mod stored;
mod walk;

use std::sync::Arc;

use spliceway_protocol::Offset;
use spliceway_protocol::batch::{BatchHeader, NO_TIMESTAMP};

pub(crate) use abort_check::AbortCheck;
pub use aborts::Aborted;
pub(crate) use aborts::{AbortSearch, Aborts};
pub(crate) use files::SegmentFiles;
use index::{Entry, Floor, Index, OffsetEntry, TimeEntry};
pub(crate) use load::Loader;
pub(crate) use names::FileKind;
pub(crate) use scanner::{Located, Scanner};
pub use walk::Flaw;
pub(crate) use walk::{Bounds, MAX_FLAWS, Step, Walk};

use crate::disk::{File, Patience};
use crate::{Result, StorageError};

/// Indexes hold positions and relative offsets as non-negative 32-bit integers.
pub(crate) const MAX_SPAN: i64 = i32::MAX as i64;

/// No log counts this far, so a later offset is damage. Refusing those leaves every log more room
/// than it can fill before its offsets would stop at `i64::MAX`.
pub(crate) const MAX_OFFSET: Offset = Offset(1 << 62);

/// A clone is a view of the segment as it was, which another thread can read.
#[derive(Clone)]
pub(crate) struct Segment {
    pub(crate) files: Arc<SegmentFiles>,
    pub(crate) size: u64,
    /// After the last batch. Compaction can leave it short of the next segment's base.
    pub(crate) next_offset: Offset,
    pub(crate) offsets: Index<OffsetEntry>,
    pub(crate) times: Index<TimeEntry>,
    pub(crate) aborts: Aborts,
    pub(crate) newest: TimeEntry,
    /// The first batch's timestamp, from which `segment.ms` counts.
    pub(crate) first_timestamp: i64,
    /// These two stand in for timestamps when the records have none.
    pub(crate) created_ms: i64,
    pub(crate) modified_ms: i64,
    /// Bytes since the last entry of the offset index.
    pub(crate) unindexed: u64,
    /// The damage that is known, in order.
    pub(crate) flaws: Vec<Flaw>,
}

impl Segment {
    pub(crate) fn empty(files: Arc<SegmentFiles>, now_ms: i64) -> Self {
        Self {
            size: 0,
            next_offset: files.base,
            files,
            offsets: Index::new(0, None),
            times: Index::new(0, None),
            aborts: Aborts::default(),
            newest: TimeEntry { timestamp: NO_TIMESTAMP, offset: 0 },
            first_timestamp: NO_TIMESTAMP,
            created_ms: now_ms,
            modified_ms: now_ms,
            unindexed: 0,
            flaws: Vec::new(),
        }
    }

    #[inline]
    pub(crate) fn base(&self) -> Offset {
        self.files.base
    }

    /// The time by which retention judges this segment.
    pub(crate) fn last_timestamp(&self) -> i64 {
        if self.newest.timestamp >= 0 { self.newest.timestamp } else { self.modified_ms }
    }

    /// The time from which `max.compaction.lag.ms` counts.
    pub(crate) fn oldest_timestamp(&self) -> i64 {
        if self.first_timestamp >= 0 { self.first_timestamp } else { self.created_ms }
    }

    /// Takes note of the batch that now ends the file, and indexes it as Kafka would.
    #[inline]
    pub(crate) fn observe(&mut self, batch: &BatchHeader, index_interval: u32) {
        let offset = (batch.last_offset() - self.base()) as u32;
        if self.size == 0 {
            self.first_timestamp = batch.max_timestamp;
        }
        if newest_record(batch) > self.newest.timestamp {
            self.newest = TimeEntry { timestamp: batch.max_timestamp, offset };
        }
        if self.unindexed > index_interval.into() {
            self.offsets.push(OffsetEntry { offset, position: self.size as u32 });
            self.index_newest();
            self.unindexed = 0;
        }
        self.unindexed += batch.size() as u64;
        self.size += batch.size() as u64;
        self.next_offset = batch.next_offset();
    }

    /// Takes note of damage that now ends the file, in the place of batches.
    pub(crate) fn pass_over(&mut self, flaw: Flaw) {
        self.unindexed += flaw.positions.end - flaw.positions.start;
        (self.size, self.next_offset) = (flaw.positions.end, flaw.offsets.end);
        self.flaws.push(flaw);
    }

    /// True if it has no batches, and has lost none.
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.size == 0 && self.flaws.is_empty()
    }

    /// The flaw that holds `offset`, or the first after it.
    #[inline]
    pub(crate) fn flaw_from(&self, offset: Offset) -> Option<&Flaw> {
        self.flaws.iter().find(|flaw| flaw.offsets.end > offset)
    }

    pub(crate) fn bounds(&self) -> Bounds {
        let (base, end) = (self.base(), self.next_offset);
        Bounds { base, limit: Some(end), written: end, has_gaps: true }
    }

    /// Brings the time index up to date. A closed segment's ends with its newest timestamp.
    pub(crate) fn index_newest(&mut self) {
        if self.newest.timestamp > self.times.last().map_or(NO_TIMESTAMP, |entry| entry.timestamp) {
            self.times.push(self.newest);
        }
    }

    /// How many more entries both indexes can take. The time index keeps one for closing.
    pub(crate) fn index_room(&self, max_bytes: u32) -> usize {
        let offsets = (max_bytes as usize / OffsetEntry::BYTES).saturating_sub(self.offsets.len());
        let times = (max_bytes as usize / TimeEntry::BYTES).saturating_sub(self.times.len() + 1);
        offsets.min(times)
    }

    /// Writes what the index files lack, at once.
    pub(crate) fn write_indexes(&mut self) -> Result<()> {
        let (offsets, times) = (self.offsets.unwritten(), self.times.unwritten());
        offsets.run(&self.files)?;
        self.offsets.wrote(&offsets);
        times.run(&self.files)?;
        self.times.wrote(&times);
        Ok(())
    }

    /// The search keeps to the intact stretch around `offset`, and finds nothing inside a flaw.
    pub(crate) fn seek(&self, offset: Offset) -> Seek {
        let before = self.flaws.iter().rfind(|flaw| flaw.offsets.end <= offset);
        Seek {
            files: self.files.clone(),
            start: before.map_or((0, self.base()), |flaw| (flaw.positions.end, flaw.offsets.end)),
            size: self.flaw_from(offset).map_or(self.size, |flaw| flaw.positions.start),
            has_flaws: !self.flaws.is_empty(),
            offset,
            floor: self.offsets.floor(offset - self.base()),
            indexed: self.offsets.written(),
        }
    }
}

/// A batch that compaction has emptied keeps its timestamp, but no lookup can find a record there.
#[inline]
pub(crate) fn newest_record(batch: &BatchHeader) -> i64 {
    if batch.record_count > 0 { batch.max_timestamp } else { NO_TIMESTAMP }
}

/// The search for the first batch of a segment that ends at or after an offset.
pub(crate) struct Seek {
    pub(crate) files: Arc<SegmentFiles>,
    /// The position and the offset at which its stretch of the file begins.
    pub(crate) start: (u64, Offset),
    /// And the position at which it ends.
    pub(crate) size: u64,
    has_flaws: bool,
    offset: Offset,
    floor: Floor<OffsetEntry>,
    /// Entries in the file of the offset index.
    indexed: usize,
}

impl Seek {
    /// The batch, if there is one, and a scanner of those after it.
    pub(crate) fn run<'a>(
        &self,
        file: &'a File,
        patience: Patience,
    ) -> Result<(Option<Located>, Scanner<'a>)> {
        let (mut batch, mut scanner) = self.start(file, patience)?;
        while batch.is_some_and(|batch| batch.header.last_offset() < self.offset) {
            batch = scanner.next()?;
        }
        Ok((batch, scanner))
    }

    /// The last batch that ends at or before the offset.
    pub(crate) fn last_complete(&self, file: &File) -> Result<Option<Located>> {
        let (mut next, mut scanner) = self.start(file, Patience::Wait)?;
        let mut last = None;
        while next.is_some_and(|batch| batch.header.last_offset() <= self.offset) {
            last = std::mem::replace(&mut next, scanner.next()?);
        }
        Ok(last)
    }

    /// An offset that no batch before `position` reaches, if the index file knows a close one.
    pub(crate) fn ceiling(&self, file: &File, position: u64) -> Result<Option<Offset>> {
        let is_before = |entry: OffsetEntry| u64::from(entry.position) < position;
        let found = (self.indexed > 0)
            .then(|| self.files.search(self.indexed, self.indexed / 2, Patience::Wait, is_before));
        let Some(entry) = found.transpose()?.and_then(|(_, after)| after) else { return Ok(None) };
        match Scanner::new(file, entry.position.into()..self.size, Patience::Wait).next() {
            Ok(Some(batch)) if entry.points_at(&batch.header, self.files.base) => {
                Ok(Some(batch.header.base_offset))
            }
            Ok(_) | Err(StorageError::Damaged { .. }) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Starts where the index says, if the batch there agrees with it.
    fn start<'a>(
        &self,
        file: &'a File,
        patience: Patience,
    ) -> Result<(Option<Located>, Scanner<'a>)> {
        let floor = self.floor.resolve(&self.files, patience)?;
        let is_usable = |it: &OffsetEntry| {
            !self.has_flaws || (self.start.0..self.size).contains(&it.position.into())
        };
        if let Some(entry) = floor.filter(is_usable) {
            let mut scanner = Scanner::new(file, entry.position.into()..self.size, patience);
            match scanner.next() {
                Ok(Some(batch)) if entry.points_at(&batch.header, self.files.base) => {
                    return Ok((Some(batch), scanner));
                }
                Ok(_) | Err(StorageError::Damaged { .. }) => {
                    self.files.distrust(FileKind::OffsetIndex, patience)?
                }
                Err(error) => return Err(error),
            }
        }
        let mut scanner = Scanner::new(file, self.start.0..self.size, patience);
        Ok((scanner.next()?, scanner))
    }
}

impl OffsetEntry {
    /// Kafka's followers index a run of batches at once, so the batch may end before the offset.
    pub(crate) fn points_at(&self, batch: &BatchHeader, base: Offset) -> bool {
        (0..=i64::from(self.offset)).contains(&(batch.base_offset - base))
    }
}
