//! Passes that cannot finish.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use spliceway_storage::{Abort, CleaningError, CleaningLimits, StorageError};

use crate::cleaner::{ROOMY, eager};
use crate::support::Owner;

const UNTOUCHED: &str = "a0 b1 a2 b3";

fn dirty_log() -> Owner {
    let mut owner = Owner::new(eager());
    owner.segment("a b");
    owner.segment("a b");
    owner.checkpoint().unwrap();
    owner
}

#[test]
fn damage_is_reported_with_its_place_and_nothing_is_lost() {
    const SECOND_BATCH: usize = 74;
    let (in_offset, in_length, in_record) = (7, 9, 70);
    for clean_first in [false, true] {
        for at in [in_offset, in_length, in_record] {
            let mut owner = Owner::new(eager());
            owner.segment("a b");
            if clean_first {
                owner.clean();
            }
            owner.segment("a");
            let path = owner.files(".log").remove(0);
            let mut bytes = owner.disk.content(&path).unwrap();
            bytes[SECOND_BATCH + at] ^= 0x10;
            owner.disk.set_content(&path, &bytes);

            let error = owner.clean_within(ROOMY).unwrap_err().to_string();
            let place = format!("{} is damaged at position {SECOND_BATCH}", path.display());
            assert!(error.starts_with(&place), "{error}");
            assert_eq!((owner.disk.content(&path), owner.bases()), (Some(bytes), vec![0, 2, 3]));
            owner.assert_no_leftovers();
            owner.log.halt_cleaning();
            assert_eq!(owner.filth(), None);
        }
    }
}

#[test]
fn a_full_disk_abandons_the_pass_and_a_later_one_succeeds() {
    let mut owner = dirty_log();
    for free in (0..).step_by(8) {
        owner.disk.set_free_bytes(Some(free));
        match owner.clean_within(ROOMY) {
            Ok(_) => {
                assert!(free > 0);
                break;
            }
            Err(CleaningError::Storage(error)) => assert!(error.is_shortage(), "{error}"),
            Err(error) => panic!("{error}"),
        }
        owner.assert_no_leftovers();
        assert_eq!(owner.summary(), UNTOUCHED);
    }
    assert_eq!(owner.summary(), "a2 b3");
}

#[test]
fn a_shortage_at_any_step_leaves_the_log_usable_or_says_that_it_is_not() {
    for step in 0.. {
        let mut owner = dirty_log();
        owner.disk.fail_after(step, rustix::io::Errno::NOMEM);
        match owner.clean_within(ROOMY) {
            Ok(_) => return assert!(step > 20, "only {step} steps"),
            Err(CleaningError::Storage(error)) if error.is_shortage() => {
                assert_eq!(owner.summary(), UNTOUCHED);
            }
            Err(CleaningError::Storage(StorageError::Io { .. })) => owner.reopen().unwrap(),
            Err(error) => panic!("{error}"),
        }
        owner.clean();
        owner.assert_no_leftovers();
        assert_eq!(owner.summary(), "a2 b3");
    }
}

#[test]
fn the_throttle_holds_a_pass_back() {
    let mut owner = dirty_log();
    let started = Instant::now();
    // The 296 bytes are read twice, and half are written.
    owner.clean_within(CleaningLimits { bytes_per_second: 7400, ..ROOMY }).unwrap();
    assert!(started.elapsed() >= Duration::from_millis(80));
}

#[test]
fn an_abort_ends_a_pass_that_would_take_minutes() {
    let (owner, abort) = (dirty_log(), Abort::default());
    let limits = CleaningLimits { bytes_per_second: 1, ..ROOMY };
    let mut cleaning = owner.log.begin_cleaning(owner.end(), 0, limits, abort.clone()).unwrap();
    let (done, outcome) = mpsc::channel();
    let unread = owner.disk.bytes_read();
    std::thread::spawn(move || done.send(cleaning.run().err()));
    while owner.disk.bytes_read() == unread {
        std::thread::yield_now();
    }
    abort.raise();
    let outcome = outcome.recv_timeout(Duration::from_secs(30));
    assert!(matches!(outcome, Ok(Some(CleaningError::Aborted))));
    owner.assert_no_leftovers();
    assert_eq!(owner.summary(), UNTOUCHED);
}
