//! A node's way into its cluster, at every start.
//!
//! A cluster is founded only when every listed voter says that it is empty, and by the first of
//! them. Every other node asks the leader to let it in. So nodes that lost their disks can never
//! outvote the one that has the data.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use spliceway_protocol::{BrokerId, Uuid};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::messages::{Addressee, Applicant, Contact, Request, Status};
use super::network::Network;
use super::service::{Arrivals, Service};
use super::store::Store;
use super::transport::{CallError, Dialer};
use super::{FatalError, Guard, MemberError, OpenError, PATIENCE, Quorum, Setup};

const RETRY_AFTER: Duration = Duration::from_millis(50);
const STATUS_PATIENCE: Duration = Duration::from_secs(1);
const COMPLAINT_INTERVAL: Duration = Duration::from_secs(5);

const MAX_QUEUED_ARRIVALS: usize = 4096;

/// How a node reaches the others, and they reach it.
pub struct Peers {
    pub listener: TcpListener,
    pub address: String,
    /// Where to find the cluster. A node that is listed becomes a voter.
    pub voters: BTreeMap<BrokerId, String>,
    pub election_timeout: Duration,
    /// Without one, whoever connects is taken for a node.
    pub guard: Option<Arc<dyn Guard>>,
}

/// What each listed voter says, or why it says nothing.
struct Survey(BTreeMap<BrokerId, Result<Status, CallError>>);

impl Survey {
    async fn take(dialer: &Arc<Dialer>) -> Self {
        let mut asking = JoinSet::new();
        for (node, address) in dialer.listed.clone() {
            let (dialer, to) = (dialer.clone(), Addressee { node, directory: None });
            asking.spawn(async move {
                (node, dialer.call(to, &address, &Request::Status, STATUS_PATIENCE).await)
            });
        }
        Self(asking.join_all().await.into_iter().collect())
    }

    fn statuses(&self) -> impl Iterator<Item = &Status> {
        self.0.values().flatten()
    }

    fn members_of(&self, cluster: Option<Uuid>) -> usize {
        self.statuses().filter(|status| status.cluster == cluster).count()
    }

    /// Refuses a directory whose cluster is not that of most listed voters.
    fn check(&self, store: &Store, path: &Path) -> Result<(), OpenError> {
        let mut clusters = self.statuses().filter_map(|status| status.cluster);
        let theirs = clusters.find(|id| self.members_of(Some(*id)) > self.0.len() / 2);
        match (store.cluster_id(), theirs) {
            (Some(ours), Some(theirs)) if ours != theirs => {
                Err(OpenError::WrongCluster { path: path.to_owned(), ours, theirs })
            }
            _ => Ok(()),
        }
    }

    /// Says now and then what a start is waiting for.
    async fn pause(&self, awaited: &str, complaint_due: &mut Instant) {
        if Instant::now() >= *complaint_due {
            *complaint_due = Instant::now() + COMPLAINT_INTERVAL;
            let silent = self.0.iter().filter_map(|(node, answer)| {
                Some(format!("; node {node}: {}", answer.as_ref().err()?))
            });
            tracing::info!("waiting for {awaited}{}", silent.collect::<String>());
        }
        sleep(RETRY_AFTER).await;
    }
}

