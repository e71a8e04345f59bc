//! When a log is due for compaction, and how it takes in the results.

use std::sync::Arc;

use spliceway_protocol::Offset;

use super::Log;
use crate::compaction::{
    Abort, Cleaned, Cleaning, CleaningLimits, Install, Installed, Mended, Plan, Repair, RepairPlan,
    Replacement,
};
use crate::data_dir::Checkpoint;
use crate::epochs;
use crate::segment::Segment;

/// How far compaction has come.
#[derive(Default)]
pub(super) struct Cleanliness {
    first_dirty: Offset,
    /// The last pass filled its table, so the next is due whatever the dirty ratio.
    unfinished: bool,
    /// When a pass over the clean part is due, for its tombstones.
    horizon_ms: Option<i64>,
    halted: bool,
}

/// Why a log is due for compaction. The greatest is the most pressing.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub enum Filth {
    /// Tombstones may have passed their delete horizon.
    Tombstones,
    /// This share of what can be cleaned is dirty.
    Dirty(f64),
    /// The same, and `max.compaction.lag.ms` has passed.
    Overdue(f64),
}

impl Log {
    /// Takes up where the checkpoint says. Only batches tell their horizons, so a pass must look.
    pub(super) fn resume_cleaning(&mut self) {
        let checkpoint = self.dir.checkpoint(Checkpoint::Cleaned);
        if let Some(first_dirty) = checkpoint.filter(|&offset| offset <= self.active().base()) {
            self.cleanliness =
                Cleanliness { first_dirty, horizon_ms: Some(i64::MIN), ..Cleanliness::default() };
        }
    }

    /// True if the active segment must be closed for `max.compaction.lag.ms` to hold (KIP-354).
    pub fn needs_roll_to_clean(&self, now_ms: i64) -> bool {
        self.is_compacted() && self.is_overdue(self.active(), now_ms)
    }

    /// `None` if there is no call to compact the records below `committed`.
    pub fn filth(&self, committed: Offset, now_ms: i64) -> Option<Filth> {
        if !self.is_compacted() {
            return None;
        }
        let (clean, dirty) = self.cleanable(committed, now_ms);
        let size = |segments: &[Segment]| segments.iter().map(|it| it.size as f64).sum::<f64>();
        let ratio = size(dirty) / (size(clean) + size(dirty)).max(1.0);
        let Cleanliness { first_dirty, unfinished, horizon_ms, .. } = self.cleanliness;
        if dirty.iter().any(|segment| self.is_overdue(segment, now_ms)) {
            Some(Filth::Overdue(ratio))
        } else if ratio > self.config.min_cleanable_dirty_ratio || (unfinished && ratio > 0.0) {
            Some(Filth::Dirty(ratio))
        } else {
            let any_cleaned = clean.iter().chain(dirty).any(|it| it.base() < first_dirty);
            let due = any_cleaned && horizon_ms.is_some_and(|horizon_ms| horizon_ms <= now_ms);
            due.then_some(Filth::Tombstones)
        }
    }

    /// The next pass, if [`Self::filth`] calls for one.
    pub fn begin_cleaning(
        &self,
        committed: Offset,
        now_ms: i64,
        limits: CleaningLimits,
        abort: Abort,
    ) -> Option<Cleaning> {
        let filth = self.filth(committed, now_ms)?;
        let (clean, dirty) = self.cleanable(committed, now_ms);
        let limit = self.segments[clean.len() + dirty.len()].base();
        let start = self.cleanliness.first_dirty.clamp(self.segments[0].base(), limit);
        let plan = Plan {
            dir: self.dir.clone(),
            config: self.config.clone(),
            sources: clean.iter().chain(dirty).cloned().collect(),
            later: self.segments[clean.len() + dirty.len()..]
                .iter()
                .filter(|it| !it.aborts.is_empty())
                .cloned()
                .collect(),
            dirty: start..if filth == Filth::Tombstones { start } else { limit },
            recovery_point: self.durability.recovery_point,
            producer_ends: self.producers.last_offsets().collect(),
            now_ms,
        };
        Some(Cleaning::new(plan, limits, abort))
    }

    /// The job changes the log's files. From its start until [`Self::finish_install`], lookups may
    /// fail with [`Retired`](crate::StorageError::Retired).
    pub fn begin_install(&self, replacement: Replacement) -> Install {
        // Retention takes the oldest first. The pass copies what is left of the group again.
        if self.position_of(&replacement).is_none() {
            replacement.sources[0].retire();
            return replacement.discard();
        }
        // The snapshot that recovery would start from stays, wherever it is.
        let durability = &self.durability;
        let latest = durability.snapshots.range(..=durability.recovery_point).next_back();
        let last_source = replacement.sources[replacement.sources.len() - 1].base;
        let is_merged_away = |offset: &Offset| {
            replacement.sources[1..].binary_search_by_key(offset, |source| source.base).is_ok()
        };
        // An earlier one may know of an open transaction whose marker is now gone.
        let stale = durability.snapshots.range(..=last_source);
        let stale = stale.filter(|offset| replacement.drops_markers || is_merged_away(offset));
        let snapshots = stale.filter(|offset| Some(*offset) != latest).copied().collect();
        Install { replacement, wanted: true, snapshots }
    }

