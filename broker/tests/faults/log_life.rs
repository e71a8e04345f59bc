//! Segments are closed and deleted, and lookups keep up.

use spliceway_protocol::ErrorCode;
use spliceway_protocol::batch::{Batch, BatchBuilder, Codec};
use spliceway_protocol::messages::ListOffsetsPartition as At;

use crate::consumer::batches_of;
use crate::harness::{Broker, Connection, Topic, eventually, now_ms, records, requests};
use crate::raw::{await_answer, narrow_client, newest};

const HOUR_MS: i64 = 3_600_000;

/// Holds four batches of [`record_at`].
const SEGMENT_BYTES: (&str, &str) = ("segment.bytes", "4500");

/// A broker that looks for expired segments often, and one partition on it.
struct Log {
    broker: Broker,
    connection: Connection,
    topic: Topic,
}

fn record_at(timestamp: i64) -> Batch {
    let mut builder = BatchBuilder::default();
    builder.add(timestamp, None, Some(&[7; 1000]));
    builder.finish(Codec::None)
}

impl Log {
    fn new(configs: &[(&str, &str)]) -> Self {
        let builder = Broker::builder().set("log.retention.check.interval.ms", 20);
        let broker = builder.set("socket.send.buffer.bytes", "128KiB").start();
        let mut connection = broker.connect();
        let topic = connection.create_topic("life", 1, configs);
        Self { broker, connection, topic }
    }

    fn write(&mut self, timestamps: impl IntoIterator<Item = i64>) {
        for timestamp in timestamps {
            self.connection.produce(&self.topic, 0, &record_at(timestamp));
        }
    }

    fn set(&mut self, key: &str, value: i64) {
        self.connection.set_config(&self.topic, key, &value.to_string());
    }

    /// The first offset of each segment on disk.
    fn bases(&self) -> Vec<i64> {
        let segments = self.broker.segments(&self.topic, 0).into_iter();
        segments.map(|path| path.file_stem().unwrap().to_str().unwrap().parse().unwrap()).collect()
    }

    #[track_caller]
    fn await_bases(&self, bases: &[i64]) {
        eventually(&format!("the segments start at {bases:?}"), || self.bases() == bases);
    }

    /// Checks every kind of lookup against the `timestamps` of all records ever written: now, and
    /// after each kind of restart.
    #[track_caller]
    fn check_lookups(&mut self, timestamps: &[i64], start: i64) {
        self.check_lookups_now(timestamps, start);
        for stop in [Broker::kill, Broker::terminate] {
            stop(&mut self.broker);
            self.broker.restart();
            self.connection = self.broker.connect();
            self.check_lookups_now(timestamps, start);
        }
    }

    #[track_caller]
    fn check_lookups_now(&mut self, timestamps: &[i64], start: i64) {
        let kept = || (0..).zip(timestamps.iter().copied()).skip(start as usize);
        let first_from = |time| kept().find(|&(_, at)| at >= time).map_or(-1, |(offset, _)| offset);
        let newest = kept().map(|(_, at)| at).max().map_or(-1, first_from);
        let mut expected = vec![
            (At::EARLIEST, start),
            (At::EARLIEST_LOCAL, start),
            (At::LATEST, timestamps.len() as i64),
            (At::MAX_TIMESTAMP, newest),
            (At::LATEST_TIERED, -1),
            (At::EARLIEST_PENDING_UPLOAD, -1),
        ];
        let times = timestamps.iter().flat_map(|&at| [at, at + 1]).chain([0]);
        expected.extend(times.map(|time| (time, first_from(time))));
        let (connection, topic) = (&mut self.connection, &self.topic);
        for (query, offset) in expected {
            assert_eq!(connection.list_offset(topic, 0, query), Ok(offset), "{query} from {start}");
        }
        let read = connection.fetch_all(topic, 0).into_iter();
        assert!(read.map(|record| (record.offset, record.timestamp)).eq(kept()));
        assert_eq!(connection.fetch(topic, 0, start - 1), Err(ErrorCode::OFFSET_OUT_OF_RANGE));
    }
}

/// One for each of the last `count` hours.
fn hourly(count: i64) -> Vec<i64> {
    let now = now_ms();
    (0..count).map(|hour| now - (count - hour) * HOUR_MS).collect()
}

#[test]
fn a_segment_is_closed_at_its_size() {
    let (mut log, timestamps) = (Log::new(&[SEGMENT_BYTES]), hourly(10));
    log.write(timestamps.clone());
    assert_eq!(log.bases(), [0, 4, 8]);
    log.check_lookups(&timestamps, 0);
}