impl Quorum {
    /// Like [`Self::open`], for a node of a cluster. Returns once it is a member, and has all that
    /// was committed. That takes a majority of the voters, and the first time all of them.
    pub async fn join(
        dir: impl AsRef<Path>,
        node_id: BrokerId,
        peers: Peers,
    ) -> Result<(Self, Arrivals), OpenError> {
        let path = dir.as_ref().to_owned();
        let store = Store::open(path.clone(), Some(node_id), false).await?;
        let (heartbeat_sender, heartbeats) = mpsc::channel(MAX_QUEUED_ARRIVALS);
        let (follower_sender, followers) = mpsc::channel(MAX_QUEUED_ARRIVALS);
        let network = Network::new(Dialer::new(peers.voters, peers.guard.clone()));
        let process = Uuid::random();
        let service = Arc::new(Service {
            store: store.clone(),
            process,
            quorum: OnceLock::new(),
            followers: follower_sender,
            guard: peers.guard,
        });
        let mut tasks = JoinSet::new();
        tasks.spawn(service.clone().run(peers.listener));
        found_if_first(&store, &network.dialer).await?;

        let election_timeout = Some(peers.election_timeout);
        let setup =
            Setup { store, network, process, election_timeout, heartbeats: heartbeat_sender };
        let quorum = Self::start(setup).await?;
        service.quorum.get_or_init(|| quorum.clone());
        tasks.spawn(quorum.clone().follow_metrics());
        tasks.spawn(quorum.clone().keep_a_leader(peers.election_timeout));
        if let Err(error) = quorum.enter(peers.address, &path).await {
            tasks.shutdown().await;
            quorum.shutdown().await;
            return Err(error);
        }
        tasks.spawn(quorum.clone().watch_for_strangers(path));
        *quorum.tasks.lock().await = tasks;
        Ok((quorum, Arrivals { heartbeats, followers }))
    }

    async fn enter(&self, address: String, path: &Path) -> Result<(), OpenError> {
        let (member, dialer) = (self.member(), &self.network.dialer);
        let wants_vote = dialer.listed.contains_key(&member.node);
        let applicant = Applicant { contact: Contact { member, address }, wants_vote };
        let mut complaint_due = Instant::now() + STATUS_PATIENCE;
        loop {
            if let Err(cause) = &self.raft.metrics().borrow().running_state {
                return Err(FatalError::new(cause).into());
            }
            let survey = Survey::take(dialer).await;
            survey.check(&self.store, path)?;
            for leader in self.reported_leaders(&survey) {
                match self.call(&leader, Request::Join(applicant.clone()), PATIENCE).await {
                    Ok(Ok(())) if self.catch_up().await.is_ok() => return Ok(()),
                    Ok(Err(MemberError::IdInUse(address))) => {
                        return Err(OpenError::IdInUse { node: member.node, address });
                    }
                    _ => {}
                }
            }
            survey.pause("the quorum to have a leader", &mut complaint_due).await;
        }
    }

    /// An empty node goes with the cluster of most listed voters, in case one is a stranger.
    fn reported_leaders(&self, survey: &Survey) -> Vec<Contact> {
        let clusters = survey.statuses().filter_map(|status| status.cluster);
        let likeliest = clusters.max_by_key(|id| survey.members_of(Some(*id)));
        let cluster = self.store.cluster_id().or(likeliest);
        let ours = survey.statuses().filter(|status| status.cluster == cluster);
        let mut leaders: Vec<_> = ours.filter_map(|status| status.leader.clone()).collect();
        leaders.extend(self.leader_contact());
        leaders.dedup();
        leaders
    }

    /// A node that ran alone leads itself, and so starts before the listed voters can object.
    async fn watch_for_strangers(self, path: PathBuf) {
        while self.network.dialer.listed.keys().any(|node| self.contact_of(*node).is_none()) {
            if let Err(error) = Survey::take(&self.network.dialer).await.check(&self.store, &path) {
                self.refusal.send_replace(Some(FatalError::new(error)));
            }
            sleep(STATUS_PATIENCE).await;
        }
    }
}

/// Returns once this node, or a listed voter, belongs to a cluster.
async fn found_if_first(store: &Store, dialer: &Arc<Dialer>) -> Result<(), FatalError> {
    let is_first = dialer.listed.keys().next() == Some(&store.member().node);
    let mut complaint_due = Instant::now() + STATUS_PATIENCE;
    while store.cluster_id().is_none() {
        let survey = Survey::take(dialer).await;
        if survey.statuses().any(|status| status.cluster.is_some()) {
            break;
        }
        if is_first && survey.members_of(None) == dialer.listed.len() {
            return store.found().await;
        }
        survey.pause("all voters, to found the cluster", &mut complaint_due).await;
    }
    Ok(())
}
