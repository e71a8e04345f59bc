//! Consumer groups and their offsets.
//!
//! A [`Coordinator`] is the state machine of one partition of `__consumer_offsets`. `runtime` joins
//! it to the partition's log.

mod admin;
mod assignor;
mod classic;
mod config;
mod consumer;
mod coordinator;
mod counts;
mod limits;
mod membership;
mod migration;
mod offsets;
mod runtime;
mod step;
#[cfg(test)]
mod tests;
mod topics;
mod transactions;

pub use config::Config;
pub use consumer::{check_heartbeat, compile_regex};
pub use coordinator::Coordinator;
pub use offsets::{Commit, Committer, NewOffset, Survey, SurveyedGroup};
pub use step::{Caller, Reply};
pub use transactions::Unverified;

pub use crate::coordinator::{Now, Ticket};
