//! Compaction: rewriting closed segments so that each key keeps only its last value.
//!
//! A [`Cleaning`] is one pass over a log. It notes where each key last occurs in the dirty part, as
//! far as its table has room. Then it copies the log up to there, oldest segments first, without
//! the records that those supersede. Each copy is a [`Replacement`], which the log's owner installs
//! before asking for the next. That order is what makes a pass safe to stop anywhere: a tombstone
//! gets its delete horizon only once the values before it are gone for good. So does a marker, once
//! the batches of its transaction are.

mod batches;
mod filter;
mod key_table;
mod output;
mod pace;
mod repair;
mod swap;
mod transactions;

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashSet;
use spliceway_protocol::Offset;

use batches::Batches;
use filter::{Filter, Verdict};
use output::Output;
pub use pace::Abort;
pub(crate) use pace::Pace;
pub(crate) use repair::RepairPlan;
pub use repair::{Mended, Repair, RepairError, Repaired};
pub(crate) use swap::recover;
pub use swap::{Install, Installed, Replacement};

use crate::data_dir::{Checkpoint, PartitionDir};
use crate::segment::index::{Entry, TimeEntry};
use crate::segment::{MAX_SPAN, Segment};
use crate::{LogConfig, StorageError};

/// What one pass may use.
#[derive(Debug, Clone, Copy)]
pub struct CleaningLimits {
    /// `log.cleaner.dedupe.buffer.size`.
    pub table_bytes: usize,
    /// Of reads and writes together.
    pub bytes_per_second: u64,
    pub max_decompressed_bytes: usize,
}

/// Why a pass ended early. The log is as the last install left it.
#[derive(Debug, thiserror::Error)]
pub enum CleaningError {
    #[error("compaction was told to stop")]
    Aborted,
    #[error(transparent)]
    Storage(#[from] StorageError),
}

type Result<T, E = CleaningError> = std::result::Result<T, E>;

/// What a log asks of a pass.
pub(crate) struct Plan {
    pub(crate) dir: Arc<PartitionDir>,
    pub(crate) config: Arc<LogConfig>,
    /// From the first segment of the log on.
    pub(crate) sources: VecDeque<Segment>,
    /// Those of the other segments that have aborts.
    pub(crate) later: Vec<Segment>,
    /// Empty for a pass that only looks after tombstones.
    pub(crate) dirty: Range<Offset>,
    pub(crate) recovery_point: Offset,
    /// Where each producer's last batch ends.
    pub(crate) producer_ends: HashSet<Offset>,
    pub(crate) now_ms: i64,
}

impl Plan {
    fn segments(&self) -> impl Iterator<Item = &Segment> {
        self.sources.iter().chain(&self.later)
    }
}

pub enum CleaningStep {
    /// Take it to [`Log::begin_install`](crate::Log::begin_install), then run the pass again.
    Replace(Replacement),
    Done(Cleaned),
}

/// What a whole pass achieved.
pub struct Cleaned {
    pub(crate) first_dirty: Offset,
    /// The table filled before the end of the dirty part.
    pub(crate) unfinished: bool,
    /// When the first of the remaining tombstones may go.
    pub(crate) horizon_ms: Option<i64>,
}

/// One pass over a log. It changes nothing that the log uses, so any other job may run beside it,
/// but for another pass. It must have ended before the log's directory is removed.
pub struct Cleaning {
    plan: Plan,
    limits: CleaningLimits,
    pace: Pace,
    /// Made by the first run.
    filter: Option<Filter>,
}

impl Cleaning {
    pub(crate) fn new(plan: Plan, limits: CleaningLimits, abort: Abort) -> Self {
        Self { plan, limits, pace: Pace::new(limits.bytes_per_second, abort), filter: None }
    }

