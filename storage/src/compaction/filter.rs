//! Which records stay.

use std::ops::Range;

use foldhash::HashSet;
use spliceway_protocol::Offset;
use spliceway_protocol::batch::{
    Batch, BatchBuilder, BatchHeader, Codec, Decompressor, NO_TIMESTAMP, Record,
};

use super::batches::{self, Batches};
use super::key_table::KeyTable;
use super::transactions::Transactions;
use super::{Cleaned, CleaningError, CleaningLimits, Pace, Plan, Result};
use crate::StorageError;
use crate::segment::{Located, Segment};

pub(super) enum Verdict {
    Keep,
    Rewrite(Batch),
    Drop,
}

/// What a pass does with the tombstones of one batch, or with a marker whose records are gone.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Tombstones {
    /// Earlier values of their keys may remain.
    Needed,
    /// This is their first cleaning, which gives the batch a delete horizon (KIP-534).
    New {
        horizon_ms: i64,
    },
    Waiting {
        horizon_ms: i64,
    },
    Expired,
}

pub(super) struct Filter {
    table: KeyTable,
    /// The offsets whose keys are in the table. Later records stay as they are.
    mapped: Range<Offset>,
    unfinished: bool,
    decompressor: Decompressor,
    producer_ends: HashSet<Offset>,
    now_ms: i64,
    delete_retention_ms: i64,
    pub(super) transactions: Transactions,
    earliest_horizon_ms: Option<i64>,
}

impl Filter {
    /// Reads the keys of the dirty part, until the table is full.
    pub(super) fn new(plan: &mut Plan, limits: CleaningLimits, pace: &mut Pace) -> Result<Self> {
        let dirty = plan.dirty.clone();
        let mut filter = Self {
            table: KeyTable::new((dirty.end - dirty.start) as usize, limits.table_bytes),
            mapped: dirty.clone(),
            unfinished: false,
            decompressor: Decompressor::new(limits.max_decompressed_bytes),
            producer_ends: std::mem::take(&mut plan.producer_ends),
            now_ms: plan.now_ms,
            delete_retention_ms: plan.config.delete_retention_ms,
            transactions: Transactions::default(),
            earliest_horizon_ms: None,
        };
        let is_dirty = |source: &&Segment| !dirty.is_empty() && source.next_offset > dirty.start;
        for source in plan.sources.iter().filter(is_dirty) {
            match filter.map_keys(source, plan, pace) {
                Ok(None) => {}
                Err(CleaningError::Storage(StorageError::Retired)) if source.files.is_retired() => {
                }
                Ok(Some(unmapped)) => {
                    (filter.mapped.end, filter.unfinished) = (unmapped, true);
                    break;
                }
                Err(error) => return Err(error),
            }
        }
        Ok(filter)
    }

    /// Returns the offset of the first record that the table has no room for.
    fn map_keys(
        &mut self,
        source: &Segment,
        plan: &Plan,
        pace: &mut Pace,
    ) -> Result<Option<Offset>> {
        self.transactions.enter(source, plan.segments())?;
        let file = batches::open(source)?;
        let mut batches = Batches::new(&file, source, pace);
        while let Some(batch) = batches.next()? {
            let header = &batch.header;
            let is_void = header.is_control() || self.transactions.abort_of(header).is_some();
            if header.last_offset() < self.mapped.start || is_void {
                continue;
            }
            for record in batches.records(&batch, &mut self.decompressor)? {
                let Record { offset, key, .. } = record?;
                let key = key.filter(|_| offset >= self.mapped.start);
                if key.is_some_and(|key| !self.table.insert(key, offset)) {
                    return Ok(Some(offset));
                }
            }
        }
        Ok(None)
    }

    pub(super) fn end(&self) -> Offset {
        self.mapped.end
    }

    pub(super) fn outcome(&self) -> Cleaned {
        Cleaned {
            first_dirty: self.mapped.end,
            unfinished: self.unfinished,
            horizon_ms: self.earliest_horizon_ms,
        }
    }

