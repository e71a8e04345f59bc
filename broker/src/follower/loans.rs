//! What one replica asks of any other about damage. Both questions are a Fetch that names no
//! follower, and so reports no progress.

use std::time::Duration;

use bytes::Bytes;
use spliceway_protocol::messages::{
    FetchPartition, FetchRequest, FetchTopic, FetchedPartition, ReplicaState,
};
use spliceway_protocol::wire::Records;
use spliceway_protocol::{BrokerId, ErrorCode, Offset};
use spliceway_replication::PartitionId;

use super::ask;
use crate::shard::Shard;

/// Kafka's replica id for a reader that any replica serves.
pub const BORROWER: i32 = -2;

const FETCH_VERSION: i16 = 17;
const LOAN_BYTES: i32 = 1 << 20;

/// A check may have to read a whole segment.
const CHECK_PATIENCE: Duration = Duration::from_secs(60);

/// What `lender` has from `offset` on, which may be nothing. `None` if it cannot tell just now.
pub async fn borrow(
    shard: &Shard,
    lender: BrokerId,
    id: PartitionId,
    offset: Offset,
) -> Option<Bytes> {
    let patience = shard.node.cluster.timing.session;
    let answer = fetch(shard, lender, id, offset, LOAN_BYTES, patience).await?;
    match answer.error_code {
        ErrorCode::NONE => Some(answer.records.map(Records::into_bytes).unwrap_or_default()),
        ErrorCode::OFFSET_OUT_OF_RANGE | ErrorCode::KAFKA_STORAGE_ERROR => Some(Bytes::new()),
        _ => None,
    }
}

/// Has `sender` check its segment at `offset`, by asking for no bytes of it. True if it is intact.
pub async fn doubt(shard: &Shard, sender: BrokerId, id: PartitionId, offset: Offset) -> bool {
    let answer = fetch(shard, sender, id, offset, 0, CHECK_PATIENCE).await;
    answer.is_some_and(|answer| !answer.error_code.is_error())
}

async fn fetch(
    shard: &Shard,
    broker: BrokerId,
    PartitionId { topic, index }: PartitionId,
    offset: Offset,
    max_bytes: i32,
    patience: Duration,
) -> Option<FetchedPartition> {
    let partition = FetchPartition {
        index,
        fetch_offset: offset.0,
        partition_max_bytes: max_bytes,
        ..Default::default()
    };
    let request = FetchRequest {
        max_bytes,
        replica_state: ReplicaState { replica_id: BORROWER, replica_epoch: -1 },
        topics: vec![FetchTopic {
            topic_id: topic,
            partitions: vec![partition],
            ..Default::default()
        }],
        ..Default::default()
    };
    let response = ask(shard, broker, FETCH_VERSION, &request, patience).await;
    response.ok()?.topics.pop()?.partitions.pop()
}
