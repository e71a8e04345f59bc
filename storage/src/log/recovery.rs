//! Opening a log after any kind of stop.
//!
//! Below the recovery point everything was synced, so damage there is a flaw and nothing is cut.
//! Above it, the log ends at the first batch that is not intact, or at the first gap between
//! segments.

use std::cell::Cell;
use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use spliceway_protocol::Offset;
use spliceway_protocol::batch::HeaderError;

use super::transactions::{IndexFiles, load_aborts};
use super::{Cleanliness, Durability, Log, Stale};
use crate::data_dir::{Checkpoint, PartitionDir};
use crate::disk::Access;
use crate::epochs::Epochs;
use crate::producers::{Producers, snapshot};
use crate::segment::{FileKind, Flaw, Loader, MAX_OFFSET, Segment, SegmentFiles};
use crate::{Damage, LogConfig, Result, StorageError, compaction};

const COPY_BYTES: u64 = 1 << 20;

struct Recovery<'a> {
    dir: &'a Arc<PartitionDir>,
    config: &'a LogConfig,
    point: Offset,
    /// At least the recovery point.
    written: Offset,
    was_cut: Cell<bool>,
    now_ms: i64,
}

impl Log {
    /// The files are known to reach `written`, synced or not, if this process has written them.
    pub(crate) fn recover(
        dir: Arc<PartitionDir>,
        config: Arc<LogConfig>,
        written: Offset,
        now_ms: i64,
    ) -> Result<Self> {
        compaction::recover(&dir)?;
        let Inventory { bases, mut snapshots, indexes } = take_inventory(&dir)?;
        let start = dir.checkpoint(Checkpoint::LogStart).unwrap_or_default();
        check_reachable(&dir, start.max(bases.last().copied().unwrap_or_default()))?;
        let listed = dir.checkpoint(Checkpoint::RecoveryPoint);
        // A log of ours is listed before its first roll. Any other was copied here, or lost its
        // checkpoint, and its closed segments may have the gaps of compaction.
        let point = listed.or(bases.last().copied()).unwrap_or_default();
        let (written, was_cut) = (written.max(point), Cell::new(false));
        let recovery = Recovery { dir: &dir, config: &config, point, written, was_cut, now_ms };

        let mut segments = recovery.segments(&bases, start)?;
        let (producers, snapshot_offset) =
            recovery.replay_start(&mut snapshots, &mut segments, &indexes)?;
        let stored_epochs = unless_damaged(Epochs::read(&dir.folder))?.flatten();
        let mut log = Self {
            start: segments[0].base(),
            segments,
            producers,
            epochs: stored_epochs.clone().unwrap_or_default(),
            recent: VecDeque::new(),
            durability: Durability { snapshots, recovery_point: point, ..Durability::default() },
            cleanliness: Cleanliness::default(),
            stale: Stale::default(),
            was_cut: recovery.was_cut.get(),
            dir,
            config,
        };
        log.epochs.forget_from(point);
        log.replay(
            snapshot_offset,
            if stored_epochs.is_some() { point } else { Offset(0) },
            now_ms,
        )?;
        log.raise_start(start);
        log.resume_cleaning();

        // What a killed process wrote is in the page cache, and no more durable for being read.
        let durable = point.max(log.segments[0].base());
        let unflushed_bytes = log.segments_from(durable).map(|segment| segment.size).sum();
        // A later snapshot does not say which transactions were open here. The next flush will.
        let stable_point =
            if snapshot_offset > durable { log.start } else { log.last_stable(durable) };
        let durability = &mut log.durability;
        durability.stable_point = stable_point;
        (durability.recovery_point, durability.synced) = (durable, durable);
        durability.rebuilt = snapshot_offset < durable
            || (stored_epochs.is_none() && durable > log.segments[0].base());
        durability.stored_epochs = stored_epochs;
        if durable < log.end() {
            log.durability.appended(unflushed_bytes, now_ms);
        }
        log.durability.written_back = log.active().size;
        if log.needs_roll_to_repair() {
            // Batches after it would make what is missing from the end pass for a gap.
            let roll = log.roll_at(log.end());
            log.finish_roll(roll.run_to_free_space()?, now_ms);
        }
        Ok(log)
    }
}

pub(super) fn check_reachable(dir: &PartitionDir, offset: Offset) -> Result<()> {
    if offset <= MAX_OFFSET {
        return Ok(());
    }
    let (path, damage) = (dir.folder.path().into(), Damage::Unreachable(offset));
    Err(StorageError::Damaged { path, position: 0, damage })
}

