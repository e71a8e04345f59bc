//! Just enough of the other requests for the generator to treat the floor as a broker.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::{Context, Result};
use spliceway_protocol::messages::*;
use spliceway_protocol::{ApiKey, ErrorCode, Uuid};

use super::log::Log;
use crate::cluster::sole;

const NODE_ID: i32 = 1;

pub fn api_versions() -> ApiVersionsResponse {
    use ApiKey::*;
    let api_keys =
        [Produce, Fetch, ListOffsets, Metadata, CreateTopics, DeleteTopics, InitProducerId];
    let newest_only = |api: ApiKey| {
        let newest = *api.versions().end();
        ApiVersionRange { api_key: api as i16, min_version: newest, max_version: newest }
    };
    ApiVersionsResponse { api_keys: api_keys.map(newest_only).into(), ..Default::default() }
}

/// Everyone gets the same id, since the floor keeps no producer state.
pub fn init_producer_id() -> InitProducerIdResponse {
    InitProducerIdResponse { producer_id: 0, producer_epoch: 0, ..Default::default() }
}

pub struct Topics {
    dir: PathBuf,
    address: SocketAddr,
    logs: BTreeMap<Uuid, Log>,
    /// Numbers the topics, so that a leader and its followers choose the same ids.
    created: u128,
}

impl Topics {
    pub fn new(dir: PathBuf, address: SocketAddr) -> Self {
        Self { dir, address, logs: BTreeMap::new(), created: 0 }
    }

    pub fn by_id(&mut self, id: Uuid) -> Result<&mut Log> {
        self.logs.get_mut(&id).context("no such topic")
    }

    fn by_name(&self, name: &str) -> Result<(&Uuid, &Log)> {
        self.logs.iter().find(|(_, log)| log.name == name).context("no such topic")
    }

    pub fn flush(&mut self) -> Result<()> {
        self.logs.values_mut().try_for_each(Log::flush)
    }

    pub fn create(&mut self, request: CreateTopicsRequest) -> Result<CreateTopicsResponse> {
        let CreatableTopic { name, num_partitions, configs, .. } = sole(request.topics)?;
        let mut created = CreatedTopic { name: name.clone(), ..Default::default() };
        if self.by_name(&name).is_ok() {
            created.error_code = ErrorCode::TOPIC_ALREADY_EXISTS;
        } else {
            let durable = configs.iter().any(|config| config.name == "flush.messages");
            let partitions = u16::try_from(num_partitions)?.into();
            self.created += 1;
            let id = Uuid(self.created.to_le_bytes());
            self.logs.insert(id, Log::create(&self.dir, name, partitions, durable)?);
        }
        Ok(CreateTopicsResponse { topics: vec![created], ..Default::default() })
    }

    pub fn delete(&mut self, request: DeleteTopicsRequest) -> Result<DeleteTopicsResponse> {
        let topic_id = sole(request.topics)?.topic_id;
        self.logs.remove(&topic_id).context("no such topic")?;
        let deleted = DeletedTopic { topic_id, ..Default::default() };
        Ok(DeleteTopicsResponse { responses: vec![deleted], ..Default::default() })
    }

    pub fn metadata(&self, request: MetadataRequest) -> Result<MetadataResponse> {
        let led = |index| MetadataPartition {
            index,
            leader_id: NODE_ID,
            isr_nodes: vec![NODE_ID],
            ..Default::default()
        };
        let describe = |MetadataRequestTopic { name, .. }| {
            let (&topic_id, log) = self.by_name(name.as_deref().unwrap_or_default())?;
            let partitions = log.partitions().map(led).collect();
            Ok(MetadataTopic { name, topic_id, partitions, ..Default::default() })
        };
        let (host, port) = (self.address.ip().to_string(), self.address.port().into());
        Ok(MetadataResponse {
            brokers: vec![MetadataBroker { node_id: NODE_ID, host, port, rack: None }],
            topics: request.topics.into_iter().flatten().map(describe).collect::<Result<_>>()?,
            ..Default::default()
        })
    }

    pub fn list_offsets(&self, request: ListOffsetsRequest) -> Result<ListOffsetsResponse> {
        let ListOffsetsTopic { name, partitions } = sole(request.topics)?;
        let (_, log) = self.by_name(&name)?;
        let list = |ListOffsetsPartition { index, timestamp, .. }| {
            let latest = timestamp == ListOffsetsPartition::LATEST;
            let offset = if latest { log.end(index)?.0 } else { 0 };
            Ok(ListedPartition { index, offset, ..Default::default() })
        };
        let partitions = partitions.into_iter().map(list).collect::<Result<_>>()?;
        Ok(ListOffsetsResponse {
            topics: vec![ListedTopic { name, partitions }],
            throttle_time_ms: 0,
        })
    }
}
