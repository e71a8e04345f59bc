//! Lookups: on the shard while memory has the answer, and otherwise on a lane.

use std::ops::RangeInclusive;
use std::sync::Arc;

use spliceway_protocol::{ErrorCode, Offset};
use spliceway_storage::disk::Patience;
use spliceway_storage::{Log, Read, Region, StorageError, TimeLookup, TimestampedOffset};

use super::checking::EVERYWHERE;
use super::{Partition, Watch};

/// How much of the log a reader may see.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Visible {
    /// What is committed, up to the first transaction that has not ended.
    Stable,
    Committed,
    Written,
}

impl Visible {
    /// What a consumer asks for: 1 is `read_committed`.
    pub fn at_isolation(level: i8) -> Self {
        if level == 1 { Self::Stable } else { Self::Committed }
    }
}

impl Partition {
    pub fn limit(&self, visible: Visible) -> Result<Offset, ErrorCode> {
        match visible {
            Visible::Stable => Ok(self.log()?.last_stable(self.high_watermark())),
            Visible::Committed => Ok(self.high_watermark()),
            Visible::Written => Ok(self.log()?.end()),
        }
    }

    /// The batches from `offset` on, as far as they are in one file. `None` at the limit.
    /// Stable ones come with their aborts, and so only `max_bytes` of them or the first.
    pub async fn read(
        &self,
        offset: Offset,
        visible: Visible,
        max_bytes: usize,
    ) -> Result<Option<Region>, ErrorCode> {
        let epoch = self.leader_epoch();
        self.note_work(1, 0);
        loop {
            // In another epoch, the offset may be another record's.
            self.check_epoch(epoch.0)?;
            let limit = self.limit(visible)?;
            let read = match visible {
                Visible::Stable => self.log()?.read_stable(offset, limit, max_bytes),
                Visible::Committed | Visible::Written => self.log()?.read(offset, limit),
            };
            let lookup = match read {
                Read::OutOfRange => return Err(ErrorCode::OFFSET_OUT_OF_RANGE),
                Read::AtLimit => return Ok(None),
                Read::Lookup(lookup) => lookup,
            };
            let found = match lookup.run(Patience::CacheOnly) {
                Err(StorageError::NotCached) => {
                    self.home.volume.lookups.run(move || lookup.run(Patience::Wait)).await
                }
                found => found,
            };
            if let Some(region) = self.unless_retired(found, offset..=offset).await? {
                return Ok(Some(region).filter(|region| region.len > 0));
            }
        }
    }

    /// Has `watch` told of all that becomes `visible` from now on.
    pub fn watch(&self, visible: Visible, watch: &Arc<Watch>) {
        match visible {
            Visible::Stable => self.stable_consumers.add(watch),
            Visible::Committed => self.consumers.add(watch),
            Visible::Written => self.followers.add(watch),
        }
    }

    /// Runs a lookup by time. A record that readers cannot see yet is no answer.
    pub async fn find(
        &self,
        visible: Visible,
        plan: impl Fn(&Log) -> TimeLookup,
    ) -> Result<Option<TimestampedOffset>, ErrorCode> {
        let max_bytes = self.shard.node.settings.max_decompressed_batch_bytes;
        loop {
            let lookup = plan(&*self.log()?);
            let found = self.home.volume.lookups.run(move || lookup.run(max_bytes)).await;
            if let Some(found) = self.unless_retired(found, EVERYWHERE).await? {
                let limit = self.limit(visible)?;
                return Ok(found.filter(|found| found.offset < limit));
            }
        }
    }

    /// `None` if the lookup lost its segment, once the job that took it away has ended.
    async fn unless_retired<T>(
        &self,
        result: Result<T, StorageError>,
        offsets: RangeInclusive<Offset>,
    ) -> Result<Option<T>, ErrorCode> {
        match result {
            Ok(found) => Ok(Some(found)),
            Err(StorageError::Retired) => {
                drop(self.chores.lock().await);
                Ok(None)
            }
            Err(error) => Err(self.read_failed(&error, offsets)),
        }
    }
}
