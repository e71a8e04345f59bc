//! What the end-to-end tests share: real broker processes, and requests to send them.

// Each test binary uses its own part of the harness.
#![allow(dead_code, unused_imports)]

mod broker;
mod cluster;
mod connection;
mod group;
pub mod group_requests;
mod kafka;
pub mod languages;
mod load;
pub mod moves;
mod observe;
mod process;
pub mod records;
pub mod requests;
pub mod security;
pub mod transactor;
pub mod web;

use std::fmt::Debug;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

pub use broker::{Broker, BrokerBuilder, Refusal};
pub use cluster::{Cluster, Port};
pub use connection::{Connection, SecureConnection};
pub use group::{Group, Membership, accepted};
pub use kafka::{Kafka, free_ports, kafka_script};
pub use load::{Kept, Load, RaiseOnDrop, Stop};
pub use observe::{assert_shows, entries, status_field};
pub use process::{Process, as_root, run, run_with_input, try_run};
pub use requests::Topic;

/// How long anything may take before a test gives up. Generous, because machines get busy.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// One shard has no cross-core traffic, and eight are more than the cores of a small machine.
pub const SHARD_COUNTS: [usize; 3] = [1, 2, 8];

const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// A path within the repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

pub fn now_ms() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().expect("the clock is past 1970").as_millis() as i64
}

/// Waits until `condition` holds.
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    eventually_ok(what, || condition().then_some(()).ok_or("still false"));
}

/// Repeats `attempt` until it succeeds, and shows its last error if it never does.
#[track_caller]
pub fn eventually_ok<T, E: Debug>(what: &str, mut attempt: impl FnMut() -> Result<T, E>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(error) if Instant::now() > deadline => {
                panic!("gave up waiting until {what}: {error:?}")
            }
            Err(_) => std::thread::sleep(POLL_INTERVAL),
        }
    }
}
