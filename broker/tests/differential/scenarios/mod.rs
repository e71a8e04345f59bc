//! The requests that both brokers get, and the batches in them.

use std::sync::LazyLock;

use spliceway_protocol::Uuid;
use spliceway_protocol::batch::{Batch, BatchBuilder, Codec};

use crate::harness::{Topic, now_ms};
use crate::session::Session;

pub struct Scenario {
    pub name: &'static str,
    pub run: fn(&mut Session<'_>),
}

/// Lists a module's scenarios.
macro_rules! scenarios {
    ($($run:ident),* $(,)?) => {
        pub const ALL: &[super::Scenario] = &[$(super::Scenario {
            name: concat!(module_path!(), "::", stringify!($run)),
            run: $run,
        }),*];
    };
}

mod batches;
mod cleanup;
mod cluster;
mod configs;
mod fetch;
mod fetch_sessions;
mod groups;
mod idempotence;
mod moving;
mod offsets;
mod produce;
mod restart;
mod topics;
mod transactions;
mod versions;

pub fn all() -> Vec<Scenario> {
    let modules = [
        // First, while there are few topics to list.
        cluster::ALL,
        moving::ALL,
        versions::ALL,
        topics::ALL,
        configs::ALL,
        produce::ALL,
        batches::ALL,
        idempotence::ALL,
        fetch::ALL,
        fetch_sessions::ALL,
        offsets::ALL,
        cleanup::ALL,
        restart::ALL,
    ];
    let modules = modules.into_iter().chain(transactions::MODULES).chain(groups::MODULES);
    let prefix = concat!(module_path!(), "::");
    let short = |s: &Scenario| Scenario { name: s.name.trim_start_matches(prefix), run: s.run };
    modules.flatten().map(short).collect()
}

const HOUR_MS: i64 = 60 * 60 * 1000;

/// The timestamp `ms` after a moment that is the same for both brokers: three hours before the
/// test, so that it is neither mistaken for a broker's clock nor old enough for retention.
fn time(ms: i64) -> i64 {
    static ORIGIN: LazyLock<i64> = LazyLock::new(|| now_ms() - 3 * HOUR_MS);
    *ORIGIN + ms
}

/// One record for each of these timestamps.
fn timed(timestamps: impl IntoIterator<Item = i64>, codec: Codec) -> Batch {
    let mut builder = BatchBuilder::default();
    for (n, timestamp) in timestamps.into_iter().enumerate() {
        builder.add(timestamp, Some(format!("k{n}").as_bytes()), Some(b"value"));
    }
    builder.finish(codec)
}

fn batch(records: i64) -> Batch {
    timed((0..records).map(time), Codec::None)
}

/// One record of `bytes` bytes.
fn sized(bytes: usize, codec: Codec) -> Batch {
    let mut builder = BatchBuilder::default();
    builder.add(time(0), None, Some(&vec![b'x'; bytes]));
    builder.finish(codec)
}

fn keyed(timestamp: i64, records: &[(Option<&str>, Option<&str>)], codec: Codec) -> Batch {
    let mut builder = BatchBuilder::default();
    for (key, value) in records {
        builder.add(timestamp, key.map(str::as_bytes), value.map(str::as_bytes));
    }
    builder.finish(codec)
}

fn unknown_topic() -> Topic {
    Topic { name: "unknown".into(), id: Uuid([7; 16]) }
}

/// `value` after `change`.
fn with<T>(mut value: T, change: impl FnOnce(&mut T)) -> T {
    change(&mut value);
    value
}
