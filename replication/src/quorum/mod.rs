//! The metadata quorum: openraft over a log file and a network of our own.

mod calls;
mod channel;
mod codec;
mod consistency;
mod elections;
mod error;
mod format;
mod frame;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod joining;
mod log_file;
mod log_store;
mod members;
mod messages;
mod network;
mod proposer;
mod runtime;
mod service;
mod state_machine;
mod store;
#[cfg(test)]
mod tests;
mod transport;
mod types;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use openraft::error::Fatal;
use openraft::{Config, SnapshotPolicy};
use spliceway_protocol::{BrokerId, Uuid};
use tokio::runtime::Handle;
use tokio::sync::{Mutex, mpsc, oneshot, watch};
use tokio::task::JoinSet;

pub use channel::{Channel, Guard, Securing};
pub use error::{FatalError, MemberError, OpenError, ProposeError};
pub use joining::Peers;
pub use members::{Description, MemberChange, MemberStatus};
pub use service::{Arrivals, FollowerStream};
pub use types::MemberId;

use crate::{Heartbeat, Image, Outcome, Record, Rejection};
use elections::Liveness;
use network::Network;
use proposer::Proposal;
use state_machine::StateMachine;
use store::Store;
use types::Raft;

/// A snapshot is due after this many entries, which bounds the replay at a start.
const MAX_ENTRIES_PER_SNAPSHOT: u64 = 2_000;

/// How long a request waits for the quorum to have a leader, and then for its answer.
const PATIENCE: Duration = Duration::from_secs(10);

/// For this long after it has heard from its leader, a voter refuses candidates.
const LOYALTY_MS: u64 = 2;

/// A node that runs alone needs no timers, but openraft wakes at every heartbeat even without.
const NEVER_MS: u64 = 365 * 24 * 60 * 60 * 1000;

/// A proposal that is durable and applied.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Committed {
    /// The first [`Image::version`] that includes it.
    pub version: u64,
    /// One for each record, in order. A rejection does not affect the other records.
    pub outcomes: Vec<Result<Outcome, Rejection>>,
}

/// A handle to the quorum. Only starting it and [`hand_over`](Self::hand_over) need tokio: the rest
/// may be awaited on any thread and executor, while the runtime that started it keeps running.
#[derive(Clone)]
pub struct Quorum {
    raft: Raft,
    store: Store,
    network: Network,
    runtime: Handle,
    process: Uuid,
    /// `None` for a node that runs alone.
    election_timeout: Option<Duration>,
    proposals: mpsc::Sender<Proposal>,
    heartbeats: mpsc::Sender<Heartbeat>,
    images: watch::Receiver<Arc<Image>>,
    liveness: Arc<std::sync::Mutex<Liveness>>,
    /// Held for a change of members.
    changing: Arc<Mutex<()>>,
    /// Why this node must not go on, though Raft could.
    refusal: watch::Sender<Option<FatalError>>,
    tasks: Arc<Mutex<JoinSet<()>>>,
}

struct Setup {
    store: Store,
    network: Network,
    process: Uuid,
    election_timeout: Option<Duration>,
    heartbeats: mpsc::Sender<Heartbeat>,
}

impl Quorum {
    /// Opens the metadata of a node that runs alone in `dir`, a directory of its own, and returns
    /// once all of it is applied. The first start creates `dir`, stores `node_id` (1 by default)
    /// and founds a cluster.
    pub async fn open(dir: impl AsRef<Path>, node_id: Option<BrokerId>) -> Result<Self, OpenError> {
        let path = dir.as_ref().to_owned();
        let store = Store::open(path.clone(), node_id, true).await?;
        if store.cluster_id().is_none() {
            store.found().await?;
        }
        let (network, process, heartbeats) =
            (Network::default(), Uuid::random(), mpsc::channel(1).0);
        let quorum =
            Self::start(Setup { store, network, process, election_timeout: None, heartbeats })
                .await?;
        if let Err(error) = quorum.replay(&path).await {
            quorum.shutdown().await;
            return Err(error);
        }
        Ok(quorum)
    }

