//! DescribeTopicPartitions: what Metadata says about topics, a page at a time (KIP-966).

use std::collections::BTreeSet;
use std::ops::Range;

use spliceway_protocol::ErrorCode;
use spliceway_protocol::messages::{
    AclOperation, DescribeTopicPartitionsRequest, DescribeTopicPartitionsResponse,
    DescribedPartition, DescribedTopic, PartitionCursor,
};
use spliceway_replication::Topic;

use super::brokers::to_wire;
use super::{Context, metadata};
use crate::access::Resource;
use crate::controller::topics;

/// The most partitions on a page, as in Kafka.
const MAX_PAGE: i32 = 2000;

pub(super) async fn handle(
    cx: &Context,
    request: DescribeTopicPartitionsRequest,
) -> DescribeTopicPartitionsResponse {
    let asked: BTreeSet<_> = request.topics.iter().map(|topic| topic.name.as_str()).collect();
    let is_valid = |cursor: &PartitionCursor| {
        cursor.partition_index >= 0 && (asked.is_empty() || asked.contains(&*cursor.topic_name))
    };
    if !request.cursor.as_ref().is_none_or(is_valid) {
        let topics = asked.iter().map(|name| failed(name, ErrorCode::INVALID_REQUEST)).collect();
        return DescribeTopicPartitionsResponse { topics, ..Default::default() };
    }

    let from = request.cursor.unwrap_or_default();
    let room = request.response_partition_limit.clamp(1, MAX_PAGE) as usize;
    if asked.is_empty() {
        let image = cx.image();
        let names = image.topics_from(&from.topic_name).map(|topic| topic.name.as_str());
        return page(cx, names.filter(|name| cx.may_see_topic(name)), &from, room);
    }
    let asked = asked.into_iter().filter(|name| *name >= from.topic_name.as_str());
    let (visible, hidden): (Vec<_>, _) =
        asked.partition(|name| cx.check(AclOperation::DESCRIBE, Resource::Topic(name)).is_ok());
    let mut page = page(cx, visible.into_iter(), &from, room);
    page.topics
        .extend(hidden.iter().map(|name| failed(name, ErrorCode::TOPIC_AUTHORIZATION_FAILED)));
    page
}

/// `names` are in order, from the cursor's on.
fn page<'a>(
    cx: &Context,
    names: impl Iterator<Item = &'a str>,
    from: &PartitionCursor,
    mut room: usize,
) -> DescribeTopicPartitionsResponse {
    let image = cx.image();
    let mut page = DescribeTopicPartitionsResponse::default();
    let cursor = |name: &str, index: usize| {
        Some(PartitionCursor { topic_name: name.into(), partition_index: index as i32 })
    };
    for name in names {
        if room == 0 {
            page.next_cursor = cursor(name, 0);
            break;
        }
        let Some(topic) = image.topic(name) else {
            let missing = failed(name, metadata::why_missing(name));
            let topic_authorized_operations = cx.authorized_operations(true, Resource::Topic(name));
            page.topics.push(DescribedTopic { topic_authorized_operations, ..missing });
            continue;
        };
        let first = if name == from.topic_name { from.partition_index as usize } else { 0 };
        let indexes = first..topic.partitions.len().min(first + room);
        room -= indexes.len();
        page.topics.push(describe(cx, topic, indexes.clone()));
        if indexes.end < topic.partitions.len() {
            page.next_cursor = cursor(name, indexes.end);
            break;
        }
    }
    page
}

fn failed(name: &str, error_code: ErrorCode) -> DescribedTopic {
    DescribedTopic { error_code, name: Some(name.into()), ..Default::default() }
}

fn describe(cx: &Context, topic: &Topic, indexes: Range<usize>) -> DescribedTopic {
    let partition = |index| {
        let (partition, state) = (metadata::partition(cx, topic, index), &topic.partitions[index]);
        let in_doubt = state
            .awaited
            .iter()
            .filter(|id| state.leader.is_none() && !state.eligible.contains(id));
        DescribedPartition {
            error_code: ErrorCode::NONE,
            index: partition.index,
            leader_id: partition.leader_id,
            leader_epoch: partition.leader_epoch,
            replica_nodes: partition.replica_nodes,
            isr_nodes: partition.isr_nodes,
            eligible_leader_replicas: Some(to_wire(&state.eligible)),
            last_known_elr: Some(in_doubt.map(|id| id.0).collect()),
            offline_replicas: partition.offline_replicas,
        }
    };
    DescribedTopic {
        error_code: ErrorCode::NONE,
        name: Some(topic.name.clone()),
        topic_id: topic.id,
        is_internal: topics::is_internal(&topic.name),
        partitions: indexes.map(partition).collect(),
        topic_authorized_operations: cx.authorized_operations(true, Resource::Topic(&topic.name)),
    }
}
