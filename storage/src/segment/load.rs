//! Reading a segment's state back from its files.
//!
//! Index entries below the recovery point were synced, so the scan resumes at the last of them. If
//! the indexes and the batches disagree, the scan starts again from the first batch.

use std::sync::Arc;

use spliceway_protocol::Offset;
use spliceway_protocol::batch::{BatchHeader, NO_TIMESTAMP};

use super::index::{Entry, Index, OffsetEntry, TimeEntry};
use super::{Located, MAX_SPAN, Scanner, Segment, SegmentFiles};
use crate::disk::{Access, File, Patience};
use crate::error::IfFound;
use crate::{Damage, Result, StorageError};

/// How much of the end of a closed and synced index is checked at start. Lookups check the rest.
const CHECKED_ENTRIES: u64 = 4096;

/// How much of any other index is read. A longer one is rebuilt from there.
const MAX_READ_ENTRIES: u64 = 4 << 20;

pub(crate) struct Loader {
    pub(crate) files: Arc<SegmentFiles>,
    /// The base of the next segment, if there is one.
    pub(crate) next_base: Option<Offset>,
    pub(crate) recovery_point: Offset,
    pub(crate) index_interval: u32,
}

pub(crate) struct Loaded {
    /// The intact batches.
    pub(crate) segment: Segment,
    /// What is wrong with the bytes after them, if there are any.
    pub(crate) damage: Option<StorageError>,
    offsets: Stored<OffsetEntry>,
    times: Stored<TimeEntry>,
}

impl Loader {
    /// Changes nothing on disk.
    pub(crate) fn load(&self) -> Result<Loaded> {
        let file = self.files.log(Patience::Wait)?;
        let size = file.size()?;
        let synced = self.next_base.is_some_and(|next| next <= self.recovery_point);
        let (offsets, times) =
            (Stored::read(&self.files, synced)?, Stored::read(&self.files, synced)?);
        let empty = Segment::empty(self.files.clone(), file.modified_ms()?);

        if let Some(mut segment) = self.resume(&file, size, &empty, &offsets, &times)? {
            let damage = self.scan(&file, size, &mut segment, !synced)?;
            if damage.is_none() || segment.next_offset >= self.recovery_point {
                return Ok(Loaded { segment, damage, offsets, times });
            }
        }
        let mut segment = empty;
        let damage = self.scan(&file, size, &mut segment, true)?;
        Ok(Loaded { segment, damage, offsets, times })
    }

    /// The segment as it was just before the batch of its last synced index entry.
    fn resume(
        &self,
        file: &File,
        size: u64,
        empty: &Segment,
        stored_offsets: &Stored<OffsetEntry>,
        times: &Stored<TimeEntry>,
    ) -> Result<Option<Segment>> {
        let base = self.files.base;
        let offsets = stored_offsets.below(self.recovery_point - base);
        let Some(entry) = offsets.last() else {
            return Ok(None);
        };
        let (Some(first), Some(batch)) =
            (header_at(file, 0, size)?, header_at(file, entry.position.into(), size)?)
        else {
            return Ok(None);
        };
        let times = times.below(i64::from(entry.offset) + 1);
        let newest = times.last().unwrap_or(empty.newest);
        let agree = entry.points_at(&batch, base)
            && batch.max_timestamp.max(first.max_timestamp) <= newest.timestamp;
        let segment = Segment {
            size: entry.position.into(),
            next_offset: batch.base_offset,
            offsets,
            times,
            newest,
            first_timestamp: first.max_timestamp,
            ..empty.clone()
        };
        Ok((agree && holds_newest(file, size, newest, base, stored_offsets)?).then_some(segment))
    }

    /// Adds batches to `segment` up to the end of the file, or up to the damage that it returns.
    fn scan(
        &self,
        file: &File,
        size: u64,
        segment: &mut Segment,
        check_crcs: bool,
    ) -> Result<Option<StorageError>> {
        let mut scanner = Scanner::new(file, segment.size..size, Patience::Wait);
        let mut walk = || {
            while let Some(batch) = scanner.next()? {
                self.check_offsets(file, &batch, segment)?;
                if check_crcs {
                    scanner.check_crc(&batch)?;
                }
                segment.observe(&batch.header, self.index_interval);
            }
            Ok(())
        };
        match walk() {
            Err(damage @ StorageError::Damaged { .. }) => Ok(Some(damage)),
            result => result.map(|()| None),
        }
    }

