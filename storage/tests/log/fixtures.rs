//! Logs to start from, and ways to spoil them.

use std::path::Path;
use std::sync::Arc;

use spliceway_protocol::batch::Batch;
use spliceway_protocol::{LeaderEpoch, Offset};
use spliceway_storage::LogConfig;
use spliceway_storage::disk::Disk;
use spliceway_storage::inspect::{self, Finding};

use crate::support::{Owner, SimDisk, batch, from_producer};

/// The size of every [`numbered`] batch.
pub const BATCH_BYTES: usize = 100;
pub const SEGMENT_BATCHES: i64 = 20;
pub const FILLED_END: i64 = 70;

/// Indexes every third batch.
pub fn small_segments() -> LogConfig {
    let segment_bytes = SEGMENT_BATCHES as u32 * BATCH_BYTES as u32;
    LogConfig { segment_bytes, index_interval_bytes: 250, ..LogConfig::default() }
}

pub fn timestamp_of(number: i64) -> i64 {
    1000 + 10 * number
}

/// One record, from one producer whose sequence is `number`.
pub fn numbered(number: i64) -> Batch {
    let value = format!("{number:029}");
    from_producer(batch(timestamp_of(number), "key", Some(&value)), 1, 0, number as i32)
}

/// Appends batches numbered by their offsets.
pub fn fill_to(owner: &mut Owner, end: i64) {
    let answers = owner.append_all((owner.end().0..end).map(numbered)).unwrap();
    assert!(answers.iter().all(Result::is_ok));
    assert_eq!(owner.end(), Offset(end));
}

/// Segments at 0, 20, 40 and 60, with a second epoch from 30, after a clean stop.
pub fn filled() -> Owner {
    let mut owner = Owner::new(small_segments());
    for (epoch, end) in [(1, 30), (2, FILLED_END)] {
        owner.log.begin_epoch(LeaderEpoch(epoch));
        fill_to(&mut owner, end);
    }
    owner.checkpoint().unwrap();
    owner
}

/// Every way of reading finds the numbered batches up to `end`.
pub fn assert_serves(owner: &Owner, end: i64) {
    let numbers = owner.log.start().0..end;
    let timestamps = owner.records().unwrap().into_iter().map(|record| record.timestamp);
    assert!(timestamps.eq(numbers.clone().map(timestamp_of)));
    for number in numbers {
        let position = owner.locate(Offset(number)).unwrap().unwrap().position;
        assert_eq!(position, (number % SEGMENT_BATCHES) as u64 * BATCH_BYTES as u64);
        let found = owner.find_timestamp(timestamp_of(number) - 1).unwrap();
        assert_eq!(found, Some((timestamp_of(number), Offset(number))));
    }
}

pub fn spoil(disk: &SimDisk, path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = disk.content(path).unwrap();
    change(&mut bytes);
    disk.set_content(path, &bytes);
}

/// The bytes of the partition's files whose names end with `suffix`.
pub fn contents(owner: &Owner, suffix: &str) -> Vec<Vec<u8>> {
    owner.files(suffix).iter().map(|path| owner.disk.content(path).unwrap()).collect()
}

pub fn shared(disk: &SimDisk) -> Arc<dyn Disk> {
    Arc::new(disk.clone())
}

/// What verifying `path` reports.
pub fn findings(disk: &SimDisk, path: impl AsRef<Path>) -> Vec<Finding> {
    let mut found = Vec::new();
    inspect::verify(&shared(disk), path.as_ref(), |finding| found.push(finding)).unwrap();
    found
}
