//! Compaction in a running broker.

mod harness;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;

use bytes::Bytes;
use harness::records::{Stored, idempotent, records_of};
use harness::{
    Broker, BrokerBuilder, Connection, SHARD_COUNTS, Topic, eventually, eventually_ok,
    kafka_script, now_ms, run,
};
use spliceway_protocol::batch::{Batch, BatchBuilder, Codec};

const HOUR_MS: i64 = 60 * 60 * 1000;
const THROTTLE: &str = "log.cleaner.io.max.bytes.per.second";

const COMPACT: (&str, &str) = ("cleanup.policy", "compact");
const SMALL_SEGMENTS: (&str, &str) = ("segment.bytes", "4096");
const ANY_RATIO: (&str, &str) = ("min.cleanable.dirty.ratio", "0");
/// Closes and cleans even the active segment.
const AT_ONCE: (&str, &str) = ("max.compaction.lag.ms", "1");

fn broker() -> BrokerBuilder {
    Broker::builder().set("log.cleaner.backoff.ms", 20).set("log.retention.check.interval.ms", 20)
}

/// A record for each letter. A capital is the tombstone of its small letter.
fn letters(keys: &str, timestamp: i64) -> Batch {
    let mut builder = BatchBuilder::default();
    for key in keys.bytes() {
        let value = key.is_ascii_lowercase().then_some(&b"value"[..]);
        builder.add(timestamp, Some(&[key.to_ascii_lowercase()]), value);
    }
    builder.finish(Codec::None)
}

/// Writes `batches` of five records over `keys` keys, in every codec, and returns what should stay.
fn fill(connection: &mut Connection, topic: &Topic, batches: usize, keys: u16) -> Vec<Stored> {
    let mut rng = fastrand::Rng::with_seed(7);
    let mut latest = BTreeMap::new();
    for codec in Codec::ALL.into_iter().cycle().take(batches) {
        let mut builder = BatchBuilder::default();
        for _ in 0..5 {
            let value: Vec<_> = std::iter::repeat_with(|| rng.u8(..)).take(40).collect();
            builder.add(now_ms(), Some(&rng.u16(..keys).to_be_bytes()), Some(&value));
        }
        let mut batch = builder.finish(codec);
        batch.header.base_offset.0 = connection.produce(topic, 0, &batch);
        latest.extend(records_of(&batch).into_iter().map(|record| (record.key.clone(), record)));
    }
    let mut latest: Vec<_> = latest.into_values().collect();
    latest.sort_by_key(|record| record.offset);
    latest
}

/// Reads the log again and again while it is cleaned, and must find the `latest` records each time.
#[track_caller]
fn await_only(connection: &mut Connection, topic: &Topic, latest: &[Stored]) {
    eventually("only the last values are left", || assert_holds(connection, topic, latest) == 0);
}

/// Returns how many other records there are.
#[track_caller]
fn assert_holds(connection: &mut Connection, topic: &Topic, latest: &[Stored]) -> usize {
    let found = connection.fetch_all(topic, 0);
    let by_key = |records: &[Stored]| -> BTreeMap<Option<Bytes>, Stored> {
        records.iter().map(|record| (record.key.clone(), record.clone())).collect()
    };
    assert_eq!(by_key(&found), by_key(latest));
    found.len() - latest.len()
}

#[track_caller]
fn await_offsets(connection: &mut Connection, topic: &Topic, wanted: &[i64]) {
    eventually_ok(&format!("offsets {wanted:?} are left"), || {
        let found: Vec<_> = connection.fetch_all(topic, 0).iter().map(|it| it.offset).collect();
        if found == wanted { Ok(()) } else { Err(found) }
    });
}

fn files(broker: &Broker, topic: &Topic, suffixes: &[&str]) -> Vec<PathBuf> {
    let entries = broker.data_dir().join(format!("{}-0", topic.name)).read_dir().unwrap();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| suffixes.iter().any(|suffix| path.to_str().unwrap().ends_with(suffix)));
    paths.sort();
    paths
}

/// Fills a topic before any of it may be cleaned.
fn dirty_topic(broker: &Broker, name: &str, batches: usize, keys: u16) -> (Topic, Vec<Stored>) {
    let mut connection = broker.connect();
    let topic = connection.create_topic(name, 1, &[SMALL_SEGMENTS, ANY_RATIO, AT_ONCE]);
    let latest = fill(&mut connection, &topic, batches, keys);
    connection.set_config(&topic, COMPACT.0, COMPACT.1);
    (topic, latest)
}

fn await_copy(broker: &Broker, topic: &Topic) {
    eventually("a segment is being copied", || !files(broker, topic, &[".cleaned"]).is_empty());
}

