//! The metadata quorum: openraft over a log file of our own, with this node as the only voter.

mod codec;
mod error;
mod format;
mod frame;
mod log_file;
mod log_store;
mod network;
mod proposer;
mod state_machine;
mod store;
#[cfg(test)]
mod tests;
mod types;

use std::path::Path;
use std::sync::Arc;

use openraft::error::Fatal;
use openraft::{Config, SnapshotPolicy};
use spliceway_protocol::{BrokerId, Uuid};
use tokio::sync::{mpsc, oneshot, watch};

pub use error::{FatalError, OpenError, ProposeError};

use crate::{Image, Outcome, Record, Rejection};
use network::NoPeers;
use proposer::Proposal;
use state_machine::StateMachine;
use store::Store;
use types::{MemberId, Raft};

/// A snapshot is due after this many entries, which bounds the replay at a start.
const MAX_ENTRIES_PER_SNAPSHOT: u64 = 2_000;

/// A sole voter needs no timers, but openraft wakes at every heartbeat even with ticks disabled.
const NEVER_MS: u64 = 365 * 24 * 60 * 60 * 1000;

/// A proposal that is durable and applied.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Committed {
    /// The first [`Image::version`] that includes it.
    pub version: u64,
    /// One for each record, in order. A rejection does not affect the other records.
    pub outcomes: Vec<Result<Outcome, Rejection>>,
}

/// A handle to the quorum. Only [`open`](Self::open) needs tokio: the rest may be awaited on any
/// thread and executor, while the runtime that opened it keeps running.
#[derive(Clone)]
pub struct Quorum {
    raft: Raft,
    store: Store,
    proposals: mpsc::Sender<Proposal>,
    images: watch::Receiver<Arc<Image>>,
}

impl Quorum {
    /// Opens the metadata in `dir`, a directory of its own, and returns once this node leads and
    /// has applied all of it. The first start creates `dir`, stores `node_id` (1 by default) and
    /// founds a cluster.
    pub async fn open(dir: impl AsRef<Path>, node_id: Option<BrokerId>) -> Result<Self, OpenError> {
        let path = dir.as_ref().to_owned();
        let store = Store::open(path.clone(), node_id).await?;
        let machine = StateMachine::new(store.clone());
        let images = machine.images();
        let raft = Raft::new(store.member(), config(), NoPeers, store.clone(), machine).await;
        let raft = raft.map_err(FatalError::new)?;
        let proposals = proposer::spawn(raft.clone(), store.clone());
        let quorum = Self { raft, store, proposals, images };
        if let Err(error) = quorum.catch_up(&path).await {
            quorum.shutdown().await;
            return Err(error);
        }
        Ok(quorum)
    }

    /// A sole voter's stored vote still stands, so it resumes its term without an election.
    async fn catch_up(&self, path: &Path) -> Result<(), OpenError> {
        let member = self.store.member();
        let leads_alone = self.raft.with_raft_state(move |state| {
            let members = state.membership_state.effective().nodes();
            state.server_state.is_leader() && members.map(|(id, _)| *id).eq([member])
        });
        if !leads_alone.await.map_err(FatalError::new)? {
            return Err(OpenError::NotAlone { path: path.to_owned() });
        }
        let last = self.store.state().last_log_id().map_or(0, |id| id.index);
        let mut images = self.images();
        tokio::select! {
            Ok(_) = images.wait_for(|image| image.version() >= last) => Ok(()),
            error = self.failed() => Err(error.into()),
        }
    }

    pub fn node_id(&self) -> BrokerId {
        self.member().node
    }

    /// Chosen at random by the first start, so a node that lost its disk gets a new one.
    pub fn directory_id(&self) -> Uuid {
        self.member().directory
    }

    fn member(&self) -> MemberId {
        self.store.member()
    }

    /// The latest image.
    pub fn image(&self) -> Arc<Image> {
        self.images.borrow().clone()
    }

    /// Follows the latest image. A slow reader skips versions.
    pub fn images(&self) -> watch::Receiver<Arc<Image>> {
        self.images.clone()
    }

    /// Commits `records` as one entry with one sync, and returns after their image is published.
    /// Dropping the future does not withdraw the proposal.
    pub async fn propose(&self, records: Vec<Record>) -> Result<Committed, ProposeError> {
        let (reply, result) = oneshot::channel();
        let sent = self.proposals.send(Proposal { records, reply }).await;
        sent.map_err(|_| ProposeError::Stopped)?;
        result.await.unwrap_or(Err(ProposeError::Stopped))
    }

    /// Waits for the quorum to fail. After a [`shutdown`](Self::shutdown) it waits forever.
    pub async fn failed(&self) -> FatalError {
        let mut metrics = self.raft.metrics();
        let stopped = metrics.wait_for(|metrics| metrics.running_state.is_err()).await;
        let cause = stopped.ok().and_then(|metrics| metrics.running_state.clone().err());
        match cause.unwrap_or(Fatal::Panicked) {
            Fatal::Stopped => std::future::pending().await,
            cause => FatalError::new(cause),
        }
    }

    /// Stops the quorum for all handles, and releases its directory.
    pub async fn shutdown(&self) {
        if let Err(error) = self.raft.shutdown().await {
            tracing::warn!("the metadata quorum did not stop cleanly: {error}");
        }
        self.store.close().await;
    }
}

fn config() -> Arc<Config> {
    Arc::new(Config {
        enable_tick: false,
        heartbeat_interval: NEVER_MS,
        election_timeout_min: 2 * NEVER_MS,
        election_timeout_max: 3 * NEVER_MS,
        snapshot_policy: SnapshotPolicy::LogsSinceLast(MAX_ENTRIES_PER_SNAPSHOT),
        max_in_snapshot_log_to_keep: 0,
        ..Config::default()
    })
}
