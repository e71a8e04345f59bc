//! Moving the start of a log, and deleting the segments that are no longer wanted.

use std::sync::Arc;

use spliceway_protocol::Offset;

use super::Log;
use super::transactions::AbortWrites;
use crate::Result;
use crate::data_dir::{Checkpoint, PartitionDir};
use crate::producers::snapshot;
use crate::segment::{FileKind, Segment, SegmentFiles};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Expiry {
    Nothing,
    /// Closed segments have expired.
    Segments,
    /// So has the active one, which can go once the log has rolled.
    Everything,
}

/// Deletes the files of segments that have left the log. Readers that have them open carry on.
pub struct Removal {
    dir: Arc<PartitionDir>,
    segments: Vec<Arc<SegmentFiles>>,
    /// Of the first segment that stays.
    base: Offset,
    snapshots: Vec<Offset>,
    /// Producers outlive their records, so a snapshot must cover those that go.
    new_snapshot: Option<(Offset, Vec<u8>, AbortWrites)>,
}

impl Removal {
    pub fn run(&self) -> Result<()> {
        if let Some((offset, bytes, aborts)) = &self.new_snapshot {
            let write = || {
                aborts
                    .sync()
                    .and_then(|()| snapshot::write(&self.dir.folder, *offset, bytes)?.sync())
            };
            match self.dir.parent.with_reserve(write) {
                Err(error) if error.is_shortage() => tracing::warn!("{error}; going on without it"),
                written => written?,
            }
        }
        // The log's offsets must survive its last old segment, so the next one's name goes first.
        self.dir.folder.sync()?;
        self.segments.iter().try_for_each(|files| files.delete())?;
        // These outlive a compaction of their segment, which may have given it another name.
        let is_obsolete =
            |name: &&String| FileKind::parse_cut(name).is_some_and(|it| it < self.base);
        let names = self.dir.folder.list()?;
        names.iter().filter(is_obsolete).try_for_each(|name| self.dir.folder.remove(name))?;
        self.snapshots
            .iter()
            .try_for_each(|&offset| self.dir.folder.remove(&FileKind::Snapshot.name(offset)))?;
        self.dir.folder.sync()?;
        self.dir.parent.restore_reserve();
        Ok(())
    }
}

impl Log {
    /// What retention or the log start has made obsolete, of the records below `committed`.
    pub fn expiry(&self, committed: Offset, now_ms: i64) -> Expiry {
        match self.expired_segments(committed, now_ms) {
            0 => Expiry::Nothing,
            count if count < self.segments.len() => Expiry::Segments,
            _ => Expiry::Everything,
        }
    }

    fn expired_segments(&self, committed: Offset, now_ms: i64) -> usize {
        let config = &*self.config;
        let retention_ms = config.retention_ms.filter(|_| config.delete);
        let retention_bytes = config.retention_bytes.filter(|_| config.delete);
        let mut excess = retention_bytes.map_or(0, |limit| self.size().saturating_sub(limit));
        let mut is_expired = |index: usize, segment: &Segment| {
            let next = self.segments.get(index + 1);
            let end = next.map_or(segment.next_offset, Segment::base);
            let too_old = retention_ms
                .is_some_and(|limit| now_ms.saturating_sub(segment.last_timestamp()) > limit);
            let too_much = excess > 0 && excess >= segment.size;
            excess = excess.saturating_sub(segment.size);
            (next.is_some() || segment.size > 0)
                && end <= committed
                && (too_old || too_much || end <= self.start)
        };
        self.segments
            .iter()
            .enumerate()
            .take_while(|&(index, segment)| is_expired(index, segment))
            .count()
    }

    /// Takes the expired segments out of the log, but for the active one.
    pub fn remove_expired(&mut self, committed: Offset, now_ms: i64) -> Option<Removal> {
        let count = self.expired_segments(committed, now_ms).min(self.segments.len() - 1);
        if count == 0 {
            return None;
        }
        let segments = self.segments.drain(..count).map(|segment| segment.files).collect();
        let base = self.segments[0].base();
        self.raise_start(base);
        let end = self.end();
        let mut kept = self.durability.snapshots.split_off(&base);
        let new_snapshot = kept
            .is_empty()
            .then(|| (end, snapshot::encode(&self.producers), self.unsynced_aborts()));
        kept.extend(new_snapshot.as_ref().map(|_| end));
        let snapshots = Vec::from_iter(std::mem::replace(&mut self.durability.snapshots, kept));
        Some(Removal { dir: self.dir.clone(), segments, base, snapshots, new_snapshot })
    }

    /// Hides the records before `offset`, which must not be past the end. That survives a restart
    /// once the job that is returned has run.
    pub fn delete_before(&mut self, offset: Offset) -> impl FnOnce() -> Result<()> + Send + use<> {
        assert!(offset <= self.end(), "the start cannot pass the end");
        self.raise_start(offset);
        let (dir, start) = (self.dir.clone(), self.start);
        move || dir.save_checkpoint(Checkpoint::LogStart, start)
    }

    pub(super) fn raise_start(&mut self, offset: Offset) {
        self.start = self.start.max(offset);
        self.epochs.forget_before(self.start);
    }
}
