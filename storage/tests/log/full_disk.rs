//! A disk that another process has filled.

use std::sync::Arc;

use rustix::io::Errno;
use spliceway_protocol::Offset;
use spliceway_storage::LogConfig;
use spliceway_storage::disk::Disk;

use crate::fixtures::*;
use crate::support::Owner;

/// With records that are not flushed, and `free` bytes left.
fn nearly_full(free: u64) -> Owner {
    let mut owner = filled();
    fill_to(&mut owner, 75);
    owner.disk.set_free_bytes(Some(free));
    owner
}

#[test]
fn writes_are_refused_whole_and_resume_when_there_is_room() {
    let mut owner = nearly_full(150);
    let error = owner.append_all([75, 76].map(numbered)).unwrap_err();
    assert!(error.is_disk_full() && error.is_shortage(), "{error}");
    assert_serves(&owner, 75);

    owner.disk.set_free_bytes(None);
    assert!(!owner.append(numbered(75)).unwrap().duplicate);
    owner.reopen().unwrap();
    assert_serves(&owner, 76);
}

#[test]
fn a_roll_or_flush_that_finds_no_room_can_be_repeated() {
    for free in (0..400).step_by(10) {
        let mut owner = filled();
        fill_to(&mut owner, 80);
        owner.disk.set_free_bytes(Some(free));
        assert!(owner.roll().and_then(|()| owner.flush()).unwrap_err().is_shortage());
        owner.disk.set_free_bytes(None);
        fill_to(&mut owner, 90);
        owner.checkpoint().unwrap();
        assert_eq!(findings(&owner.disk, Owner::path("")), []);
        assert_serves(&owner, 90);
    }
}

#[test]
fn a_restart_needs_no_room_even_to_rebuild_indexes() {
    let mut owner = nearly_full(0);
    owner.files("index").iter().for_each(|path| owner.disk.remove_file(path).unwrap());
    owner.disk.set_free_bytes(Some(0));
    owner.reopen().unwrap();
    assert_serves(&owner, 75);
}

#[test]
fn lowering_retention_frees_space() {
    let mut owner = nearly_full(0);
    owner.log.set_config(Arc::new(LogConfig { retention_ms: Some(1), ..small_segments() }));
    owner.advance(10_000);
    owner.retain().unwrap();
    assert_eq!(owner.segment_bases(), [Offset(75)]);
    fill_to(&mut owner, 76);
}

#[test]
fn deleting_records_frees_space() {
    let mut owner = nearly_full(0);
    owner.log.delete_before(Offset(45))().unwrap();
    owner.retain().unwrap();
    owner.reopen().unwrap();
    assert_eq!(owner.log.start(), Offset(45));
    fill_to(&mut owner, 76);
}

#[test]
fn deleting_the_topic_frees_space() {
    let Owner { dir, log, .. } = nearly_full(0);
    let size = log.size();
    log.close();
    dir.remove(&Owner::partition()).and_then(|()| dir.purge()).unwrap();
    dir.save_checkpoints().unwrap();
    assert!(dir.space().unwrap().usable_bytes >= size);
}

#[test]
fn a_sync_that_finds_no_room_is_a_failure_and_not_a_shortage() {
    let mut owner = nearly_full(0);
    owner.disk.fail_after(0, Errno::NOSPC);
    assert!(!owner.sync_data().unwrap_err().is_shortage());
}
