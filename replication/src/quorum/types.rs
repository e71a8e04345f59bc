//! The types that openraft is instantiated with.

use std::fmt;
use std::sync::Arc;

use openraft::BasicNode;
use spliceway_protocol::{BrokerId, Uuid};

use super::Committed;
use crate::{Image, Record};

/// A member of the quorum. A node that lost its disk has forgotten its votes, so it must not pass
/// for its former self: its new directory id makes it a new member (KIP-853).
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MemberId {
    pub node: BrokerId,
    pub directory: Uuid,
}

impl fmt::Display for MemberId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.node, self.directory)
    }
}

openraft::declare_raft_types!(
    pub(super) Types:
        D = Arc<[Record]>,
        R = Committed,
        NodeId = MemberId,
        Node = BasicNode,
        SnapshotData = Image,
        AsyncRuntime = super::runtime::Patient,
);

pub(super) type Raft = openraft::Raft<Types>;
pub(super) type Entry = openraft::Entry<Types>;
pub(super) type Payload = openraft::EntryPayload<Types>;
pub(super) type LogId = openraft::LogId<MemberId>;
pub(super) type Vote = openraft::Vote<MemberId>;
pub(super) type Membership = openraft::Membership<MemberId, BasicNode>;
pub(super) type StoredMembership = openraft::StoredMembership<MemberId, BasicNode>;
pub(super) type StorageResult<T> = Result<T, openraft::StorageError<MemberId>>;

/// The state machine after the entry `last_applied`.
#[derive(Debug, Default, Clone, PartialEq)]
pub(super) struct Snapshot {
    pub last_applied: Option<LogId>,
    pub membership: StoredMembership,
    pub image: Image,
}

/// One change to what Raft keeps on disk.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Item {
    Vote(Vote),
    Entry(Entry),
    /// Drops the entries from this index on.
    Truncate(u64),
    /// Stands in for the entries that it covers.
    Snapshot(Box<Snapshot>),
}