#[test]
fn a_segment_is_closed_at_its_age() {
    let (mut log, timestamps) = (Log::new(&[]), hourly(8));
    log.set("segment.ms", 5 * HOUR_MS / 2);
    log.write(timestamps.clone());
    assert_eq!(log.bases(), [0, 3, 6]);
    log.check_lookups(&timestamps, 0);
}

#[test]
fn a_segment_is_closed_when_an_index_is_full() {
    let mut log = Log::new(&[("segment.index.bytes", "48"), ("index.interval.bytes", "1")]);
    let timestamps = hourly(20);
    log.write(timestamps.clone());
    assert!((3..=7).contains(&log.bases().len()), "{:?}", log.bases());
    log.check_lookups(&timestamps, 0);
    for segment in log.broker.segments(&log.topic, 0) {
        for index in ["index", "timeindex"].map(|extension| segment.with_extension(extension)) {
            assert!(index.metadata().unwrap().len() <= 48, "{}", index.display());
        }
    }
}

#[test]
fn retention_by_time_deletes_whole_segments() {
    let (mut log, timestamps) = (Log::new(&[SEGMENT_BYTES]), hourly(14));
    log.write(timestamps.clone());
    log.set("retention.ms", 9 * HOUR_MS / 2);
    log.await_bases(&[8, 12]);
    log.check_lookups(&timestamps, 8);
}

#[test]
fn retention_by_size_keeps_at_least_that_much() {
    let (mut log, timestamps) =
        (Log::new(&[SEGMENT_BYTES, ("retention.bytes", "5000")]), hourly(18));
    log.write(timestamps.clone());
    log.await_bases(&[12, 16]);
    log.check_lookups(&timestamps, 12);
}

#[test]
fn a_quiet_partition_empties_and_keeps_its_offsets() {
    let (mut log, timestamps) = (Log::new(&[("retention.ms", "500")]), [now_ms(); 3]);
    log.write(timestamps);
    log.await_bases(&[3]);
    log.check_lookups(&timestamps, 3);
    assert_eq!(log.connection.produce(&log.topic, 0, &record_at(now_ms())), 3);
}

#[test]
fn delete_records_moves_the_start_within_and_across_segments() {
    let mut log = Log::new(&[SEGMENT_BYTES, ("index.interval.bytes", "1500")]);
    let mut timestamps = hourly(14);
    fastrand::Rng::with_seed(1).shuffle(&mut timestamps[..12]);
    log.write(timestamps.clone());
    for (start, bases) in [(2, &[0, 4, 8, 12][..]), (9, &[8, 12]), (12, &[12]), (14, &[14])] {
        assert_eq!(log.connection.delete_records(&log.topic, 0, start), Ok(start));
        log.await_bases(bases);
        log.check_lookups(&timestamps, start);
    }
}

#[test]
fn a_read_in_flight_outlives_its_segment() {
    let mut log = Log::new(&[]);
    let batch = records::batch([records::noise(1, 1_000_000)]);
    log.connection.produce(&log.topic, 0, &batch);
    let (mut reader, request) =
        (narrow_client(&log.broker), requests::fetch(&log.topic, &[(0, 0)]));
    let sent = reader.send(newest(&request), &request).unwrap();
    await_answer(reader.stream());

    log.set("retention.ms", 1);
    log.await_bases(&[1]);
    let response = reader.receive(sent).unwrap();
    assert!(batches_of(&response.topics[0].partitions[0])[0].body == batch.body);
    eventually("the deleted file is closed", || log.broker.descriptors(".log (deleted)") == 0);
}

#[test]
fn a_reader_at_the_start_races_retention_without_an_error_of_storage() {
    let mut log = Log::new(&[SEGMENT_BYTES, ("retention.bytes", "5000")]);
    let (mut reader, topic) = (log.broker.connect(), log.topic.clone());
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| log.write([now_ms(); 400]));
        while !writer.is_finished() {
            let start = reader.list_offset(&topic, 0, 0).unwrap().max(0);
            match reader.fetch(&topic, 0, start) {
                Ok(read) => assert!(read.first().is_none_or(|b| b.header.base_offset.0 == start)),
                Err(code) => assert_eq!(code, ErrorCode::OFFSET_OUT_OF_RANGE),
            }
        }
    });
    log.await_bases(&[392, 396]);
}
