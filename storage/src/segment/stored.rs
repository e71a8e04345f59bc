//! An index file as recovery finds it.

use super::SegmentFiles;
use super::index::{Entry, Index};
use crate::Result;
use crate::disk::Access;
use crate::error::IfFound;

/// How much of the end of a closed and synced index is checked at start. Lookups check the rest.
const CHECKED_ENTRIES: u64 = 4096;

/// How much of any other index is read. A longer one is rebuilt from there.
const MAX_READ_ENTRIES: u64 = 4 << 20;

pub(super) struct Stored<E> {
    /// `None` if the file is missing.
    size: Option<u64>,
    /// How many entries precede those that were read.
    skipped: usize,
    entries: Vec<E>,
    /// How many of them precede the first pair that is out of order. Either may be the damaged one.
    ordered: usize,
}

impl<E: Entry> Stored<E> {
    pub(super) fn read(files: &SegmentFiles, only_the_end: bool) -> Result<Self> {
        let Some(file) = files.open(E::KIND, Access::Read).if_found()? else {
            return Ok(Self { size: None, skipped: 0, entries: Vec::new(), ordered: 0 });
        };
        let size = file.size()?;
        let count = size / E::BYTES as u64;
        let skipped = if only_the_end { count.saturating_sub(CHECKED_ENTRIES) } else { 0 };
        let read = (count - skipped).min(MAX_READ_ENTRIES);
        let bytes = file.read_range(skipped * E::BYTES as u64, read * E::BYTES as u64)?;
        let entries: Vec<E> = bytes.chunks_exact(E::BYTES).map(E::decode).collect();
        let disorder = entries.windows(2).position(|pair| !pair[1].can_follow(&pair[0]));
        let ordered = disorder.unwrap_or(entries.len());
        Ok(Self { size: Some(size), skipped: skipped as usize, entries, ordered })
    }

    pub(super) fn trusted(&self) -> &[E] {
        &self.entries[..self.ordered]
    }

    /// True if the start of the file was not read.
    pub(super) fn is_partial(&self) -> bool {
        self.skipped > 0
    }

    /// True if nothing suggests that the file has lost entries.
    pub(super) fn is_whole(&self) -> bool {
        self.holds_exactly(self.skipped + self.ordered)
    }

    fn holds_exactly(&self, entries: usize) -> bool {
        self.size == Some((entries * E::BYTES) as u64)
    }

    /// The index of the entries below a relative offset.
    pub(super) fn below(&self, offset: i64) -> Index<E> {
        let kept = self.trusted().partition_point(|entry| i64::from(entry.offset()) < offset);
        match self.entries[..kept].last() {
            Some(&last) => Index::new(self.skipped + kept, Some(last)),
            None => Index::new(0, None),
        }
    }

    /// Cuts the file to the part of `index` that it holds, and no further: those entries may be
    /// synced, and the next crash must find them. Returns false if that is all of both.
    pub(super) fn reconcile(&self, index: &mut Index<E>, files: &SegmentFiles) -> Result<bool> {
        let resumed_at = index.written().checked_sub(self.skipped);
        let rest = resumed_at.map_or(&[][..], |from| &self.entries[from..]);
        let held = rest.iter().zip(index.tail()).take_while(|(found, due)| found == due).count();
        index.mark_written(held);
        if !self.holds_exactly(index.written()) {
            match files.open(E::KIND, Access::Create) {
                Err(error) if error.is_disk_full() => {}
                file => file?.truncate((index.written() * E::BYTES) as u64)?,
            }
        }
        Ok(!self.holds_exactly(index.written()) || !index.tail().is_empty())
    }
}
