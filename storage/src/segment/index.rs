//! The sparse indexes of a segment. New entries gather in memory, and reach the file in bulk.

use bytes::{Buf, BufMut};

use super::{FileKind, SegmentFiles};
use crate::Result;
use crate::disk::{Access, File, Patience};

/// What a search reads at a time, which costs little more than one entry.
const READ_BYTES: usize = 512;

/// An entry of an index. Offsets are relative to the segment's base.
pub(crate) trait Entry: Copy + PartialEq {
    const KIND: FileKind;
    const BYTES: usize;

    fn decode(bytes: &[u8]) -> Self;
    fn encode(&self, out: &mut Vec<u8>);
    /// What the index is searched by.
    fn key(&self) -> i64;
    fn offset(&self) -> u32;
    fn can_follow(&self, previous: &Self) -> bool;
}

/// The batch at `position` ends with `offset`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct OffsetEntry {
    pub(crate) offset: u32,
    pub(crate) position: u32,
}

impl Entry for OffsetEntry {
    const KIND: FileKind = FileKind::OffsetIndex;
    const BYTES: usize = 8;

    fn decode(mut bytes: &[u8]) -> Self {
        Self { offset: bytes.get_u32(), position: bytes.get_u32() }
    }

    fn encode(&self, out: &mut Vec<u8>) {
        out.put_u32(self.offset);
        out.put_u32(self.position);
    }

    fn key(&self) -> i64 {
        self.offset.into()
    }

    fn offset(&self) -> u32 {
        self.offset
    }

    fn can_follow(&self, previous: &Self) -> bool {
        self.offset > previous.offset && self.position > previous.position
    }
}

/// The batch that holds `offset` is the first of its segment to reach `timestamp`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct TimeEntry {
    pub(crate) timestamp: i64,
    pub(crate) offset: u32,
}

impl Entry for TimeEntry {
    const KIND: FileKind = FileKind::TimeIndex;
    const BYTES: usize = 12;

    fn decode(mut bytes: &[u8]) -> Self {
        Self { timestamp: bytes.get_i64(), offset: bytes.get_u32() }
    }

    fn encode(&self, out: &mut Vec<u8>) {
        out.put_i64(self.timestamp);
        out.put_u32(self.offset);
    }

    fn key(&self) -> i64 {
        self.timestamp
    }

    fn offset(&self) -> u32 {
        self.offset
    }