    /// Works until there is a segment to install, or nothing is left to do.
    pub fn run(&mut self) -> Result<CleaningStep> {
        let (plan, pace) = (&mut self.plan, &mut self.pace);
        let filter = match &mut self.filter {
            Some(filter) => filter,
            none => none.insert(Filter::new(plan, self.limits, pace)?),
        };
        loop {
            // Retired sources have been replaced by the last install, or deleted by retention.
            while plan.sources.front().is_some_and(|source| source.files.is_retired()) {
                plan.sources.pop_front();
            }
            let group = next_group(&plan.sources, filter.end(), &plan.config);
            if group.is_empty() {
                return Ok(CleaningStep::Done(filter.outcome()));
            }
            match clean(&group, plan, filter, pace) {
                Ok(Some(replacement)) => return Ok(CleaningStep::Replace(replacement)),
                Ok(None) => drop(plan.sources.pop_front()),
                Err(CleaningError::Storage(StorageError::Retired))
                    if group[0].files.is_retired() => {}
                Err(error) => return Err(error),
            }
        }
    }
}

/// The leading sources below `end` that fit into one segment, even if nothing is dropped.
fn next_group<'a>(
    sources: &'a VecDeque<Segment>,
    end: Offset,
    config: &LogConfig,
) -> Vec<&'a Segment> {
    let Some(first) = sources.front() else {
        return Vec::new();
    };
    // Retention goes by a segment's newest record, so endless merging would keep old ones for ever.
    let max_age_ms = config.retention_ms.filter(|_| config.delete).unwrap_or(i64::MAX);
    // Each seam may add an entry, and the time index, whose entries are larger, ends with one more.
    let (mut bytes, mut entries) = (0, 0);
    let mut fits = |source: &Segment| {
        bytes += source.size;
        entries += source.offsets.len() + 1;
        bytes <= config.segment_bytes.into()
            && entries * TimeEntry::BYTES <= config.segment_index_bytes as usize
            && source.next_offset - first.base() <= MAX_SPAN
            && source.last_timestamp().saturating_sub(first.oldest_timestamp()) <= max_age_ms
    };
    sources
        .iter()
        .take_while(|source| source.base() < end && (fits(source) || source.base() == first.base()))
        .collect()
}

/// `None` if the group is one segment, which can stay as it is.
fn clean(
    group: &[&Segment],
    plan: &Plan,
    filter: &mut Filter,
    pace: &mut Pace,
) -> Result<Option<Replacement>> {
    if let [source] = group {
        let before = filter.transactions.clone();
        if !needs_change(source, plan, filter, pace)? {
            return Ok(None);
        }
        filter.transactions = before;
    }
    // Above the recovery point on disk, recovery would take the gaps in a log for lost records.
    plan.dir.save_checkpoint(Checkpoint::RecoveryPoint, plan.recovery_point)?;
    swap::prepare(&plan.dir)?;
    copy(group, plan, filter, pace).map(Some).inspect_err(|_| {
        if let Err(error) = swap::discard(&plan.dir) {
            tracing::warn!("{}: an abandoned compaction left files behind: {error}", plan.dir.name);
        }
    })
}

/// Reads up to the first batch that changes.
fn needs_change(
    source: &Segment,
    plan: &Plan,
    filter: &mut Filter,
    pace: &mut Pace,
) -> Result<bool> {
    filter.transactions.enter(source, plan.segments())?;
    let file = batches::open(source)?;
    let mut batches = Batches::new(&file, source, pace);
    while let Some(batch) = batches.next()? {
        let is_last = batch.end() == source.size;
        if !matches!(filter.judge(&mut batches, &batch, is_last)?, Verdict::Keep) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn copy(
    group: &[&Segment],
    plan: &Plan,
    filter: &mut Filter,
    pace: &mut Pace,
) -> Result<Replacement> {
    let mut output = Output::create(group[0], plan.config.index_interval_bytes)?;
    let end = group.iter().rfind(|source| source.size > 0).map(|source| source.next_offset);
    for source in group {
        filter.transactions.enter(source, plan.segments())?;
        let file = batches::open(source)?;
        let mut batches = Batches::new(&file, source, pace);
        while let Some(batch) = batches.next()? {
            let (is_last, size) = (Some(batch.header.next_offset()) == end, output.size());
            let verdict = filter.judge(&mut batches, &batch, is_last)?;
            match (batch.header.is_control(), &verdict, filter.transactions.abort_of(&batch.header))
            {
                (true, Verdict::Drop, _) => output.drop_marker(),
                (true, _, Some(aborted)) => output.keep_abort(aborted),
                _ => {}
            }
            match verdict {
                Verdict::Keep => output.push(&batch.header, batches.body(&batch)?)?,
                Verdict::Rewrite(batch) => output.push(&batch.header, &batch.body)?,
                Verdict::Drop => {}
            }
            batches.pace.spend(output.size() - size)?;
        }
    }
    Ok(output.finish(group)?)
}
