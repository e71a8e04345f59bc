//! What the storage tests share: a disk that crashes, an owner for a log, and seeds.

mod disk;
mod healing;
mod owner;
mod volatile;

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;
use spliceway_protocol::batch::{Batch, BatchBuilder, Codec};

pub use disk::SimDisk;
pub use owner::{DATA_DIR, Owner, StoredRecord, records_of};

/// Runs `test` with `count` seeds, or with as many as `STORAGE_SEEDS` says. `STORAGE_SEED`
/// runs just one.
pub fn for_each_seed(count: u64, test: impl Fn(Rng)) {
    let variable = |name| Some(std::env::var(name).ok()?.parse::<u64>().expect(name));
    let seeds = match variable("STORAGE_SEED") {
        Some(seed) => seed..seed + 1,
        None => 0..variable("STORAGE_SEEDS").unwrap_or(count),
    };
    for seed in seeds {
        let outcome = catch_unwind(AssertUnwindSafe(|| test(Rng::with_seed(seed))));
        assert!(outcome.is_ok(), "repeat this failure with STORAGE_SEED={seed}");
    }
}

/// A batch of one record. No value makes it a tombstone.
pub fn batch(timestamp: i64, key: &str, value: Option<&str>) -> Batch {
    let mut builder = BatchBuilder::default();
    builder.add(timestamp, Some(key.as_bytes()), value.map(str::as_bytes));
    builder.finish(Codec::None)
}

/// `batch`, as an idempotent producer would send it.
pub fn from_producer(mut batch: Batch, id: i64, epoch: i16, sequence: i32) -> Batch {
    let header = &mut batch.header;
    (header.producer_id, header.producer_epoch, header.base_sequence) = (id, epoch, sequence);
    batch.seal();
    batch
}
