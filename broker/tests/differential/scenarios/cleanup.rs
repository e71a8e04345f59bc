//! Retention and compaction. Segments roll by their records' timestamps, so both brokers cut the
//! same ones, and cleaning is switched on only once the log is written.

use spliceway_protocol::batch::{Batch, Codec};

use super::offsets::look_up;
use super::{HOUR_MS, batch, keyed, time, timed};
use crate::harness::records::idempotent;
use crate::harness::{Topic, eventually, requests};
use crate::session::Session;

scenarios![retention_by_time, retention_by_size, compaction, tombstones];

const SEGMENT_MS: i64 = 1000;
const ROLLING: (&str, &str) = ("segment.ms", "1000");

/// A timestamp that falls into the segment with this number.
fn in_segment(segment: i64) -> i64 {
    time(segment * 2 * SEGMENT_MS)
}

fn await_start(s: &mut Session<'_>, topic: &Topic, start: i64) {
    eventually("retention has run", || s.connection.offsets(topic, 0).0 >= start);
}

fn await_gone(s: &mut Session<'_>, topic: &Topic, offset: i64) {
    eventually("compaction has run", || {
        s.connection.fetch_all(topic, 0).iter().all(|record| record.offset != offset)
    });
}

fn retention_by_time(s: &mut Session<'_>) {
    let topic = s.topic("t", 1, &[ROLLING]);
    let old = idempotent(batch(2), 7, 0, 0);
    s.fill(&topic, 0, [old, timed([time(2 * HOUR_MS)], Codec::None)]);
    s.connection.set_config(&topic, "retention.ms", &(2 * HOUR_MS).to_string());
    await_start(s, &topic, 2);
    s.note_log("the old segment is gone", &topic);
    look_up(s, "the old segment is gone", &topic, &[0]);
    s.ask("a fetch from it", &requests::fetch(&topic, &[(0, 1)]));

    s.connection.set_config(&topic, "retention.ms", "60000");
    await_start(s, &topic, 3);
    s.note_log("the active segment is gone", &topic);
    look_up(s, "the active segment is gone", &topic, &[0]);
    s.produce("a producer whose records are gone", &topic, &idempotent(batch(1), 7, 0, 2));
}

fn retention_by_size(s: &mut Session<'_>) {
    let topic = s.topic("t", 1, &[ROLLING]);
    s.fill(&topic, 0, (0..5).map(|segment| timed([in_segment(segment)], Codec::None)));
    let limit = 2 * batch(1).header.size() + 1;
    s.connection.set_config(&topic, "retention.bytes", &limit.to_string());
    await_start(s, &topic, 2);
    s.note_log("no less than the limit stays", &topic);
}

fn values(segment: i64, keys: &[&str], codec: Codec) -> Batch {
    let value = format!("from segment {segment}");
    let records: Vec<_> = keys.iter().map(|&key| (Some(key), Some(value.as_str()))).collect();
    keyed(in_segment(segment), &records, codec)
}

fn compaction(s: &mut Session<'_>) {
    let topic = s.topic("t", 1, &[ROLLING]);
    let batches = [
        values(0, &["a", "b", "c"], Codec::None),
        values(0, &["a", "d", "a"], Codec::Gzip),
        keyed(in_segment(0), &[(None, Some("no key"))], Codec::None),
        // The last batch of a producer stays, even when it is empty.
        idempotent(values(1, &["a", "c"], Codec::Lz4), 7, 0, 0),
        values(1, &["c"], Codec::None),
        values(2, &["a", "c", "e"], Codec::Zstd),
        // The active segment is not compacted, and supersedes nothing.
        values(3, &["a", "a"], Codec::None),
    ];
    s.fill(&topic, 0, batches);
    s.connection.set_config(&topic, "cleanup.policy", "compact");
    await_gone(s, &topic, 9);
    s.note_log("the log", &topic);
    for offset in 0..=15 {
        let fetched = s.connection.fetch(&topic, 0, offset);
        let first = fetched.map(|batches| batches.first().map(|batch| batch.header.base_offset));
        s.note(format!("the first batch from {offset}"), first);
    }
    look_up(s, "compacted", &topic, &[0, 1, 2 * SEGMENT_MS + 1]);
    s.produce(
        "the emptied batch again",
        &topic,
        &idempotent(values(3, &["a", "c"], Codec::None), 7, 0, 0),
    );
}

fn tombstones(s: &mut Session<'_>) {
    // An hour is less than the tombstone's age, which must not count.
    for (name, retention_ms) in [("kept", "3600000"), ("dropped", "0")] {
        let configs =
            [ROLLING, ("delete.retention.ms", retention_ms), ("min.cleanable.dirty.ratio", "0")];
        let topic = s.topic(name, 1, &configs);
        let tombstone = keyed(in_segment(0), &[(Some("a"), None)], Codec::None);
        let batches = [values(0, &["a", "b"], Codec::None), tombstone];
        s.fill(&topic, 0, batches);
        s.fill(&topic, 0, [values(1, &["c", "c"], Codec::None)]);
        s.connection.set_config(&topic, "cleanup.policy", "compact");
        await_gone(s, &topic, 0);
        // Kafka looks at a tombstone again only when there is more to compact.
        s.fill(&topic, 0, [values(2, &["d"], Codec::None)]);
        await_gone(s, &topic, 3);
        let records = s.connection.fetch_all(&topic, 0);
        s.note(name, records);
    }
}
