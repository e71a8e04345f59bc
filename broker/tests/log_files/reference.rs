//! What a real Kafka wrote and answered. It runs once for all tests.

use std::collections::BTreeMap;
use std::fs;
use std::sync::LazyLock;

use spliceway_protocol::ErrorCode;
use spliceway_protocol::batch::{Batch, BatchBuilder, Codec};
use spliceway_protocol::messages::*;

use crate::harness::records::idempotent;
use crate::harness::{
    Connection, Kafka, Topic, eventually, eventually_ok, kafka_script, requests, run,
};
use crate::workload::{COMPACTED, ROLLING, Workload, timestamp_at};
use crate::{Files, partition_dir, read_files};

pub const TRANSACTIONS: &str = "transactions";
const TRANSACTIONAL_ID: &str = "writer";
const TRANSACTIONAL: i16 = 0x10;

pub static KAFKA: LazyLock<Reference> = LazyLock::new(Reference::record);

pub struct Reference {
    pub stopped: BTreeMap<String, Partition>,
    /// After a restart, more writes and `kill -9`.
    pub killed: BTreeMap<String, Partition>,
}

pub struct Partition {
    pub files: Files,
    pub served: Served,
}

/// What clients can learn of a partition.
#[derive(Debug, PartialEq)]
pub struct Served {
    pub batches: Vec<Batch>,
    pub offsets: (i64, i64),
    pub by_time: Vec<i64>,
}

impl Served {
    pub fn ask(connection: &mut Connection, topic: &Topic) -> Self {
        let times = (0..Workload::BATCHES + 10).step_by(3).map(timestamp_at);
        let times = times.chain([ListOffsetsPartition::MAX_TIMESTAMP]);
        Self {
            by_time: times.map(|time| connection.list_offset(topic, 0, time).unwrap()).collect(),
            batches: connection.fetch_batches(topic, 0),
            offsets: connection.offsets(topic, 0),
        }
    }
}

impl Reference {
    fn record() -> Self {
        let mut kafka = Kafka::start(&[
            ("log.cleaner.backoff.ms", "100"),
            ("log.cleaner.dedupe.buffer.size", "4194304"),
            ("transaction.state.log.num.partitions", "1"),
        ]);
        let topics = write_everything(&kafka);
        let stopped = capture(&mut kafka, &topics, Kafka::terminate);

        kafka.restart();
        let mut connection = kafka.connect();
        let [plain, transactions] =
            [ROLLING[0].topic, TRANSACTIONS].map(|name| connection.await_topic(name));
        for batch in ROLLING[0].batches().filter(|batch| batch.header.producer().is_none()) {
            connection.produce(&plain, 0, &batch);
        }
        begin_transaction(&mut connection, &transactions);
        let killed = capture(&mut kafka, &topics, Kafka::kill);
        Self { stopped, killed }
    }
}

fn write_everything(kafka: &Kafka) -> Vec<Topic> {
    let mut connection = kafka.connect();
    let mut topics = Vec::new();
    for workload in &ROLLING {
        let topic = workload.create(&mut connection);
        workload.write(&mut connection, &topic);
        topics.push(topic);
    }
    let compacted = COMPACTED.create(&mut connection);
    let transactions = connection.create_topic(TRANSACTIONS, 1, &[]);
    for topic in [&compacted, &transactions] {
        begin_transaction(&mut connection, topic);
    }
    fence_producer(&mut connection);
    // The cleaner empties the first of these, and keeps it for its producer's sake.
    connection.produce(&compacted, 0, &idempotent(keyed("superseded"), 7_000_001, 0, 0));
    connection.produce(&compacted, 0, &keyed("superseded"));
    COMPACTED.write(&mut connection, &compacted);
    commit_transactions(kafka);
    eventually("Kafka has cleaned every closed segment", || is_clean(kafka));
    topics.extend([compacted, transactions]);
    topics
}

fn keyed(key: &str) -> Batch {
    let mut builder = BatchBuilder::default();
    builder.add(timestamp_at(0), Some(key.as_bytes()), Some(b"value"));
    builder.finish(Codec::None)
}

/// Aborts the open transaction, if there is one, and returns the producer's new identity.
fn fence_producer(connection: &mut Connection) -> (i64, i16) {
    let keys = vec![TRANSACTIONAL_ID.into()];
    let find = FindCoordinatorRequest { key_type: 1, coordinator_keys: keys, ..Default::default() };
    let init = InitProducerIdRequest {
        transactional_id: Some(TRANSACTIONAL_ID.into()),
        transaction_timeout_ms: 600_000,
        ..Default::default()
    };
    eventually_ok("Kafka's coordinator answers", || {
        connection.ask(&find);
        match connection.ask(&init) {
            granted if granted.error_code.is_error() => Err(granted.error_code),
            granted => Ok((granted.producer_id, granted.producer_epoch)),
        }
    })
}

fn begin_transaction(connection: &mut Connection, topic: &Topic) {
    let (id, epoch) = fence_producer(connection);
    let mut batch = keyed("uncommitted");
    batch.header.attributes |= TRANSACTIONAL;
    let mut request = requests::produce(topic, 0, idempotent(batch, id, epoch, 0).to_bytes());
    request.transactional_id = Some(TRANSACTIONAL_ID.into());
    assert_eq!(connection.ask(&request).topics[0].partitions[0].error_code, ErrorCode::NONE);
}

fn commit_transactions(kafka: &Kafka) {
    let mut producer = kafka_script(["producer-perf-test", "--topic", TRANSACTIONS]);
    producer.args(["--bootstrap-server", &kafka.address().to_string()]);
    producer.args(["--num-records", "20", "--record-size", "100", "--throughput", "-1"]);
    run(producer.args(["--transaction-duration-ms", "1"]));
    // The last marker is written after the commit is acknowledged.
    let mut connection = kafka.connect();
    let topic = connection.await_topic(TRANSACTIONS);
    eventually("the last transaction has its marker", || {
        connection.fetch_batches(&topic, 0).last().is_some_and(|last| last.header.is_control())
    });
}

fn is_clean(kafka: &Kafka) -> bool {
    let names = fs::read_dir(partition_dir(&kafka.data_dir(), COMPACTED.topic)).unwrap();
    let base = |name: &str| name.strip_suffix(".log")?.parse::<i64>().ok();
    let active = names.filter_map(|entry| base(entry.ok()?.file_name().to_str()?)).max().unwrap();
    let progress = fs::read_to_string(kafka.data_dir().join("cleaner-offset-checkpoint"));
    progress.is_ok_and(|text| text.contains(&format!("{} 0 {active}\n", COMPACTED.topic)))
}

fn capture(
    kafka: &mut Kafka,
    topics: &[Topic],
    stop: fn(&mut Kafka),
) -> BTreeMap<String, Partition> {
    let mut connection = kafka.connect();
    let mut ask = |topic: &Topic| {
        let topic = connection.await_topic(&topic.name);
        (topic.name.clone(), Served::ask(&mut connection, &topic))
    };
    let answers: Vec<_> = topics.iter().map(&mut ask).collect();
    stop(kafka);
    let with_files = |(name, served): (String, _)| {
        let files = read_files(&partition_dir(&kafka.data_dir(), &name));
        (name, Partition { files, served })
    };
    answers.into_iter().map(with_files).collect()
}
