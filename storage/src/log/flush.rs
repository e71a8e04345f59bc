//! Getting a log onto the device. There are four ways, from the weakest:
//!
//! - writing the index entries that have gathered in memory;
//! - [`Writeback`], which starts the device early so that a later sync is short;
//! - [`DataSync`], which makes the batches durable, as `flush.messages` and `flush.ms` ask;
//! - a full [`Flush`], which makes everything durable and so advances the recovery point.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use spliceway_protocol::Offset;

use super::Log;
use super::transactions::AbortWrites;
use crate::Result;
use crate::data_dir::{Checkpoint, PartitionDir};
use crate::disk::{File, Patience};
use crate::epochs::{self, Epochs};
use crate::producers::{Producers, snapshot};
use crate::segment::index::IndexWrite;
use crate::segment::{FileKind, Segment, SegmentFiles};

/// Index entries that gather in memory before they are worth a write.
const INDEX_WRITE_ENTRIES: usize = 256;

/// Snapshots taken at rolls that wait for a flush. Older ones are dropped: they only save work.
const MAX_PENDING_SNAPSHOTS: usize = 4;

/// From this many logs on, one sync of the file system is faster than several for each log.
const SYNC_EVERYTHING_FROM: usize = 16;

/// Writeback stays this far from the write head, so that appends never wait for their own page.
const WRITEBACK_ALIGNMENT: u64 = 2 << 20;

/// How much of a log is on the device.
#[derive(Default)]
pub(super) struct Durability {
    pub(super) recovery_point: Offset,
    /// The transactions that began before this have their markers below the recovery point.
    pub(super) stable_point: Offset,
    /// True once the checkpoint on disk has an entry for this log.
    pub(super) listed: bool,
    /// Batches below this are durable.
    pub(super) synced: Offset,
    /// The directory entries of segments up to this base are durable, and so is the directory.
    pub(super) linked: Option<Offset>,
    /// When the oldest batch that is not durable was appended.
    pub(super) unsynced_since_ms: Option<i64>,
    /// Bytes above the recovery point.
    pub(super) unflushed_bytes: u64,
    /// The position in the active segment up to which writeback has been started.
    pub(super) written_back: u64,
    /// The snapshots on disk.
    pub(super) snapshots: BTreeSet<Offset>,
    pub(super) pending_snapshots: Vec<(Offset, Vec<u8>)>,
    /// What `leader-epoch-checkpoint` holds, if it can be read.
    pub(super) stored_epochs: Option<Epochs>,
    /// Recovery had to rebuild producers or epochs, and would again.
    pub(super) rebuilt: bool,
    /// The producers were replayed past a flaw, so no snapshot may vouch for them.
    pub(super) lacks_batches: bool,
}

impl Durability {
    pub(super) fn appended(&mut self, bytes: u64, now_ms: i64) {
        self.unflushed_bytes += bytes;
        self.unsynced_since_ms.get_or_insert(now_ms);
    }

    pub(super) fn rolled(&mut self, base: Offset, producers: &Producers) {
        if self.pending_snapshots.len() == MAX_PENDING_SNAPSHOTS {
            self.pending_snapshots.remove(0);
        }
        self.pending_snapshots.push((base, snapshot::encode(producers)));
        self.written_back = 0;
        self.listed = true;
    }
}

pub struct Writeback {
    files: Arc<SegmentFiles>,
    range: Range<u64>,
}

impl Writeback {
    pub fn run(&self) -> Result<()> {
        self.files
            .log(Patience::Wait)?
            .start_writeback(self.range.start, self.range.end - self.range.start)
    }
}

/// Makes the batches of a log durable, up to where it ended when the job was made.
pub struct DataSync {
    dir: Arc<PartitionDir>,
    segments: Vec<Arc<SegmentFiles>>,
    end: Offset,
    active_base: Offset,
    linked: Option<Offset>,
    started_ms: i64,
}

impl DataSync {
    /// The open file whose sync is all that this job needs, as is usual.
    pub fn sole_file(&self) -> Option<Arc<File>> {
        match &self.segments[..] {
            [files] if self.linked == Some(self.active_base) => files.log(Patience::CacheOnly).ok(),
            _ => None,
        }
    }

    pub fn run(&self) -> Result<()> {
        for files in &self.segments {
            files.log(Patience::Wait)?.sync()?;
        }
        match self.linked {
            None => self.dir.sync_identity(),
            Some(base) if base < self.active_base => self.dir.folder.sync(),
            Some(_) => Ok(()),
        }
    }
}