    /// Decides on the current batch of `batches`, which `transactions` has yet to meet.
    ///
    /// The last batch of a cleaned segment stays, even empty. It takes consumers to the end of the
    /// segment, and tells recovery which segments this one replaces.
    pub(super) fn judge(
        &mut self,
        batches: &mut Batches<'_>,
        batch: &Located,
        is_last: bool,
    ) -> Result<Verdict> {
        let header = &batch.header;
        if header.base_offset >= self.mapped.end {
            return Ok(Verdict::Keep);
        }
        // A producer's last batch holds its epoch and sequence.
        let stays = is_last || self.producer_ends.contains(&header.last_offset());
        if header.is_control() {
            return self.judge_marker(batches, batch, stays);
        }
        self.transactions.meet_batch(header);
        if self.transactions.abort_of(header).is_some() {
            // A damaged producer id must not pass for that of an aborted transaction.
            batches.body(batch)?;
            return Ok(match (stays, header.record_count) {
                (false, _) => Verdict::Drop,
                (true, 0) => Verdict::Keep,
                (true, _) => Verdict::Rewrite(emptied(*header)),
            });
        }
        let tombstones = self.tombstones_of(header);
        let cleaned_before = header.last_offset() < self.mapped.start;
        if cleaned_before && self.table.is_empty() && tombstones != Tombstones::Expired {
            self.note_horizon(tombstones, header.delete_horizon().is_some());
            return Ok(Verdict::Keep);
        }
        self.thin_out(batches, batch, tombstones, stays)
    }

    /// A marker outlives its records as a tombstone does, for readers that have seen them.
    fn judge_marker(
        &mut self,
        batches: &mut Batches<'_>,
        batch: &Located,
        stays: bool,
    ) -> Result<Verdict> {
        let mut header = batch.header;
        let tombstones = self.tombstones_of(&header);
        if self.transactions.meet_marker(&header) || stays {
            return Ok(Verdict::Keep);
        }
        self.note_horizon(tombstones, true);
        Ok(match tombstones {
            Tombstones::Needed | Tombstones::Waiting { .. } => Verdict::Keep,
            Tombstones::New { horizon_ms } => {
                header.set_delete_horizon(Some(horizon_ms));
                Verdict::Rewrite(rebuilt(header, batches.records(batch, &mut self.decompressor)?)?)
            }
            Tombstones::Expired => batches.body(batch).map(|_intact| Verdict::Drop)?,
        })
    }

    fn thin_out(
        &mut self,
        batches: &mut Batches<'_>,
        batch: &Located,
        tombstones: Tombstones,
        stays: bool,
    ) -> Result<Verdict> {
        let (table, end) = (&self.table, self.mapped.end);
        let is_wanted = |record: &Record<'_>| {
            let expired = record.value.is_none() && tombstones == Tombstones::Expired;
            let is_latest = record.key.is_some_and(|key| !table.supersedes(key, record.offset));
            record.offset >= end || (is_latest && !expired)
        };
        let survivors = batches
            .records(batch, &mut self.decompressor)?
            .filter(|record| record.as_ref().map_or(true, is_wanted));
        let (mut count, mut any_tombstone) = (0, false);
        for record in survivors.clone() {
            any_tombstone |= record?.value.is_none();
            count += 1;
        }
        let mut header = batch.header;
        if let (Tombstones::New { horizon_ms }, true) = (tombstones, any_tombstone) {
            header.set_delete_horizon(Some(horizon_ms));
        }
        let verdict = match count {
            0 if !stays => Verdict::Drop,
            _ if count == header.record_count && header == batch.header => Verdict::Keep,
            0 => Verdict::Rewrite(emptied(header)),
            _ => Verdict::Rewrite(rebuilt(header, survivors.clone())?),
        };
        drop(survivors);
        self.note_horizon(tombstones, any_tombstone);
        Ok(verdict)
    }

    fn tombstones_of(&self, header: &BatchHeader) -> Tombstones {
        let last = header.last_offset();
        if last >= self.mapped.end {
            return Tombstones::Needed;
        }
        match header.delete_horizon() {
            // In the dirty part, a horizon may be a producer's own, and vouches for nothing.
            Some(horizon_ms) if horizon_ms <= self.now_ms && last < self.mapped.start => {
                Tombstones::Expired
            }
            Some(horizon_ms) => Tombstones::Waiting { horizon_ms },
            None => {
                Tombstones::New { horizon_ms: self.now_ms.saturating_add(self.delete_retention_ms) }
            }
        }
    }

    fn note_horizon(&mut self, tombstones: Tombstones, present: bool) {
        if let Tombstones::New { horizon_ms } | Tombstones::Waiting { horizon_ms } = tombstones
            && present
        {
            let earliest = self.earliest_horizon_ms.get_or_insert(horizon_ms);
            *earliest = horizon_ms.min(*earliest);
        }
    }
}

fn rebuilt<'a>(
    header: BatchHeader,
    records: impl Iterator<Item = Result<Record<'a>>>,
) -> Result<Batch> {
    let mut builder = BatchBuilder::new(header);
    for record in records {
        builder.push(&record?);
    }
    Ok(builder.finish(header.codec().unwrap_or_default()))
}

/// The bare header that Kafka leaves of a batch.
fn emptied(mut header: BatchHeader) -> Batch {
    header.set_delete_horizon(None);
    header.base_timestamp = NO_TIMESTAMP;
    BatchBuilder::new(header).finish(Codec::None)
}
