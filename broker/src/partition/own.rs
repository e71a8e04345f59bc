//! The broker as a client of its own partitions, as a coordinator is.

use std::future::poll_fn;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use spliceway_protocol::batch::Batch;
use spliceway_protocol::messages::{ProduceResponse, ProducedPartition, ProducedTopic};
use spliceway_protocol::{ErrorCode, Offset};
use spliceway_storage::StorageError;
use spliceway_storage::disk::Patience;

use super::{Partition, Visible};
use crate::shard::Ack;

impl Partition {
    /// Appends as a producer with `acks=all` would. Not to be cancelled.
    pub async fn append_own(
        self: &Rc<Self>,
        batch: Batch,
        timeout: Duration,
    ) -> Result<(), ErrorCode> {
        let topic =
            ProducedTopic { partitions: vec![ProducedPartition::default()], ..<_>::default() };
        let produces = &self.shard.produces;
        let produce = produces.begin(ProduceResponse { topics: vec![topic], ..<_>::default() }, 1);
        let commit_within_ms = Some(timeout.as_millis() as u32);
        let ack = Ack { shard: self.shard.id, produce, topic: 0, partition: 0, commit_within_ms };
        self.append(batch, false, ack);
        poll_fn(|cx| produces.poll_complete(produce, cx)).await;
        let response = produces.try_finish(produce).expect("it is complete");
        match response.topics[0].partitions[0].error_code {
            ErrorCode::NONE => Ok(()),
            error => Err(error),
        }
    }

    /// Committed batches from `offset` on: the first whole, and then up to `max_bytes`, where the
    /// last may be cut short. `None` at the high watermark.
    pub async fn read_bytes(
        &self,
        offset: Offset,
        max_bytes: usize,
    ) -> Result<Option<Bytes>, ErrorCode> {
        let Some(region) = self.read(offset, Visible::Committed).await? else { return Ok(None) };
        let read = move || {
            let mut bytes = vec![0; region.len.min(max_bytes.max(region.first_batch_bytes))];
            region.file.read_at(&mut bytes, region.position, Patience::Wait)?;
            Ok::<_, StorageError>(Some(bytes.into()))
        };
        self.home.volume.lookups.run(read).await.map_err(|error| self.read_failed(&error))
    }
}