/// Writes what the files of a log lack. A full one then syncs them.
pub struct Flush {
    indexes: Vec<(Arc<SegmentFiles>, [IndexWrite; 2])>,
    aborts: AbortWrites,
    full: Option<FullFlush>,
}

struct FullFlush {
    data: DataSync,
    stable_point: Offset,
    bytes: u64,
    snapshots: Vec<(Offset, Vec<u8>)>,
    /// Snapshots that are neither the latest nor at the start of a segment.
    obsolete_snapshots: Vec<Offset>,
    epochs: Option<Epochs>,
}

impl Flush {
    pub fn run(&self) -> Result<()> {
        self.write(true)?;
        let Some(full) = &self.full else {
            return Ok(());
        };
        for (files, writes) in &self.indexes {
            for write in writes {
                files.dir.folder.sync_file(&write.kind.name(files.base))?;
            }
        }
        full.data.run()?;
        full.data.dir.folder.sync()?;
        full.advance_recovery_point()
    }

    /// Runs full flushes of logs in one data directory. The results are in the same order.
    pub fn run_all(flushes: &[Self]) -> Vec<Result<()>> {
        let Some(dir) =
            flushes.iter().find_map(|flush| Some(&flush.full.as_ref()?.data.dir.parent))
        else {
            return flushes.iter().map(Self::run).collect();
        };
        if flushes.len() < SYNC_EVERYTHING_FROM {
            return flushes.iter().map(Self::run).collect();
        }
        let written: Vec<_> = flushes.iter().map(|flush| flush.write(false)).collect();
        let synced = dir.sync_everything();
        let finish = |(flush, written): (&Self, Result<()>)| match &flush.full {
            Some(full) if synced => written.and_then(|()| full.advance_recovery_point()),
            _ => written.and_then(|()| flush.run()),
        };
        flushes.iter().zip(written).map(finish).collect()
    }

    fn write(&self, durably: bool) -> Result<()> {
        for (files, writes) in &self.indexes {
            writes.iter().try_for_each(|write| write.run(files))?;
        }
        let Some(full) = &self.full else {
            return self.aborts.write();
        };
        self.aborts.sync()?;
        let folder = &full.data.dir.folder;
        for (offset, bytes) in &full.snapshots {
            let file = snapshot::write(folder, *offset, bytes)?;
            if durably {
                file.sync()?;
            }
        }
        match &full.epochs {
            Some(epochs) => folder.replace(epochs::FILE_NAME, epochs.encode().as_bytes(), durably),
            None => Ok(()),
        }
    }
}

impl FullFlush {
    fn advance_recovery_point(&self) -> Result<()> {
        let dir = &self.data.dir;
        dir.raise_checkpoint(Checkpoint::RecoveryPoint, self.data.end);
        self.obsolete_snapshots
            .iter()
            .try_for_each(|&offset| dir.folder.remove(&FileKind::Snapshot.name(offset)))
    }
}

impl Log {
    pub fn recovery_point(&self) -> Offset {
        self.durability.recovery_point
    }

    /// The batches below this are durable.
    pub fn synced(&self) -> Offset {
        self.durability.synced
    }

    /// True if the records that are not durable number `flush.messages`.
    pub fn needs_data_sync(&self) -> bool {
        self.config
            .flush_messages
            .is_some_and(|limit| self.end() - self.durability.synced >= limit.max(1))
    }

    /// When `flush.ms` asks for a sync.
    pub fn data_sync_deadline_ms(&self) -> Option<i64> {
        Some(self.durability.unsynced_since_ms?.saturating_add(self.config.flush_ms?))
    }

    pub fn begin_data_sync(&self, now_ms: i64) -> DataSync {
        // The segment that was active at the last sync may since have had a failed write cut off.
        let Durability { synced, linked, .. } = self.durability;
        let first = self.segments.partition_point(|segment| {
            segment.next_offset < synced || Some(segment.base()) < linked
        });
        DataSync {
            dir: self.dir.clone(),
            segments: self.segments[first..].iter().map(|segment| segment.files.clone()).collect(),
            end: self.end(),
            active_base: self.active().base(),
            linked,
            started_ms: now_ms,
        }
    }

    pub fn finish_data_sync(&mut self, sync: &DataSync) {
        let end = self.end();
        let durability = &mut self.durability;
        durability.linked = durability.linked.max(Some(sync.active_base));
        if sync.end >= durability.synced {
            durability.synced = sync.end;
            durability.unsynced_since_ms = (end > sync.end).then_some(sync.started_ms);
        }
    }