    pub fn finish_install(&mut self, Installed(install): Installed) {
        let Install { replacement, snapshots, .. } = install;
        let at = self.position_of(&replacement).expect("no segment is removed during an install");
        self.segments.splice(at..at + replacement.sources.len(), [*replacement.segment]);
        self.durability.snapshots.retain(|offset| snapshots.binary_search(offset).is_err());
    }

    /// The progress is durable with the directory's checkpoints. Losing it only repeats work.
    pub fn finish_cleaning(&mut self, cleaned: Cleaned) {
        let Cleaned { first_dirty, unfinished, horizon_ms } = cleaned;
        self.cleanliness = Cleanliness { first_dirty, unfinished, horizon_ms, halted: false };
        self.dir.raise_checkpoint(Checkpoint::Cleaned, first_dirty);
    }

    /// Asks for no more passes until the log is repaired or opened again, since each would meet the same damage.
    pub fn halt_cleaning(&mut self) {
        self.cleanliness.halted = true;
    }

    /// True if the active segment has a flaw, and must be closed before its repair.
    pub fn needs_roll_to_repair(&self) -> bool {
        !self.active().flaws.is_empty()
    }

    /// The repair of the first damaged segment from `offset` on, if that is closed and flushed.
    /// Also says where the next may start.
    pub fn begin_repair(&self, offset: Offset, abort: Abort) -> Option<(Repair, Offset)> {
        let is_due = |it: &Segment| it.base() >= offset && !it.flaws.is_empty();
        let pair = self.segments.windows(2).find(|pair| is_due(&pair[0]))?;
        let (source, limit) = (&pair[0], pair[1].base());
        let plan = RepairPlan {
            source: source.clone(),
            limit,
            log: self.start..self.end(),
            epochs: self.epochs.clone(),
            has_gaps: self.dir.may_have_gaps(&self.config),
            index_interval: self.config.index_interval_bytes,
            recovery_point: self.recovery_point(),
        };
        (limit <= self.recovery_point()).then(|| (Repair::new(plan, abort), limit))
    }

    /// The batches that came from another log may be less compacted than those around them.
    pub fn finish_repair(&mut self, Mended { base, corrects_epochs }: Mended) {
        self.cleanliness.first_dirty = self.cleanliness.first_dirty.min(base);
        self.cleanliness.halted = false;
        self.dir.lower_checkpoint(Checkpoint::Cleaned, base);
        self.stale.files.extend(corrects_epochs.then(|| epochs::FILE_NAME.into()));
    }

    fn is_compacted(&self) -> bool {
        self.config.compact
            && !self.cleanliness.halted
            && !self.has_flaws()
            && !self.needs_rebuild()
    }

    fn is_overdue(&self, segment: &Segment, now_ms: i64) -> bool {
        let age_ms = now_ms.saturating_sub(segment.oldest_timestamp());
        segment.size > 0 && self.config.max_compaction_lag_ms.is_some_and(|lag_ms| age_ms > lag_ms)
    }

    /// The segments that a pass may rewrite: the clean ones, and the dirty ones after them. They
    /// are closed, stable and synced, or a record could give way to one that is later lost or aborted.
    fn cleanable(&self, committed: Offset, now_ms: i64) -> (&[Segment], &[Segment]) {
        let limit = self.last_stable(committed).min(self.durability.stable_point);
        let settled = self.segments[1..].partition_point(|next| next.base() <= limit);
        let settled = &self.segments[..settled];
        let first_dirty = self.cleanliness.first_dirty;
        let (clean, dirty) =
            settled.split_at(settled.partition_point(|it| it.next_offset <= first_dirty));
        let lag_ms = self.config.min_compaction_lag_ms;
        let is_old = |segment: &&Segment| {
            lag_ms == 0 || now_ms.saturating_sub(segment.last_timestamp()) >= lag_ms
        };
        (clean, &dirty[..dirty.iter().take_while(is_old).count()])
    }

    /// Where the sources of a replacement are, if they are all still in the log.
    fn position_of(&self, replacement: &Replacement) -> Option<usize> {
        let base = replacement.segment.base();
        let at = self.segments.binary_search_by_key(&base, Segment::base).ok()?;
        let present = self.segments.get(at..at + replacement.sources.len())?;
        let mut pairs = present.iter().zip(&replacement.sources);
        pairs.all(|(segment, source)| Arc::ptr_eq(&segment.files, source)).then_some(at)
    }
}
