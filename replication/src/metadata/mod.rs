//! What the cluster knows, the records that change it, and the rules for applying them.

mod apply;
mod broker;
mod change;
#[cfg(test)]
mod election_tests;
mod image;
mod partition;
mod record;
#[cfg(test)]
mod tests;

pub use apply::MAX_PARTITIONS;
pub use broker::{Broker, BrokerEpoch, BrokerState, Incarnation, Registration};
pub use change::{MIN_ISR_KEY, Policy};
pub use image::{Configs, Image, Topic, TopicChange};
pub use partition::{LogReport, PartitionId, PartitionState, Reassignment};
pub use record::{ConfigTarget, Election, Outcome, Record, Rejection};
