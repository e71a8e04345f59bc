//! Walking the batches of a segment file, whose every byte is suspect.

use std::ops::Range;

use spliceway_protocol::Offset;
use spliceway_protocol::batch::{BatchHeader, Decompressor, HEADER_BYTES, Record};

use super::MAX_SPAN;
use crate::disk::{File, Patience};
use crate::{Damage, Result};

/// The first read covers the default distance between index entries. Later ones double.
const FIRST_READ_BYTES: usize = 4096 + 2 * HEADER_BYTES;
const MAX_READ_BYTES: usize = 256 << 10;

/// A longer body gets memory only after its CRC has vouched for its length.
const MAX_UNCHECKED_BODY_BYTES: usize = 4 << 20;

/// A batch's header, and where in the file it starts.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Located {
    pub(crate) position: u64,
    pub(crate) header: BatchHeader,
}

impl Located {
    pub(crate) fn end(&self) -> u64 {
        self.position + self.header.size() as u64
    }

    /// Checks that the batch can follow the offsets below `next`, in the segment at `base`. The CRC
    /// does not cover its base offset.
    pub(crate) fn check_offsets(
        &self,
        file: &File,
        base: Offset,
        next: Offset,
        next_base: Option<Offset>,
    ) -> Result<()> {
        if self.is_in_order(base, next, next_base) {
            return Ok(());
        }
        let (first, last) = (self.header.base_offset, self.header.last_offset());
        Err(file.damaged(self.position, Damage::Offsets { first, last, previous: next + -1 }))
    }

    pub(crate) fn is_in_order(
        &self,
        base: Offset,
        next: Offset,
        next_base: Option<Offset>,
    ) -> bool {
        let (first, last) = (self.header.base_offset, self.header.last_offset());
        let ordered = next <= first && first <= last && next_base.is_none_or(|limit| last < limit);
        ordered && last - base <= MAX_SPAN && self.position <= MAX_SPAN as u64
    }

    fn body(&self) -> Range<u64> {
        self.position + HEADER_BYTES as u64..self.end()
    }
}

pub(crate) struct Scanner<'a> {
    file: &'a File,
    patience: Patience,
    /// What has not been visited.
    rest: Range<u64>,
    buffer: Vec<u8>,
    buffered: Range<u64>,
    read_bytes: usize,
}

impl<'a> Scanner<'a> {
    pub(crate) fn new(file: &'a File, range: Range<u64>, patience: Patience) -> Self {
        Self {
            file,
            patience,
            rest: range,
            buffer: Vec::new(),
            buffered: 0..0,
            read_bytes: FIRST_READ_BYTES,
        }
    }

    /// The next batch, if the range holds all of it. Its CRC is not checked.
    pub(crate) fn next(&mut self) -> Result<Option<Located>> {
        let Range { start: position, end } = self.rest;
        if position >= end {
            return Ok(None);
        }
        let file = self.file;
        let torn = || file.damaged(position, Damage::Torn);
        let bytes = self.read(position..end.min(position + HEADER_BYTES as u64))?;
        let header = BatchHeader::parse(bytes.first_chunk().ok_or_else(torn)?);
        let batch = Located {
            position,
            header: header.map_err(|error| file.damaged(position, error.into()))?,
        };
        if batch.end() > end {
            return Err(torn());
        }
        self.rest.start = batch.end();
        Ok(Some(batch))
    }

    /// The header of the next batch, if it can be parsed.
    pub(crate) fn peek(&mut self) -> Result<Option<BatchHeader>> {
        let header = self.rest.start..self.rest.start + HEADER_BYTES as u64;
        if header.end > self.rest.end {
            return Ok(None);
        }
        Ok(self.read(header)?.first_chunk().and_then(|bytes| BatchHeader::parse(bytes).ok()))
    }

    pub(crate) fn check_crc(&mut self, batch: &Located) -> Result<()> {
        let mut crc = batch.header.checksum(&[]);
        for start in batch.body().step_by(MAX_READ_BYTES) {
            let piece = self.read(start..batch.end().min(start + MAX_READ_BYTES as u64))?;
            crc = crc32c::crc32c_append(crc, piece);
        }
        if crc != batch.header.crc {
            return Err(self.file.damaged(batch.position, Damage::Checksum));
        }
        Ok(())
    }

    /// The body of `batch`, with its CRC checked.
    pub(crate) fn body(&mut self, batch: &Located) -> Result<&[u8]> {
        if batch.header.size() <= MAX_UNCHECKED_BODY_BYTES {
            self.read(batch.body())?;
        }
        self.check_crc(batch)?;
        self.read(batch.body())
    }

    pub(crate) fn records<'b>(
        &'b mut self,
        batch: &Located,
        decompressor: &'b mut Decompressor,
    ) -> Result<impl Iterator<Item = Result<Record<'b>>> + use<'a, 'b>> {
        let (file, position) = (self.file, batch.position);
        let damaged = move |cause: String| file.damaged(position, Damage::Content(cause));
        let records = decompressor.records(&batch.header, self.body(batch)?);
        let records = records.map_err(|error| damaged(error.to_string()))?;
        Ok(records.map(move |record| record.map_err(|error| damaged(error.to_string()))))
    }

    fn read(&mut self, range: Range<u64>) -> Result<&[u8]> {
        let wanted = (range.end - range.start) as usize;
        if range.start < self.buffered.start || range.end > self.buffered.end {
            // Reading ahead pays only while batches are small enough not to be skipped over.
            let sequential = range.start <= self.buffered.end + FIRST_READ_BYTES as u64;
            let ahead = if sequential { self.read_bytes } else { FIRST_READ_BYTES };
            let len = ahead.min((self.rest.end - range.start) as usize).max(wanted);
            self.read_bytes = (ahead * 2).min(MAX_READ_BYTES);
            self.buffered = 0..0;
            self.buffer.resize(len.max(self.buffer.len()), 0);
            self.file.read_at(&mut self.buffer[..len], range.start, self.patience)?;
            self.buffered = range.start..range.start + len as u64;
        }
        Ok(&self.buffer[(range.start - self.buffered.start) as usize..][..wanted])
    }
}
