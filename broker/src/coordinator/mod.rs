//! What the coordinators of groups and of transactions share.
//!
//! Each is a [`Machine`] over one partition of an internal topic. It does no I/O: time comes in as
//! an argument, and record batches and replies go out as values. A [`Host`] joins it to the
//! partition's log on the shard that leads it, and simulations run the same code without one.

mod budget;
mod gathering;
mod host;
mod hosts;
mod journal;
mod load;

use std::rc::Rc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use spliceway_protocol::batch::{Batch, Marker};
use spliceway_protocol::{ErrorCode, Producer};

pub use budget::Budget;
pub use host::{Active, Host};
pub use hosts::Hosts;
pub use journal::{Journal, Position};

use crate::engine;
use crate::partition::Partition;
use crate::settings::Settings;
use crate::shard::Shard;

/// Takes the answer to one request back to whoever asked.
pub type Respond<T> = Box<dyn FnOnce(Result<T, ErrorCode>)>;

/// Deadlines follow the steady clock, and records carry the calendar's time.
#[derive(Debug, Clone, Copy)]
pub struct Now {
    pub instant: Instant,
    pub epoch_ms: i64,
}

impl Now {
    pub fn read() -> Self {
        Self { instant: Instant::now(), epoch_ms: engine::now_ms() }
    }
}

/// Names a request that may have to wait. Each gets exactly one reply.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Ticket(pub usize);

/// Changes take effect in a machine at once. So an answer may leave only when the log has committed
/// what it reveals, and if an append fails the machine must be loaded anew.
pub trait Machine: Sized + 'static {
    const TOPIC: &str;
    /// What it holds, for the broker's log.
    const SUBJECT: &str;
    /// The longest that an append is held back while more requests keep coming.
    const MAX_GATHERING: Duration;
    type Reply: Send;

    fn hosts(shard: &Shard) -> &Hosts<Self>;
    fn commit_timeout(settings: &Settings) -> Duration;

    /// Starts empty, for the partition's present leadership.
    fn empty(partition: &Partition) -> Self;
    fn replay(
        &mut self,
        transaction: Option<Producer>,
        key: &Bytes,
        value: Option<&Bytes>,
    ) -> anyhow::Result<()>;
    fn replay_marker(&mut self, _: Producer, _: Marker) {}
    /// Follows the replay.
    fn loaded(&mut self, now: Now, shard: &Shard);

    /// False while the log is known to refuse appends.
    fn set_writable(&mut self, is_writable: bool);
    fn next_deadline(&self) -> Option<Instant>;
    fn on_time(&mut self, now: Now);
    fn has_batches(&self) -> bool;
    /// What to append, each with the position that its commit reaches.
    fn take_batches(&mut self) -> Vec<(Batch, Position)>;
    /// Answers to waiting requests, each with the position that it must wait for.
    fn take_replies(&mut self) -> Vec<(Position, Ticket, Self::Reply)>;
    /// Starts whatever else the last event has called for.
    fn follow_up(_: &mut Active<Self>, _: &Rc<Host<Self>>) {}
}

/// Runs a simulation with the `usual` seeds, or with those that `SPLICEWAY_SEEDS` names.
#[cfg(test)]
pub fn for_each_seed(usual: std::ops::Range<u64>, run: fn(u64)) {
    let chosen = std::env::var("SPLICEWAY_SEEDS").ok().map(|range| {
        let (start, end) = range.split_once("..").expect("SPLICEWAY_SEEDS is a range such as 5..6");
        start.parse().unwrap()..end.parse().unwrap()
    });
    for seed in chosen.unwrap_or(usual) {
        let outcome = std::panic::catch_unwind(|| run(seed));
        assert!(outcome.is_ok(), "failed with SPLICEWAY_SEEDS={seed}..{}", seed + 1);
    }
}