#[test]
fn the_last_value_of_each_key_stays_at_its_offset() {
    for shards in SHARD_COUNTS {
        // The table holds 40 of the 100 keys.
        let mut broker =
            broker().shards(shards).set("log.cleaner.dedupe.buffer.size", 1024).start();
        let mut connection = broker.connect();
        let topic = connection.create_topic("t", 1, &[COMPACT, SMALL_SEGMENTS, AT_ONCE]);
        let latest = fill(&mut connection, &topic, 60, 100);
        await_only(&mut connection, &topic, &latest);

        broker.terminate();
        broker.restart();
        assert_eq!(broker.connect().fetch_all(&topic, 0), latest);
    }
}

#[test]
fn a_fetch_in_a_gap_reads_on_to_the_next_record() {
    let broker = broker().start();
    let (topic, latest) = dirty_topic(&broker, "t", 60, 8);
    let mut connection = broker.connect();
    await_only(&mut connection, &topic, &latest);
    let (start, end) = connection.offsets(&topic, 0);
    assert_eq!((start, end), (0, 300));
    for offset in start..end {
        let batches = connection.fetch(&topic, 0, offset).unwrap();
        let next = latest.iter().find(|record| record.offset >= offset).unwrap();
        let first = batches[0].header;
        assert!(first.last_offset().0 >= offset && first.base_offset.0 <= next.offset, "{offset}");
    }
    assert_eq!(connection.list_offset(&topic, 0, 0), Ok(latest[0].offset));
}

#[test]
fn a_tombstone_stays_for_its_retention_and_then_leaves_a_quiet_log() {
    const RETENTION_MS: i64 = 1500;
    let mut broker = broker().start();
    let mut connection = broker.connect();
    let retention = ("delete.retention.ms", &*RETENTION_MS.to_string());
    let topic = connection.create_topic("t", 1, &[COMPACT, AT_ONCE, retention]);
    let written_ms = now_ms();
    connection.produce(&topic, 0, &letters("abA", written_ms - HOUR_MS));
    let horizon_ms = eventually_ok("the tombstone has a horizon", || {
        connection.fetch_batches(&topic, 0)[0].header.delete_horizon().ok_or("none yet")
    });
    assert!(horizon_ms >= written_ms + RETENTION_MS);

    broker.terminate();
    broker.restart();
    await_offsets(&mut broker.connect(), &topic, &[1]);
    assert!(now_ms() >= horizon_ms);
}

#[test]
fn records_within_the_minimum_lag_are_left_alone() {
    let broker = broker().start();
    let mut connection = broker.connect();
    let lag = ("min.compaction.lag.ms", &*HOUR_MS.to_string());
    let topic = connection.create_topic("t", 1, &[COMPACT, ANY_RATIO, lag, ("segment.ms", "1")]);
    // Each of these starts a segment.
    for age_ms in [2 * HOUR_MS, HOUR_MS / 2, 0] {
        connection.produce(&topic, 0, &letters("aa", now_ms() - age_ms));
    }
    await_offsets(&mut connection, &topic, &[1, 2, 3, 4, 5]);
    connection.set_config(&topic, "min.compaction.lag.ms", "0");
    await_offsets(&mut connection, &topic, &[3, 4, 5]);
}

#[test]
fn the_maximum_lag_cleans_a_quiet_log_whatever_its_dirty_ratio() {
    const LAG_MS: i64 = 500;
    let broker = broker().start();
    let mut connection = broker.connect();
    let lag = ("max.compaction.lag.ms", &*LAG_MS.to_string());
    let topic =
        connection.create_topic("t", 1, &[COMPACT, lag, ("min.cleanable.dirty.ratio", "1")]);
    let written_ms = now_ms();
    connection.produce(&topic, 0, &letters("aba", written_ms));
    await_offsets(&mut connection, &topic, &[1, 2]);
    assert!(now_ms() >= written_ms + LAG_MS);
}

#[test]
fn with_both_policies_even_last_values_expire() {
    let broker = broker().start();
    let mut connection = broker.connect();
    let retention = ("retention.ms", &*(3 * HOUR_MS).to_string());
    let policy = ("cleanup.policy", "compact,delete");
    let topic = connection.create_topic("t", 1, &[policy, AT_ONCE, retention]);
    connection.produce(&topic, 0, &letters("aba", now_ms() - 2 * HOUR_MS));
    await_offsets(&mut connection, &topic, &[1, 2]);

    connection.set_config(&topic, "retention.ms", &HOUR_MS.to_string());
    eventually("the cleaned segment is gone", || connection.offsets(&topic, 0) == (3, 3));
    connection.produce(&topic, 0, &letters("cc", now_ms()));
    await_offsets(&mut connection, &topic, &[4]);
}

