//! Produce requests, and what a topic's settings do to them.

use spliceway_protocol::ApiKey;
use spliceway_protocol::batch::{Codec, NO_TIMESTAMP, TimestampType};

use super::{HOUR_MS, batch, keyed, sized, time, timed, unknown_topic, with};
use crate::harness::requests::{self, produce};
use crate::session::Session;

scenarios![
    every_version,
    acks,
    destinations,
    pipelining,
    codecs,
    sizes,
    timestamps,
    timestamp_bounds,
    compacted_keys,
];

fn every_version(s: &mut Session<'_>) {
    let topic = s.topic("t", 1, &[]);
    s.ask_at_every_version("plain", &produce(&topic, 0, batch(2).to_bytes()));
    s.ask_at_every_version("zstd", &produce(&topic, 0, sized(9, Codec::Zstd).to_bytes()));
    s.ask_at_every_version("unknown", &produce(&unknown_topic(), 0, batch(1).to_bytes()));
    s.note_log("the log", &topic);
}

fn acks(s: &mut Session<'_>) {
    let topic = s.topic("t", 1, &[("min.insync.replicas", "2")]);
    let write =
        |partition, acks| with(produce(&topic, partition, batch(1).to_bytes()), |r| r.acks = acks);
    for acks in [1, -1, 2, -2] {
        s.ask(format!("acks={acks}"), &write(0, acks));
    }
    s.ask("invalid acks to an unknown partition", &write(9, 2));
    s.ask("no timeout", &with(write(0, -1), |r| r.timeout_ms = 0));
    s.send(&write(0, 0));
    s.ask("only the request after acks=0 is answered", &requests::list_offsets(&topic, &[(0, -1)]));
    let failing = s.send(&write(9, 0));
    s.receive("a failed write with acks=0", failing);
}

fn destinations(s: &mut Session<'_>) {
    let (a, b) = (s.topic("a", 3, &[]), s.topic("b", 1, &[]));
    let to = |topic, partition| produce(topic, partition, batch(2).to_bytes());
    let unknown = unknown_topic();
    for version in [12, 13] {
        let mut mixed = to(&a, 0);
        for partition in [1, 2, 3, -1] {
            mixed.topics[0].partitions.extend(to(&a, partition).topics.remove(0).partitions);
        }
        mixed.topics.extend([to(&unknown, 0), to(&b, 0)].into_iter().flat_map(|r| r.topics));
        s.ask_at(version, format!("good and bad together v{version}"), &mixed);
    }
    s.ask("no topics", &with(to(&a, 0), |r| r.topics.clear()));
    s.ask("no partitions", &with(to(&a, 0), |r| r.topics[0].partitions.clear()));
    s.ask("no id", &with(to(&a, 0), |r| r.topics[0].topic_id = Default::default()));
    s.ask_at(12, "an invalid name", &with(to(&a, 0), |r| r.topics[0].name = "not valid".into()));

    let twice = s.topic("twice", 1, &[]);
    let second = produce(&twice, 0, batch(1).to_bytes()).topics.remove(0).partitions;
    s.ask("a partition twice", &with(to(&twice, 0), |r| r.topics[0].partitions.extend(second)));
    s.note_log("after a partition twice", &twice);
}

fn pipelining(s: &mut Session<'_>) {
    let topic = s.topic("t", 4, &[]);
    let slow =
        with(requests::fetch(&topic, &[(0, 0)]), |r| (r.max_wait_ms, r.min_bytes) = (100, 1));
    let slow = s.send(&slow);
    let write = |n| {
        produce(&topic, n % 4, sized(if n % 3 == 0 { 50_000 } else { 1 }, Codec::None).to_bytes())
    };
    let writes: Vec<_> = (0..12).map(|n| s.send(&write(n))).collect();
    let ends = s.send(&requests::list_offsets(&topic, &[(0, -1), (1, -1), (2, -1), (3, -1)]));
    s.receive("a fetch does not see the writes behind it", slow);
    for (n, write) in writes.into_iter().enumerate() {
        s.receive(format!("write {n}"), write);
    }
    s.receive("a lookup sees the writes before it", ends);
}