    async fn start(setup: Setup) -> Result<Self, FatalError> {
        let Setup { store, network, process, election_timeout, heartbeats } = setup;
        let (machine, config) =
            (StateMachine::new(store.clone()), config(election_timeout.is_none()));
        let images = machine.images();
        let raft = Raft::new(store.member(), config, network.clone(), store.clone(), machine).await;
        let raft = raft.map_err(FatalError::new)?;
        Ok(Self {
            proposals: proposer::spawn(raft.clone(), store.clone()),
            raft,
            store,
            network,
            runtime: Handle::current(),
            process,
            election_timeout,
            heartbeats,
            images,
            liveness: Arc::default(),
            changing: Arc::default(),
            refusal: watch::Sender::new(None),
            tasks: Arc::default(),
        })
    }

    /// A sole voter's stored vote still stands, so it resumes its term without an election.
    async fn replay(&self, path: &Path) -> Result<(), OpenError> {
        let member = self.member();
        let roles = self.raft.with_raft_state(move |state| {
            let members = state.membership_state.effective().nodes();
            (members.map(|(id, _)| *id).eq([member]), state.server_state.is_leader())
        });
        match roles.await.map_err(FatalError::new)? {
            (false, _) => return Err(OpenError::NotAlone { path: path.to_owned() }),
            (true, false) => self.raft.trigger().elect().await.map_err(FatalError::new)?,
            (true, true) => {}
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

    /// Chosen at random by each start.
    pub fn process_id(&self) -> Uuid {
        self.process
    }

    fn member(&self) -> MemberId {
        self.store.member()
    }

    /// True if it was [opened](Self::open), and so talks to no other node.
    pub fn is_alone(&self) -> bool {
        self.election_timeout.is_none()
    }

    /// The latest image.
    pub fn image(&self) -> Arc<Image> {
        self.images.borrow().clone()
    }

    /// Follows the latest image. A slow reader skips versions.
    pub fn images(&self) -> watch::Receiver<Arc<Image>> {
        self.images.clone()
    }

    /// As the leader.
    async fn commit(&self, records: Arc<[Record]>) -> Result<Committed, ProposeError> {
        let (reply, result) = oneshot::channel();
        let sent = self.proposals.send(Proposal { records, reply }).await;
        sent.map_err(|_| ProposeError::Stopped)?;
        result.await.unwrap_or(Err(ProposeError::Stopped))
    }

    /// Waits for the quorum to fail. After a [`shutdown`](Self::shutdown) it waits forever.
    pub async fn failed(&self) -> FatalError {
        let (mut metrics, mut refusal) = (self.raft.metrics(), self.refusal.subscribe());
        let cause = tokio::select! {
            stopped = metrics.wait_for(|metrics| metrics.running_state.is_err()) => {
                stopped.ok().and_then(|metrics| metrics.running_state.clone().err())
            }
            Ok(refusal) = refusal.wait_for(Option::is_some) => return refusal.clone().expect("awaited"),
        };
        match cause.unwrap_or(Fatal::Panicked) {
            Fatal::Stopped => std::future::pending().await,
            cause => FatalError::new(cause),
        }
    }

    /// Stops the quorum for all handles, and releases its directory and its port.
    pub async fn shutdown(&self) {
        self.tasks.lock().await.shutdown().await;
        if let Err(error) = self.raft.shutdown().await {
            tracing::warn!("the metadata quorum did not stop cleanly: {error}");
        }
        self.store.close().await;
    }
}

/// [`elections`] keeps the time, so openraft's timeouts are left only their side effects.
fn config(is_alone: bool) -> Arc<Config> {
    Arc::new(Config {
        enable_tick: !is_alone,
        enable_elect: false,
        enable_heartbeat: false,
        heartbeat_interval: if is_alone {
            NEVER_MS
        } else {
            runtime::RPC_TIMEOUT.as_millis() as u64
        },
        election_timeout_min: LOYALTY_MS - 1,
        election_timeout_max: LOYALTY_MS,
        snapshot_policy: SnapshotPolicy::LogsSinceLast(MAX_ENTRIES_PER_SNAPSHOT),
        max_in_snapshot_log_to_keep: 0,
        max_payload_entries: 64,
        ..Config::default()
    })
}