    fn can_follow(&self, previous: &Self) -> bool {
        self.timestamp > previous.timestamp && self.offset >= previous.offset
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Index<E> {
    /// Entries in the file.
    written: usize,
    /// The entries that follow them.
    tail: Vec<E>,
    last: Option<E>,
}

/// The last entry at or below a key, as far as memory can tell.
#[derive(Clone, Copy)]
pub(crate) enum Floor<E> {
    Known(Option<E>),
    InFile { key: i64, entries: usize, likely: u32 },
}

impl<E: Entry> Index<E> {
    pub(crate) fn new(written: usize, last: Option<E>) -> Self {
        Self { written, tail: Vec::new(), last }
    }

    pub(crate) fn len(&self) -> usize {
        self.written + self.tail.len()
    }

    pub(crate) fn written(&self) -> usize {
        self.written
    }

    pub(crate) fn last(&self) -> Option<E> {
        self.last
    }

    pub(crate) fn tail(&self) -> &[E] {
        &self.tail
    }

    pub(crate) fn push(&mut self, entry: E) {
        self.tail.push(entry);
        self.last = Some(entry);
    }

    pub(crate) fn floor(&self, key: i64) -> Floor<E> {
        let in_tail =
            self.tail[..self.tail.partition_point(|entry| entry.key() <= key)].last().copied();
        match in_tail.or(self.last.filter(|last| last.key() <= key)) {
            None if self.written > 0 => {
                let share = key as f64 / self.last.map_or(1, |last| last.key()) as f64;
                let likely = (share * self.len() as f64) as u32;
                Floor::InFile { key, entries: self.written, likely }
            }
            known => Floor::Known(known),
        }
    }

    /// What the file lacks.
    pub(crate) fn unwritten(&self) -> IndexWrite {
        let mut bytes = Vec::with_capacity(self.tail.len() * E::BYTES);
        self.tail.iter().for_each(|entry| entry.encode(&mut bytes));
        IndexWrite { kind: E::KIND, position: (self.written * E::BYTES) as u64, bytes }
    }

    pub(crate) fn wrote(&mut self, write: &IndexWrite) {
        self.mark_written(write.bytes.len() / E::BYTES);
    }

    /// Notes that the file holds the first `entries` of the tail.
    pub(crate) fn mark_written(&mut self, entries: usize) {
        self.tail = self.tail.split_off(entries);
        self.written += entries;
    }
}

impl<E: Entry> Floor<E> {
    pub(crate) fn resolve(self, files: &SegmentFiles, patience: Patience) -> Result<Option<E>> {
        match self {
            Self::Known(entry) => Ok(entry),
            Self::InFile { key, entries, likely } => {
                Ok(files.search(entries, likely as usize, patience, |it: E| it.key() <= key)?.0)
            }
        }
    }
}

/// The last entry before a place, and the first that is not.
pub(super) type Around<E> = (Option<E>, Option<E>);

/// Searches with reads. In a mapping, a file that shrinks or a disk that fails would raise SIGBUS.
///
/// The first read is around the `likely` entry. In a log of even batches, it is the only one.
pub(super) fn around<E: Entry>(
    file: &File,
    entries: usize,
    likely: usize,
    patience: Patience,
    is_before: impl Fn(E) -> bool,
) -> Result<Around<E>> {
    let (mut low, mut high) = (0, entries);
    let (mut before, mut after) = (None, None);
    let (mut buffer, mut buffered) = ([0; READ_BYTES], 0..0);
    let (room, mut likely) = (READ_BYTES / E::BYTES, Some(likely));
    while low < high {
        if buffered.start >= high || buffered.end <= low {
            let centre = likely.take().unwrap_or(low.midpoint(high));
            let start = centre.saturating_sub(room / 2).min(high.saturating_sub(room)).max(low);
            buffered = start..high.min(start + room);
            let position = (start * E::BYTES) as u64;
            file.read_at(&mut buffer[..buffered.len() * E::BYTES], position, patience)?;
        }
        let middle = low.max(buffered.start).midpoint(high.min(buffered.end));
        let entry = E::decode(&buffer[(middle - buffered.start) * E::BYTES..]);
        if is_before(entry) {
            (before, low) = (Some(entry), middle + 1);
        } else {
            (after, high) = (Some(entry), middle);
        }
    }
    Ok((before, after))
}

/// Entries on their way to the end of an index file.
pub(crate) struct IndexWrite {
    pub(crate) kind: FileKind,
    pub(crate) position: u64,
    pub(crate) bytes: Vec<u8>,
}

impl IndexWrite {
    pub(crate) fn run(&self, files: &SegmentFiles) -> Result<()> {
        if self.bytes.is_empty() {
            return Ok(());
        }
        files.open(self.kind, Access::Create)?.write_at(&self.bytes, self.position)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::disk::{Folder, RealDisk};

    #[test]
    fn a_search_finds_its_place_however_wrong_the_guess() {
        let (dir, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(9));
        let folder = Folder::new(Arc::new(RealDisk::new().unwrap()), dir.path());
        for entries in [1, 2, 63, 64, 65, 129, 5000] {
            let entry = |at: usize| OffsetEntry { offset: at as u32, position: 0 };
            let mut bytes = Vec::new();
            (0..entries).for_each(|at| entry(at).encode(&mut bytes));
            let file = folder.write("index", &bytes).unwrap();
            for _ in 0..300 {
                let (place, likely) = (random.usize(..=entries), random.usize(..2 * entries));
                let is_before = |it: OffsetEntry| (it.offset as usize) < place;
                let (before, after) =
                    around(&file, entries, likely, Patience::Wait, is_before).unwrap();
                let at = |found: Option<OffsetEntry>| found.map(|it| it.offset as usize);
                assert_eq!(at(before), place.checked_sub(1));
                assert_eq!(at(after), Some(place).filter(|_| place < entries));
            }
        }
    }
}
