//! Transactions (KIP-98, KIP-890).
//!
//! A [`Coordinator`] is the state machine of one partition of `__transaction_state`. It records
//! which partitions a transaction has written to, then its outcome, and then has a marker written
//! to each. `runtime` joins it to its log, and `markers` and `courier` take its word to partitions.

mod admin;
mod coordinator;
mod courier;
mod entry;
mod markers;
mod runtime;
#[cfg(test)]
mod tests;
mod waiting;

use std::time::Duration;

use spliceway_protocol::batch::Marker;
use spliceway_protocol::{ErrorCode, Producer};

pub use admin::Filter;
pub use coordinator::Coordinator;
pub use courier::Couriers;
pub use entry::Request;
pub use waiting::{Standing, Waiting};

use crate::coordinator::Budget;
use crate::settings::Settings;

/// The end of a transaction, as each of its partitions is told.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Ending {
    pub producer: Producer,
    pub marker: Marker,
    /// The transaction had the epoch before the producer's.
    pub raises_epoch: bool,
}

pub struct Config {
    timeout_check_interval: Duration,
    id_expiration: Duration,
    expiry_check_interval: Duration,
    budget: Budget,
}

impl Config {
    pub fn new(settings: &Settings) -> Self {
        Self {
            timeout_check_interval: settings
                .transaction_abort_timed_out_transaction_cleanup_interval,
            id_expiration: settings.transactional_id_expiration,
            expiry_check_interval: settings.transaction_remove_expired_transaction_cleanup_interval,
            budget: Budget::new(settings.transaction_coordinator_max_bytes),
        }
    }
}

/// Whether a coordinator that has refused a write with `error` would do so again.
pub fn is_final(error: ErrorCode) -> bool {
    matches!(
        error,
        ErrorCode::PRODUCER_FENCED
            | ErrorCode::TRANSACTION_ABORTABLE
            | ErrorCode::INVALID_PRODUCER_ID_MAPPING
            | ErrorCode::INVALID_REQUEST
            | ErrorCode::POLICY_VIOLATION
    )
}
