//! The log of one partition. Each file here is one thing that can happen to it.

mod append;
mod cleaning;
mod flush;
mod read;
mod recovery;
mod retention;
mod roll;
mod time_lookup;

use std::collections::VecDeque;
use std::sync::Arc;

use spliceway_protocol::{LeaderEpoch, Offset, ProducerId};

pub use append::{Admission, Append, AppendError, Appended};
use cleaning::Cleanliness;
pub use cleaning::Filth;
use flush::Durability;
pub use flush::{DataSync, Flush, Writeback};
use read::RecentAppend;
pub use read::{Lookup, Read, Region};
pub use retention::{Expiry, Removal};
pub use roll::{NewSegment, Roll};
pub use time_lookup::{TimeLookup, TimestampedOffset};

use crate::LogConfig;
use crate::data_dir::PartitionDir;
use crate::epochs::Epochs;
use crate::producers::Producers;
use crate::segment::Segment;

/// An offset between two batches, with its place in the segment that holds the earlier one.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct LogPosition {
    pub offset: Offset,
    position: u64,
}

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

    pub fn end(&self) -> LogPosition {
        LogPosition { offset: self.active().next_offset, position: self.active().size }
    }

    /// The size of all segments.
    pub fn size(&self) -> u64 {
        self.segments.iter().map(|segment| segment.size).sum()
    }

    /// Starts a leadership at the end of the log. Appends carry its epoch.
    pub fn begin_epoch(&mut self, epoch: LeaderEpoch) {
        self.epochs.assign(epoch, self.end().offset);
    }

    pub fn epoch_at(&self, offset: Offset) -> Option<LeaderEpoch> {
        self.epochs.at(offset)
    }

    /// The largest epoch up to `epoch`, and the offset after its last record.
    pub fn end_of_epoch(&self, epoch: LeaderEpoch) -> Option<(LeaderEpoch, Offset)> {
        self.epochs.end_of(epoch, self.end().offset)
    }

    pub fn knows_producer(&self, id: ProducerId) -> bool {
        self.producers.progress(id).is_some()
    }

    /// Forgets the producers that have not written since `quiet_since_ms`.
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
        self.segments[first..].iter().filter(|segment| segment.size > 0)
    }
}
