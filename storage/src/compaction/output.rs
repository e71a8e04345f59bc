//! Writing a cleaned segment, under names that nothing reads yet.

use std::io;

use spliceway_protocol::Offset;
use spliceway_protocol::batch::BatchHeader;

use super::swap::{Replacement, Stage};
use crate::disk::{Access, File, Patience};
use crate::segment::index::{Entry, Index, IndexWrite};
use crate::segment::{Aborted, FileKind, MAX_SPAN, Segment, SegmentFiles};
use crate::{Result, StorageError};

/// Batches gather up to this size. Each write starts its own writeback, so the last sync is short.
const WRITE_BYTES: usize = 1 << 20;

/// At most 32 such sources fit into one segment.
const LARGE_SOURCE_BYTES: u64 = 64 << 20;

pub(super) struct Output {
    segment: Segment,
    file: File,
    /// The end of the segment, which the file lacks.
    buffer: Vec<u8>,
    index_interval: u32,
    drops_markers: bool,
}

impl Output {
    pub(super) fn create(first_source: &Segment, index_interval: u32) -> Result<Self> {
        let files = SegmentFiles::new(first_source.files.dir.clone(), first_source.base());
        let file = create(&files, FileKind::Log)?;
        let segment = Segment::empty(files, first_source.created_ms);
        Ok(Self { segment, file, buffer: Vec::new(), index_interval, drops_markers: false })
    }

    pub(super) fn size(&self) -> u64 {
        self.segment.size
    }

    pub(super) fn next_offset(&self) -> Offset {
        self.segment.next_offset
    }

    pub(super) fn push(&mut self, header: &BatchHeader, body: &[u8]) -> Result<()> {
        // A batch can grow, through its delete horizon or another level of compression.
        if self.size() > MAX_SPAN as u64 {
            let cause = io::ErrorKind::FileTooLarge.into();
            return Err(StorageError::io("index", self.file.path(), cause));
        }
        self.segment.observe(header, self.index_interval);
        self.buffer.extend_from_slice(&header.to_bytes());
        self.buffer.extend_from_slice(body);
        if self.buffer.len() >= WRITE_BYTES { self.write() } else { Ok(()) }
    }

    /// An abort stays in the index for as long as its marker stays in the log.
    pub(super) fn keep_abort(&mut self, aborted: Aborted) {
        self.segment.aborts.push(aborted);
    }

    pub(super) fn drop_marker(&mut self) {
        self.drops_markers = true;
    }

    fn write(&mut self) -> Result<()> {
        let len = self.buffer.len() as u64;
        self.file.write_at(&self.buffer, self.size() - len)?;
        self.buffer.clear();
        self.file.start_writeback(self.size() - len, len)
    }

    /// Completes the files, and makes them durable.
    pub(super) fn finish(mut self, sources: &[&Segment]) -> Result<Replacement> {
        self.write()?;
        let Self { mut segment, file, drops_markers, .. } = self;
        // Where no record is left to tell the segment's age, retention goes by this time.
        let age_of = |source: &&Segment| match segment.newest.timestamp {
            ..0 => source.last_timestamp(),
            _ => source.modified_ms,
        };
        segment.modified_ms = sources.iter().map(age_of).max().unwrap_or(segment.modified_ms);
        file.set_modified_ms(segment.modified_ms)?;
        file.sync()?;

        segment.index_newest();
        write_index(&mut segment.offsets, &segment.files)?;
        write_index(&mut segment.times, &segment.files)?;
        let mut kinds = vec![FileKind::Log, FileKind::OffsetIndex, FileKind::TimeIndex];
        if !segment.aborts.is_empty() {
            let entries = segment.aborts.unwritten();
            write_entries(&entries, &segment.files)?;
            segment.aborts.wrote(&entries, true);
            kinds.push(FileKind::TransactionIndex);
        }
        segment.files.dir.folder.sync()?;
        let large = sources.iter().filter(|source| source.size >= LARGE_SOURCE_BYTES);
        let _held = large.filter_map(|source| source.files.log(Patience::Wait).ok()).collect();
        let sources = sources.iter().map(|source| source.files.clone()).collect();
        Ok(Replacement { segment: Box::new(segment), sources, drops_markers, kinds, _held })
    }
}

fn create(files: &SegmentFiles, kind: FileKind) -> Result<File> {
    files.dir.folder.open(&Stage::Cleaned.name(kind, files.base), Access::Replace)
}

fn write_index<E: Entry>(index: &mut Index<E>, files: &SegmentFiles) -> Result<()> {
    let entries = index.unwritten();
    write_entries(&entries, files).map(|()| index.wrote(&entries))
}

fn write_entries(entries: &IndexWrite, files: &SegmentFiles) -> Result<()> {
    let file = create(files, entries.kind)?;
    file.write_at(&entries.bytes, 0).and_then(|()| file.sync())
}
