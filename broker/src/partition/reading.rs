//! Lookups: on the shard while memory has the answer, and otherwise on a lane.

use std::sync::Arc;

use spliceway_protocol::{ErrorCode, Offset};
use spliceway_storage::disk::Patience;
use spliceway_storage::{Log, Read, Region, StorageError, TimeLookup, TimestampedOffset};

use super::{Partition, Watch};

impl Partition {
    /// The batches from `offset` on, as far as they are in one file. `None` at the high watermark.
    pub async fn read(&self, offset: Offset) -> Result<Option<Region>, ErrorCode> {
        loop {
            let lookup = match self.log()?.read(offset, self.high_watermark()) {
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
            if let Some(region) = self.unless_retired(found).await? {
                return Ok(Some(region));
            }
        }
    }

    /// Has `watch` told of every append from now on.
    pub fn watch(&self, watch: &Arc<Watch>) {
        self.watchers.add(watch);
    }

    /// Runs a lookup by time. A record that readers cannot see yet is no answer.
    pub async fn find(
        &self,
        plan: impl Fn(&Log) -> TimeLookup,
    ) -> Result<Option<TimestampedOffset>, ErrorCode> {
        let max_bytes = self.shard.node.settings.max_decompressed_batch_bytes;
        loop {
            let lookup = plan(&*self.log()?);
            let found = self.home.volume.lookups.run(move || lookup.run(max_bytes)).await;
            if let Some(found) = self.unless_retired(found).await? {
                return Ok(found.filter(|found| found.offset < self.high_watermark().offset));
            }
        }
    }

    /// `None` if the lookup lost its segment, once the job that took it away has ended.
    async fn unless_retired<T>(
        &self,
        result: Result<T, StorageError>,
    ) -> Result<Option<T>, ErrorCode> {
        match result {
            Ok(found) => Ok(Some(found)),
            Err(StorageError::Retired) => {
                drop(self.chores.lock().await);
                Ok(None)
            }
            Err(error) => Err(self.read_failed(&error)),
        }
    }
}
