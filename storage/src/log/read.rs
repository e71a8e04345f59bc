//! Finding the bytes that answer a fetch.

use std::sync::Arc;

use spliceway_protocol::Offset;
use spliceway_protocol::batch::BatchHeader;

use super::Log;
use crate::disk::{File, Patience};
use crate::segment::{AbortSearch, Aborted, Seek};
use crate::{Damage, Result, StorageError};

/// A reader at the tail asks for the offset where some recent append began.
const REMEMBERED_APPENDS: usize = 16;

#[derive(Clone, Copy)]
pub(super) struct RecentAppend {
    offset: Offset,
    position: u32,
    first_batch_bytes: u32,
}

/// Batches in a file. They never change, and outlive the deletion of their segment. There are none
/// if a gap or a single batch reaches from the reader's offset to its limit.
pub struct Region {
    pub file: Arc<File>,
    pub position: u64,
    pub len: usize,
    pub first_batch_bytes: usize,
    /// False if a later segment holds more to read.
    pub reaches_limit: bool,
    /// From [`Log::read_stable`], at least the aborted transactions that overlap it.
    pub aborted: Vec<Aborted>,
}

pub enum Read {
    /// The offset is before the start of the log, or past its end.
    OutOfRange,
    /// There is nothing to read yet.
    AtLimit,
    Lookup(Lookup),
}

/// Finds a region. For a reader at the tail of an open file, that takes no system call.
pub struct Lookup {
    seek: Seek,
    known: Option<RecentAppend>,
    end: End,
    reaches_limit: bool,
    /// With the most bytes that it must hold for.
    aborts: Option<Box<(AbortSearch, usize)>>,
}

/// Where in its file a region ends.
enum End {
    Known(u64),
    /// Before the batch that this finds.
    Sought(Seek),
}

impl Lookup {
    pub fn run(&self, patience: Patience) -> Result<Region> {
        let file = self.seek.files.log(patience)?;
        let missing = |at| {
            file.damaged(
                at,
                Damage::Content("a batch that was written is damaged or missing".into()),
            )
        };
        let find = |seek: &Seek| seek.run(&file, patience)?.0.ok_or_else(|| missing(seek.size));
        let end = match &self.end {
            End::Known(position) => *position,
            End::Sought(seek) => find(seek)?.position,
        };
        let (position, first_batch_bytes) = match self.known {
            Some(append) => (append.position.into(), append.first_batch_bytes as usize),
            None => find(&self.seek).map(|batch| (batch.position, batch.header.size()))?,
        };
        let len = end.checked_sub(position).ok_or_else(|| missing(end))? as usize;
        let (reaches_limit, aborted) = (self.reaches_limit, Vec::new());
        let mut region = Region { file, position, len, first_batch_bytes, reaches_limit, aborted };
        if let Some((search, max_bytes)) = self.aborts.as_deref() {
            region.len = len.min(first_batch_bytes.max(*max_bytes));
            region.aborted = self.find_aborted(search, &region, patience)?;
        }
        Ok(region)
    }

    fn find_aborted(
        &self,
        search: &AbortSearch,
        region: &Region,
        patience: Patience,
    ) -> Result<Vec<Aborted>> {
        match (search.needs_files(), patience) {
            (false, _) => search.run(None),
            (true, Patience::CacheOnly) => Err(StorageError::NotCached),
            (true, Patience::Wait) => {
                search.run(self.seek.ceiling(&region.file, region.position + region.len as u64)?)
            }
        }
    }
}

impl Log {
    /// Reads from the batch that holds `offset`, or the first after it, to the end of that batch's
    /// segment, to `limit` or to a flaw. Inside a flaw, the lookup fails.
    pub fn read(&self, offset: Offset, limit: Offset) -> Read {
        if offset < self.start || offset > self.end() {
            return Read::OutOfRange;
        }
        let segment = self.segments_from(offset).next();
        let Some(segment) = segment.filter(|segment| offset.max(segment.base()) < limit) else {
            return Read::AtLimit;
        };
        let flaw = segment.flaw_from(offset).filter(|flaw| flaw.offsets.start <= limit);
        let recent = |offset| self.recent.iter().rev().find(|append| append.offset == offset);
        let end = match (flaw, (limit < segment.next_offset).then(|| recent(limit))) {
            (Some(flaw), _) => End::Known(flaw.positions.start),
            (None, None) => End::Known(segment.size),
            (None, Some(Some(append))) => End::Known(append.position.into()),
            (None, Some(None)) => End::Sought(segment.seek(limit)),
        };
        Read::Lookup(Lookup {
            seek: segment.seek(offset),
            known: recent(offset).copied(),
            end,
            reaches_limit: limit <= segment.next_offset && flaw.is_none(),
            aborts: None,
        })
    }

    /// The same below the last stable offset, for a reader that passes over aborted records. Both
    /// are found in the same segments, since compaction could otherwise take an abort away from
    /// records that the reader still gets.
    pub fn read_stable(&self, offset: Offset, limit: Offset, max_bytes: usize) -> Read {
        let mut read = self.read(offset, limit);
        if let (Read::Lookup(lookup), Some(first)) = (&mut read, self.segments_from(offset).next())
        {
            let offsets = offset..limit.min(first.next_offset);
            let search = AbortSearch::new(self.segments_from(offset), offsets);
            lookup.aborts = (!search.is_empty()).then(|| Box::new((search, max_bytes)));
        }
        read
    }

    pub(super) fn remember_append(&mut self, first: &BatchHeader, position: u64) {
        if self.recent.len() == REMEMBERED_APPENDS {
            self.recent.pop_front();
        }
        let first_batch_bytes = first.size() as u32;
        self.recent.push_back(RecentAppend {
            offset: first.base_offset,
            position: position as u32,
            first_batch_bytes,
        });
    }
}
