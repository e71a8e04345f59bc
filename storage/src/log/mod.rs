//! The log of one partition. Each file here is one thing that can happen to it.

mod append;
mod cleaning;
mod copy;
mod flush;
mod read;
mod recovery;
mod replay;
mod retention;
mod rewind;
mod roll;
mod scrub;
mod time_lookup;
mod transactions;

use std::collections::VecDeque;
use std::sync::Arc;

use spliceway_protocol::{LeaderEpoch, Offset};

pub use append::{Admission, Append, AppendError, Appended};
use cleaning::Cleanliness;
pub use cleaning::Filth;
pub use copy::{Copies, CopyError, CopyStep};
use flush::Durability;
pub use flush::{DataSync, Flush, Writeback};
use read::RecentAppend;
pub use read::{Lookup, Read, Region};
pub use retention::{Expiry, Removal};
pub use rewind::{CutLookup, CutPoint, Rewind};
pub use roll::{NewSegment, Roll};
use scrub::Stale;
pub use scrub::{Check, Checked};
pub use time_lookup::{TimeLookup, TimestampedOffset};

use crate::LogConfig;
use crate::data_dir::{Checkpoint, PartitionDir};
use crate::epochs::Epochs;
use crate::producers::Producers;
use crate::segment::Segment;

/// Holds only what the kernel has accepted: an [`Append`] in flight is apart until it is committed.
///
/// The owner runs one append or roll at a time. Beside those it runs one of the other jobs that
/// change files at a time, and any number of lookups.
pub struct Log {
    dir: Arc<PartitionDir>,
    config: Arc<LogConfig>,
    /// Never empty. The last one is the active segment.
    segments: Vec<Segment>,
    start: Offset,
    producers: Producers,
    epochs: Epochs,
    recent: VecDeque<RecentAppend>,
    durability: Durability,
    cleanliness: Cleanliness,
    stale: Stale,
    /// Recovery cut off something that may have been synced.
    was_cut: bool,
}

impl Log {
    pub fn config(&self) -> &LogConfig {
        &self.config
    }

    pub fn set_config(&mut self, config: Arc<LogConfig>) {
        self.config = config;
    }

    pub fn start(&self) -> Offset {
        self.start
    }

    /// The offset that the next record gets.
    pub fn end(&self) -> Offset {
        self.active().next_offset
    }

    /// The size of all segments.
    pub fn size(&self) -> u64 {
        self.segments.iter().map(|segment| segment.size).sum()
    }

    /// Starts a leadership at the end of the log. Appends carry its epoch.
    pub fn begin_epoch(&mut self, epoch: LeaderEpoch) {
        self.epochs.assign(epoch, self.end());
    }

    /// Each epoch with its first offset, oldest first.
    pub fn epochs(&self) -> &[(LeaderEpoch, Offset)] {
        self.epochs.entries()
    }

    /// The highest offset that [`Self::note_committed`] was given, in this process or before.
    pub fn committed(&self) -> Offset {
        self.dir.checkpoint(Checkpoint::Committed).unwrap_or_default().clamp(self.start, self.end())
    }

    /// Remembers, with the directory's checkpoints, that the records below `offset` are committed,
    /// as far as they are sure to survive a crash.
    pub fn note_committed(&self, offset: Offset) {
        let offset = offset.min(self.recovery_point());
        if offset > self.start {
            self.dir.raise_checkpoint(Checkpoint::Committed, offset);
        }
    }

    /// True if opening it ended the log at damage that does not look like a torn write. It may then
    /// lack even records that it had synced.
    pub fn was_cut_at_damage(&self) -> bool {
        self.was_cut
    }

    pub fn epoch_at(&self, offset: Offset) -> Option<LeaderEpoch> {
        self.epochs.at(offset)
    }

    /// Forgets the producers that have not written since `quiet_since_ms`, unless in a transaction.
    pub fn expire_producers(&mut self, quiet_since_ms: i64) {
        self.producers.expire(quiet_since_ms);
    }

    /// Lets go of every file, and makes outstanding lookups fail instead of opening one. Unlike the
    /// other methods, this may block.
    pub fn close(self) {
        for segment in &self.segments {
            segment.files.retire();
            segment.files.close();
        }
    }

    #[inline]
    fn active(&self) -> &Segment {
        &self.segments[self.segments.len() - 1]
    }

    fn active_mut(&mut self) -> &mut Segment {
        self.segments.last_mut().expect("a log has an active segment")
    }

    /// The segments with batches that end at or after `offset`.
    fn segments_from(&self, offset: Offset) -> impl Iterator<Item = &Segment> {
        let first = self.segments.partition_point(|segment| segment.next_offset <= offset);
        self.segments[first..].iter().filter(|segment| !segment.is_empty())
    }
}
