//! Admits proposals to the log one at a time, and only those that have room on disk: openraft
//! treats a failed write as fatal.

use std::sync::Arc;

use openraft::error::RaftError;
use tokio::sync::{mpsc, oneshot};

use super::codec::Stored;
use super::log_file::RESERVE_BYTES;
use super::store::Store;
use super::types::Raft;
use super::{Committed, ProposeError};
use crate::Record;

pub(super) const MAX_PROPOSAL_BYTES: u64 = 32 << 20;

/// Proposals that may queue. Further proposers wait their turn.
const MAX_QUEUED_PROPOSALS: usize = 64;

/// More than an entry and its frame add to the size of their records.
const ENTRY_OVERHEAD_BYTES: u64 = 128;

/// The last of the reserve, for Raft's own votes and blank entries.
pub(super) const RAFT_FLOOR_BYTES: u64 = 16 << 10;

pub(super) struct Proposal {
    pub records: Arc<[Record]>,
    pub reply: oneshot::Sender<Result<Committed, ProposeError>>,
}

/// Starts a task that runs until every sender is gone.
pub(super) fn spawn(raft: Raft, store: Store) -> mpsc::Sender<Proposal> {
    let (sender, mut proposals) = mpsc::channel(MAX_QUEUED_PROPOSALS);
    tokio::spawn(async move {
        while let Some(Proposal { records, reply }) = proposals.recv().await {
            _ = reply.send(commit(&raft, &store, records).await);
        }
    });
    sender
}

async fn commit(
    raft: &Raft,
    store: &Store,
    records: Arc<[Record]>,
) -> Result<Committed, ProposeError> {
    let bytes = records.to_bytes().len() as u64;
    if bytes + ENTRY_OVERHEAD_BYTES > MAX_PROPOSAL_BYTES {
        return Err(ProposeError::TooLarge);
    }
    make_room(raft, store, bytes, records.iter().map(floor).max().unwrap_or(RESERVE_BYTES)).await?;
    let mut metrics = raft.metrics();
    let vote = metrics.borrow().vote;
    tokio::select! {
        biased;
        written = raft.client_write(records) => match written {
            Ok(response) => Ok(response.data),
            Err(RaftError::APIError(_)) => Err(ProposeError::NoLeader),
            Err(RaftError::Fatal(cause)) => Err(stopped(cause)),
        },
        // The proposals behind this one must not wait for its fate.
        Ok(_) = metrics.wait_for(|now| now.vote != vote) => Err(ProposeError::Undecided),
    }
}

/// Makes sure that `bytes` can be written with `floor` bytes of the reserve left.
pub(super) async fn make_room(
    raft: &Raft,
    store: &Store,
    bytes: u64,
    floor: u64,
) -> Result<(), ProposeError> {
    let admission = store.with_file(move |file, _| {
        Ok((file.make_room(bytes + ENTRY_OVERHEAD_BYTES, floor), file.take_snapshot_due()))
    });
    let (fits, snapshot_due) = admission.await.map_err(stopped)?;
    if snapshot_due {
        raft.trigger().snapshot().await.map_err(stopped)?;
    }
    if fits { Ok(()) } else { Err(ProposeError::DiskFull) }
}

/// How much of the reserve a record must leave to more urgent ones when the disk is full.
fn floor(record: &Record) -> u64 {
    match record {
        Record::CreateTopic { .. } | Record::AddPartitions { .. } => RESERVE_BYTES,
        Record::SetConfigs { .. } | Record::AllocateProducerIds { .. } => RESERVE_BYTES / 2,
        Record::CreateAcl { .. } | Record::SetQuotas { .. } => RESERVE_BYTES / 2,
        // These free space, or keep partitions available.
        _ => RAFT_FLOOR_BYTES,
    }
}

pub(super) fn stopped(_cause: impl std::error::Error) -> ProposeError {
    ProposeError::Stopped
}
