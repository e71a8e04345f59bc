//! Takes out of an answer what two correct brokers cannot share: ids, ports, clocks and prose.

use std::any::Any;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt::Debug;

use bytes::Bytes;
use spliceway_protocol::Uuid;
use spliceway_protocol::batch::{Batch, BatchHeader, Codec, HEADER_BYTES, Marker};
use spliceway_protocol::messages::{FetchResponse, FetchedPartition, FetchedTopic, ProduceRequest};
use spliceway_protocol::wire::Records;

use crate::fact::Fact;
use crate::harness::records::{self, Stored};
use crate::harness::{Topic, now_ms};

/// A longer value is shown as its start and its length.
const SHOWN_BYTES: usize = 120;

/// Scenarios choose member ids that are shorter than any that a broker makes up.
const LONGEST_CHOSEN_ID: usize = 16;

pub struct Normaliser {
    port: u16,
    /// Shown as `current`, where restarts have made epochs differ.
    pub current_epoch: Option<i32>,
    /// That of the transactions topic, which those in markers are shown relative to.
    pub coordinator_epoch: i32,
    started_ms: i64,
    topic_names: HashMap<String, String>,
    member_names: HashMap<String, String>,
    producer_names: HashMap<i64, String>,
    sent_bodies: HashSet<Bytes>,
}

/// A batch without the fields that depend on a compressor.
#[derive(Debug)]
#[expect(dead_code, reason = "read through Debug")]
pub struct ReadableBatch {
    header: BatchHeader,
    codec: Option<Codec>,
    body_is_as_sent: bool,
    records: Option<Vec<Stored>>,
    marker: Option<Marker>,
}

impl Normaliser {
    pub fn new(port: u16) -> Self {
        let (topic_names, member_names, producer_names, sent_bodies) = Default::default();
        Self {
            port,
            current_epoch: None,
            coordinator_epoch: 0,
            started_ms: now_ms(),
            topic_names,
            member_names,
            producer_names,
            sent_bodies,
        }
    }

    pub fn learn_topic(&mut self, topic: &Topic) {
        self.topic_names.insert(topic.id.to_string(), topic.name.clone());
    }

    pub fn learn_member(&mut self, id: &str, name: &str) {
        if !id.is_empty() {
            self.member_names.insert(format!("{id:?}"), name.into());
        }
    }

    pub fn learn_producer(&mut self, id: i64, name: &str) {
        if id >= 0 {
            self.producer_names.insert(id, name.into());
        }
    }

    pub fn producer(&self, id: i64) -> String {
        self.producer_names.get(&id).cloned().unwrap_or_else(|| id.to_string())
    }

    pub fn learn_request(&mut self, request: &dyn Any) {
        let Some(produce) = request.downcast_ref::<ProduceRequest>() else { return };
        let partitions = produce.topics.iter().flat_map(|topic| &topic.partitions);
        let sent = partitions.filter_map(|partition| partition.records.clone());
        let sent = sent.map(Records::into_bytes).filter(|bytes| bytes.len() >= HEADER_BYTES);
        self.sent_bodies.extend(sent.map(|bytes| bytes.slice(HEADER_BYTES..)));
    }

    pub fn fact(&self, value: &(impl Debug + Any)) -> Fact {
        match (value as &dyn Any).downcast_ref::<FetchResponse>() {
            Some(response) => self.fetched(response.clone()),
            None => Fact::of(value, &|field, value| self.value(field, value)),
        }
    }

    /// Compares whole batches: a broker may or may not send the start of one that does not fit.
    fn fetched(&self, mut response: FetchResponse) -> Fact {
        response.topics = merged(response.topics);
        let mut batches = BTreeMap::new();
        for topic in &mut response.topics {
            let name = self.topic_names.get(&topic.topic_id.to_string()).unwrap_or(&topic.name);
            for partition in &mut topic.partitions {
                let Some(records) = &mut partition.records else { continue };
                let whole = records::split(std::mem::replace(records, Records::EMPTY).into_bytes());
                drop_later_aborts(partition, &whole);
                let readable = self.readable_all(&whole);
                if !readable.is_empty() {
                    batches.insert(format!("{name}-{}", partition.index), readable);
                }
            }
        }
        let mut fact = Fact::of(&response, &|field, value| self.value(field, value));
        fact.insert("batches", self.fact(&batches));
        fact
    }

    pub fn readable_all(&self, batches: &[Batch]) -> Vec<ReadableBatch> {
        batches.iter().map(|batch| self.readable(batch)).collect()
    }

    fn readable(&self, batch: &Batch) -> ReadableBatch {
        let codec = batch.header.codec();
        let body_len = if codec == Some(Codec::None) { batch.header.body_len } else { 0 };
        let marker = Marker::parse(&batch.header, &batch.body);
        ReadableBatch {
            header: BatchHeader { crc: 0, body_len, ..batch.header },
            codec,
            body_is_as_sent: self.sent_bodies.contains(&batch.body),
            // A marker's value holds an epoch, which is compared as a number.
            records: records::try_records_of(batch).filter(|_| marker.is_none()),
            marker,
        }
    }

    fn value(&self, field: &str, value: &str) -> String {
        let number = value.parse::<i64>().ok();
        let positive = number.is_some_and(|number| number > 0);
        let normal = match field {
            "producer_id" | "previous_producer_id" => {
                return number.map_or(value.into(), |id| self.producer(id));
            }
            "coordinator_epoch" if number >= Some(0) => {
                let distance = number.unwrap_or_default() - i64::from(self.coordinator_epoch);
                return format!("current{distance:+}");
            }
            "error_message" | "message" | "documentation" => "prose",
            "topic_id" if value == Uuid::ZERO.to_string() => "no-id",
            "topic_id" => self.topic_names.get(value).map_or("other-id", String::as_str),
            "member_id" | "leader" if self.member_names.contains_key(value) => {
                &self.member_names[value]
            }
            "member_id" | "leader" if value.len() > LONGEST_CHOSEN_ID => "new-id",
            "assignment" | "member_assignment" | "member_metadata" => value,
            "cluster_id" if value.trim_matches('"').parse::<Uuid>().is_ok() => "an-id",
            "log_dir" if value.starts_with("\"/") => "absolute-path",
            "port" if number == Some(self.port.into()) => "its-port",
            "session_id" | "total_bytes" | "usable_bytes" if positive => "positive",
            "finalized_features_epoch" if number >= Some(0) => "known",
            "leader_epoch" if positive && number == self.current_epoch.map(i64::from) => "current",
            _ if number.is_some_and(|time| (self.started_ms..=now_ms()).contains(&time)) => "now",
            _ if value.len() > SHOWN_BYTES => return format!("{value:.20}... ({})", value.len()),
            _ => value,
        };
        normal.into()
    }
}

/// A broker may list aborts that begin after the batches that it sends, which tell a reader nothing.
pub fn drop_later_aborts(partition: &mut FetchedPartition, sent: &[Batch]) {
    let end = sent.last().map_or(0, |last| last.header.next_offset().0);
    if let Some(aborts) = &mut partition.aborted_transactions {
        aborts.retain(|abort| abort.first_offset < end);
    }
}

/// Kafka lists a topic a second time for its unknown partitions.
fn merged(topics: Vec<FetchedTopic>) -> Vec<FetchedTopic> {
    let mut merged = BTreeMap::<_, FetchedTopic>::new();
    for mut topic in topics {
        let partitions = std::mem::take(&mut topic.partitions);
        let first = merged.entry((topic.name.clone(), topic.topic_id)).or_insert(topic);
        first.partitions.extend(partitions);
    }
    merged.into_values().collect()
}
