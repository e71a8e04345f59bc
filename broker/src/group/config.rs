//! The settings that groups obey.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use super::assignor::Assignor;
use super::limits::Budget;

#[derive(Clone)]
pub struct Config {
    pub(super) initial_rebalance_delay: Duration,
    /// What a classic member may ask for.
    pub(super) session_timeouts: RangeInclusive<Duration>,
    pub(super) max_classic_members: usize,
    pub(super) max_consumer_members: usize,
    pub(super) consumer_session_timeout: Duration,
    pub(super) consumer_heartbeat_interval: Duration,
    pub(super) assignment_interval: Duration,
    /// Never empty. The first is the default.
    pub(super) assignors: Vec<Assignor>,
    pub(super) may_upgrade: bool,
    pub(super) may_downgrade: bool,
    pub(super) max_offset_metadata: usize,
    pub(super) max_commit_bytes: usize,
    pub(super) retention: Duration,
    pub(super) retention_check_interval: Duration,
    pub(super) budget: Arc<Budget>,
}
