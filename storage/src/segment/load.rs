//! Reading a segment's state back from its files.
//!
//! Index entries below the recovery point were synced, so the scan resumes at the last of them. If
//! the indexes and the batches disagree, the scan starts again from the first batch.

use std::sync::Arc;

use spliceway_protocol::Offset;
use spliceway_protocol::batch::{BatchHeader, NO_TIMESTAMP};

use super::index::{OffsetEntry, TimeEntry};
use super::stored::Stored;
use super::{Bounds, Flaw, Scanner, Segment, SegmentFiles, Step, Walk, newest_record};
use crate::disk::{File, Patience};
use crate::{Result, StorageError};

pub(crate) struct Loader {
    pub(crate) files: Arc<SegmentFiles>,
    /// The base of the next segment, if there is one.
    pub(crate) next_base: Option<Offset>,
    pub(crate) recovery_point: Offset,
    /// The log is known to have reached this far, so damage before it is no torn write.
    pub(crate) written: Offset,
    pub(crate) has_gaps: bool,
    pub(crate) index_interval: u32,
}

pub(crate) struct Loaded {
    /// With the flaws among what is known to have been written.
    pub(crate) segment: Segment,
    /// What is wrong with the bytes after it, if there are any.
    pub(crate) damage: Option<Flaw>,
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
            if segment.flaws.is_empty() {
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
        // A time index that has lost entries knows the newest timestamp only up to its last one.
        let timed = match times.trusted().last() {
            _ if times.is_whole() => i64::MAX,
            last => last.map_or(0, |entry| i64::from(entry.offset) + 1),
        };
        let offsets = stored_offsets.below(timed.min(self.recovery_point - base));
        let Some(entry) = offsets.last().filter(|entry| entry.position > 0) else {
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
            && batch.last_offset() - base <= entry.offset.into()
            && newest_record(&batch).max(newest_record(&first)) <= newest.timestamp;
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

    /// Adds batches to `segment` up to the end of the file, or up to a torn end, which it returns.
    fn scan(
        &self,
        file: &File,
        size: u64,
        segment: &mut Segment,
        check_crcs: bool,
    ) -> Result<Option<Flaw>> {
        let whole_up_to = self.next_base.filter(|next| *next <= self.written);
        let written = match whole_up_to {
            // Kafka's compaction can take the last batches of a segment.
            Some(_) if self.has_gaps => segment.base(),
            Some(next) => next,
            None => self.written,
        };
        let bounds = Bounds {
            base: segment.base(),
            limit: self.next_base,
            written,
            has_gaps: self.has_gaps,
        };
        let mut walk = Walk::new(file, segment.size..size, segment.next_offset, bounds, check_crcs);
        while let Some(step) = walk.next()? {
            match step {
                Step::Batch(batch) => segment.observe(&batch.header, self.index_interval),
                Step::Flaw(mut flaw) if whole_up_to.is_some() || flaw.offsets.start < written => {
                    if let Some(next) = whole_up_to.filter(|_| flaw.positions.end == size) {
                        flaw.offsets.end = next;
                    }
                    segment.pass_over(flaw);
                }
                Step::Flaw(flaw) => return Ok(Some(flaw)),
            }
        }
        Ok(None)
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
    if newest.timestamp == NO_TIMESTAMP || (floor.is_none() && near.is_partial()) {
        return Ok(true);
    }
    let mut scanner =
        Scanner::new(file, floor.map_or(0, |entry| entry.position.into())..size, Patience::Wait);
    while let Some(batch) = intact_header(&mut scanner)? {
        if batch.last_offset() - base >= newest.offset.into() {
            return Ok(newest_record(&batch) == newest.timestamp);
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
            segment.files.log(Patience::Wait)?.cut(segment.size)?;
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
