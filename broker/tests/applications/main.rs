//! Real applications on three brokers, through `kill -9` of each broker and of their own processes.

mod app;
mod brokers;
mod connect;
mod feed;
#[path = "../harness/mod.rs"]
mod harness;
mod mirroring;
mod site;
mod streams;
mod transfers;

use std::fmt::Debug;
use std::time::{Duration, Instant};

/// Several JVMs start at once, and recovering may take a few timeouts in a row.
const PATIENCE: Duration = Duration::from_secs(180);

/// Also the pace of the input that `step` writes.
const STEP_INTERVAL: Duration = Duration::from_millis(100);

/// Repeats `step` until it returns true.
#[track_caller]
fn work_until(what: &str, mut step: impl FnMut() -> bool) {
    let start = Instant::now();
    while !step() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(STEP_INTERVAL);
    }
    println!("{what}, after {:.1?}", start.elapsed());
}

/// Shows only the first difference, since the lists are long.
#[track_caller]
fn assert_same<T: PartialEq + Debug>(what: &str, actual: &[T], expected: &[T]) {
    for index in 0..actual.len().max(expected.len()) {
        let lengths = (actual.len(), expected.len());
        assert_eq!(actual.get(index), expected.get(index), "{what}, at {index} of {lengths:?}");
    }
}

fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items: Vec<_> = items.into_iter().collect();
    items.sort();
    items
}

/// Keeps the order of each key's records, which does not depend on the order of partitions.
fn by_key(mut records: Vec<String>) -> Vec<String> {
    records.sort_by_cached_key(|record| record.split(' ').next().map(String::from));
    records
}
