//! How many bytes a restart and a lookup read.

use spliceway_protocol::{LeaderEpoch, Offset};
use spliceway_storage::LogConfig;

use crate::fixtures::timestamp_of;
use crate::support::{Owner, batch};

const KIB: u64 = 1 << 10;

/// Appends batches of about 1 KiB.
fn append(owner: &mut Owner, count: i64) {
    let (end, value) = (owner.end().0, "v".repeat(950));
    let batches = (end..end + count).map(|number| batch(timestamp_of(number), "key", Some(&value)));
    owner.append_all(batches).unwrap();
}

fn stopped_log(batches: i64, segment_bytes: u32) -> Owner {
    let mut owner = Owner::new(LogConfig { segment_bytes, ..LogConfig::default() });
    owner.log.begin_epoch(LeaderEpoch(0));
    append(&mut owner, batches);
    owner.checkpoint().unwrap();
    owner
}

fn bytes_read(owner: &mut Owner, work: impl FnOnce(&mut Owner)) -> u64 {
    let before = owner.disk.bytes_read();
    work(owner);
    owner.disk.bytes_read() - before
}

#[test]
fn a_clean_start_reads_the_ends_of_segments_and_changes_no_file() {
    let mut owner = stopped_log(8000, 2 << 20);
    let operations = owner.disk.operations();
    let read = bytes_read(&mut owner, |owner| owner.reopen().unwrap());
    assert!(read < 4 * 40 * KIB, "read {read} of {} bytes", owner.log.size());
    // One sync of the data directory, and the reserve.
    assert_eq!(owner.disk.operations() - operations, 2);
    assert!(!owner.log.is_dirty());
}

#[test]
fn recovery_reads_only_what_was_not_synced() {
    let mut owner = stopped_log(8000, 1 << 30);
    append(&mut owner, 200);
    let read = bytes_read(&mut owner, |owner| owner.reopen().unwrap());
    assert_eq!(owner.end(), Offset(8200));
    // Once for the CRCs and once for the producers.
    assert!((200 * 1000..550 * KIB).contains(&read), "read {read} of {} bytes", owner.log.size());
}

#[test]
fn a_lookup_in_a_log_ten_times_larger_reads_about_the_same() {
    let [small, large] = [800, 8000].map(|batches| {
        let mut owner = stopped_log(batches, 2 << 20);
        owner.reopen().unwrap();
        bytes_read(&mut owner, |owner| {
            for number in (0..100).map(|step| step * batches / 100 + step % 8) {
                assert!(owner.locate(Offset(number)).unwrap().is_some());
                let found = owner.find_timestamp(timestamp_of(number)).unwrap();
                assert_eq!(found, Some((timestamp_of(number), Offset(number))));
            }
        })
    });
    assert!(large < small * 5 / 4, "read {small} and {large} bytes");
    assert!(large < 100 * 32 * KIB, "read {large} bytes");
}

#[test]
fn a_reader_at_the_tail_reads_nothing_to_find_its_place() {
    let mut owner = stopped_log(100, 1 << 30);
    append(&mut owner, 1);
    assert_eq!(bytes_read(&mut owner, |owner| drop(owner.locate(Offset(100)).unwrap())), 0);
}
