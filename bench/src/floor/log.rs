//! The floor's files. Batches gather during a turn of the loop and leave in one call for each file.

use std::fs::File;
use std::io::{IoSlice, Write};
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use spliceway_protocol::Offset;
use spliceway_protocol::batch::BatchHeader;

use crate::units::KIB;

/// Gathering more saves few calls, and lets the bytes fall out of the CPU's cache.
const GATHER_BYTES: u64 = 256 * KIB as u64;
const OFFSET_BYTES: usize = size_of::<i64>();

struct LogFile {
    file: File,
    written: u64,
    /// Includes what is gathered.
    size: u64,
    /// Each batch's base offset, and the rest of it.
    gathered: Vec<([u8; OFFSET_BYTES], Bytes)>,
}

impl LogFile {
    fn write_gathered(&mut self) -> Result<()> {
        let parts = self.gathered.iter().flat_map(|(offset, rest)| [&offset[..], rest]);
        write_parts(&mut self.file, parts.map(IoSlice::new).collect())?;
        self.gathered.clear();
        self.written = self.size;
        Ok(())
    }
}

pub fn write_parts(to: &mut impl Write, mut parts: Vec<IoSlice<'_>>) -> Result<()> {
    let mut parts = &mut parts[..];
    while !parts.is_empty() {
        let written = to.write_vectored(parts)?;
        IoSlice::advance_slices(&mut parts, written);
    }
    Ok(())
}

struct Stored {
    next_offset: Offset,
    place: Range<u64>,
}

pub struct Log {
    pub name: String,
    /// One for each partition. A durable topic has a single one, as one sync is the least possible.
    files: Vec<LogFile>,
    durable: bool,
    partitions: Vec<Vec<Stored>>,
}

impl Log {
    /// The files have no names, so they vanish with the topic.
    pub fn create(dir: &Path, name: String, partitions: usize, durable: bool) -> Result<Self> {
        let open = |_| {
            Ok(LogFile { file: tempfile::tempfile_in(dir)?, written: 0, size: 0, gathered: vec![] })
        };
        let files = (0..if durable { 1 } else { partitions }).map(open).collect::<Result<_>>()?;
        Ok(Self { name, files, durable, partitions: (0..partitions).map(|_| vec![]).collect() })
    }

    pub fn partitions(&self) -> Range<i32> {
        0..self.partitions.len() as i32
    }

    fn batches(&self, partition: i32) -> Result<&[Stored]> {
        Ok(self.partitions.get(partition as usize).context("no such partition")?)
    }

    fn file_of(&self, partition: i32) -> usize {
        if self.durable { 0 } else { partition as usize }
    }

    pub fn end(&self, partition: i32) -> Result<Offset> {
        Ok(self.batches(partition)?.last().map_or(Offset(0), |batch| batch.next_offset))
    }

    pub fn append(&mut self, partition: i32, header: &BatchHeader, batch: Bytes) -> Result<Offset> {
        let base_offset = self.end(partition)?;
        let file = self.file_of(partition);
        let file = &mut self.files[file];
        let place = file.size..file.size + batch.len() as u64;
        file.size = place.end;
        file.gathered.push((base_offset.0.to_be_bytes(), batch.slice(OFFSET_BYTES..)));
        if !self.durable && file.size - file.written >= GATHER_BYTES {
            file.write_gathered()?;
        }
        let next_offset = base_offset + header.record_count.into();
        self.partitions[partition as usize].push(Stored { next_offset, place });
        Ok(base_offset)
    }

    pub fn flush(&mut self) -> Result<()> {
        for file in self.files.iter_mut().filter(|file| !file.gathered.is_empty()) {
            file.write_gathered()?;
            if self.durable {
                file.file.sync_data()?;
            }
        }
        Ok(())
    }

    /// The adjacent batches from `offset` that fit in `max_bytes`, and always the first.
    pub fn region(&self, partition: i32, from: Offset, max_bytes: u64) -> Result<Region<'_>> {
        ensure!(from <= self.end(partition)?, "offset {from} is out of range");
        let batches = self.batches(partition)?;
        let mut batches = batches[batches.partition_point(|it| it.next_offset <= from)..].iter();
        let mut place = batches.next().map(|first| first.place.clone()).unwrap_or_default();
        for next in batches {
            if next.place.start != place.end || next.place.end - place.start > max_bytes {
                break;
            }
            place.end = next.place.end;
        }
        Ok(Region { file: &self.files[self.file_of(partition)].file, place })
    }
}

pub struct Region<'a> {
    pub file: &'a File,
    pub place: Range<u64>,
}
