//! Changes to the metadata, and their results.

use std::collections::BTreeMap;
use std::ops::Range;

use spliceway_protocol::{BrokerId, LeaderEpoch, ProducerId, Uuid};

use super::{
    Acl, BrokerEpoch, BrokerState, Configs, Credentials, Flow, Incarnation, LogReport,
    MAX_PARTITIONS, PartitionId, Policy, QuotaEntity, Registration, ScramCredential,
    ScramMechanism,
};

/// One change to the metadata. It carries what its author assumed, which is checked when it is
/// applied, because other records may commit in between.
///
/// An assignment lists the replicas of one partition, its preferred leader first.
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
    /// The policy of topics that have no such settings.
    SetPolicy {
        policy: Policy,
    },
    /// A broker has started. It leaves every ISR, and leads again only in a new epoch: its logs may
    /// have lost their unsynced tails, unless it `stopped_cleanly` as the run that it `replaces`.
    RegisterBroker {
        registration: Registration,
        replaces: Option<BrokerEpoch>,
        stopped_cleanly: bool,
    },
    SetBrokerState {
        broker: Incarnation,
        state: BrokerState,
    },
    UnregisterBroker {
        id: BrokerId,
    },
    /// From a leader, or from a follower that leaves. With `synced`, it has on its disk all that the awaited replicas had.
    AlterIsr {
        partition: PartitionId,
        partition_epoch: i32,
        joining: Vec<Incarnation>,
        leaving: Vec<BrokerId>,
        synced: bool,
    },
    Resign {
        partition: PartitionId,
        leader_epoch: LeaderEpoch,
        successor: BrokerId,
    },
    /// From each replica of a partition that has no leader.
    ReportLog {
        partition: PartitionId,
        leader_epoch: LeaderEpoch,
        broker: Incarnation,
        log: LogReport,
    },
    ReplicaOffline {
        partition: PartitionId,
        broker: Incarnation,
    },
    /// From a broker that starts without one of its logs or with one cut at damage, about its last
    /// run. Also from a leader whose uncommitted records are damaged.
    LogMissing {
        partition: PartitionId,
        broker: Incarnation,
    },
    /// For a log that was imported with the epochs of another cluster.
    RaiseEpoch {
        partition: PartitionId,
        above: LeaderEpoch,
    },
    ElectLeader {
        partition: PartitionId,
        election: Election,
    },
    /// Starts a move, or redirects it. `None` cancels it.
    Reassign {
        partition: PartitionId,
        target: Option<Vec<BrokerId>>,
    },
    /// Changes nothing if it exists.
    CreateAcl {
        acl: Acl,
    },
    DeleteAcls {
        acls: Vec<Acl>,
    },
    /// `None` removes it.
    SetCredential {
        user: String,
        mechanism: ScramMechanism,
        credential: Option<ScramCredential>,
    },
    /// From a broker that starts. It creates the user unless it exists, and works once for each
    /// name, so that a restart brings back neither a deleted user nor an old password.
    IntroduceUser {
        user: String,
        credentials: Credentials,
    },
    /// `None` removes a rate.
    SetQuotas {
        entity: QuotaEntity,
        rates: BTreeMap<Flow, Option<u64>>,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Election {
    /// The first replica, if it is in sync.
    Preferred,
    /// The best replica that is running, whatever it lacks.
    Unclean,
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
    #[error("the partition does not exist")]
    UnknownPartition,
    #[error("there is no broker {0}")]
    UnknownBroker(BrokerId),
    #[error("broker {0} is running: stop it first")]
    BrokerIsActive(BrokerId),
    #[error("none of the partition's brokers is running")]
    NoActiveReplica,
    #[error("the partition has that leader already")]
    ElectionNotNeeded,
    #[error("the preferred replica is not in sync")]
    PreferredLeaderNotInSync,
    #[error("the partition is not being moved")]
    NoReassignment,
    #[error("only replicas that this would drop are known to hold all committed records")]
    WouldLoseRecords,
}
