//! Finding a record by its timestamp.

use spliceway_protocol::batch::{Decompressor, NO_TIMESTAMP};
use spliceway_protocol::{LeaderEpoch, Offset};

use super::Log;
use crate::Result;
use crate::disk::{File, Patience};
use crate::segment::{FileKind, Segment};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TimestampedOffset {
    pub timestamp: i64,
    pub offset: Offset,
    pub leader_epoch: Option<LeaderEpoch>,
}

#[derive(Clone, Copy)]
enum Goal {
    FirstFrom(i64),
    Newest,
}

pub struct TimeLookup {
    goal: Goal,
    log_start: Offset,
    candidates: Vec<Segment>,
}

impl Log {
    /// Looks for the first record whose timestamp is at least `timestamp`.
    pub fn find_timestamp(&self, timestamp: i64) -> TimeLookup {
        // The first has the answer, unless its newest record is before the log start.
        const MAX_CANDIDATES: usize = 16;
        let candidates =
            self.segments_from(self.start).filter(|segment| segment.newest.timestamp >= timestamp);
        let candidates = candidates.take(MAX_CANDIDATES).cloned().collect();
        TimeLookup { goal: Goal::FirstFrom(timestamp), log_start: self.start, candidates }
    }

    /// Looks for the first record with the largest timestamp (KIP-734).
    pub fn find_newest(&self) -> TimeLookup {
        let (partial, whole): (Vec<_>, Vec<_>) =
            self.segments_from(self.start).partition(|segment| segment.base() < self.start);
        let newest = whole.into_iter().rev().max_by_key(|segment| segment.newest.timestamp);
        let may_win = |segment: &&Segment| {
            newest.is_none_or(|newest| segment.newest.timestamp >= newest.newest.timestamp)
        };
        let candidates = partial.into_iter().filter(may_win).chain(newest).cloned().collect();
        TimeLookup { goal: Goal::Newest, log_start: self.start, candidates }
    }
}

impl TimeLookup {
    pub fn run(&self, max_decompressed_bytes: usize) -> Result<Option<TimestampedOffset>> {
        let mut search = Search {
            decompressor: Decompressor::new(max_decompressed_bytes),
            log_start: self.log_start,
        };
        let mut best: Option<TimestampedOffset> = None;
        for segment in &self.candidates {
            let found = match self.goal {
                Goal::FirstFrom(_) if best.is_some() => break,
                Goal::FirstFrom(timestamp) => search.segment(segment, timestamp, timestamp)?,
                Goal::Newest if segment.newest.timestamp <= NO_TIMESTAMP => None,
                Goal::Newest => search.newest(segment)?,
            };
            best = found
                .filter(|found| best.is_none_or(|best| found.timestamp > best.timestamp))
                .or(best);
        }
        Ok(best)
    }
}

struct Search {
    log_start: Offset,
    decompressor: Decompressor,
}

impl Search {
    fn newest(&mut self, segment: &Segment) -> Result<Option<TimestampedOffset>> {
        let newest = segment.newest.timestamp;
        match self.segment(segment, newest, newest)? {
            None => self.segment(segment, 0, newest),
            found => Ok(found),
        }
    }

    /// The first record that reaches `enough`, or else the newest of those that reach `least`.
    fn segment(
        &mut self,
        segment: &Segment,
        mut least: i64,
        enough: i64,
    ) -> Result<Option<TimestampedOffset>> {
        let file = segment.files.log(Patience::Wait)?;
        let from = earliest_with(segment, &file, least)?.max(self.log_start);
        let (mut next, mut scanner) = segment.seek(from).run(&file, Patience::Wait)?;
        let mut best = None;
        while let Some(batch) = next {
            if batch.header.max_timestamp >= least {
                for record in scanner.records(&batch, &mut self.decompressor)? {
                    let record = record?;
                    let found = TimestampedOffset {
                        timestamp: record.timestamp_in(&batch.header),
                        offset: record.offset,
                        leader_epoch: batch.header.leader_epoch,
                    };
                    if found.offset < self.log_start || found.timestamp < least {
                        continue;
                    }
                    if found.timestamp >= enough {
                        return Ok(Some(found));
                    }
                    (best, least) = (Some(found), found.timestamp + 1);
                }
            }
            next = scanner.next()?;
        }
        // The answer may have been in there.
        segment.flaw_from(from).map_or(Ok(best), |flaw| Err(flaw.error()))
    }
}

/// An offset that no record of `timestamp` or later precedes.
fn earliest_with(segment: &Segment, file: &File, timestamp: i64) -> Result<Offset> {
    let Some(entry) = segment.times.floor(timestamp).resolve(&segment.files, Patience::Wait)?
    else {
        return Ok(segment.base());
    };
    match segment.seek(segment.base() + entry.offset.into()).run(file, Patience::Wait)?.0 {
        Some(batch) if batch.header.max_timestamp == entry.timestamp => {
            Ok(batch.header.base_offset)
        }
        _ => segment.files.distrust(FileKind::TimeIndex, Patience::Wait).map(|()| segment.base()),
    }
}