/// The offsets in the names of a log's files.
pub(super) struct Inventory {
    /// Of the segments, in order.
    pub(super) bases: Vec<Offset>,
    pub(super) snapshots: BTreeSet<Offset>,
    indexes: IndexFiles,
}

/// Deletes indexes whose segment is gone.
pub(super) fn take_inventory(dir: &PartitionDir) -> Result<Inventory> {
    let names = dir.folder.list()?;
    let files: Vec<_> = names.iter().filter_map(|name| FileKind::parse(name)).collect();
    let of_kind = |wanted| -> BTreeSet<_> {
        files.iter().filter(|&&(kind, _)| kind == wanted).map(|&(_, base)| base).collect()
    };
    let bases = of_kind(FileKind::Log);
    for &(kind, base) in files.iter().filter(|(_, base)| !bases.contains(base)) {
        match kind {
            FileKind::Snapshot => {}
            // A later segment of the same name must never find its entries.
            FileKind::TransactionIndex => dir.folder.discard(&kind.name(base))?,
            _ => dir.folder.remove(&kind.name(base))?,
        }
    }
    Ok(Inventory {
        snapshots: of_kind(FileKind::Snapshot),
        indexes: IndexFiles {
            aborts: of_kind(FileKind::TransactionIndex),
            offsets: of_kind(FileKind::OffsetIndex),
        },
        bases: bases.into_iter().collect(),
    })
}

/// Deletes the last segments of a log for good.
pub(super) fn discard(dir: &Arc<PartitionDir>, bases: &[Offset]) -> Result<()> {
    for &base in bases.iter().rev() {
        dir.folder.discard(&FileKind::Log.name(base))?;
        SegmentFiles::new(dir.clone(), base).delete()?;
    }
    dir.folder.sync()
}

