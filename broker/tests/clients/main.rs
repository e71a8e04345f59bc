//! Nine real clients, each with its default settings, read what all nine wrote.

mod groups;
#[path = "../harness/mod.rs"]
mod harness;
mod kcat;
mod member;
mod programs;
mod shop;
mod team;

use std::slice::from_ref;

use bytes::Bytes;
use harness::records::Stored;
use harness::{Broker, Connection, Topic, eventually_ok};
use programs::{Job, Line, NULL, Program};
use spliceway_protocol::batch::{Batch, Codec};

/// Topics are created on first use with this many partitions, which lie on different shards.
const PARTITIONS: i32 = 3;

/// A client may leave a batch uncompressed when that is shorter, as it never is from this size.
const COMPRESSIBLE_BYTES: usize = 4096;

/// Each client writes a topic with each of these.
const SETTINGS: [Option<&str>; 8] = [
    None,
    Some("compression.type=gzip"),
    Some("compression.type=snappy"),
    Some("compression.type=lz4"),
    Some("compression.type=zstd"),
    Some("acks=0"),
    Some("acks=1"),
    // Which implies `acks=all`.
    Some("enable.idempotence=true"),
];

/// The work grows with the square of the clients, so only one number of shards gets them all.
const FEWER: [Program; 5] =
    [Program::Java, Program::Kcat, Program::ConfluentKafka, Program::KafkaPython, Program::FranzGo];

#[test]
fn clients_read_each_other_on_one_shard() {
    clients_read_each_other(1, &FEWER);
}

#[test]
fn clients_read_each_other_on_two_shards() {
    clients_read_each_other(2, &Program::ALL);
}

#[test]
fn clients_read_each_other_on_eight_shards() {
    clients_read_each_other(8, &FEWER);
}

fn clients_read_each_other(shards: usize, programs: &[Program]) {
    let broker = Broker::builder().shards(shards).set("num.partitions", PARTITIONS).start();
    let mut written = compressed_by_the_broker(&broker);
    for &writer in programs {
        let lines: Vec<_> = sample().into_iter().filter(|line| writer.can_write(line)).collect();
        let settings = SETTINGS.into_iter().filter(|&setting| writer.supports(setting));
        let job = |setting| Job { topic: topic_name(writer, setting), setting };
        let jobs: Vec<_> = settings.map(job).collect();
        writer.produce(broker.address(), &jobs, &lines);
        written.extend(jobs.into_iter().map(|job| (job, lines.clone())));
    }
    let stored: Vec<_> =
        written.iter().map(|(job, lines)| (job, check_stored(&broker, job, lines))).collect();
    for &reader in programs {
        let readable = || stored.iter().filter(|(job, _)| reader.can_read(job));
        let topics: Vec<_> =
            readable().map(|(job, lines)| (job.topic.clone(), lines.len())).collect();
        let expected = comparable(reader, readable().flat_map(|(_, lines)| lines));
        let read = comparable(reader, &reader.consume(broker.address(), &topics));
        assert_same(&format!("read by {reader:?}"), &read, &expected);
    }
}

/// Sorted, and without what the reader cannot tell.
fn comparable<'a>(reader: Program, lines: impl IntoIterator<Item = &'a String>) -> Vec<String> {
    let blur = |line: &String| match reader {
        // It gives null for an empty field.
        Program::KafkaGo => line.replace(NULL, ""),
        // It gathers headers by name.
        Program::KafkaJs => {
            let (rest, headers) = line.rsplit_once('\t').expect("a line has headers");
            let mut headers: Vec<_> = headers.split(',').collect();
            headers.sort_unstable();
            format!("{rest}\t{}", headers.join(","))
        }
        _ => line.clone(),
    };
    let mut lines: Vec<_> = lines.into_iter().map(blur).collect();
    lines.sort();
    lines
}

/// Topics whose own setting chooses the codec, so that clients read the framings that we write.
fn compressed_by_the_broker(broker: &Broker) -> Vec<(Job, Vec<Line>)> {
    let topic_with = |setting: &'static str| {
        let (key, codec) = setting.split_once('=').filter(|(key, _)| *key == "compression.type")?;
        let topic = broker.connect().create_topic(codec, PARTITIONS, &[(key, codec)]).name;
        let uncompressed = Job { topic, setting: None };
        Program::ConfluentKafka.produce(broker.address(), from_ref(&uncompressed), &sample());
        Some((Job { setting: Some(setting), ..uncompressed }, sample()))
    };
    SETTINGS.into_iter().flatten().filter_map(topic_with).collect()
}

fn topic_name(writer: Program, setting: Option<&str>) -> String {
    format!("{writer:?}-{}", setting.unwrap_or("defaults").replace('=', "-"))
}

