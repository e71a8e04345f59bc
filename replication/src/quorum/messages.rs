//! What nodes say to each other, in the terms of the [codec](super::codec).
//!
//! Any change here or to a stored type takes a new [`WIRE_VERSION`].

use std::sync::Arc;

use openraft::raft::{AppendEntriesRequest, AppendEntriesResponse, VoteRequest, VoteResponse};
use spliceway_protocol::{BrokerId, Uuid};

use super::codec::{Malformed, Stored, stored_enum, stored_struct};
use super::types::{LogId, MemberId, Snapshot, Types, Vote};
use super::{Committed, Description, MemberChange, MemberError, MemberStatus, ProposeError};
use crate::{Heartbeat, Outcome, Record, Rejection, Resignation};

pub(super) const WIRE_VERSION: u32 = 2;

/// Whom a connection is meant for. A directory id is random, so it tells clusters apart too.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Addressee {
    pub node: BrokerId,
    pub directory: Option<Uuid>,
}

impl From<MemberId> for Addressee {
    fn from(member: MemberId) -> Self {
        Self { node: member.node, directory: Some(member.directory) }
    }
}

/// The first frame of a connection. Its answer is a `Result<(), String>`.
pub(super) struct Greeting {
    pub to: Addressee,
    pub purpose: Purpose,
}

pub(super) enum Purpose {
    /// [`Request`]s, one at a time.
    Quorum,
    /// Kafka's Fetch requests, from one shard of a follower.
    Replication { follower: BrokerId, shard: u32 },
}

/// The answer to each is a `Result<T, ProposeError>`, with the `T` that is named here.
pub(super) enum Request {
    /// [`Status`].
    Status,
    /// `bool`: whether a candidate whose log ends so would get this node's vote.
    PreVote(Option<LogId>),
    /// `VoteResponse`.
    Vote(VoteRequest<MemberId>),
    /// `AppendEntriesResponse`.
    Append(AppendEntriesRequest<Types>),
    /// [`Vote`].
    Install { vote: Vote, snapshot: Box<Snapshot> },
    /// `()`. From a leader that wants this node to take over.
    Campaign,
    /// `()`.
    Heartbeat(Heartbeat),
    /// [`Committed`]. Only a leader serves this and the following.
    Propose(Arc<[Record]>),
    /// `u64`: a version that includes everything committed before the request.
    ReadVersion,
    /// [`Description`].
    Describe,
    /// `Result<(), MemberError>`.
    Join(Applicant),
    /// `Result<(), MemberError>`.
    Change(MemberChange),
}

#[derive(Debug, Clone)]
pub(super) struct Status {
    pub process: Uuid,
    /// `None` for a node that is empty.
    pub cluster: Option<Uuid>,
    pub leader: Option<Contact>,
    /// It is the leader, and a majority answers it.
    pub leads: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Contact {
    pub member: MemberId,
    pub address: String,
}

#[derive(Debug, Clone)]
pub(super) struct Applicant {
    pub contact: Contact,
    pub wants_vote: bool,
}

stored_struct!(Addressee { node, directory });
stored_struct!(Greeting { to, purpose });
stored_struct!(Status { process, cluster, leader, leads });
stored_struct!(Contact { member, address });
stored_struct!(Applicant { contact, wants_vote });
stored_struct!(Heartbeat { broker, version, resignations });
stored_struct!(Resignation { partition, leader_epoch });
stored_struct!(Committed { version, outcomes });
stored_struct!(Description { leader, term, applied, members });
stored_struct!(MemberStatus { id, address, is_voter, entries, answered_ms });
stored_struct!(VoteRequest<MemberId> { vote, last_log_id });
stored_struct!(VoteResponse<MemberId> { vote, vote_granted, last_log_id });
stored_struct!(AppendEntriesRequest<Types> { vote, prev_log_id, entries, leader_commit });

stored_enum!(Purpose {
    1 => Quorum,
    2 => Replication { follower, shard },
});

stored_enum!(Request {
    1 => Status,
    2 => PreVote(last),
    3 => Vote(request),
    4 => Append(request),
    5 => Install { vote, snapshot },
    6 => Campaign,
    7 => Heartbeat(heartbeat),
    8 => Propose(records),
    9 => ReadVersion,
    10 => Describe,
    11 => Join(applicant),
    12 => Change(change),
});

stored_enum!(AppendEntriesResponse<MemberId> {
    1 => Success,
    2 => PartialSuccess(last),
    3 => Conflict,
    4 => HigherVote(vote),
});

stored_enum!(MemberChange {
    1 => Promote(member),
    2 => Demote(member),
    3 => Forget(node),
});

stored_enum!(MemberError {
    1 => NotAMember,
    2 => NotAVoter,
    3 => AlreadyAVoter,
    4 => LastVoter,
    5 => IdInUse(address),
});

stored_enum!(ProposeError {
    1 => DiskFull,
    2 => TooLarge,
    3 => Stopped,
    4 => NoLeader,
    5 => Undecided,
});

stored_enum!(Outcome {
    1 => Applied,
    2 => ProducerIds(ids),
});

stored_enum!(Rejection {
    1 => TopicExists,
    2 => NameCollision { existing },
    3 => UnknownTopic,
    4 => Stale,
    5 => TooManyPartitions,
    6 => InvalidAssignment,
    7 => UnknownPartition,
    8 => UnknownBroker(id),
    9 => BrokerIsActive(id),
    10 => NoActiveReplica,
    11 => ElectionNotNeeded,
    12 => PreferredLeaderNotInSync,
    13 => NoReassignment,
    14 => WouldLoseRecords,
});
