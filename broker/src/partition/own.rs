//! The broker as a client of its own partitions, as a coordinator is.

use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use spliceway_protocol::batch::Batch;
use spliceway_protocol::{ErrorCode, Offset};
use spliceway_storage::StorageError;
use spliceway_storage::disk::Patience;

use super::{Origin, Partition, Queued, Visible};
use crate::shard::Acks;

impl Partition {
    /// Appends as a producer with `acks=all` would. None is written after one that fails.
    pub async fn append_own(
        self: &Rc<Self>,
        batches: impl ExactSizeIterator<Item = Batch>,
        timeout: Duration,
    ) -> Result<(), ErrorCode> {
        let acks = Acks::expect(&self.shard, batches.len(), timeout);
        for (at, batch) in batches.enumerate() {
            self.append(Queued {
                batch,
                stamp: false,
                ack: acks.ack(at),
                origin: Origin::Coordinator,
            });
        }
        acks.errors().await.find(|code| code.is_error()).map_or(Ok(()), Err)
    }

    /// Committed batches from `offset` on: the first whole, and then up to `max_bytes`, where the
    /// last may be cut short. `None` at the high watermark.
    pub async fn read_bytes(
        &self,
        offset: Offset,
        max_bytes: usize,
    ) -> Result<Option<Bytes>, ErrorCode> {
        let Some(region) = self.read(offset, Visible::Committed, max_bytes).await? else {
            return Ok(None);
        };
        let read = move || {
            let mut bytes = vec![0; region.len.min(max_bytes.max(region.first_batch_bytes))];
            region.file.read_at(&mut bytes, region.position, Patience::Wait)?;
            Ok::<_, StorageError>(Some(bytes.into()))
        };
        self.home
            .volume
            .lookups
            .run(read)
            .await
            .map_err(|error| self.read_failed(&error, offset..=offset))
    }
}
