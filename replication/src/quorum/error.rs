//! What can go wrong, by operation.

use std::io;
use std::path::PathBuf;

use spliceway_protocol::{BrokerId, Uuid};

use super::frame::FORMAT_VERSION;
use super::proposer::MAX_PROPOSAL_BYTES;

/// Why the quorum did not start.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("cannot use the metadata log at {path}: {cause}")]
    Io { path: PathBuf, cause: io::Error },
    #[error("{path} is in use by another process: stop it, or choose another data directory")]
    InUse { path: PathBuf },
    #[error(
        "{path} has format version {found}, and this release reads up to version \
         {FORMAT_VERSION}: run a newer Spliceway"
    )]
    NewerFormat { path: PathBuf, found: u32 },
    #[error(
        "{path} is damaged at byte {position}: {reason}. In a cluster, empty this node's data \
         directories and start it again: it copies everything from the others. A single node needs \
         the file from a backup"
    )]
    Damaged { path: PathBuf, position: u64, reason: &'static str },
    #[error("{path} is damaged, though its checksums hold: {reason}")]
    Inconsistent { path: PathBuf, reason: &'static str },
    #[error(
        "{path} belongs to node {stored}, not node {requested}: start with node id {stored}, or \
         choose another data directory"
    )]
    WrongNodeId { path: PathBuf, stored: BrokerId, requested: BrokerId },
    #[error(
        "{path} belongs to a cluster of several nodes: start with --cluster-listen and --voters"
    )]
    NotAlone { path: PathBuf },
    #[error(
        "{path} belongs to cluster {ours}, and the nodes of --voters to cluster {theirs}: correct \
         --voters, or choose another data directory"
    )]
    WrongCluster { path: PathBuf, ours: Uuid, theirs: Uuid },
    #[error("node {node} is already running at {address}: stop it, or choose another --node-id")]
    IdInUse { node: BrokerId, address: String },
    #[error(transparent)]
    Fatal(#[from] FatalError),
}

/// Why a proposal was not committed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ProposeError {
    /// Nothing was written, and the same proposal succeeds once there is room.
    #[error("the disk that holds the metadata log is full")]
    DiskFull,
    #[error("the change takes more than {MAX_PROPOSAL_BYTES} bytes of metadata")]
    TooLarge,
    /// The proposal may or may not have been committed.
    #[error("the metadata quorum has stopped")]
    Stopped,
    /// Nothing was committed.
    #[error("the metadata quorum has no leader: is a majority of the voters running?")]
    NoLeader,
    #[error("the metadata quorum did not decide in time, and may still do so")]
    Undecided,
}

/// Why the members of the quorum stay as they are.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum MemberError {
    #[error("no node with that id and directory id has joined the cluster")]
    NotAMember,
    #[error("no voter has that id and directory id")]
    NotAVoter,
    #[error("that node is a voter already")]
    AlreadyAVoter,
    #[error("the quorum needs at least one voter")]
    LastVoter,
    #[error("a node with that id is running at {0}")]
    IdInUse(String),
}

/// The failure that stopped the quorum for good, such as a failed write or sync.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("the metadata quorum failed: {0}")]
pub struct FatalError(String);

impl FatalError {
    pub(super) fn new(cause: impl ToString) -> Self {
        Self(cause.to_string())
    }
}