/// Odd records in one partition, large ones in another, and many in the third.
fn sample() -> Vec<Line> {
    let line = |partition, key: &str, value: &str, headers: &str| Line {
        partition,
        key: key.into(),
        value: value.into(),
        headers: headers.into(),
    };
    let mut lines = vec![
        line(0, "order-1", "created", ""),
        line(0, "clé", "値 ✓", ""),
        line(0, "", "an empty key", ""),
        line(0, "an empty value", "", ""),
        line(0, "", "", ""),
        line(0, NULL, "no key", ""),
        line(0, "a tombstone", NULL, ""),
        line(0, NULL, NULL, ""),
        line(0, NULL, "", ""),
        line(0, "", NULL, ""),
        line(0, "order-2", "paid", "trace=a1,empty=,trace=b2"),
        line(0, "order-3", "shipped", "absent=NULL"),
    ];
    // Longer than a block of snappy or lz4, and long enough to be spliced.
    lines.push(line(1, "large", &"all work and no play ".repeat(5_000), ""));
    lines.extend((0..300).map(|n| line(2, &format!("key-{n}"), &format!("{n:0>100}"), "")));
    lines
}

/// Checks that the topic holds `lines` as the job asked. Returns what a reader must print.
fn check_stored(broker: &Broker, job: &Job, lines: &[Line]) -> Vec<String> {
    let mut connection = broker.connect();
    let topic = connection.await_topic(&job.topic);
    let mut printed = Vec::new();
    for partition in 0..PARTITIONS {
        let sent = lines.iter().filter(|line| line.partition == partition);
        let mut sent: Vec<_> = sent.map(Line::to_string).collect();
        let records = await_records(&mut connection, &topic, partition, sent.len());
        let mut stored: Vec<_> = records.iter().map(|record| line_of(partition, record)).collect();
        for (offset, (record, line)) in (0..).zip(records.iter().zip(&stored)) {
            printed.push(format!("{}\t{offset}\t{}\t{line}", topic.name, record.timestamp));
        }
        // kcat connects many times, and without acknowledgements those writes have no order.
        if job.topic == topic_name(Program::Kcat, Some("acks=0")) {
            sent.sort();
            stored.sort();
        }
        assert_same(&format!("stored in {}", topic.name), &stored, &sent);
        let batches = connection.fetch_batches(&topic, partition);
        batches.iter().for_each(|batch| check_batch(job, batch));
        check_segment(broker, &format!("{}-{partition}", topic.name), &batches);
    }
    printed
}

/// With `acks=0` a client may finish before the broker does.
fn await_records(
    connection: &mut Connection,
    topic: &Topic,
    partition: i32,
    count: usize,
) -> Vec<Stored> {
    eventually_ok(&format!("{}-{partition} has {count} records", topic.name), || {
        let records = connection.fetch_all(topic, partition);
        if records.len() < count { Err(records.len()) } else { Ok(records) }
    })
}

fn line_of(partition: i32, record: &Stored) -> String {
    let show = |field: Option<&Bytes>| {
        field.map_or(NULL.into(), |bytes| String::from_utf8_lossy(bytes).into_owned())
    };
    let header = |(key, value): &(_, Option<_>)| show(Some(key)) + "=" + &show(value.as_ref());
    let headers = record.headers.iter().map(header).collect::<Vec<_>>().join(",");
    let (key, value) = (show(record.key.as_ref()), show(record.value.as_ref()));
    Line { partition, key, value, headers }.to_string()
}

fn check_batch(job: &Job, batch: &Batch) {
    match job.setting.and_then(|setting| setting.split_once('=')) {
        Some(("compression.type", name)) => {
            let codec = batch.header.codec().unwrap();
            let too_small = codec == Codec::None && batch.body.len() < COMPRESSIBLE_BYTES;
            assert!(codec.name() == name || too_small, "{} holds {codec}", job.topic);
        }
        Some(("enable.idempotence", _)) => {
            assert!(batch.header.producer().is_some(), "{} has no producer id", job.topic);
        }
        _ => {}
    }
}

fn check_segment(broker: &Broker, directory: &str, served: &[Batch]) {
    let path = broker.data_dir().join(directory).join("00000000000000000000.log");
    let served: Vec<u8> = served.iter().flat_map(Batch::to_bytes).collect();
    assert!(std::fs::read(&path).unwrap() == served, "{} is not what was served", path.display());
}

/// Shows only the start of the first difference, since some lines are long.
#[track_caller]
fn assert_same(what: &str, actual: &[String], expected: &[String]) {
    for (actual, expected) in actual.iter().zip(expected) {
        assert!(actual == expected, "{what}:\n{actual:.200}\ninstead of:\n{expected:.200}");
    }
    assert_eq!(actual.len(), expected.len(), "the number of records {what}");
}
