//! What the cluster knows, the records that change it, and the rules for applying them.

mod apply;
mod image;
mod record;
#[cfg(test)]
mod tests;

pub use apply::MAX_PARTITIONS;
pub use image::{Configs, Image, PartitionState, Topic, TopicChange};
pub use record::{ConfigTarget, Outcome, Record, Rejection};
