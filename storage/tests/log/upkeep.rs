//! When a log rolls, syncs and deletes.

use spliceway_protocol::Offset;
use spliceway_protocol::batch::NO_TIMESTAMP;
use spliceway_storage::disk::Patience;
use spliceway_storage::{AppendError, Expiry, LogConfig, Read, StorageError};

use crate::fixtures::*;
use crate::support::{Owner, batch};

fn bases_after(config: LogConfig, batches: i64) -> Vec<i64> {
    let mut owner = Owner::new(config);
    fill_to(&mut owner, batches);
    owner.segment_bases().iter().map(|base| base.0).collect()
}

#[test]
fn a_segment_ends_at_its_size_its_age_or_a_full_index() {
    let default = LogConfig::default;
    assert_eq!(bases_after(LogConfig { segment_bytes: 499, ..default() }, 9), [0, 4, 8]);
    assert_eq!(bases_after(LogConfig { segment_ms: 20, ..default() }, 9), [0, 3, 6]);
    let two_entries = LogConfig { segment_index_bytes: 36, index_interval_bytes: 150, ..default() };
    assert_eq!(bases_after(two_entries, 11), [0, 5, 10]);
}

#[test]
fn a_batch_larger_than_a_segment_is_refused() {
    let mut owner = Owner::new(LogConfig { segment_bytes: 99, ..LogConfig::default() });
    let refusal = AppendError::LargerThanSegment { size: BATCH_BYTES, limit: 99 };
    assert_eq!(owner.append_all([numbered(0)]).unwrap(), [Err(refusal)]);
}

#[test]
fn records_without_timestamps_age_by_the_clock() {
    let config = LogConfig { segment_ms: 100, retention_ms: Some(150), ..LogConfig::default() };
    let mut owner = Owner::new(config);
    for _ in 0..2 {
        owner.append(batch(NO_TIMESTAMP, "key", None)).unwrap();
        owner.advance(101);
    }
    owner.reopen().and_then(|()| owner.retain()).unwrap();
    assert_eq!(owner.segment_bases(), [Offset(1)]);
}

#[test]
fn retention_spares_what_is_not_committed() {
    let mut owner = filled();
    let expiry = [19, 20, FILLED_END].map(|committed| owner.log.expiry(Offset(committed), 1 << 40));
    assert_eq!(expiry, [Expiry::Nothing, Expiry::Segments, Expiry::Everything]);
    owner.log.remove_expired(Offset(59), 1 << 40).unwrap().run().unwrap();
    assert_eq!(owner.log.start(), Offset(40));
}

#[test]
fn retention_does_not_disturb_a_read_in_flight() {
    let mut owner = filled();
    let region = owner.locate(Offset(0)).unwrap().unwrap();
    let expected = contents(&owner, ".log").remove(0);
    let Read::Lookup(late) = owner.log.read(Offset(25), owner.log.end()) else { panic!() };
    owner.advance(1 << 40);
    owner.retain().unwrap();

    let mut bytes = vec![0; region.len];
    region.file.read_at(&mut bytes, region.position, Patience::Wait).unwrap();
    assert_eq!(bytes, expected);
    assert!(matches!(late.run(Patience::Wait), Err(StorageError::Retired)));
    assert!(matches!(owner.log.read(Offset(25), owner.log.end()), Read::OutOfRange));
}

#[test]
fn a_read_stops_at_its_limit() {
    let mut owner = filled();
    let limit = owner.log.end();
    fill_to(&mut owner, 90);
    let extent = |offset| match owner.log.read(Offset(offset), limit) {
        Read::Lookup(lookup) => {
            lookup.run(Patience::Wait).ok().map(|it| (it.len, it.reaches_limit))
        }
        _ => None,
    };
    assert_eq!([58, 67, 70, 85].map(extent), [Some((200, false)), Some((300, true)), None, None]);
}

#[test]
fn a_sync_is_due_by_count_or_by_time() {
    let config = LogConfig { flush_messages: Some(3), flush_ms: Some(50), ..LogConfig::default() };
    let mut owner = Owner::new(config);
    let due = |owner: &Owner| (owner.log.needs_data_sync(), owner.log.data_sync_deadline_ms());
    fill_to(&mut owner, 2);
    assert_eq!(due(&owner), (false, Some(50)));
    let slow_flush = owner.log.begin_full_flush(owner.now_ms);
    owner.advance(10);
    fill_to(&mut owner, 3);
    assert_eq!(due(&owner), (true, Some(50)));
    owner.sync_data().and_then(|()| owner.run_flush(slow_flush)).unwrap();
    assert_eq!(due(&owner), (false, None));
}

#[test]
fn snapshots_remain_only_at_the_end_and_at_segments() {
    let mut owner = filled();
    for end in 71..75 {
        fill_to(&mut owner, end);
        owner.flush().unwrap();
    }
    let expected = [20, 40, 60, 74].map(|at| Owner::path(&format!("{at:020}.snapshot")));
    assert_eq!(owner.files(".snapshot"), expected);
}
