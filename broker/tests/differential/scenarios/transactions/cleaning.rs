//! Compaction of transactions. Segments roll by their timestamps, which here are the broker's.

use spliceway_protocol::batch::Codec;

use super::super::keyed;
use super::*;
use crate::harness::now_ms;

scenarios![aborted_records, open_transactions, spent_markers];

const SEGMENT_MS: i64 = 600_000;

fn prepare(s: &mut Session<'_>, delete_retention_ms: &str) -> Topic {
    await_coordinator(s);
    let configs = [
        ("segment.ms", &*SEGMENT_MS.to_string()),
        ("min.cleanable.dirty.ratio", "0"),
        ("delete.retention.ms", delete_retention_ms),
        ("message.timestamp.after.max.ms", "86400000"),
    ];
    s.topic("t", 1, &configs)
}

/// Markers fall into whichever segment is active, as none starts before the present.
fn value(segment: i64, key: &str) -> Batch {
    keyed(now_ms() + segment * 2 * SEGMENT_MS, &[(Some(key), Some("value"))], Codec::None)
}

/// Rolls the log, and waits for a round of compaction over all that came before.
fn compact(s: &mut Session<'_>, topic: &Topic, segment: i64) {
    let (_, doomed) = s.connection.offsets(topic, 0);
    s.fill(topic, 0, [value(segment, "x"), value(segment, "x"), value(segment + 1, "y")]);
    s.connection.set_config(topic, "cleanup.policy", "compact");
    await_gone(s, topic, doomed);
}

fn await_gone(s: &mut Session<'_>, topic: &Topic, offset: i64) {
    eventually("compaction has run", || {
        s.connection.fetch_all(topic, 0).iter().all(|record| record.offset != offset)
    });
}

fn note_batches(s: &mut Session<'_>, step: &str, topic: &Topic) {
    let batches = s.connection.fetch_batches(topic, 0);
    s.note(step, outlines(s, &batches));
}

fn aborted_records(s: &mut Session<'_>) {
    let topic = prepare(s, "3600000");
    let [mut p, mut q] = ["p", "q"].map(|name| started(s, name, Generation::Explicit));
    for (keys, committed) in [(["a", "b"], COMMIT), (["a", "c"], ABORT), (["b", "d"], COMMIT)] {
        for key in keys {
            p.write(&mut s.connection, &topic, 0, value(0, key));
        }
        p.finish(&mut s.connection, committed);
    }
    q.write(&mut s.connection, &topic, 0, value(0, "d"));
    q.finish(&mut s.connection, ABORT);
    compact(s, &topic, 0);
    note_batches(s, "an aborted record supersedes nothing", &topic);
    note_read(s, "read committed", &committed_fetch(&topic, &[(0, 0)]));
}

fn open_transactions(s: &mut Session<'_>) {
    let topic = prepare(s, "3600000");
    let mut p = started(s, "p", Generation::Implicit);
    s.fill(&topic, 0, [value(0, "a"), value(0, "a")]);
    p.write(&mut s.connection, &topic, 0, value(1, "a"));
    s.fill(&topic, 0, [value(1, "b"), value(1, "b"), value(2, "c")]);
    s.connection.set_config(&topic, "cleanup.policy", "compact");
    await_gone(s, &topic, 0);
    note_batches(s, "it stops at the open transaction", &topic);
    p.finish(&mut s.connection, COMMIT);
    s.fill(&topic, 0, [value(3, "d")]);
    await_gone(s, &topic, 3);
    note_batches(s, "and goes on after it", &topic);
}

/// A marker outlives its records by a round, and a producer's last stays as an empty batch.
fn spent_markers(s: &mut Session<'_>) {
    let topic = prepare(s, "0");
    let mut p = started(s, "p", Generation::Implicit);
    for (key, committed) in [("a", ABORT), ("b", COMMIT), ("b", COMMIT), ("c", ABORT)] {
        p.write(&mut s.connection, &topic, 0, value(0, key));
        p.finish(&mut s.connection, committed);
    }
    for segment in 0..4 {
        compact(s, &topic, segment);
    }
    note_batches(s, "after several rounds", &topic);
    note_read(s, "read committed", &committed_fetch(&topic, &[(0, 0)]));
}
