//! What the handlers of the transaction APIs share.

use spliceway_protocol::ErrorCode;
use spliceway_protocol::group::{OFFSETS_TOPIC, partition_of};
use spliceway_protocol::messages::{TxnPartitionResult, TxnTopic, TxnTopicResult};

use super::Context;

/// Before `first_version`, a fenced producer is told so by another code.
pub(super) fn for_version(cx: &Context, first_version: i16, error: ErrorCode) -> ErrorCode {
    match error {
        ErrorCode::PRODUCER_FENCED if cx.version < first_version => {
            ErrorCode::INVALID_PRODUCER_EPOCH
        }
        error => error,
    }
}

/// Calls `code` for each partition, in order.
pub(super) fn results(
    topics: &[TxnTopic],
    mut code: impl FnMut(&str, i32) -> ErrorCode,
) -> Vec<TxnTopicResult> {
    let result = |TxnTopic { name, partitions }: &TxnTopic| {
        let partitions = partitions
            .iter()
            .map(|&index| TxnPartitionResult { index, error_code: code(name, index) });
        TxnTopicResult { name: name.clone(), partitions: partitions.collect() }
    };
    topics.iter().map(result).collect()
}

/// The partition that holds a group's offsets, once there is one.
pub(super) fn offsets_partition(cx: &Context, group_id: &str) -> Option<(String, i32)> {
    let partitions = cx.image().topic(OFFSETS_TOPIC)?.partitions.len();
    Some((OFFSETS_TOPIC.into(), partition_of(group_id, partitions) as i32))
}
