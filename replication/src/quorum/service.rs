//! Answering other nodes.

use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use openraft::raft::{AppendEntriesRequest, AppendEntriesResponse};
use spliceway_protocol::tls::Secured;
use spliceway_protocol::{BrokerId, Uuid};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::channel::{Channel, Guard};
use super::codec::Stored;
use super::messages::{Addressee, Greeting, Purpose, Request, Status};
use super::proposer::{RAFT_FLOOR_BYTES, make_room, stopped};
use super::store::Store;
use super::transport::{MAX_IDLE, read_frame, read_greeting};
use super::types::{MemberId, Snapshot, Types, Vote};
use super::{ProposeError, Quorum};
use crate::Heartbeat;

/// Further connections wait in the backlog. Followers' streams do not count.
const MAX_CONNECTIONS: usize = 4096;

const GREETING_TIMEOUT: Duration = Duration::from_secs(5);

/// A node that is turned away tries many times a second. The same cause is logged only this often.
const COMPLAINT_INTERVAL: Duration = Duration::from_secs(5);

/// The pause after a failed `accept`, which is usually for want of descriptors.
const RETRY_AFTER: Duration = Duration::from_millis(100);

/// A connection on which one shard of a follower will send Fetch requests.
pub struct FollowerStream {
    pub stream: Secured<std::net::TcpStream>,
    pub follower: BrokerId,
    pub shard: usize,
}

/// What arrives for the broker. When a queue is full, the sender has to try again.
pub struct Arrivals {
    pub heartbeats: mpsc::Receiver<Heartbeat>,
    pub followers: mpsc::Receiver<FollowerStream>,
}

pub(super) struct Service {
    pub store: Store,
    pub process: Uuid,
    /// Set once the node knows whether it founds a cluster or joins one.
    pub quorum: OnceLock<Quorum>,
    pub followers: mpsc::Sender<FollowerStream>,
    pub guard: Option<Arc<dyn Guard>>,
}

impl Service {
    pub async fn run(self: Arc<Self>, listener: TcpListener) {
        let mut connections = JoinSet::<(_, io::Result<()>)>::new();
        let mut last_complaint = (String::new(), Instant::now());
        loop {
            tokio::select! {
                Some(ended) = connections.join_next() => {
                    let Ok((remote, Err(error))) = ended else { continue };
                    let (cause, at) = (error.to_string(), last_complaint.1);
                    let is_news = cause != last_complaint.0 || at.elapsed() > COMPLAINT_INTERVAL;
                    if error.kind() == io::ErrorKind::Other && is_news {
                        tracing::info!("closing {remote} on the cluster's port: {cause}");
                        last_complaint = (cause, Instant::now());
                    }
                }
                accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => {
                    let Ok((stream, remote)) = accepted else {
                        sleep(RETRY_AFTER).await;
                        continue;
                    };
                    let service = self.clone();
                    connections.spawn(async move { (remote, service.serve(stream).await) });
                }
            }
        }
    }

    async fn open(&self, stream: TcpStream) -> io::Result<(Channel, Result<Greeting, String>)> {
        stream.set_nodelay(true)?;
        let mut channel = match &self.guard {
            Some(guard) => guard.admit(stream).await?,
            None => Channel::Plain(stream),
        };
        let greeting = read_greeting(&mut channel).await?;
        Ok((channel, greeting))
    }

    async fn serve(&self, stream: TcpStream) -> io::Result<()> {
        let (mut stream, greeting) = timeout(GREETING_TIMEOUT, self.open(stream)).await??;
        let greeting = greeting.and_then(|greeting| self.check(greeting.to).map(|()| greeting));
        let welcome = greeting.as_ref().map(drop).map_err(String::clone);
        stream.write_frame(&welcome.to_bytes()).await?;
        match greeting {
            Err(_) => Ok(()),
            Ok(Greeting { purpose: Purpose::Replication { follower, shard }, .. }) => {
                let (stream, shard) = (stream.into_std()?, shard as usize);
                let _closed_if_full =
                    self.followers.try_send(FollowerStream { stream, follower, shard });
                Ok(())
            }
            Ok(Greeting { purpose: Purpose::Quorum, .. }) => loop {
                let request = timeout(2 * MAX_IDLE, read_frame(&mut stream)).await??;
                let answer = self.answer(request).await;
                timeout(MAX_IDLE, stream.write_frame(&answer)).await??;
            },
        }
    }

