//! Reading a source segment at the allowed pace. Offsets decide which records are dropped, and the
//! CRC does not cover a batch's own, so all of them are checked.

use std::ops::Range;
use std::sync::Arc;

use spliceway_protocol::Offset;
use spliceway_protocol::batch::{Decompressor, Record};

use super::{Pace, Result};
use crate::disk::{File, Patience};
use crate::segment::{Located, Scanner, Segment};
use crate::{Damage, StorageError};

/// About what reading a header alone takes from the disk.
const HEADER_COST_BYTES: usize = 4096;

pub(super) fn open(source: &Segment) -> Result<Arc<File>, StorageError> {
    source.files.log(Patience::Wait)
}

pub(super) struct Batches<'a> {
    pub(super) pace: &'a mut Pace,
    file: &'a File,
    scanner: Scanner<'a>,
    /// The offsets that the remaining batches may have.
    rest: Range<Offset>,
    /// The bytes of the current batch that have not been counted as read.
    unpaid: usize,
}

impl<'a> Batches<'a> {
    pub(super) fn new(file: &'a File, source: &Segment, pace: &'a mut Pace) -> Self {
        let scanner = Scanner::new(file, 0..source.size, Patience::Wait);
        Self { pace, file, scanner, rest: source.base()..source.next_offset, unpaid: 0 }
    }

    pub(super) fn next(&mut self) -> Result<Option<Located>> {
        let Some(batch) = self.scanner.next()? else {
            return Ok(None);
        };
        let (first, last) = (batch.header.base_offset, batch.header.last_offset());
        if first < self.rest.start || last < first || last >= self.rest.end {
            let damage = Damage::Offsets { first, last, previous: self.rest.start + -1 };
            return Err(self.file.damaged(batch.position, damage).into());
        }
        self.rest.start = last + 1;
        self.unpaid = batch.header.size().saturating_sub(HEADER_COST_BYTES);
        self.pace.spend((batch.header.size() - self.unpaid) as u64)?;
        Ok(Some(batch))
    }

    /// The body of the current batch, with its CRC checked.
    pub(super) fn body(&mut self, batch: &Located) -> Result<&[u8]> {
        self.pace.spend(std::mem::take(&mut self.unpaid) as u64)?;
        Ok(self.scanner.body(batch)?)
    }

    /// The records of the current batch. A clone of the iterator decompresses nothing again.
    pub(super) fn records<'b>(
        &'b mut self,
        batch: &'b Located,
        decompressor: &'b mut Decompressor,
    ) -> Result<impl Iterator<Item = Result<Record<'b>>> + Clone + use<'a, 'b>> {
        let (file, header) = (self.file, &batch.header);
        let damaged = move |cause| file.damaged(batch.position, Damage::Content(cause));
        let records = decompressor.records(header, self.body(batch)?);
        let mut earliest = header.base_offset;
        Ok(records.map_err(|error| damaged(error.to_string()))?.map(move |record| {
            let record = record.map_err(|error| damaged(error.to_string()))?;
            if !(earliest..=header.last_offset()).contains(&record.offset) {
                let cause = format!("a record's offset, {}, is out of order", record.offset);
                return Err(damaged(cause).into());
            }
            earliest = record.offset + 1;
            Ok(record)
        }))
    }
}