fn codecs(s: &mut Session<'_>) {
    for kind in ["producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"] {
        let topic = s.topic(kind, 1, &[("compression.type", kind)]);
        for codec in Codec::ALL {
            s.produce(
                format!("{codec} to {kind}"),
                &topic,
                &timed([20, 30 + codec as i64, 10].map(time), codec),
            );
        }
        s.note_log(kind, &topic);
        for version in [9, 10] {
            s.ask_at(
                version,
                format!("{kind} in Fetch v{version}"),
                &requests::fetch(&topic, &[(0, 0)]),
            );
        }
    }
}

fn sizes(s: &mut Session<'_>) {
    let limit = sized(500, Codec::None).header.size().to_string();
    let topic = s.topic("t", 1, &[("max.message.bytes", &limit)]);
    s.produce("at the limit", &topic, &sized(500, Codec::None));
    s.produce("over the limit", &topic, &sized(501, Codec::None));
    s.produce("under the limit once compressed", &topic, &sized(50_000, Codec::Gzip));
    let configs = [("max.message.bytes", limit.as_str()), ("compression.type", "uncompressed")];
    let expanding = s.topic("expanding", 1, &configs);
    s.produce("over the limit once decompressed", &expanding, &sized(501, Codec::Gzip));
    let default = s.topic("default", 1, &[]);
    s.produce("over the default limit", &default, &sized(1 << 20, Codec::None));
    let configs = [("max.message.bytes", "2000000"), ("segment.bytes", "1048576")];
    let small_segments = s.topic("small-segments", 1, &configs);
    s.produce("larger than a segment", &small_segments, &sized(1 << 20, Codec::None));
}

fn timestamps(s: &mut Session<'_>) {
    for kind in ["CreateTime", "LogAppendTime"] {
        let topic = s.topic(kind, 1, &[("message.timestamp.type", kind), ("retention.ms", "-1")]);
        for codec in [Codec::None, Codec::Lz4] {
            let plain = || timed([20, 30, 10].map(time), codec);
            for (step, mut batch) in [
                ("unordered", plain()),
                ("none", timed([NO_TIMESTAMP], codec)),
                ("negative", timed([-5], codec)),
                ("a false maximum", with(plain(), |b| b.header.max_timestamp = time(99))),
                ("no maximum", with(plain(), |b| b.header.max_timestamp = NO_TIMESTAMP)),
                (
                    "stamped",
                    with(plain(), |b| b.header.set_timestamp_type(TimestampType::LogAppendTime)),
                ),
            ] {
                batch.seal();
                s.produce(format!("{step}, {codec}, to {kind}"), &topic, &batch);
            }
        }
        s.note_log(kind, &topic);
    }
}

fn timestamp_bounds(s: &mut Session<'_>) {
    let (past, near, future) = (time(0), time(3 * HOUR_MS - 60_000), time(9 * HOUR_MS));
    let bound = ("message.timestamp.before.max.ms", "3600000");
    for kind in ["CreateTime", "LogAppendTime"] {
        let topic = s.topic(kind, 1, &[bound, ("message.timestamp.type", kind)]);
        for (step, timestamps) in [
            ("within bounds", vec![near]),
            ("too old", vec![past]),
            ("too new", vec![future]),
            ("the extremes", vec![i64::MAX, 0]),
            ("without a timestamp", vec![NO_TIMESTAMP]),
            ("some out of bounds", vec![near, past, near, future]),
        ] {
            for codec in [Codec::None, Codec::Gzip] {
                s.produce(
                    format!("{step}, {codec}, to {kind}"),
                    &topic,
                    &timed(timestamps.clone(), codec),
                );
            }
        }
    }
}

fn compacted_keys(s: &mut Session<'_>) {
    let topic = s.topic("t", 1, &[("cleanup.policy", "compact")]);
    let (good, bad) = ((Some("k"), None), (None, Some("v")));
    for codec in [Codec::None, Codec::Snappy] {
        s.produce(
            format!("an empty key, {codec}"),
            &topic,
            &keyed(time(0), &[(Some(""), None)], codec),
        );
        let mixed = produce(&topic, 0, keyed(time(0), &[good, bad, good, bad], codec).to_bytes());
        for version in ApiKey::Produce.versions() {
            s.ask_at(version, format!("missing keys, {codec} v{version}"), &mixed);
        }
    }
    s.produce("no key and too new", &topic, &keyed(time(9 * HOUR_MS), &[bad, good], Codec::None));
    s.note_log("the log", &topic);
}