#[test]
fn kcat_reaches_the_end_of_a_log_that_ends_in_an_empty_batch() {
    let broker = broker().start();
    let mut connection = broker.connect();
    let topic = connection.create_topic("t", 1, &[COMPACT, AT_ONCE, ("delete.retention.ms", "0")]);
    let first = idempotent(letters("a", now_ms()), connection.producer_id(), 0, 0);
    for batch in [&first, &letters("abc", now_ms()), &letters("B", now_ms())] {
        connection.produce(&topic, 0, batch);
    }
    await_offsets(&mut connection, &topic, &[1, 3]);
    let batches = connection.fetch_batches(&topic, 0);
    assert_eq!(batches.iter().map(|it| it.header.record_count).collect::<Vec<_>>(), [0, 2, 0]);
    assert_eq!(connection.produce(&topic, 0, &first), 0, "a retry is still recognised");

    let mut kcat = Command::new("kcat");
    kcat.args(["-C", "-b", &broker.address().to_string(), "-t", &topic.name]);
    assert_eq!(run(kcat.args(["-o", "beginning", "-e", "-f", "%k%o "])), "a1 c3 ");
}

#[test]
fn kill_9_during_cleaning_loses_nothing() {
    let mut broker = broker().set(THROTTLE, "64KiB").start();
    let (topic, latest) = dirty_topic(&broker, "t", 150, 200);
    for _ in 0..3 {
        await_copy(&broker, &topic);
        broker.kill();
        broker.restart();
        assert_holds(&mut broker.connect(), &topic, &latest);
    }
    await_only(&mut broker.connect(), &topic, &latest);
    eventually("nothing is left over", || {
        files(&broker, &topic, &[".cleaned", ".swap"]).is_empty()
    });
}

#[test]
fn deleting_a_topic_or_stopping_the_broker_ends_a_pass_of_hours() {
    let mut broker = broker().shards(1).set(THROTTLE, 1).start();
    let mut connection = broker.connect();
    for name in ["deleted", "stopped"] {
        let (topic, _) = dirty_topic(&broker, name, 30, 8);
        let started = format!("compacting {name}-0");
        eventually("the pass has started", || broker.log().contains(&started));
        if name == "deleted" {
            connection.delete_topic(&topic);
            eventually("its directory is gone", || !broker.data_dir().join("deleted-0").exists());
        }
    }
    broker.terminate();
}

#[test]
fn damage_stops_the_cleaning_of_its_log_alone() {
    let broker = broker().shards(1).start();
    let mut connection = broker.connect();
    let damaged = connection.create_topic("damaged", 1, &[AT_ONCE]);
    connection.produce(&damaged, 0, &letters("aa", now_ms()));
    let segment = files(&broker, &damaged, &[".log"]).remove(0);
    let mut bytes = std::fs::read(&segment).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    std::fs::write(&segment, &bytes).unwrap();
    connection.set_config(&damaged, COMPACT.0, COMPACT.1);
    let report = format!("{} is damaged at position 0", segment.display());
    eventually("the damage is reported", || broker.log().contains(&report));

    let (healthy, latest) = dirty_topic(&broker, "healthy", 5, 2);
    await_only(&mut connection, &healthy, &latest);
    assert_eq!(connection.produce(&damaged, 0, &letters("a", now_ms())), 2);
    assert_eq!(broker.log().matches("is not compacted again").count(), 1);
    assert_eq!(std::fs::read(&segment).unwrap(), bytes);
}

#[test]
fn kafka_verifies_cleaned_segments() {
    let mut broker = broker().set("log.index.interval.bytes", 256).start();
    let mut connection = broker.connect();
    let topic = connection.create_topic("t", 1, &[SMALL_SEGMENTS, AT_ONCE]);
    let emptied = idempotent(letters("a", now_ms()), connection.producer_id(), 0, 0);
    connection.produce(&topic, 0, &emptied);
    connection.produce(&topic, 0, &letters("A", now_ms()));
    let records = fill(&mut connection, &topic, 60, 100).len() + 1;
    connection.set_config(&topic, COMPACT.0, COMPACT.1);
    eventually("the log is clean", || connection.fetch_all(&topic, 0).len() == records);
    let batches = connection.fetch_batches(&topic, 0).len();
    broker.terminate();

    // The tool takes the empty indexes of the active segment for one entry of zeros.
    let mut paths = files(&broker, &topic, &[".log", "index", ".snapshot"]);
    paths.retain(|path| path.metadata().unwrap().len() > 0);
    let list = paths.iter().map(|path| path.to_str().unwrap()).collect::<Vec<_>>().join(",");
    let tool = kafka_script(["dump-log", "--deep-iteration", "--files", &list]);
    // It complains on standard error, and succeeds all the same.
    let mut command = Command::new("sh");
    command.args(["-c", r#""$@" 2>&1"#, "sh"]).arg(tool.get_program()).args(tool.get_args());
    let dump = run(&mut command);

    assert_eq!(dump.matches("isvalid: true").count(), batches, "{dump}");
    assert_eq!(dump.matches("\n| offset: ").count(), records, "{dump}");
    assert_eq!(dump.matches("deleteHorizonMs: OptionalLong[").count(), 1, "{dump}");
    for complaint in ["mismatch", "out of order", "not found", "invalid bytes", "exception"] {
        assert!(!dump.to_lowercase().contains(complaint), "{dump}");
    }
}
