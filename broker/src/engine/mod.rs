//! What a shard runs on: its tasks, its ring, timers, sockets and pipes.

mod bell;
mod diversion;
mod executor;
mod load;
mod pipes;
mod reactor;
mod ring;
mod signal;
mod socket;
mod stream;
mod timers;
mod tls;

use std::time::SystemTime;

pub use diversion::diverted;
pub use executor::{spawn, yield_now};
pub use load::{Load, load, wave_start};
pub use pipes::Pipes;
pub use reactor::{Idling, Reactor, yield_if_late};
pub use ring::Ring;
pub use signal::Signal;
pub use socket::Socket;
pub use timers::sleep;

/// The wall clock, as Kafka's timestamps count it.
pub fn now_ms() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as i64)
}
