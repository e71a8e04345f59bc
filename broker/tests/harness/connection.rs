//! One connection to either broker, with the steps that most tests take.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::ops::{Deref, DerefMut};

use spliceway_protocol::batch::Batch;
use spliceway_protocol::client::{Channel, Client, ClientError, Security};
use spliceway_protocol::messages::*;
use spliceway_protocol::wire::Records;
use spliceway_protocol::{ErrorCode, Request};

use super::records::{self, Stored};
use super::{PATIENCE, Topic, eventually_ok, requests};

/// Dereferences to its [`Client`], for other versions, pipelining and raw bytes.
pub struct Connection<S = TcpStream>(Client<S>);

/// A connection that may use TLS and SASL.
pub type SecureConnection = Connection<Channel<TcpStream>>;

impl Connection {
    #[track_caller]
    pub fn open(address: SocketAddr) -> Self {
        Self(Client::new(dial(address)))
    }

    #[track_caller]
    pub fn secure(address: SocketAddr, how: &Security) -> Result<SecureConnection, ClientError> {
        how.open(dial(address), &address.ip().to_string()).map(Connection)
    }
}

#[track_caller]
fn dial(address: SocketAddr) -> TcpStream {
    let stream = TcpStream::connect(address).expect("the broker accepts a connection");
    stream.set_nodelay(true).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.set_write_timeout(Some(PATIENCE)).unwrap();
    stream
}

impl<S: Read + Write> Connection<S> {
    /// Sends `request` at its newest version. An answer must come.
    #[track_caller]
    pub fn ask<R: Request>(&mut self, request: &R) -> R::Response {
        match self.call(*R::KEY.versions().end(), request) {
            Ok(response) => response,
            Err(error) => panic!("no answer to {:?}: {error}", R::KEY),
        }
    }

    /// Returns once every partition is served, which in Kafka comes after the answer.
    #[track_caller]
    pub fn create_topic(&mut self, name: &str, partitions: i32, configs: &[(&str, &str)]) -> Topic {
        let request = requests::create_topics([requests::creatable(name, partitions, configs)]);
        let created = self.ask(&request).topics.remove(0);
        assert_eq!(created.error_code, ErrorCode::NONE, "{name}: {:?}", created.error_message);
        self.await_topic(name)
    }

    /// Waits until the topic exists and all its partitions are served.
    #[track_caller]
    pub fn await_topic(&mut self, name: &str) -> Topic {
        eventually_ok(&format!("{name} is served"), || {
            let described = self.ask(&requests::metadata(&[name])).topics.remove(0);
            succeeded(described.error_code)?;
            let topic = Topic { name: name.into(), id: described.topic_id };
            let ends = described.partitions.iter().map(|p| (p.index, ListOffsetsPartition::LATEST));
            let listed = self.ask(&requests::list_offsets(&topic, &ends.collect::<Vec<_>>()));
            listed.topics[0].partitions.iter().try_for_each(|end| succeeded(end.error_code))?;
            Ok::<_, ErrorCode>(topic)
        })
    }

    #[track_caller]
    pub fn delete_topic(&mut self, topic: &Topic) {
        let deleted = self.ask(&requests::delete_topics(&[&topic.name])).responses.remove(0);
        assert_eq!(deleted.error_code, ErrorCode::NONE, "{:?}", deleted.error_message);
    }

    #[track_caller]
    pub fn set_config(&mut self, topic: &Topic, key: &str, value: &str) {
        let edits = [(key, ConfigOperation::SET, Some(value))];
        let request = requests::edit_configs(ResourceType::TOPIC, &topic.name, &edits);
        let altered = self.ask(&request).responses.remove(0);
        assert_eq!(altered.error_code, ErrorCode::NONE, "{:?}", altered.error_message);
    }

    /// A new id for an idempotent producer, whose epoch is 0.
    #[track_caller]
    pub fn producer_id(&mut self) -> i64 {
        eventually_ok("a producer id is granted", || {
            let granted = self.ask(&InitProducerIdRequest::default());
            succeeded(granted.error_code).map(|()| granted.producer_id)
        })
    }

    /// Writes with `acks=all`, and returns the batch's first offset.
    #[track_caller]
    pub fn produce(&mut self, topic: &Topic, partition: i32, batch: &Batch) -> i64 {
        self.try_produce(topic, partition, batch).expect("the write succeeds")
    }

    #[track_caller]
    pub fn try_produce(
        &mut self,
        topic: &Topic,
        partition: i32,
        batch: &Batch,
    ) -> Result<i64, ErrorCode> {
        let response = self.ask(&requests::produce(topic, partition, batch.to_bytes()));
        let produced = &response.topics[0].partitions[0];
        succeeded(produced.error_code).map(|()| produced.base_offset)
    }

