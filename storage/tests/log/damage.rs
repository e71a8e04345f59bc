//! What a restart refuses, and bytes that must not bring it down.

use std::alloc::{GlobalAlloc, Layout, System};
use std::path::{Path, PathBuf};

use fastrand::Rng;
use spliceway_protocol::{BrokerId, Offset, Uuid};
use spliceway_storage::disk::Disk;
use spliceway_storage::{CutPoint, Damage, Result, StorageError, inspect};

use crate::fixtures::*;
use crate::support::{DATA_DIR, Owner, for_each_seed};

/// Far more than any file in these tests, and far less than a garbled length asks for.
const MAX_ALLOCATION_BYTES: usize = 64 << 20;

struct Bounded;

#[global_allocator]
static ALLOCATOR: Bounded = Bounded;

#[allow(unsafe_code)]
// SAFETY: every call goes to the system's allocator, or fails as any allocation may.
unsafe impl GlobalAlloc for Bounded {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.size() > MAX_ALLOCATION_BYTES {
            return std::ptr::null_mut();
        }
        // SAFETY: the caller has made the same promises to us.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the system's allocator gave out this pointer.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// Where a restart says that the log is damaged. It must leave the segments as they are.
fn refusal(owner: &mut Owner) -> (PathBuf, usize, Damage) {
    let before = contents(owner, ".log");
    let error = owner.reopen().unwrap_err();
    assert_eq!(contents(owner, ".log"), before);
    match error {
        StorageError::Damaged { path, position, damage } => (path, position as usize, damage),
        other => panic!("{other}"),
    }
}

/// The one flaw that a restart finds. It must leave the segments as they are, and cut nothing.
fn flaw(owner: &mut Owner) -> String {
    let (before, end) = (contents(owner, ".log").concat(), owner.end());
    owner.reopen().unwrap();
    assert_eq!((contents(owner, ".log").concat(), owner.end()), (before, end));
    owner.log.flaws().map(ToString::to_string).collect()
}

fn report(path: &Path, batches: usize, damage: Damage, first: i64, last: i64) -> String {
    let (path, position) = (path.display(), batches * BATCH_BYTES);
    format!("{path} is damaged at position {position}: {damage} (offsets {first} to {last})")
}

#[test]
fn a_synced_segment_that_ends_inside_a_batch_is_reported() {
    for (suffix, whole, offset) in [("20.log", 19, 39), ("60.log", 9, 69)] {
        let mut owner = filled();
        let path = owner.files(suffix).remove(0);
        spoil(&owner.disk, &path, |bytes| bytes.truncate(bytes.len() - 30));
        assert_eq!(flaw(&mut owner), report(&path, whole, Damage::Torn, offset, offset));
    }
}

#[test]
fn a_wrong_crc_below_the_recovery_point_is_reported() {
    let mut owner = filled();
    fill_to(&mut owner, 75);
    let path = owner.files("60.log").remove(0);
    spoil(&owner.disk, &path, |bytes| bytes[9 * BATCH_BYTES + 80] ^= 1);
    assert_eq!(flaw(&mut owner), report(&path, 9, Damage::Checksum, 69, 69));
}

#[test]
fn synced_batches_that_are_gone_are_reported() {
    let missing = |end| Damage::Missing { end: Offset(end), synced: Offset(FILLED_END) };
    let mut owner = filled();
    let path = owner.files("60.log").remove(0);
    spoil(&owner.disk, &path, |bytes| bytes.truncate(4 * BATCH_BYTES));
    for _ in 0..2 {
        assert_eq!(flaw(&mut owner), report(&path, 4, missing(64), 64, 69));
    }
    let mut owner = filled();
    owner.disk.remove_file(&path).unwrap();
    assert_eq!(flaw(&mut owner), report(&owner.files("40.log")[0], 20, missing(60), 60, 69));
}

#[test]
fn a_batch_between_gaps_of_an_unknown_compaction_is_not_taken_for_damage() {
    let mut owner = filled();
    let path = owner.files("20.log").remove(0);
    spoil(&owner.disk, &path, |bytes| {
        bytes.truncate(18 * BATCH_BYTES);
        bytes.drain(10 * BATCH_BYTES..17 * BATCH_BYTES);
    });
    owner.reopen().unwrap();
    let gaps = Vec::from_iter(owner.log.accept_gaps().into_iter().map(|gap| gap.offsets));
    assert_eq!(gaps, [Offset(38)..Offset(40)]);
    assert_eq!(owner.locate(Offset(37)).unwrap().unwrap().position, 10 * BATCH_BYTES as u64);
}

#[test]
fn what_a_start_cuts_off_is_kept_even_if_its_segment_goes() {
    let mut owner = filled();
    fill_to(&mut owner, 78);
    owner.log.delete_before(Offset(75))().unwrap();
    let path = owner.files("60.log").remove(0);
    spoil(&owner.disk, &path, |bytes| bytes[12 * BATCH_BYTES + 80] ^= 1);
    let rest = owner.disk.content(&path).unwrap().split_off(12 * BATCH_BYTES);
    owner.reopen().unwrap();
    assert_eq!((owner.end(), contents(&owner, ".cut")), (Offset(75), vec![rest]));
}

#[test]
fn the_segments_behind_a_torn_one_are_kept() {
    let mut owner = filled();
    fill_to(&mut owner, 85);
    spoil(&owner.disk, &owner.files("60.log")[0], |bytes| bytes.truncate(15 * BATCH_BYTES + 70));
    let rest = contents(&owner, ".log").concat().split_off(75 * BATCH_BYTES);
    owner.reopen().unwrap();
    assert_eq!((owner.end(), contents(&owner, ".cut")), (Offset(75), vec![rest]));
}

#[test]
fn a_cut_that_finds_no_room_leaves_the_earlier_ones() {
    let mut owner = filled();
    let cut_with = |owner: &mut Owner, free_bytes| {
        owner.disk.set_free_bytes(None);
        fill_to(owner, 78);
        spoil(&owner.disk, &owner.files("60.log")[0], |bytes| bytes[12 * BATCH_BYTES + 80] ^= 1);
        owner.disk.set_free_bytes(free_bytes);
        owner.reopen().unwrap();
        assert_eq!(owner.end(), Offset(72));
        contents(owner, ".cut").concat().len()
    };
    let kept = [Some(0), None, Some(0)].map(|free_bytes| cut_with(&mut owner, free_bytes));
    assert_eq!(kept, [0, 6 * BATCH_BYTES, 6 * BATCH_BYTES]);
}

#[test]
fn a_lookup_reports_damage_that_the_start_did_not_read() {
    let mut owner = filled();
    let path = owner.files("20.log").remove(0);
    spoil(&owner.disk, &path, |bytes| bytes[4 * BATCH_BYTES..][..BATCH_BYTES].fill(0));
    owner.reopen().unwrap();
    let message = owner.locate(Offset(24)).err().unwrap().to_string();
    assert!(message.starts_with(&format!("{} is damaged at position 400", path.display())));
    assert!(owner.locate(Offset(30)).is_ok());
}

#[test]
fn a_damaged_log_start_is_never_ignored() {
    let mut owner = filled();
    owner.log.delete_before(Offset(25))().unwrap();
    let path = Path::new(DATA_DIR).join("log-start-offset-checkpoint");
    spoil(&owner.disk, &path, |bytes| bytes.truncate(bytes.len() - 2));
    assert_eq!(refusal(&mut owner).0, path);
}

/// Offsets would stop there, and appends and rolls overwrite each other.
#[test]
fn a_log_at_the_last_offset_is_refused() {
    let last = Offset(i64::MAX);
    let start = Path::new(DATA_DIR).join("log-start-offset-checkpoint");
    let segment = Owner::path(&format!("0{last}.log"));
    for (file, content) in [(segment, String::new()), (start, format!("0\n1\nevents 0 {last}\n"))] {
        let mut owner = filled();
        owner.disk.set_content(&file, content.as_bytes());
        assert_eq!(refusal(&mut owner).2, Damage::Unreachable(last));
    }

    let owner = filled();
    let (disk, segments) = (owner.disk.clone(), owner.files(".log"));
    assert!(owner.rewind(CutPoint::restart_at(last)).is_err());
    assert!(segments.iter().all(|path| disk.content(path).is_some()));
}

#[test]
fn newer_formats_are_refused() {
    let in_data_dir = |name| Path::new(DATA_DIR).join(name);
    let mut snapshot = contents(&filled(), "70.snapshot").remove(0);
    snapshot[1] = 2;
    let files: [(_, &[u8]); 7] = [
        (Owner::path("00000000000000000070.snapshot"), &snapshot),
        (Owner::path("leader-epoch-checkpoint"), b"2\n"),
        (Owner::path("partition.metadata"), b"version: 2\n"),
        (in_data_dir("recovery-point-offset-checkpoint"), b"2\n"),
        (in_data_dir("log-start-offset-checkpoint"), b"2\n"),
        (in_data_dir("cleaner-offset-checkpoint"), b"2\n"),
        (in_data_dir("meta.properties"), b"version=2\n"),
    ];
    for (file, content) in files {
        let mut owner = filled();
        owner.disk.set_content(&file, content);
        match owner.reopen().and_then(|()| owner.dir.claim(Uuid::ZERO, BrokerId(1), None)) {
            Err(StorageError::NewerFormat { path, version: 2 }) => assert_eq!(path, file),
            other => panic!("{}: {other:?}", file.display()),
        }
        assert_eq!(owner.disk.content(&file).unwrap(), content);
    }
}

#[test]
fn random_bytes_in_any_file_cause_no_panic_and_no_large_allocation() {
    for_each_seed(500, |mut rng| {
        let mut owner = filled();
        owner.log.delete_before(Offset(5))().unwrap();
        fill_to(&mut owner, rng.i64(FILLED_END..90));
        let mut files = owner.files("");
        let checkpoints = ["recovery-point-offset-checkpoint", "log-start-offset-checkpoint"];
        files.extend(checkpoints.map(|name| Path::new(DATA_DIR).join(name)));
        for _ in 0..rng.u8(1..6) {
            let path = &files[rng.usize(..files.len())];
            spoil(&owner.disk, path, |bytes| garble(bytes, &mut rng));
            let dumped = inspect::dump(&shared(&owner.disk), path, true, |_| Ok(()));
            assert_is_explained(dumped);
        }
        assert_is_explained(inspect::verify(&shared(&owner.disk), DATA_DIR.as_ref(), drop));
        assert_is_explained(owner.reopen().and_then(|()| use_every_way(&mut owner)));
    });
}

fn garble(bytes: &mut Vec<u8>, rng: &mut Rng) {
    bytes.resize(if rng.u8(..5) == 0 { rng.usize(..3000) } else { bytes.len() }, 0);
    for _ in 0..rng.u8(..4) {
        let from = rng.usize(..=bytes.len());
        let to = bytes.len().min(from + [1, 2, 8, 3000][rng.usize(..4)]);
        match rng.u8(..6) {
            0..4 => bytes[from..to].fill([0, 0x7f, 0xff, b'9'][rng.usize(..4)]),
            _ => rng.fill(&mut bytes[from..to]),
        }
    }
}

fn assert_is_explained<T>(result: Result<T>) {
    if let Err(error) = result {
        assert!(error.to_string().contains(DATA_DIR), "no file is named in: {error}");
    }
}

fn use_every_way(owner: &mut Owner) -> Result<()> {
    for number in (owner.log.start().0..owner.end().0).take(100) {
        assert_is_explained(owner.locate(Offset(number)));
        assert_is_explained(owner.find_timestamp(timestamp_of(number % 100)));
    }
    assert_is_explained(owner.log.find_newest().run(1 << 20));
    owner.append_all((0..30).map(numbered))?;
    owner.checkpoint()?;
    owner.advance(1 << 40);
    owner.retain()?;
    owner.reopen()
}
