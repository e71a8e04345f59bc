use std::fs;

use spliceway_protocol::batch::{BatchBuilder, BatchHeader, Codec, Marker};
use spliceway_protocol::{LeaderEpoch, Producer, ProducerId};

use super::*;
use crate::faults::damage::flip_bits;

const KEPT: Cleanup = Cleanup { expires: false, compacts: false };
const EXPIRING: Cleanup = Cleanup { expires: true, compacts: false };
const COMPACTED: Cleanup = Cleanup { expires: false, compacts: true };

/// A word for each offset: `k=v`, the tombstone `k=`, `*k=v` in a transaction, `commit` or
/// `abort`. `.` is a gap, and `_` is before the start.
fn replica(node: i32, log: &str) -> Replica {
    let producer = Producer { id: ProducerId(7), epoch: 0 };
    let batch = |word: &str| {
        let Some((key, value)) = word.split_once('=') else {
            let marker = Marker { committed: word == "commit", coordinator_epoch: 0 };
            return marker.to_batch(producer, 0);
        };
        let (header, key) = match key.strip_prefix('*') {
            Some(key) => (BatchHeader::transactional(producer, 0), key),
            None => (BatchHeader::default(), key),
        };
        let mut builder = BatchBuilder::new(header);
        builder.add(0, Some(key.as_bytes()), Some(value.as_bytes()).filter(|it| !it.is_empty()));
        builder.finish(Codec::None)
    };
    let words = (0..).zip(log.split(' ')).filter(|(_, word)| ![".", "_"].contains(word));
    let batches = words.map(|(offset, word)| {
        let mut batch = batch(word);
        batch.header.base_offset = Offset(offset);
        batch
    });
    Replica { node, start: Offset(log.matches('_').count() as i64), batches: batches.collect() }
}

/// The first four offsets are committed. The order of the replicas must not matter.
fn verdict(cleanup: Cleanup, one: &str, other: &str) -> Result<u64, String> {
    let mut replicas = [replica(1, one), replica(2, other)];
    let verdict = compare(&replicas, Offset(4), cleanup);
    replicas.reverse();
    assert_eq!(compare(&replicas, Offset(4), cleanup).is_ok(), verdict.is_ok());
    verdict.map_err(|error| error.to_string())
}

#[test]
fn what_retention_compaction_and_uncommitted_tails_leave_is_no_difference() {
    for (cleanup, one, other) in [
        (KEPT, "a=1 b=1 c=1 d=1", "a=1 b=1 c=1 d=1"),
        (KEPT, "a=1 b=1 c=1 d=1 e=1", "a=1 b=1 c=1 d=1 e=2 f=2"),
        (EXPIRING, "a=1 b=1 c=1 d=1", "_ _ c=1 d=1"),
        (EXPIRING, "a=1 b=1 c=1 d=1", "_ _ _ _"),
        (COMPACTED, "a=1 . a=2 b=2", ". b=1 a=2 b=2"),
        (COMPACTED, "a=1 b=1 c=1 d=1", ". b=1 c=1 d=1 a=2"),
        (COMPACTED, "a=1 a= c=1 d=1", ". . c=1 d=1"),
        (COMPACTED, "*a=1 abort c=1 d=1", ". . c=1 d=1"),
        (COMPACTED, "a=1 *a=2 commit d=1", ". *a=2 commit d=1"),
        (COMPACTED, "*a=1 commit a=2 d=1", ". . a=2 d=1"),
    ] {
        assert_eq!(verdict(cleanup, one, other), Ok(4), "{one} | {other}");
    }
}

#[test]
fn planted_differences_are_found() {
    for (cleanup, one, other, complaint) in [
        (KEPT, "a=1 b=1 c=1 d=1", "a=1 b=2 c=1 d=1", "base_offset: Offset(1)"),
        (KEPT, "a=1 b=1 c=1 d=1", "a=1 . c=1 d=1", "node 2 has offset 2 where 1 is due"),
        (KEPT, "a=1 b=1 c=1 d=1", "a=1 b=1 c=1", "node 2 ends at 3"),
        (KEPT, "a=1 b=1 c=1 d=1", "_ b=1 c=1 d=1", "node 2 starts at 1"),
        (KEPT, "*a=1 commit c=1 d=1", "*a=1 abort c=1 d=1", "base_offset: Offset(1)"),
        (EXPIRING, "a=1 b=1 c=1 d=1", "_ _ c=1 d=2", "base_offset: Offset(3)"),
        (COMPACTED, "a=1 b=1 a=2 d=1", "a=9 b=1 a=2 d=1", "at offset 0"),
        (COMPACTED, "a=1 b=1 c=1 d=1", "a=1 . c=1 d=1", "node 2 lacks"),
        (COMPACTED, "a=1 a=2 c=1 d=1", "a=1 . c=1 d=1", "node 2 lacks"),
        (COMPACTED, "a=1 a= c=1 d=1", "a=1 . c=1 d=1", "node 2 lacks"),
        (COMPACTED, "a=1 *a=2 abort d=1", ". *a=2 abort d=1", "node 2 lacks"),
        (COMPACTED, "a=1 *a=2 c=1 d=1", ". *a=2 c=1 d=1", "node 2 lacks"),
        (COMPACTED, "*a=1 abort c=1 d=1", "*a=1 . c=1 d=1", "node 2 lacks"),
        (COMPACTED, "*a=1 commit c=1 d=1", "*a=1 abort c=1 d=1", "at offset 1"),
    ] {
        let found = verdict(cleanup, one, other).expect_err(other);
        assert!(found.contains(complaint), "{one} | {other}: {found}");
    }
}

#[test]
fn the_same_record_from_another_leader_is_a_difference() {
    let mut replicas = [replica(1, "a=1"), replica(2, "a=1")];
    replicas[1].batches[0].header.leader_epoch = Some(LeaderEpoch(3));
    assert!(compare(&replicas, Offset(1), KEPT).is_err());
}

#[test]
fn files_are_read_up_to_a_write_in_progress_and_any_flip_in_them_is_seen() {
    let data_dir = tempfile::tempdir().unwrap();
    let (dir, batches) = (data_dir.path().join("events-0"), replica(1, "_ a=1 b=1 c=1").batches);
    fs::create_dir(&dir).unwrap();
    assert_eq!(flip_bits(data_dir.path(), 0).unwrap(), None);
    let bytes: Vec<_> = batches.iter().map(Batch::to_bytes).collect();
    for seed in 0..100 {
        fs::write(dir.join("00000000000000000001.log"), bytes[..2].concat()).unwrap();
        let active = [&bytes[2][..], &bytes[0][..30]].concat();
        fs::write(dir.join("00000000000000000003.log"), active).unwrap();
        let read = Replica::read(1, &dir).unwrap();
        assert_eq!((read.start, &read.batches), (Offset(1), &batches));
        let place = flip_bits(data_dir.path(), seed).unwrap().unwrap();
        let complaint = Replica::read(1, &dir).err().expect(&place).to_string();
        assert!(complaint.contains("is damaged"), "{complaint}");
    }
}