impl Recovery<'_> {
    fn segments(&self, bases: &[Offset], start: Offset) -> Result<Vec<Segment>> {
        let mut segments = Vec::with_capacity(bases.len().max(1));
        for (index, &base) in bases.iter().enumerate() {
            let (segment, is_last) = self.segment(base, &bases[index + 1..])?;
            segments.push(segment);
            if is_last {
                break;
            }
        }
        let end = segments.last().map(|segment| segment.next_offset);
        if end.is_none() && self.point > start {
            let damage = Damage::Missing { end: start, synced: self.point };
            return Err(StorageError::Damaged {
                path: self.dir.folder.path().into(),
                position: 0,
                damage,
            });
        }
        if end.is_some_and(|end| end >= start) {
            return Ok(segments);
        }
        // A new log, or one whose records up to its start were lost with the power.
        segments.iter().try_for_each(|segment| segment.files.delete())?;
        Ok(vec![Segment::empty(SegmentFiles::create(self.dir.clone(), start)?, self.now_ms)])
    }

    /// Loads one segment. If the log ends in it, deletes the `later` ones and says so.
    fn segment(&self, base: Offset, later: &[Offset]) -> Result<(Segment, bool)> {
        let next_base = later.first().copied();
        let files = SegmentFiles::new(self.dir.clone(), base);
        let loader = Loader {
            files,
            next_base,
            recovery_point: self.point,
            written: self.written,
            has_gaps: self.dir.may_have_gaps(self.config),
            index_interval: self.config.index_interval_bytes,
        };
        let loaded = loader.load()?;
        let end = loaded.segment.next_offset;
        let path = || self.dir.folder.path().join(FileKind::Log.name(base));

        let wholly_synced = next_base.is_some_and(|next| next <= self.point);
        let gap = next_base.filter(|&next| next != end && next > self.written);
        if let Some(flaw) = &loaded.damage {
            self.note_cut(&loaded.segment, flaw, later)?;
        }
        let is_last = next_base.is_none() || gap.is_some();
        if is_last && !later.is_empty() {
            tracing::warn!(
                "{}: deleting {} unsynced segments after the gap at offset {end}",
                self.dir.name,
                later.len()
            );
            discard(self.dir, later)?;
        }
        let (segment, reindexed) = loaded.repair(!is_last)?;
        if reindexed && wholly_synced {
            // No flush will come back to this segment.
            self.dir.folder.sync_file(&FileKind::OffsetIndex.name(base))?;
            self.dir.folder.sync_file(&FileKind::TimeIndex.name(base))?;
            tracing::info!("rebuilt the indexes of {}", path().display());
        }
        if !is_last {
            segment.files.close();
        }
        Ok((segment, is_last))
    }

    /// Comes before the log is ended at `flaw`, which follows `segment`.
    fn note_cut(&self, segment: &Segment, flaw: &Flaw, later: &[Offset]) -> Result<()> {
        let (name, end) = (&self.dir.name, segment.next_offset);
        tracing::warn!(
            "{name}: ending the log at offset {end}, past its last sync: {}",
            flaw.error()
        );
        let is_torn =
            matches!(flaw.damage, Damage::Torn | Damage::Header(HeaderError::TooShort(0)));
        if !is_torn || !flaw.offsets.is_empty() {
            self.was_cut.set(true);
        } else if later.is_empty() {
            return Ok(());
        }
        let (folder, copy) = (&self.dir.folder, FileKind::cut_name(segment.base()));
        let holds_earlier_cuts = folder.contains(&copy)?;
        match self.copy_rest(segment, later, &copy) {
            Err(error) if error.is_disk_full() && holds_earlier_cuts => Ok(()),
            Err(error) if error.is_disk_full() => folder.remove(&copy),
            copied => copied.inspect(|()| {
                tracing::warn!(
                    "{name}: what is cut off is kept in {}",
                    folder.path().join(copy).display()
                )
            }),
        }
    }

    /// There may be intact batches among what goes, of which this is the only copy.
    fn copy_rest(&self, segment: &Segment, later: &[Offset], name: &str) -> Result<()> {
        let copy = self.dir.folder.open(name, Access::Create)?;
        let mut end = copy.size()?;
        let later = later.iter().map(|base| (*base, 0));
        for (base, from) in [(segment.base(), segment.size)].into_iter().chain(later) {
            let file = self.dir.folder.open(&FileKind::Log.name(base), Access::Read)?;
            let size = file.size()?;
            for position in (from..size).step_by(COPY_BYTES as usize) {
                let bytes = file.read_range(position, COPY_BYTES.min(size - position))?;
                copy.write_at(&bytes, end)?;
                end += bytes.len() as u64;
            }
        }
        copy.sync().and_then(|()| self.dir.folder.sync())
    }

    /// The producers from which the replay starts, and their offset, up to which the segments then
    /// have their aborts.
    fn replay_start(
        &self,
        snapshots: &mut BTreeSet<Offset>,
        segments: &mut [Segment],
        indexes: &IndexFiles,
    ) -> Result<(Producers, Offset)> {
        loop {
            let (producers, offset) = self.latest_snapshot(snapshots, segments)?;
            if load_aborts(segments, indexes, offset)? {
                return Ok((producers, offset));
            }
            self.dir.folder.discard(&FileKind::Snapshot.name(offset))?;
            snapshots.remove(&offset);
        }
    }

    /// The producers of the latest usable snapshot, and its offset. One past the end is discarded,
    /// since the offsets of lost records will be given out again. So is one before the first
    /// segment: it would refuse the next batch of a producer that wrote in between.
    fn latest_snapshot(
        &self,
        snapshots: &mut BTreeSet<Offset>,
        segments: &[Segment],
    ) -> Result<(Producers, Offset)> {
        let usable = segments[0].base()..=segments[segments.len() - 1].next_offset;
        let mut found = None;
        for offset in snapshots.clone().into_iter().rev() {
            let is_kept = match found {
                Some(_) => offset <= self.point,
                None if usable.contains(&offset) => {
                    found = self.snapshot(offset)?.map(|producers| (producers, offset));
                    found.is_some()
                }
                None => false,
            };
            if !is_kept {
                self.dir.folder.discard(&FileKind::Snapshot.name(offset))?;
                snapshots.remove(&offset);
            }
        }
        Ok(found.unwrap_or_default())
    }

    fn snapshot(&self, offset: Offset) -> Result<Option<Producers>> {
        let name = FileKind::Snapshot.name(offset);
        if offset > self.point {
            self.dir.folder.sync_file(&name)?;
        }
        unless_damaged(snapshot::read(&self.dir.folder, &name, self.now_ms))
    }
}

/// For files that the segments can replace.
fn unless_damaged<T>(content: Result<T>) -> Result<Option<T>> {
    match content {
        Err(error @ StorageError::Damaged { .. }) => {
            tracing::warn!("{error}; rebuilding it");
            Ok(None)
        }
        content => content.map(Some),
    }
}
