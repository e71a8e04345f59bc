//! Consumer groups and their offsets.
//!
//! A [`Coordinator`] is the state machine of one partition of `__consumer_offsets`. It does no I/O:
//! time comes in as an argument, and record batches and replies go out as values. `runtime` joins
//! it to the partition's log, and the simulation runs the same code without one.

mod admin;
mod assignor;
mod classic;
mod config;
mod consumer;
mod coordinator;
mod journal;
mod limits;
mod membership;
mod migration;
mod offsets;
mod runtime;
mod step;
#[cfg(test)]
mod tests;
mod topics;

pub use config::Config;
pub use consumer::check_heartbeat;
pub use coordinator::Coordinator;
pub use offsets::{Commit, Committer, NewOffset, Survey, SurveyedGroup};
pub use runtime::Groups;
pub use step::{Caller, Now, Reply, Ticket};
