//! What `verify` calls damage, and what it explains.

use std::path::PathBuf;

use spliceway_protocol::Offset;
use spliceway_protocol::batch::Batch;
use spliceway_storage::inspect::{self, Totals};

use crate::fixtures::*;
use crate::support::{DATA_DIR, Owner};

/// The file, position and gravity of each finding in the data directory.
fn places(owner: &Owner) -> Vec<(PathBuf, usize, bool)> {
    let found = findings(&owner.disk, DATA_DIR).into_iter();
    found.map(|it| (it.path, it.position as usize, it.is_damage)).collect()
}

#[test]
fn a_sound_log_is_read_whole_and_left_alone() {
    let owner = filled();
    let operations = owner.disk.operations();
    let totals = inspect::verify(&shared(&owner.disk), DATA_DIR.as_ref(), |it| panic!("{it:?}"));
    assert_eq!(totals.unwrap(), Totals { segments: 4, batches: 70, records: 70, snapshots: 4 });
    assert_eq!(owner.disk.operations(), operations);
}

#[test]
fn each_fault_is_named_by_file_and_position() {
    type Fault = fn(&mut Vec<u8>);
    let faults: [(&str, Fault, &[usize]); 11] = [
        ("20.log", |bytes| (bytes[480], bytes[1999]) = (0, 1), &[400, 1900]),
        ("20.log", |bytes| bytes[407] = 3, &[400]),
        ("60.log", |bytes| bytes.truncate(950), &[900]),
        ("20.index", |bytes| bytes[15] ^= 1, &[8]),
        ("20.index", |bytes| bytes[11] -= 1, &[8]),
        ("20.index", |bytes| bytes.extend([0, 0, 0, 99, 0, 0, 99, 0]), &[48]),
        ("20.index", |bytes| bytes.truncate(20), &[16]),
        ("20.timeindex", |bytes| bytes[19] ^= 1, &[12]),
        ("20.timeindex", |bytes| bytes.truncate(24), &[24]),
        ("40.snapshot", |bytes| bytes[20] ^= 1, &[0]),
        ("epoch-checkpoint", |bytes| bytes[4] = b'x', &[4]),
    ];
    for (suffix, fault, positions) in faults {
        let owner = filled();
        let path = owner.files(suffix).remove(0);
        spoil(&owner.disk, &path, fault);
        let expected: Vec<_> = positions.iter().map(|&at| (path.clone(), at, true)).collect();
        assert_eq!(places(&owner), expected);
    }
}

#[test]
fn a_batch_with_a_right_crc_and_wrong_records_is_damage() {
    let mut owner = filled();
    let mut liar: Batch = numbered(FILLED_END);
    liar.header.record_count = 2;
    liar.seal();
    owner.append(liar).unwrap();
    assert_eq!(places(&owner), [(owner.files("60.log").remove(0), 1000, true)]);
}

#[test]
fn what_a_crash_leaves_past_the_recovery_point_is_explained() {
    let mut owner = filled();
    fill_to(&mut owner, 75);
    let [log, index] = ["60.log", "60.index"].map(|suffix| owner.files(suffix).remove(0));
    spoil(&owner.disk, &log, |bytes| bytes[1450..].fill(0));
    spoil(&owner.disk, &index, |bytes| bytes.extend([0; 800]));
    assert_eq!(places(&owner), [(log.clone(), 1400, false), (index, 24, false)]);
    assert_eq!(findings(&owner.disk, &log).len(), 1);

    owner.reopen().unwrap();
    assert_eq!((owner.end(), places(&owner)), (Offset(74), vec![]));
}