    /// Writes a batch to each of `partitions`, in one request.
    #[track_caller]
    pub fn produce_to_each(
        &mut self,
        topic: &Topic,
        partitions: impl IntoIterator<Item = i32>,
        batch: impl Fn(i32) -> Batch,
    ) {
        let part = |index| ProducePartition {
            index,
            records: Some(Records::Bytes(batch(index).to_bytes())),
        };
        let mut request = requests::produce(topic, 0, Default::default());
        request.topics[0].partitions = partitions.into_iter().map(part).collect();
        for produced in &self.ask(&request).topics[0].partitions {
            assert_eq!(produced.error_code, ErrorCode::NONE, "partition {}", produced.index);
        }
    }

    /// Returns the log's new start.
    #[track_caller]
    pub fn delete_records(
        &mut self,
        topic: &Topic,
        partition: i32,
        offset: i64,
    ) -> Result<i64, ErrorCode> {
        let response = self.ask(&requests::delete_records(topic, partition, offset));
        let deleted = &response.topics[0].partitions[0];
        succeeded(deleted.error_code).map(|()| deleted.low_watermark)
    }

    /// What Metadata says of a partition, if this broker knows it.
    #[track_caller]
    pub fn partition(&mut self, topic: &Topic, index: i32) -> Option<MetadataPartition> {
        let partitions = self.ask(&requests::metadata(&[&topic.name])).topics.remove(0).partitions;
        partitions.into_iter().find(|partition| partition.index == index)
    }

    /// The partitions for which Metadata gives an offline replica and no leader.
    #[track_caller]
    pub fn offline_partitions(&mut self, topic: &Topic) -> Vec<i32> {
        let mut partitions =
            self.ask(&requests::metadata(&[&topic.name])).topics.remove(0).partitions;
        partitions
            .retain(|partition| partition.leader_id < 0 && !partition.offline_replicas.is_empty());
        partitions.iter().map(|partition| partition.index).collect()
    }

    /// The batches of one Fetch.
    #[track_caller]
    pub fn fetch(
        &mut self,
        topic: &Topic,
        partition: i32,
        offset: i64,
    ) -> Result<Vec<Batch>, ErrorCode> {
        let mut response = self.ask(&requests::fetch(topic, &[(partition, offset)]));
        succeeded(response.error_code)?;
        let fetched = response.topics.remove(0).partitions.remove(0);
        succeeded(fetched.error_code)?;
        Ok(records::split(fetched.records.map(Records::into_bytes).unwrap_or_default()))
    }

    /// Every batch from the log's start to its end.
    #[track_caller]
    pub fn fetch_batches(&mut self, topic: &Topic, partition: i32) -> Vec<Batch> {
        let (mut next, end) = self.offsets(topic, partition);
        let mut batches = Vec::new();
        while next < end {
            let fetched = self.fetch(topic, partition, next).expect("the fetch succeeds");
            let reached = fetched.last().map_or(next, |last| last.header.next_offset().0);
            assert!(reached > next, "a fetch at {next} made no progress towards {end}");
            next = reached;
            batches.extend(fetched);
        }
        batches
    }

    /// Every record from the log's start to its end.
    #[track_caller]
    pub fn fetch_all(&mut self, topic: &Topic, partition: i32) -> Vec<Stored> {
        let (start, _) = self.offsets(topic, partition);
        let batches = self.fetch_batches(topic, partition);
        let records = batches.iter().flat_map(records::records_of);
        records.filter(|record| record.offset >= start).collect()
    }

    /// The offset for a timestamp, or for a constant of [`ListOffsetsPartition`].
    #[track_caller]
    pub fn list_offset(
        &mut self,
        topic: &Topic,
        partition: i32,
        timestamp: i64,
    ) -> Result<i64, ErrorCode> {
        let response = self.ask(&requests::list_offsets(topic, &[(partition, timestamp)]));
        let listed = &response.topics[0].partitions[0];
        succeeded(listed.error_code).map(|()| listed.offset)
    }

    /// The log's start and end.
    #[track_caller]
    pub fn offsets(&mut self, topic: &Topic, partition: i32) -> (i64, i64) {
        let start = self.list_offset(topic, partition, ListOffsetsPartition::EARLIEST);
        let end = self.list_offset(topic, partition, ListOffsetsPartition::LATEST);
        (start.expect("the log has a start"), end.expect("the log has an end"))
    }
}

fn succeeded(code: ErrorCode) -> Result<(), ErrorCode> {
    if code.is_error() { Err(code) } else { Ok(()) }
}

impl<S> Deref for Connection<S> {
    type Target = Client<S>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<S> DerefMut for Connection<S> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}
