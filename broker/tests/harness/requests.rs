//! Plain requests, which fit every version. Tests change the fields that they are about.

use bytes::Bytes;
use spliceway_protocol::Uuid;
use spliceway_protocol::messages::*;
use spliceway_protocol::wire::Records;

pub const TIMEOUT_MS: i32 = 30_000;
const PARTITION_MAX_BYTES: i32 = 1 << 20;

/// Old versions of an API name a topic, and new ones give its id.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Topic {
    pub name: String,
    pub id: Uuid,
}

pub fn creatable(name: &str, partitions: i32, configs: &[(&str, &str)]) -> CreatableTopic {
    let config = |&(name, value): &(&str, &str)| CreatableConfig {
        name: name.into(),
        value: Some(value.into()),
    };
    CreatableTopic {
        name: name.into(),
        num_partitions: partitions,
        configs: configs.iter().map(config).collect(),
        ..Default::default()
    }
}

pub fn create_topics(topics: impl IntoIterator<Item = CreatableTopic>) -> CreateTopicsRequest {
    CreateTopicsRequest { topics: topics.into_iter().collect(), ..Default::default() }
}

pub fn delete_topics(names: &[&str]) -> DeleteTopicsRequest {
    let by_name = |&name: &&str| DeletableTopic { name: Some(name.into()), topic_id: Uuid::ZERO };
    DeleteTopicsRequest {
        topics: names.iter().map(by_name).collect(),
        topic_names: names.iter().map(|&name| name.into()).collect(),
        timeout_ms: TIMEOUT_MS,
    }
}

/// Creates nothing, except before version 4, which cannot say so.
pub fn metadata(names: &[&str]) -> MetadataRequest {
    let topic =
        |&name: &&str| MetadataRequestTopic { name: Some(name.into()), topic_id: Uuid::ZERO };
    MetadataRequest {
        topics: Some(names.iter().map(topic).collect()),
        allow_auto_topic_creation: false,
        ..Default::default()
    }
}

/// With `acks=all`.
pub fn produce(topic: &Topic, partition: i32, records: Bytes) -> ProduceRequest {
    let partitions =
        vec![ProducePartition { index: partition, records: Some(Records::Bytes(records)) }];
    ProduceRequest {
        transactional_id: None,
        acks: -1,
        timeout_ms: TIMEOUT_MS,
        topics: vec![ProduceTopic { name: topic.name.clone(), topic_id: topic.id, partitions }],
    }
}

/// From each `(partition, offset)`, without waiting and without a session.
pub fn fetch(topic: &Topic, positions: &[(i32, i64)]) -> FetchRequest {
    let partition = |&(index, fetch_offset): &(i32, i64)| FetchPartition {
        index,
        fetch_offset,
        partition_max_bytes: PARTITION_MAX_BYTES,
        ..Default::default()
    };
    let partitions = positions.iter().map(partition).collect();
    let topics = vec![FetchTopic { name: topic.name.clone(), topic_id: topic.id, partitions }];
    FetchRequest { topics, ..Default::default() }
}

/// For each `(partition, timestamp)`.
pub fn list_offsets(topic: &Topic, lookups: &[(i32, i64)]) -> ListOffsetsRequest {
    let partition = |&(index, timestamp): &(i32, i64)| ListOffsetsPartition {
        index,
        timestamp,
        ..Default::default()
    };
    let partitions = lookups.iter().map(partition).collect();
    let topics = vec![ListOffsetsTopic { name: topic.name.clone(), partitions }];
    ListOffsetsRequest { topics, timeout_ms: TIMEOUT_MS, ..Default::default() }
}

pub fn delete_records(topic: &Topic, partition: i32, offset: i64) -> DeleteRecordsRequest {
    let partitions = vec![DeleteRecordsPartition { index: partition, offset }];
    let topics = vec![DeleteRecordsTopic { name: topic.name.clone(), partitions }];
    DeleteRecordsRequest { topics, timeout_ms: TIMEOUT_MS }
}

pub fn edit_configs(
    resource_type: ResourceType,
    name: &str,
    edits: &[(&str, ConfigOperation, Option<&str>)],
) -> IncrementalAlterConfigsRequest {
    let edit = |&(name, operation, value): &(&str, _, Option<&str>)| ConfigEdit {
        name: name.into(),
        operation,
        value: value.map(String::from),
    };
    let configs = edits.iter().map(edit).collect();
    let resource =
        IncrementalAlterConfigsResource { resource_type, resource_name: name.into(), configs };
    IncrementalAlterConfigsRequest { resources: vec![resource], validate_only: false }
}

/// Asks where `leader_epoch` ends.
pub fn epoch_end(topic: &Topic, partition: i32, leader_epoch: i32) -> OffsetForLeaderEpochRequest {
    let partitions = vec![EpochPartition { index: partition, leader_epoch, ..Default::default() }];
    let topics = vec![EpochTopic { name: topic.name.clone(), partitions }];
    OffsetForLeaderEpochRequest { replica_id: -1, topics }
}
