//! Walking a segment past its damage, to tell exactly what is lost and what is not.

use std::fmt;
use std::ops::Range;
use std::path::PathBuf;

use spliceway_protocol::Offset;
use spliceway_protocol::batch::{BatchHeader, HEADER_BYTES};

use super::{Located, Scanner};
use crate::disk::{File, Patience};
use crate::{Damage, Result, StorageError};

/// After this many flaws in a segment, or this many wrong CRCs in the search for the end of one,
/// the rest of the segment counts as damaged.
pub(crate) const MAX_FLAWS: usize = 64;

const SEARCH_BYTES: u64 = 256 << 10;

/// A damaged stretch of a segment, between intact batches.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Flaw {
    /// All that it may have held.
    pub offsets: Range<Offset>,
    /// Empty if the bytes are missing.
    pub(crate) positions: Range<u64>,
    pub(crate) path: PathBuf,
    pub(crate) damage: Damage,
}

impl Flaw {
    pub(crate) fn error(&self) -> StorageError {
        let (path, damage) = (self.path.clone(), self.damage.clone());
        StorageError::Damaged { path, position: self.positions.start, damage }
    }
}

impl fmt::Display for Flaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (offsets {} to {})", self.error(), self.offsets.start, self.offsets.end + -1)
    }
}

pub(crate) enum Step {
    Batch(Located),
    Flaw(Flaw),
}

/// What is known of a segment's offsets, apart from its bytes.
#[derive(Clone, Copy)]
pub(crate) struct Bounds {
    pub(crate) base: Offset,
    /// No batch reaches this.
    pub(crate) limit: Option<Offset>,
    /// The batches are known to reach this far.
    pub(crate) written: Offset,
    /// Compaction may have left gaps, even past `written`.
    pub(crate) has_gaps: bool,
}

pub(crate) struct Walk<'a> {
    pub(crate) scanner: Scanner<'a>,
    file: &'a File,
    bounds: Bounds,
    rest: Range<u64>,
    next_offset: Offset,
    checks_crcs: bool,
    flaws: usize,
}

impl<'a> Walk<'a> {
    /// `next_offset` follows the batch before `range`.
    pub(crate) fn new(
        file: &'a File,
        range: Range<u64>,
        next_offset: Offset,
        bounds: Bounds,
        checks_crcs: bool,
    ) -> Self {
        let scanner = Scanner::new(file, range.clone(), Patience::Wait);
        Self { scanner, file, bounds, rest: range, next_offset, checks_crcs, flaws: 0 }
    }

    pub(crate) fn next(&mut self) -> Result<Option<Step>> {
        let mut resume_after = self.rest.start;
        let damage = match self.next_intact(&mut resume_after) {
            Ok(Some(batch)) => {
                (self.rest.start, self.next_offset) = (batch.end(), batch.header.next_offset());
                return Ok(Some(Step::Batch(batch)));
            }
            Ok(None) if self.next_offset >= self.bounds.written => return Ok(None),
            Ok(None) => Damage::Missing { end: self.next_offset, synced: self.bounds.written },
            Err(StorageError::Damaged { damage, .. }) => damage,
            Err(error) => return Err(error),
        };
        self.flaws += 1;
        let intact = if self.flaws < MAX_FLAWS { self.search(resume_after)? } else { None };
        let (position, offset) = match intact {
            Some(batch) => (batch.position, batch.header.base_offset),
            None => (self.rest.end, self.bounds.written.max(self.next_offset)),
        };
        let (positions, offsets) = (self.rest.start..position, self.next_offset..offset);
        (self.rest.start, self.next_offset) = (position, offset);
        self.scanner = Scanner::new(self.file, self.rest.clone(), Patience::Wait);
        Ok(Some(Step::Flaw(Flaw { offsets, positions, path: self.file.path().into(), damage })))
    }

    /// Moves `suspect` on if the batch that follows is in doubt as well.
    fn next_intact(&mut self, suspect: &mut u64) -> Result<Option<Located>> {
        let Some(batch) = self.scanner.next()? else { return Ok(None) };
        let (Bounds { base, limit, written, has_gaps }, previous) = (self.bounds, self.next_offset);
        batch.check_offsets(self.file, base, previous, limit)?;
        if self.checks_crcs {
            self.scanner.check_crc(&batch)?;
        }
        let (first, next) = (batch.header.base_offset, batch.header.next_offset());
        if first == previous {
            return Ok(Some(batch));
        }
        // No CRC covers a base offset. After a gap, only what follows can vouch for it.
        let is_misplaced = match self.scanner.peek()? {
            Some(following) if following.base_offset < next => {
                if following.base_offset != previous + (next - first) {
                    *suspect = batch.end();
                }
                true
            }
            _ if batch.end() < self.rest.end => false,
            // A closed segment may have lost its end to a compaction that nothing here knows of.
            _ if previous < written && !has_gaps && limit.is_some() => {
                previous + (next - first) == written
            }
            _ if previous < written => next != written,
            _ => !has_gaps && limit.is_none(),
        };
        if is_misplaced {
            let damage = Damage::Offsets { first, last: next + -1, previous: previous + -1 };
            return Err(self.file.damaged(batch.position, damage));
        }
        Ok(Some(batch))
    }

    /// The first intact batch after the one at `damaged`. Its length is tried first, because a
    /// record's value may look like a batch.
    fn search(&self, damaged: u64) -> Result<Option<Located>> {
        let end = self.rest.end.min(self.file.size()?);
        let mut tries = MAX_FLAWS;
        let claimed = Scanner::new(self.file, damaged..end, Patience::Wait).peek()?;
        if let Some(position) = claimed.map(|header| damaged + header.size() as u64)
            && let Some(batch) = self.intact_at(position..end, &mut tries)?
        {
            return Ok(Some(batch));
        }
        for start in (damaged + 1..end).step_by(SEARCH_BYTES as usize) {
            let len = (end - start).min(SEARCH_BYTES + HEADER_BYTES as u64 - 1);
            let bytes = self.file.read_range(start, len)?;
            for (position, window) in (start..).zip(bytes.windows(HEADER_BYTES)) {
                let header = window.first_chunk().and_then(|it| BatchHeader::parse(it).ok());
                if header.is_some_and(|header| self.may_follow(Located { position, header }, end))
                    && let Some(batch) = self.intact_at(position..end, &mut tries)?
                {
                    return Ok(Some(batch));
                }
                if tries == 0 {
                    return Ok(None);
                }
            }
        }
        Ok(None)
    }

    fn may_follow(&self, batch: Located, end: u64) -> bool {
        let Bounds { base, limit, .. } = self.bounds;
        batch.end() <= end && batch.is_in_order(base, self.next_offset + 1, limit)
    }

    fn intact_at(&self, range: Range<u64>, tries: &mut usize) -> Result<Option<Located>> {
        let mut scanner = Scanner::new(self.file, range.clone(), Patience::Wait);
        let mut read = || {
            let batch = scanner.next()?.filter(|batch| self.may_follow(*batch, range.end));
            *tries = tries.saturating_sub(batch.is_some().into());
            batch.map(|batch| scanner.check_crc(&batch).map(|()| batch)).transpose()
        };
        match read() {
            Err(StorageError::Damaged { .. }) => Ok(None),
            found => found,
        }
    }
}
