//! The cluster: its metadata, the quorum that agrees on it, and the decisions of replication.
//!
//! Metadata changes only by applying committed [`Record`]s to an [`Image`]. A [`Replica`] and the
//! [`Controller`] read images and propose records. All of these are pure, and a simulator runs them
//! through faults. The [`Quorum`] commits records, and is the one part here that does I/O.
//!
//! This API is internal to Spliceway and may change in any release.

#![forbid(unsafe_code)]

mod controller;
#[cfg(test)]
mod fixtures;
mod metadata;
mod quorum;
mod replica;
mod safeguard;
#[cfg(test)]
mod simulator;
mod time;

pub use controller::{Controller, Heartbeat, Resignation};
pub use metadata::{
    Acl, AclPattern, AclRule, Acls, Broker, BrokerEpoch, BrokerState, ConfigTarget, Configs,
    Credentials, Election, Flow, Image, Incarnation, LogReport, MAX_PARTITIONS, MIN_ISR_KEY,
    Outcome, PartitionId, PartitionState, Policy, QuotaEntity, QuotaName, Quotas, Rates,
    Reassignment, Record, Registration, Rejection, ScramCredential, ScramMechanism, Topic,
    TopicChange, Users, WILDCARD,
};
#[cfg(feature = "fuzzing")]
pub use quorum::fuzzing;
pub use quorum::{
    Arrivals, Channel, Committed, Description, FatalError, FollowerStream, Guard, MemberChange,
    MemberError, MemberId, MemberStatus, OpenError, Peers, ProposeError, Quorum, Securing,
};
pub use replica::{Correction, FollowerFetch, LogView, Mismatch, Position, Question, Replica};
pub use time::{Moment, Timing};
