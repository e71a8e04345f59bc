//! Finding the bytes that answer a fetch.

use std::sync::Arc;

use spliceway_protocol::Offset;
use spliceway_protocol::batch::BatchHeader;

use super::{Log, LogPosition};
use crate::disk::{File, Patience};
use crate::segment::Seek;
use crate::{Damage, Result};

/// A reader at the tail asks for the offset where some recent append began.
const REMEMBERED_APPENDS: usize = 16;

#[derive(Clone, Copy)]
pub(super) struct RecentAppend {
    offset: Offset,
    position: u32,
    first_batch_bytes: u32,
}

/// Batches in a file. They never change, and outlive the deletion of their segment.
pub struct Region {
    pub file: Arc<File>,
    pub position: u64,
    pub len: usize,
    pub first_batch_bytes: usize,
    /// False if a later segment holds more to read.
    pub reaches_limit: bool,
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
    end: u64,
    reaches_limit: bool,
}

impl Lookup {
    pub fn run(&self, patience: Patience) -> Result<Region> {
        let file = self.seek.files.log(patience)?;
        let (position, first_batch_bytes) = match self.known {
            Some(append) => (append.position.into(), append.first_batch_bytes as usize),
            None => match self.seek.run(&file, patience)?.0 {
                Some(batch) if batch.end() <= self.end => (batch.position, batch.header.size()),
                _ => {
                    return Err(file.damaged(
                        self.end,
                        Damage::Content("a batch that was written is missing".into()),
                    ));
                }
            },
        };
        let len = (self.end - position) as usize;
        Ok(Region { file, position, len, first_batch_bytes, reaches_limit: self.reaches_limit })
    }
}

impl Log {
    /// Reads from the batch that holds `offset`, or the first after it, to the end of that batch's
    /// segment or to `limit`.
    pub fn read(&self, offset: Offset, limit: LogPosition) -> Read {
        if offset < self.start || offset > self.end().offset {
            return Read::OutOfRange;
        }
        let segment = self.segments_from(offset).next();
        let Some(segment) = segment.filter(|segment| offset.max(segment.base()) < limit.offset)
        else {
            return Read::AtLimit;
        };
        Read::Lookup(Lookup {
            seek: segment.seek(offset),
            known: self.recent.iter().rev().find(|append| append.offset == offset).copied(),
            end: if limit.offset < segment.next_offset { limit.position } else { segment.size },
            reaches_limit: limit.offset <= segment.next_offset,
        })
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
