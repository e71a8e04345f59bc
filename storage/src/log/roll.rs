//! Closing the active segment and starting the next.

use std::hash::BuildHasher;
use std::sync::Arc;

use spliceway_protocol::Offset;

use super::Log;
use crate::Result;
use crate::data_dir::{Checkpoint, PartitionDir};
use crate::disk::{File, Patience};
use crate::segment::{Segment, SegmentFiles};

/// Creates the files of the next segment.
pub struct Roll {
    dir: Arc<PartitionDir>,
    base: Offset,
    /// `None` once the checkpoint on disk is known to list this log.
    unlisted_point: Option<Offset>,
}

pub struct NewSegment(Arc<SegmentFiles>);

impl Roll {
    pub fn run(&self) -> Result<NewSegment> {
        self.list().and_then(|()| self.create())
    }

    /// Runs a roll that lets retention free space, on a full disk too.
    pub fn run_to_free_space(&self) -> Result<NewSegment> {
        self.list().and_then(|()| self.dir.parent.with_reserve(|| self.create()))
    }

    fn list(&self) -> Result<()> {
        // Recovery takes the closed segments of an unlisted log for synced, as in an imported one.
        let Some(point) = self.unlisted_point else {
            return Ok(());
        };
        let point = self.dir.checkpoint(Checkpoint::RecoveryPoint).unwrap_or(point);
        self.dir.save_checkpoint(Checkpoint::RecoveryPoint, point)
    }

    fn create(&self) -> Result<NewSegment> {
        SegmentFiles::create(self.dir.clone(), self.base).map(NewSegment)
    }
}

impl Log {
    /// `None` if the active segment is empty.
    pub fn begin_roll(&self) -> Option<Roll> {
        (!self.active().is_empty()).then(|| self.roll_at(self.end()))
    }

    pub(super) fn roll_at(&self, base: Offset) -> Roll {
        let unlisted_point = (!self.durability.listed).then_some(self.durability.recovery_point);
        Roll { dir: self.dir.clone(), base, unlisted_point }
    }

    pub fn finish_roll(&mut self, NewSegment(files): NewSegment, now_ms: i64) {
        assert!(files.base >= self.end(), "nothing is appended during a roll");
        self.active_mut().index_newest();
        self.durability.rolled(files.base, &self.producers);
        self.segments.push(Segment::empty(files, now_ms));
        self.recent.clear();
    }

    /// A job that gives the file to append to. It need not wait while the file is open.
    pub fn active_file(&self) -> impl Fn(Patience) -> Result<Arc<File>> + Send + use<> {
        let files = self.active().files.clone();
        move |patience| files.log(patience)
    }

    /// `segment.ms`, less a jitter that differs between segments so that they do not roll together.
    pub(super) fn max_segment_age_ms(&self) -> i64 {
        let config = &*self.config;
        let lag_ms = config.max_compaction_lag_ms.filter(|_| config.compact).unwrap_or(i64::MAX);
        let age_ms = config.segment_ms.min(lag_ms);
        match config.segment_jitter_ms.min(age_ms) {
            ..=0 => age_ms,
            jitter_ms => {
                let hash = foldhash::quality::FixedState::default()
                    .hash_one((&self.dir.name, self.active().base()));
                age_ms - (hash % jitter_ms as u64) as i64
            }
        }
    }
}
