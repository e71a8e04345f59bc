//! The settings that groups obey.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use super::assignor::Assignor;
use crate::coordinator::Budget;
use crate::settings::Settings;

/// What the records of one commit may take, which is Kafka's default for a batch.
const MAX_COMMIT_BYTES: usize = 1 << 20;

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
    pub(super) has_authorizer: bool,
    pub(super) may_upgrade: bool,
    pub(super) may_downgrade: bool,
    pub(super) max_offset_metadata: usize,
    pub(super) max_commit_bytes: usize,
    pub(super) retention: Duration,
    pub(super) retention_check_interval: Duration,
    pub(super) budget: Arc<Budget>,
}

impl Config {
    pub fn new(settings: &Settings) -> Self {
        let policy = settings.group_consumer_migration_policy.as_str();
        let assignors = settings.group_consumer_assignors.iter();
        Self {
            initial_rebalance_delay: settings.group_initial_rebalance_delay,
            session_timeouts: settings.group_min_session_timeout
                ..=settings.group_max_session_timeout,
            max_classic_members: settings.group_max_size,
            max_consumer_members: settings.group_consumer_max_size,
            consumer_session_timeout: settings.group_consumer_session_timeout,
            consumer_heartbeat_interval: settings.group_consumer_heartbeat_interval,
            assignment_interval: settings.group_consumer_assignment_interval,
            assignors: assignors.filter_map(|name| Assignor::named(name)).collect(),
            has_authorizer: settings.has_authorizer(),
            may_upgrade: matches!(policy, "bidirectional" | "upgrade"),
            may_downgrade: matches!(policy, "bidirectional" | "downgrade"),
            max_offset_metadata: settings.offset_metadata_max_bytes,
            max_commit_bytes: MAX_COMMIT_BYTES,
            retention: settings.offsets_retention,
            retention_check_interval: settings.offsets_retention_check_interval,
            budget: Arc::new(Budget::new(settings.group_coordinator_max_bytes)),
        }
    }
}
