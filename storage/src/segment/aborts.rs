//! A segment's `.txnindex`: the transactions whose abort markers it holds, in their order.
//!
//! Unlike the other indexes, no scan can stand in for it during a read. It is synced before any
//! snapshot after its entries is written, and recovery rebuilds those that follow the snapshot.

use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, BufMut};
use spliceway_protocol::{Offset, ProducerId};

use super::index::IndexWrite;
use super::{FileKind, Segment, SegmentFiles};
use crate::disk::{Access, File};
use crate::{Damage, Result, StorageError};

const VERSION: i16 = 0;
const ENTRY_BYTES: usize = 34;

/// Entries that one read takes from the file.
const READ_ENTRIES: usize = 512;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Aborted {
    pub producer: ProducerId,
    pub first: Offset,
    pub marker: Offset,
    /// Every transaction that began before this offset had ended by this marker.
    pub stable: Offset,
}

impl Aborted {
    fn encode(&self, out: &mut Vec<u8>) {
        out.put_i16(VERSION);
        [self.producer.0, self.first.0, self.marker.0, self.stable.0]
            .into_iter()
            .for_each(|field| out.put_i64(field));
    }

    /// `None` for bytes that cannot be an entry.
    fn decode(mut bytes: &[u8]) -> Option<Self> {
        let version = bytes.get_i16();
        let producer = ProducerId::from_wire(bytes.get_i64())?;
        let [first, marker, stable] = [(); 3].map(|()| Offset::from_wire(bytes.get_i64()));
        let entry = Self { producer, first: first?, marker: marker?, stable: stable? };
        let is_ordered = entry.first < entry.marker && entry.stable + -1 <= entry.marker;
        (version == VERSION && is_ordered).then_some(entry)
    }

    fn overlaps(&self, offsets: &Range<Offset>) -> bool {
        self.marker >= offsets.start && self.first < offsets.end
    }
}

#[derive(Debug, Default, Clone)]
pub(crate) struct Aborts {
    /// Entries in the file, the last of them, and how many are durable.
    written: usize,
    last_written: Option<Aborted>,
    synced: usize,
    /// The entries that follow them.
    tail: Vec<Aborted>,
}

#[derive(PartialEq, Eq)]
pub(crate) enum Rest {
    Nothing,
    LaterEntries,
    Damage,
}

impl Aborts {
    /// The entries of a segment's file whose markers are before `end`, and what follows them.
    pub(crate) fn read(files: &SegmentFiles, end: Offset) -> Result<(Self, Rest)> {
        let file = files.open(FileKind::TransactionIndex, Access::Read)?;
        let size = file.size()?;
        let entries = size as usize / ENTRY_BYTES;
        let is_kept = |_, entry: Option<Aborted>| {
            Ok(entry.is_some_and(|entry| (files.base..end).contains(&entry.marker)))
        };
        let written = partition_point(&file, entries, is_kept)?;
        let last_written = if written > 0 { entry_at(&file, written - 1)? } else { None };
        let next = if written < entries { entry_at(&file, written)? } else { None };
        let rest = match next {
            None if size == position(written) => Rest::Nothing,
            Some(next) if next.marker >= end => Rest::LaterEntries,
            _ => Rest::Damage,
        };
        Ok((Self { written, last_written, synced: written, tail: Vec::new() }, rest))
    }

    /// Durably takes off the file whatever [`Self::read`] has left out.
    pub(crate) fn trim_file(&self, files: &SegmentFiles) -> Result<()> {
        let file = files.open(FileKind::TransactionIndex, Access::Update)?;
        file.truncate(position(self.written)).and_then(|()| file.sync())
    }

    pub(crate) fn push(&mut self, aborted: Aborted) {
        self.tail.push(aborted);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.last().is_none()
    }

    pub(crate) fn unwritten_count(&self) -> usize {
        self.tail.len()
    }

    pub(crate) fn is_synced(&self) -> bool {
        self.synced == self.written + self.tail.len()
    }

    pub(crate) fn unwritten(&self) -> IndexWrite {
        let mut bytes = Vec::with_capacity(self.tail.len() * ENTRY_BYTES);
        self.tail.iter().for_each(|entry| entry.encode(&mut bytes));
        IndexWrite { kind: FileKind::TransactionIndex, position: position(self.written), bytes }
    }

    pub(crate) fn wrote(&mut self, write: &IndexWrite, is_synced: bool) {
        let count = write.bytes.len() / ENTRY_BYTES;
        self.last_written = self.tail[..count].last().copied().or(self.last_written);
        self.tail = self.tail.split_off(count);
        self.written += count;
        if is_synced {
            self.synced = self.written;
        }
    }

    fn last(&self) -> Option<Aborted> {
        self.tail.last().copied().or(self.last_written)
    }
}

impl Segment {
    /// All of its entries, in order.
    pub(crate) fn read_aborts(&self) -> Result<Vec<Aborted>> {
        let mut entries = Vec::new();
        if self.aborts.written > 0 {
            let file = self.files.open(FileKind::TransactionIndex, Access::Read)?;
            visit(&file, 0..self.aborts.written, |entry| {
                entries.push(entry);
                Ok::<_, StorageError>(true)
            })?;
        }
        entries.extend(&self.aborts.tail);
        Ok(entries)
    }
}

