//! What a shard runs on: a glommio executor, a ring of its own, sockets and pipes.

mod executor;
mod load;
mod pipes;
mod reactor;
mod ring;
mod socket;
mod timers;
mod tls;
mod wakeups;

use std::time::SystemTime;

pub use executor::{spawn, start_thread, yield_now};
pub use load::{Load, load, wave_start};
pub use pipes::Pipes;
pub use ring::Ring;
pub use socket::Socket;
pub use timers::sleep;

/// The wall clock, as Kafka's timestamps count it.
pub fn now_ms() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as i64)
}