    /// The CRC does not cover the base offset.
    fn check_offsets(&self, file: &File, batch: &Located, segment: &Segment) -> Result<()> {
        let (first, last) = (batch.header.base_offset, batch.header.last_offset());
        let ordered = segment.next_offset <= first
            && first <= last
            && self.next_base.is_none_or(|next| last < next);
        if ordered && last - segment.base() <= MAX_SPAN && batch.position <= MAX_SPAN as u64 {
            return Ok(());
        }
        Err(file.damaged(
            batch.position,
            Damage::Offsets { first, last, previous: segment.next_offset + -1 },
        ))
    }
}

fn header_at(file: &File, position: u64, size: u64) -> Result<Option<BatchHeader>> {
    intact_header(&mut Scanner::new(file, position..size, Patience::Wait))
}

fn intact_header(scanner: &mut Scanner<'_>) -> Result<Option<BatchHeader>> {
    match scanner.next() {
        Err(StorageError::Damaged { .. }) => Ok(None),
        batch => Ok(batch?.map(|batch| batch.header)),
    }
}

/// Retention deletes by the newest timestamp, so the time index's word for it is not enough.
fn holds_newest(
    file: &File,
    size: u64,
    newest: TimeEntry,
    base: Offset,
    near: &Stored<OffsetEntry>,
) -> Result<bool> {
    let floor = near.below(i64::from(newest.offset) + 1).last();
    if newest.timestamp == NO_TIMESTAMP || (floor.is_none() && near.skipped > 0) {
        return Ok(true);
    }
    let mut scanner =
        Scanner::new(file, floor.map_or(0, |entry| entry.position.into())..size, Patience::Wait);
    while let Some(batch) = intact_header(&mut scanner)? {
        if batch.last_offset() - base >= newest.offset.into() {
            return Ok(batch.max_timestamp == newest.timestamp);
        }
    }
    Ok(false)
}

impl Loaded {
    /// Cuts the files back to what is intact, and completes the indexes. Returns the segment, and
    /// whether its index files had to change. On a full disk, new entries wait in memory.
    pub(crate) fn repair(mut self, closed: bool) -> Result<(Segment, bool)> {
        let segment = &mut self.segment;
        if self.damage.is_some() {
            let file = segment.files.log(Patience::Wait)?;
            file.truncate(segment.size)?;
            file.sync()?;
        }
        if closed {
            segment.index_newest();
        }
        let offsets = self.offsets.reconcile(&mut segment.offsets, &segment.files)?;
        let times = self.times.reconcile(&mut segment.times, &segment.files)?;
        match segment.write_indexes() {
            Err(error) if !error.is_disk_full() => Err(error),
            _ => Ok((self.segment, offsets || times)),
        }
    }
}

/// What an index file holds.
struct Stored<E> {
    /// `None` if the file is missing.
    size: Option<u64>,
    /// How many entries precede those that were read.
    skipped: usize,
    /// Up to the first that is out of order.
    entries: Vec<E>,
}

impl<E: Entry> Stored<E> {
    fn read(files: &SegmentFiles, only_the_end: bool) -> Result<Self> {
        let Some(file) = files.open(E::KIND, Access::Read).if_found()? else {
            return Ok(Self { size: None, skipped: 0, entries: Vec::new() });
        };
        let size = file.size()?;
        let count = size / E::BYTES as u64;
        let skipped = if only_the_end { count.saturating_sub(CHECKED_ENTRIES) } else { 0 };
        let read = (count - skipped).min(MAX_READ_ENTRIES);
        let bytes = file.read_range(skipped * E::BYTES as u64, read * E::BYTES as u64)?;
        let mut entries: Vec<E> = bytes.chunks_exact(E::BYTES).map(E::decode).collect();
        if let Some(last) = entries.windows(2).position(|pair| !pair[1].can_follow(&pair[0])) {
            // Either of the two may be the damaged one.
            entries.truncate(last);
        }
        Ok(Self { size: Some(size), skipped: skipped as usize, entries })
    }

    /// The index of the entries below a relative offset.
    fn below(&self, offset: i64) -> Index<E> {
        let kept = self.entries.partition_point(|entry| i64::from(entry.offset()) < offset);
        match self.entries[..kept].last() {
            Some(&last) => Index::new(self.skipped + kept, Some(last)),
            None => Index::new(0, None),
        }
    }

    /// Finds that the file already holds all of `index`, or cuts it to the part that it does.
    fn reconcile(&self, index: &mut Index<E>, files: &SegmentFiles) -> Result<bool> {
        let unwritten = index.unwritten();
        let complete = self.size == Some((index.len() * E::BYTES) as u64)
            && self.skipped + self.entries.len() == index.len()
            && self.entries.ends_with(index.tail());
        if complete {
            index.wrote(&unwritten);
            return Ok(false);
        }
        match files.open(E::KIND, Access::Create) {
            Err(error) if error.is_disk_full() => {}
            file => file?.truncate(unwritten.position)?,
        }
        Ok(true)
    }
}
