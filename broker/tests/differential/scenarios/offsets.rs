//! ListOffsets, DeleteRecords and OffsetForLeaderEpoch.

use spliceway_protocol::ApiKey;
use spliceway_protocol::batch::{Codec, NO_TIMESTAMP};
use spliceway_protocol::messages::ListOffsetsPartition;

use super::{batch, time, timed, unknown_topic, with};
use crate::harness::Topic;
use crate::harness::requests::{delete_records, epoch_end, list_offsets};
use crate::session::Session;

scenarios![every_version, lookups, odd_timestamps, odd_lookups, deletion, epoch_ends];

/// Records every special lookup, and one for each of these times.
pub fn look_up(s: &mut Session<'_>, state: &str, topic: &Topic, times: &[i64]) {
    for special in ListOffsetsPartition::EARLIEST_PENDING_UPLOAD..=0 {
        s.ask(format!("{state}, lookup {special}"), &list_offsets(topic, &[(0, special)]));
    }
    for &ms in times {
        s.ask(format!("{state}, at {ms}"), &list_offsets(topic, &[(0, time(ms))]));
    }
}

fn every_version(s: &mut Session<'_>) {
    let topic = s.topic("t", 2, &[]);
    s.fill(&topic, 0, [timed([10, 20, 30].map(time), Codec::None)]);
    let specials = (-7..0).map(|special| (special.to_string(), special));
    for (name, timestamp) in specials.chain([("a time".into(), time(15))]) {
        let mut request = list_offsets(&topic, &[0, 1, 2].map(|partition| (partition, timestamp)));
        request.topics.extend(list_offsets(&unknown_topic(), &[(0, timestamp)]).topics);
        s.ask_at_every_version(&format!("lookup {name}"), &request);
    }
}

fn lookups(s: &mut Session<'_>) {
    // A new segment starts with the third batch, and every batch gets an index entry.
    let configs = [("segment.ms", "35"), ("index.interval.bytes", "1")];
    let batches: [&[i64]; 5] = [&[10, 20, 30], &[25, 40, 40], &[70, 50], &[5], &[60, 70]];
    let times = [5, 10, 15, 25, 30, 31, 40, 41, 55, 65, 70, 71];
    for codec in [Codec::None, Codec::Lz4] {
        let topic = s.topic(codec.name(), 1, &configs);
        look_up(s, &format!("{codec}, empty"), &topic, &[0]);
        s.fill(&topic, 0, batches.map(|times| timed(times.iter().copied().map(time), codec)));
        for start in [0, 1, 5, 11] {
            s.connection.ask(&delete_records(&topic, 0, start));
            look_up(s, &format!("{codec}, from {start}"), &topic, &times);
        }
    }
}

fn odd_timestamps(s: &mut Session<'_>) {
    let untimed = s.topic("untimed", 1, &[]);
    s.fill(&untimed, 0, [timed([NO_TIMESTAMP; 2], Codec::None)]);
    look_up(s, "no timestamps", &untimed, &[0]);
    let stamped = s.topic("stamped", 1, &[("message.timestamp.type", "LogAppendTime")]);
    s.fill(&stamped, 0, [batch(3)]);
    look_up(s, "the broker's timestamps", &stamped, &[1]);
}

fn odd_lookups(s: &mut Session<'_>) {
    let topic = s.topic("t", 1, &[]);
    s.fill(&topic, 0, [batch(3)]);
    let latest = || list_offsets(&topic, &[(0, ListOffsetsPartition::LATEST)]);
    s.ask("a partition twice", &list_offsets(&topic, &[(0, -1), (0, -2)]));
    s.ask("no partitions", &list_offsets(&topic, &[]));
    s.ask("a negative partition", &list_offsets(&topic, &[(-1, -1)]));
    s.ask("the end of time", &list_offsets(&topic, &[(0, i64::MAX)]));
    s.ask("committed", &with(latest(), |r| r.isolation_level = 1));
    s.ask("an unknown isolation level", &with(latest(), |r| r.isolation_level = 2));
    for replica in [-2, 2] {
        s.ask(format!("as replica {replica}"), &with(latest(), |r| r.replica_id = replica));
    }
    for epoch in [-2, 0, 1] {
        let request = with(latest(), |r| r.topics[0].partitions[0].current_leader_epoch = epoch);
        s.ask(format!("the leader's epoch is {epoch}"), &request);
    }
}

fn deletion(s: &mut Session<'_>) {
    let topic = s.topic("t", 2, &[]);
    s.fill(&topic, 0, [batch(5), batch(5)]);
    for version in ApiKey::DeleteRecords.versions() {
        s.ask_at(
            version,
            format!("one more v{version}"),
            &delete_records(&topic, 0, i64::from(version) + 1),
        );
    }
    for offset in [0, 3, 11, -2, 7, -1, 10] {
        s.ask(format!("before {offset}"), &delete_records(&topic, 0, offset));
    }
    s.produce("a write afterwards", &topic, &batch(1));
    s.note_log("the log", &topic);
    for (partition, offset) in [(1, 0), (1, -1), (1, 1), (2, 0), (-1, 0)] {
        s.ask(
            format!("partition {partition} before {offset}"),
            &delete_records(&topic, partition, offset),
        );
    }
    s.ask("an unknown topic", &delete_records(&unknown_topic(), 0, 0));
    s.ask("no topics", &with(delete_records(&topic, 0, 0), |r| r.topics.clear()));
    for (name, policy) in [("compact", "compact"), ("both", "compact,delete"), ("neither", "")] {
        let topic = s.topic(name, 1, &[("cleanup.policy", policy)]);
        s.fill(&topic, 0, [batch(2)]);
        s.ask(format!("with the policy {policy:?}"), &delete_records(&topic, 0, 1));
    }
}

fn epoch_ends(s: &mut Session<'_>) {
    let topic = s.topic("t", 2, &[]);
    s.fill(&topic, 0, [batch(5)]);
    s.ask_at_every_version("the current epoch", &epoch_end(&topic, 0, 0));
    for (partition, epoch) in [(0, -2), (0, -1), (0, 1), (1, 0), (2, 0)] {
        s.ask(
            format!("epoch {epoch} of partition {partition}"),
            &epoch_end(&topic, partition, epoch),
        );
    }
    s.ask("an unknown topic", &epoch_end(&unknown_topic(), 0, 0));
    for epoch in [0, 1] {
        let request = with(epoch_end(&topic, 0, 0), |r| {
            r.topics[0].partitions[0].current_leader_epoch = epoch
        });
        s.ask(format!("the leader's epoch is {epoch}"), &request);
    }
}
