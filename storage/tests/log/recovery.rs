//! What a restart repairs.

use spliceway_protocol::{LeaderEpoch, Offset};
use spliceway_storage::disk::Disk;
use spliceway_storage::{AppendError, LogConfig};

use crate::fixtures::*;
use crate::support::{Owner, batch, for_each_seed};

/// A new content for a file, or `None` to delete it.
type Accident = fn(&[u8]) -> Option<Vec<u8>>;

const ACCIDENTS: [Accident; 7] = [
    |_| None,
    |_| Some(Vec::new()),
    |bytes| Some(bytes[..bytes.len() / 2].to_vec()),
    |bytes| Some(bytes[..bytes.len() - 1].to_vec()),
    |bytes| Some(vec![0; bytes.len()]),
    |bytes| Some(bytes.iter().map(|byte| byte ^ 0x5a).collect()),
    |bytes| Some([bytes, &[0; 240]].concat()),
];

/// A restarted [`filled`] log for each accident to the files that end with `suffix`.
fn after_each_accident(suffix: &str) -> impl Iterator<Item = Owner> {
    ACCIDENTS.into_iter().map(move |accident| {
        let mut owner = filled();
        for path in owner.files(suffix) {
            match accident(&owner.disk.content(&path).unwrap()) {
                Some(bytes) => owner.disk.set_content(&path, &bytes),
                None => owner.disk.remove_file(&path).unwrap(),
            }
        }
        owner.reopen().unwrap();
        owner
    })
}

#[test]
fn indexes_are_rebuilt_as_they_were() {
    let expected = contents(&filled(), "index");
    for owner in [".index", ".timeindex", "index"].into_iter().flat_map(after_each_accident) {
        assert_eq!(contents(&owner, "index"), expected);
        assert_serves(&owner, FILLED_END);
    }
}

#[test]
fn snapshots_are_rebuilt() {
    for mut owner in after_each_accident(".snapshot") {
        assert!(owner.log.is_dirty());
        assert!(owner.append(numbered(FILLED_END - 5)).unwrap().duplicate);
        let refusal = owner.append_all([numbered(99)]).unwrap();
        assert_eq!(refusal, [Err(AppendError::OutOfOrder { sent: 99, expected: 70 })]);

        owner.checkpoint().unwrap();
        assert!(!owner.log.is_dirty());
        assert_eq!(contents(&owner, "70.snapshot"), contents(&filled(), "70.snapshot"));
    }
}

#[test]
fn epochs_are_rebuilt() {
    for mut owner in after_each_accident("epoch-checkpoint") {
        assert_eq!(owner.log.epoch_at(Offset(29)), Some(LeaderEpoch(1)));
        assert!(owner.log.epoch_at(Offset(30)) > Some(LeaderEpoch(1)));
        assert!(owner.log.is_dirty());
        owner.checkpoint().unwrap();
        assert_eq!(contents(&owner, "epoch-checkpoint"), [b"0\n2\n1 0\n2 30\n"]);
    }
}

#[test]
fn an_index_that_lies_to_a_lookup_is_passed_over_and_rebuilt() {
    for (suffix, at) in [("20.index", 7), ("20.timeindex", 7)] {
        let mut owner = filled();
        spoil(&owner.disk, &owner.files(suffix)[0], |bytes| bytes[at] ^= 1);
        owner.reopen().unwrap();
        assert_serves(&owner, FILLED_END);
        owner.reopen().unwrap();
        assert_eq!(contents(&owner, "index"), contents(&filled(), "index"));
    }
}

#[test]
fn a_torn_time_index_does_not_hide_the_newest_record() {
    let mut owner = Owner::new(LogConfig { index_interval_bytes: 0, ..LogConfig::default() });
    owner.append_all([10, 20, 90, 15, 15].map(|time| batch(time, "key", None))).unwrap();
    owner.checkpoint().unwrap();
    spoil(&owner.disk, &owner.files(".timeindex")[0], |bytes| bytes.extend([0; 12]));
    owner.reopen().unwrap();
    assert_eq!(owner.find_timestamp(50).unwrap(), Some((90, Offset(2))));
}

#[test]
fn a_torn_tail_is_cut_at_every_length() {
    for torn in 1..BATCH_BYTES {
        let mut owner = filled();
        fill_to(&mut owner, FILLED_END + 2);
        spoil(&owner.disk, &owner.files("60.log")[0], |bytes| bytes.truncate(bytes.len() - torn));
        owner.reopen().unwrap();
        assert_eq!(owner.end(), Offset(FILLED_END + 1));
        assert_eq!(contents(&owner, "60.log")[0].len(), 11 * BATCH_BYTES);
    }
}

#[test]
fn a_gap_past_the_recovery_point_ends_the_log() {
    let mut owner = filled();
    fill_to(&mut owner, 110);
    spoil(&owner.disk, &owner.files("60.log")[0], |bytes| bytes.truncate(15 * BATCH_BYTES));
    owner.reopen().unwrap();
    assert_eq!(owner.segment_bases(), [0, 20, 40, 60].map(Offset));
    assert_serves(&owner, 75);
    assert!(!owner.append(numbered(75)).unwrap().duplicate);
}

#[test]
fn power_loss_keeps_a_prefix_with_all_that_was_synced() {
    for_each_seed(50, |mut rng| {
        let mut owner = Owner::new(small_segments());
        let synced = rng.i64(1..50);
        fill_to(&mut owner, synced);
        owner.sync_data().unwrap();
        fill_to(&mut owner, 70);
        owner.disk.lose_power(&mut rng);
        owner.reopen().unwrap();
        assert_serves(&owner, owner.end().0.max(synced));
    });
}

#[test]
fn producers_outlive_their_records_and_a_kill() {
    let mut owner = filled();
    fill_to(&mut owner, 75);
    owner.advance(1 << 40);
    owner.retain().unwrap();
    owner.reopen().unwrap();
    assert_eq!((owner.log.start(), owner.end()), (Offset(75), Offset(75)));
    assert!(owner.append(numbered(74)).unwrap().duplicate);
    assert_eq!(owner.append(numbered(75)).unwrap().base_offset, Offset(75));
}
