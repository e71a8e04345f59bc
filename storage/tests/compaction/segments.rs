//! What becomes of segments, and of those who use them meanwhile.

use spliceway_protocol::Offset;
use spliceway_protocol::batch::{Codec, NO_TIMESTAMP};
use spliceway_storage::disk::Patience;
use spliceway_storage::{LogConfig, Read, StorageError};

use crate::cleaner::{ROOMY, batch_of, eager, next_replacement};
use crate::support::Owner;

/// Of a batch with one value.
const BATCH_BYTES: u32 = 74;

fn cleaned_in_segments_of_one(config: LogConfig, keys: &str) -> Owner {
    let mut owner = Owner::new(config);
    for key in keys.split(' ') {
        owner.segment(key);
        owner.advance(10);
    }
    owner.clean();
    owner
}

fn with_retention(retention_ms: i64) -> LogConfig {
    LogConfig { delete: true, retention_ms: Some(retention_ms), ..eager() }
}

#[test]
fn small_segments_merge_up_to_each_limit() {
    let bases = |config| cleaned_in_segments_of_one(config, "a b c d e").bases();
    assert_eq!(bases(eager()), [0, 5]);
    assert_eq!(bases(LogConfig { segment_bytes: 3 * BATCH_BYTES, ..eager() }), [0, 3, 5]);
    assert_eq!(bases(LogConfig { segment_index_bytes: 24, ..eager() }), [0, 2, 4, 5]);
    assert_eq!(bases(with_retention(35)), [0, 4, 5]);
}

#[test]
fn segments_too_far_apart_for_an_index_do_not_merge() {
    let mut owner = Owner::new(eager());
    for _ in 0..2 {
        let mut wide = batch_of("a", 0, Codec::None);
        wide.header.last_offset_delta = 1 << 30;
        wide.seal();
        owner.append(wide).unwrap();
        owner.seal();
    }
    owner.clean();
    owner.reopen().unwrap();
    assert_eq!((owner.bases().len(), &*owner.summary()), (3, "a1073741825"));
}

#[test]
fn the_snapshots_of_merged_segments_go() {
    let mut owner = cleaned_in_segments_of_one(eager(), "a b c");
    assert_eq!(owner.files(".snapshot"), [Owner::path("00000000000000000003.snapshot")]);
    assert_eq!(owner.files(".index").len(), 2);
    owner.segment("d");
    owner.reopen().unwrap();
    assert_eq!(owner.summary(), "a0 b1 c2 d3");
}

#[test]
fn a_segment_that_needs_no_change_is_not_written() {
    let mut owner = Owner::new(LogConfig { segment_bytes: 2 * BATCH_BYTES, ..eager() });
    owner.segment("a b");
    owner.segment("c d");
    let operations = owner.disk.operations();
    assert_eq!(owner.clean(), 1);
    assert_eq!(owner.disk.operations(), operations);
}

#[test]
fn cleaning_does_not_make_a_segment_younger() {
    // One is left without a record, and the other's never had a timestamp.
    for (timestamp, keys) in [(10, "a"), (NO_TIMESTAMP, "ab")] {
        let mut owner = Owner::new(LogConfig { segment_bytes: 100, ..with_retention(100) });
        owner.advance(10);
        owner.append(batch_of(keys, timestamp, Codec::None)).unwrap();
        owner.seal();
        owner.advance(100);
        owner.segment("a");
        owner.clean();
        owner.reopen().and_then(|()| owner.retain()).unwrap();
        assert_eq!(owner.log.start(), Offset(0));
        owner.advance(1);
        owner.retain().unwrap();
        assert_eq!(owner.log.start(), Offset(keys.len() as i64));
    }
}

#[test]
fn a_search_by_time_passes_any_number_of_emptied_segments() {
    let config = LogConfig { segment_bytes: BATCH_BYTES, ..eager() };
    let owner = cleaned_in_segments_of_one(config, &["a"; 40].join(" "));
    assert_eq!(owner.find_timestamp(0).unwrap(), Some((390, Offset(39))));
}

#[test]
fn a_reader_keeps_its_bytes_or_is_told_to_ask_again() {
    let mut owner = Owner::new(eager());
    owner.segment("a a");
    let before = owner.disk.content(&owner.files(".log")[0]).unwrap();
    let region = owner.locate(Offset(0)).unwrap().unwrap();
    let Read::Lookup(lookup) = owner.log.read(Offset(0), owner.log.end()) else { unreachable!() };
    owner.clean();

    let mut bytes = vec![0; region.len];
    region.file.read_at(&mut bytes, region.position, Patience::Wait).unwrap();
    assert_eq!(bytes, before);
    drop(region);
    assert!(matches!(lookup.run(Patience::Wait), Err(StorageError::Retired)));
}

#[test]
fn a_copy_of_deleted_segments_is_not_installed() {
    let mut owner = Owner::new(eager());
    ["a b", "b c", "c"].into_iter().for_each(|batches| owner.segment(batches));
    let mut cleaning = owner.begin_pass(ROOMY).unwrap();
    let replacement = next_replacement(&mut cleaning);
    owner.log.delete_before(Offset(2))().and_then(|()| owner.retain()).unwrap();
    owner.install(replacement).unwrap();
    owner.assert_no_leftovers();
    assert_eq!(owner.summary(), "b2 c3 c4");

    owner.finish_pass(cleaning).unwrap();
    assert_eq!((owner.bases(), &*owner.summary()), (vec![2, 5], "b2 c4"));
}