    fn check(&self, to: Addressee) -> Result<(), String> {
        let me = self.store.member();
        if to.node != me.node {
            return Err(format!("node {} is at that address", me.node));
        }
        match to.directory {
            Some(other) if other != me.directory => Err("another disk is at that address".into()),
            _ => Ok(()),
        }
    }

    async fn answer(&self, request: Request) -> Vec<u8> {
        match (self.quorum.get(), request) {
            (Some(quorum), request) => quorum.answer(request).await,
            (None, Request::Status) => {
                let (process, cluster) = (self.process, self.store.cluster_id());
                encode(Ok(Status { process, cluster, leader: None, leads: false }))
            }
            (None, _) => encode::<()>(Err(ProposeError::NoLeader)),
        }
    }
}

fn encode<T: Stored>(answer: Result<T, ProposeError>) -> Vec<u8> {
    answer.to_bytes()
}

impl Quorum {
    pub(super) async fn answer(&self, request: Request) -> Vec<u8> {
        let raft = &self.raft;
        match request {
            Request::Status => encode(Ok(self.status())),
            Request::PreVote(last) => encode(Ok(self.would_vote_for(last))),
            Request::Vote(request) => encode(raft.vote(request).await.map_err(stopped)),
            Request::Append(request) => encode(self.append(request).await),
            Request::Install { vote, snapshot } => encode(self.install(vote, *snapshot).await),
            Request::Campaign => encode(raft.trigger().elect().await.map_err(stopped)),
            Request::Heartbeat(heartbeat) => {
                encode(self.heartbeats.try_send(heartbeat).map_err(stopped))
            }
            // Or it might be committed long after its author has given up.
            _ if self.leadership().is_none() => encode::<()>(Err(ProposeError::NoLeader)),
            Request::Propose(records) => encode(self.commit(records).await),
            Request::ReadVersion => {
                // Not the commit index: a leader that restarts resumes its term with an old one.
                let version = self.store.state().last_log_id().map_or(0, |id| id.index);
                let confirmed = raft.get_read_log_id().await.map_err(|_| ProposeError::NoLeader);
                encode(confirmed.map(|_| version))
            }
            Request::Describe => encode(Ok(self.description())),
            Request::Join(applicant) => encode(self.admit(applicant).await),
            Request::Change(change) => encode(self.apply_change(change).await),
        }
    }

    pub(super) fn status(&self) -> Status {
        let (cluster, leads) = (self.store.cluster_id(), self.leadership().is_some());
        Status { process: self.process, cluster, leader: self.leader_contact(), leads }
    }

    async fn append(
        &self,
        request: AppendEntriesRequest<Types>,
    ) -> Result<AppendEntriesResponse<MemberId>, ProposeError> {
        let first = request.prev_log_id.map_or(Some(0), |id| id.index.checked_add(1));
        let indexes = std::iter::successors(first, |index| index.checked_add(1));
        // openraft asserts this.
        if !request.entries.iter().map(|it| it.log_id.index).eq(indexes.take(request.entries.len()))
        {
            return Err(ProposeError::Undecided);
        }
        if !request.entries.is_empty() {
            self.make_room_for(&request.entries).await?;
        }
        self.raft.append_entries(request).await.map_err(stopped)
    }

    async fn install(&self, vote: Vote, snapshot: Snapshot) -> Result<Vote, ProposeError> {
        self.make_room_for(&snapshot).await?;
        Ok(self.raft.install_full_snapshot(vote, snapshot.into()).await.map_err(stopped)?.vote)
    }

    /// A member with a full disk falls behind, where a failed write would stop it.
    async fn make_room_for(&self, content: &impl Stored) -> Result<(), ProposeError> {
        make_room(&self.raft, &self.store, content.to_bytes().len() as u64, RAFT_FLOOR_BYTES).await
    }
}