/// Finds the aborted transactions that have records or their marker among some offsets.
pub(crate) struct AbortSearch {
    offsets: Range<Offset>,
    /// Files that may hold some, each with its number of entries.
    files: Vec<(Arc<SegmentFiles>, usize)>,
    in_memory: Vec<Aborted>,
}

impl AbortSearch {
    /// `segments` go from the one that holds the first offset to the end of the log.
    pub(crate) fn new<'a>(
        segments: impl IntoIterator<Item = &'a Segment>,
        offsets: Range<Offset>,
    ) -> Self {
        let (mut files, mut in_memory) = (Vec::new(), Vec::new());
        for Segment { aborts, files: segment_files, .. } in segments {
            if aborts.last_written.is_some_and(|last| last.marker >= offsets.start) {
                files.push((segment_files.clone(), aborts.written));
            }
            in_memory.extend(aborts.tail.iter().filter(|entry| entry.overlaps(&offsets)));
            if aborts.last().is_some_and(|last| last.stable >= offsets.end) {
                break;
            }
        }
        Self { offsets, files, in_memory }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.files.is_empty() && self.in_memory.is_empty()
    }

    pub(crate) fn needs_files(&self) -> bool {
        !self.files.is_empty()
    }

    /// In the order of their markers. `end` may leave out the last offsets.
    pub(crate) fn run(&self, end: Option<Offset>) -> Result<Vec<Aborted>> {
        let offsets = self.offsets.start..self.offsets.end.min(end.unwrap_or(self.offsets.end));
        let mut found = Vec::from_iter(self.in_memory.iter().copied());
        found.retain(|entry| entry.overlaps(&offsets));
        for (files, entries) in &self.files {
            let file = files.open(FileKind::TransactionIndex, Access::Read)?;
            let is_complete = search(&file, *entries, &offsets, &mut found);
            // Recovery rewrites the file in place after a truncation.
            if files.is_retired() {
                return Err(StorageError::Retired);
            }
            if is_complete? {
                break;
            }
        }
        found.sort_unstable_by_key(|entry| entry.marker);
        Ok(found)
    }
}

/// True if no later entry can overlap `offsets`.
fn search(
    file: &File,
    entries: usize,
    offsets: &Range<Offset>,
    found: &mut Vec<Aborted>,
) -> Result<bool> {
    let is_before = |at, entry: Option<Aborted>| {
        Ok(entry.ok_or_else(|| malformed(file, at))?.marker < offsets.start)
    };
    let mut is_complete = false;
    visit(file, partition_point(file, entries, is_before)?..entries, |entry| {
        found.extend(Some(entry).filter(|entry| entry.overlaps(offsets)));
        is_complete = entry.stable >= offsets.end;
        Ok::<_, StorageError>(!is_complete)
    })?;
    Ok(is_complete)
}

/// Shows each entry of a file to `see`. Ends with an error at one that is malformed or misplaced.
pub(crate) fn visit_all<E: From<StorageError>>(
    file: &File,
    mut see: impl FnMut(Aborted) -> Result<(), E>,
) -> Result<(), E> {
    let size = file.size()?;
    let entries = size as usize / ENTRY_BYTES;
    visit(file, 0..entries, |entry| see(entry).map(|()| true))?;
    match position(entries) {
        whole if whole < size => Err(file.damaged(whole, Damage::TornEntry).into()),
        _ => Ok(()),
    }
}

/// Goes on while `see` says so.
fn visit<E: From<StorageError>>(
    file: &File,
    entries: Range<usize>,
    mut see: impl FnMut(Aborted) -> Result<bool, E>,
) -> Result<(), E> {
    let mut previous = None;
    for start in entries.clone().step_by(READ_ENTRIES) {
        let count = READ_ENTRIES.min(entries.end - start);
        let bytes = file.read_range(position(start), position(count))?;
        for (at, entry) in (start..).zip(bytes.chunks_exact(ENTRY_BYTES)) {
            let entry =
                Aborted::decode(entry).filter(|it| previous.replace(it.marker) < Some(it.marker));
            if !see(entry.ok_or_else(|| malformed(file, at))?)? {
                return Ok(());
            }
        }
    }
    Ok(())
}

fn malformed(file: &File, at: usize) -> StorageError {
    file.damaged(position(at), Damage::Content("the entry is malformed or out of order".into()))
}

fn partition_point(
    file: &File,
    entries: usize,
    is_before: impl Fn(usize, Option<Aborted>) -> Result<bool>,
) -> Result<usize> {
    let (mut low, mut high) = (0, entries);
    while low < high {
        let middle = low.midpoint(high);
        if is_before(middle, entry_at(file, middle)?)? {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    Ok(low)
}

fn entry_at(file: &File, at: usize) -> Result<Option<Aborted>> {
    Ok(Aborted::decode(&file.read_range(position(at), position(1))?))
}

fn position(entries: usize) -> u64 {
    (entries * ENTRY_BYTES) as u64
}
