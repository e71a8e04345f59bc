//! When a log is due, and how much of it a pass takes.

use spliceway_protocol::Offset;
use spliceway_storage::{Abort, CleaningLimits, Filth, LogConfig};

use crate::cleaner::{DELETE_RETENTION_MS, ROOMY, eager};
use crate::support::Owner;

#[test]
fn only_a_compacted_topic_is_cleaned() {
    let mut owner = Owner::new(LogConfig { compact: false, ..eager() });
    owner.segment("a a");
    assert_eq!(owner.filth(), None);
}

#[test]
fn a_log_waits_for_its_dirty_ratio() {
    let mut owner = Owner::new(LogConfig { min_cleanable_dirty_ratio: 0.5, ..eager() });
    owner.segment("a b c");
    assert_eq!(owner.filth(), Some(Filth::Dirty(1.0)));
    assert_eq!(owner.clean(), 1);
    owner.segment("a b c");
    assert_eq!(owner.filth(), None);
    owner.segment("a b c a b c");
    assert_eq!(owner.filth(), Some(Filth::Dirty(0.75)));
}

#[test]
fn records_that_could_still_be_lost_supersede_nothing() {
    let mut owner = Owner::new(eager());
    owner.segment("a a");
    owner.segment("a a");
    owner.put("a");
    owner.roll().unwrap();
    owner.put("a");

    let below_three = owner.log.begin_cleaning(Offset(3), 0, ROOMY, Abort::default());
    owner.finish_pass(below_three.unwrap()).unwrap();
    assert_eq!(owner.summary(), "a1 a2 a3 a4 a5");
    owner.clean();
    assert_eq!(owner.summary(), "a3 a4 a5");
    owner.flush().unwrap();
    owner.clean();
    assert_eq!(owner.summary(), "a4 a5");
}

#[test]
fn young_segments_wait_for_the_minimum_lag() {
    let mut owner = Owner::new(LogConfig { min_compaction_lag_ms: 100, ..eager() });
    owner.segment("a a");
    owner.advance(60);
    owner.segment("a a");
    assert_eq!(owner.filth(), None);
    owner.advance(40);
    owner.clean();
    assert_eq!(owner.summary(), "a1 a2 a3");
    owner.advance(60);
    owner.clean();
    assert_eq!(owner.summary(), "a3");
}

#[test]
fn the_maximum_lag_rolls_a_quiet_log_and_overrides_the_ratio() {
    let max_compaction_lag_ms = Some(100);
    let mut owner =
        Owner::new(LogConfig { max_compaction_lag_ms, min_cleanable_dirty_ratio: 1.0, ..eager() });
    owner.segment("a");
    owner.put("a");
    owner.advance(100);
    assert_eq!((owner.filth(), owner.log.needs_roll_to_clean(owner.now_ms)), (None, false));
    owner.advance(1);
    assert!(owner.log.needs_roll_to_clean(owner.now_ms));
    owner.seal();
    assert_eq!(owner.filth(), Some(Filth::Overdue(1.0)));
    owner.clean();
    assert_eq!(owner.summary(), "a1");
    owner.advance(1000);
    assert_eq!((owner.filth(), owner.log.needs_roll_to_clean(owner.now_ms)), (None, false));
}

#[test]
fn tombstones_leave_a_clean_log_also_after_a_restart() {
    for restart in [false, true] {
        let mut owner = Owner::new(LogConfig { min_cleanable_dirty_ratio: 0.9, ..eager() });
        owner.segment("a b A");
        owner.clean();
        owner.segment("b");
        owner.advance(DELETE_RETENTION_MS - 1);
        if restart {
            owner.checkpoint().and_then(|()| owner.reopen()).unwrap();
        }
        assert_eq!(owner.clean(), usize::from(restart));
        assert_eq!(owner.summary(), "b1 A2 b3");
        owner.advance(1);
        assert_eq!(owner.filth(), Some(Filth::Tombstones));
        assert_eq!(owner.clean(), 1);
        assert_eq!(owner.summary(), "b1 b3");
    }
}

#[test]
fn a_table_of_one_key_gets_through_a_batch_whatever_the_ratio() {
    let mut owner = Owner::new(LogConfig { min_cleanable_dirty_ratio: 0.9, ..eager() });
    owner.segment("abcabc");
    owner.segment("b");
    let passes = owner.clean_within(CleaningLimits { table_bytes: 0, ..ROOMY }).unwrap();
    assert_eq!((passes, &*owner.summary()), (7, "a3 c5 b6"));
}
