//! Changes to the metadata, and their results.

use std::ops::Range;

use spliceway_protocol::{BrokerId, ProducerId, Uuid};

use super::{Configs, MAX_PARTITIONS};

/// One change to the metadata. It carries what its author assumed, which is checked when it is
/// applied, because other records may commit in between.
///
/// An assignment lists the replicas of one partition, and the first of them leads.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Record {
    /// Names the cluster. The quorum writes it, once.
    FoundCluster {
        id: Uuid,
    },
    CreateTopic {
        id: Uuid,
        name: String,
        assignments: Vec<Vec<BrokerId>>,
        configs: Configs,
    },
    RemoveTopic {
        id: Uuid,
    },
    /// Appends one partition per assignment to a topic that has `assumed_count` of them.
    AddPartitions {
        id: Uuid,
        assumed_count: u32,
        assignments: Vec<Vec<BrokerId>>,
    },
    /// Replaces all of a target's settings, if they are still `assumed`. To set or delete single
    /// keys, edit a copy of [`Image::configs`](super::Image::configs), and start again on
    /// [`Rejection::Stale`].
    SetConfigs {
        target: ConfigTarget,
        assumed: Configs,
        configs: Configs,
    },
    AllocateProducerIds {
        count: u32,
    },
    /// Raises the leader epoch of every partition that the broker leads. Its logs may have lost
    /// their unsynced tails, and the new epoch lets clients notice (KIP-320).
    BrokerStarted {
        id: BrokerId,
    },
}

/// The owner of a set of dynamic settings.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ConfigTarget {
    /// The default for all brokers.
    Cluster,
    Broker(BrokerId),
    Topic(Uuid),
}

/// The result of a record that took effect.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Outcome {
    Applied,
    /// Ids that no one else has had or will get.
    ProducerIds(Range<ProducerId>),
}

/// Why a committed record changed nothing.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Rejection {
    #[error("a topic of that name already exists")]
    TopicExists,
    #[error("the name collides with the topic '{existing}', as '.' and '_' count as the same")]
    NameCollision { existing: String },
    #[error("the topic does not exist")]
    UnknownTopic,
    /// Also given for a topic id that is or was in use. Read the image again and retry.
    #[error("the metadata changed after this change was prepared")]
    Stale,
    #[error("the cluster would have more than {MAX_PARTITIONS} partitions")]
    TooManyPartitions,
    #[error("an assignment needs at least one partition, each on one or more distinct brokers")]
    InvalidAssignment,
}