    /// The next range of at least `bytes` whose writeback has not been started.
    pub fn take_writeback(&mut self, bytes: u64) -> Option<Writeback> {
        let size = self.active().size;
        let range = self.durability.written_back..size - size % WRITEBACK_ALIGNMENT;
        (range.end >= range.start + bytes.max(1)).then(|| {
            self.durability.written_back = range.end;
            Writeback { files: self.active().files.clone(), range }
        })
    }

    /// True if a restart now would have to scan something.
    pub fn is_dirty(&self) -> bool {
        self.durability.recovery_point < self.end() || self.needs_full_flush(u64::MAX)
    }

    /// True after a roll or a rebuild, and when a restart would scan more than `max_bytes`.
    pub fn needs_full_flush(&self, max_bytes: u64) -> bool {
        self.durability.unflushed_bytes >= max_bytes.max(1)
            || self.durability.rebuilt
            || !self.durability.pending_snapshots.is_empty()
    }

    pub fn needs_index_flush(&self) -> bool {
        let active = self.active();
        active.offsets.tail().len().max(active.aborts.unwritten_count()) >= INDEX_WRITE_ENTRIES
    }

    pub fn begin_index_flush(&self) -> Flush {
        let point = self.durability.recovery_point;
        let unflushed = self.segments.iter().filter(|segment| {
            let unwritten = !segment.offsets.tail().is_empty() || !segment.times.tail().is_empty();
            unwritten || segment.next_offset >= point
        });
        let writes = unflushed.map(|segment| {
            (segment.files.clone(), [segment.offsets.unwritten(), segment.times.unwritten()])
        });
        Flush { indexes: writes.collect(), aborts: self.unsynced_aborts(), full: None }
    }

    pub fn begin_full_flush(&self, now_ms: i64) -> Flush {
        let (durability, end) = (&self.durability, self.end());
        let mut snapshots = durability.pending_snapshots.clone();
        if snapshots.last().map_or(Offset(0), |&(offset, _)| offset) < end {
            snapshots.push((end, snapshot::encode(&self.producers)));
        }
        let first = self.segments[0].base();
        snapshots.retain(|(offset, _)| *offset >= first && !durability.snapshots.contains(offset));
        if durability.lacks_batches {
            snapshots.clear();
        }
        let superseded = durability.snapshots.range(..end).filter(|_| !durability.lacks_batches);
        let starts_segment = |offset: &Offset| {
            self.segments.binary_search_by_key(offset, |segment| segment.base()).is_ok()
        };
        let full = FullFlush {
            data: self.begin_data_sync(now_ms),
            stable_point: self.last_stable(end),
            bytes: durability.unflushed_bytes,
            snapshots,
            obsolete_snapshots: superseded
                .copied()
                .filter(|offset| !starts_segment(offset))
                .collect(),
            epochs: (Some(&self.epochs) != durability.stored_epochs.as_ref())
                .then(|| self.epochs.clone()),
        };
        Flush { full: Some(full), ..self.begin_index_flush() }
    }

    pub(super) fn flushed_segment(&mut self, base: Offset) -> &mut Segment {
        let at = self.segments.binary_search_by_key(&base, Segment::base);
        &mut self.segments[at.expect("no segment is removed during a flush")]
    }

    /// After a full flush, the new recovery point is durable with the directory's checkpoints.
    pub fn finish_flush(&mut self, flush: Flush) {
        for (files, [offsets, times]) in &flush.indexes {
            let segment = self.flushed_segment(files.base);
            segment.offsets.wrote(offsets);
            segment.times.wrote(times);
        }
        self.wrote_aborts(&flush.aborts, flush.full.is_some());
        let Some(full) = flush.full else {
            return;
        };
        self.finish_data_sync(&full.data);
        let durability = &mut self.durability;
        durability.recovery_point = full.data.end;
        durability.stable_point = full.stable_point;
        durability.unflushed_bytes -= full.bytes;
        durability.snapshots.retain(|offset| !full.obsolete_snapshots.contains(offset));
        durability.snapshots.extend(full.snapshots.iter().map(|&(offset, _)| offset));
        durability.pending_snapshots.retain(|&(offset, _)| offset > full.data.active_base);
        durability.stored_epochs = full.epochs.or(durability.stored_epochs.take());
        durability.rebuilt = false;
    }
}
