//! The [`Dialer`] as openraft's network.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, SystemTime};

use openraft::error::{Fatal, RPCError, RaftError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::{Backoff, RPCOption};
use openraft::raft::{
    AppendEntriesRequest, AppendEntriesResponse, SnapshotResponse, VoteRequest, VoteResponse,
};
use openraft::{BasicNode, RaftNetwork, RaftNetworkFactory, Snapshot};

use super::codec::Stored;
use super::messages::Request;
use super::runtime::RPC_TIMEOUT;
use super::transport::Dialer;
use super::types::{MemberId, Types, Vote};

/// Between attempts to reach a member.
const BACKOFF: Duration = Duration::from_millis(100);

const SNAPSHOT_TIMEOUT: Duration = Duration::from_secs(60);

type RpcResult<T> = Result<T, RPCError<MemberId, BasicNode, RaftError<MemberId>>>;

#[derive(Clone, Default)]
pub(super) struct Network {
    pub dialer: Arc<Dialer>,
    answered: Arc<Mutex<BTreeMap<MemberId, SystemTime>>>,
}

impl Network {
    pub fn new(dialer: Dialer) -> Self {
        Self { dialer: Arc::new(dialer), answered: Arc::default() }
    }

    /// When each member last answered this node's Raft.
    pub fn answered(&self) -> MutexGuard<'_, BTreeMap<MemberId, SystemTime>> {
        self.answered.lock().expect("nothing panics while it holds the times")
    }
}

pub(super) struct Line {
    network: Network,
    member: MemberId,
    address: String,
}

impl Line {
    async fn call<T: Stored>(
        &self,
        request: Request,
        patience: Duration,
    ) -> Result<T, Unreachable> {
        let call = self.network.dialer.call(self.member.into(), &self.address, &request, patience);
        let answer = call.await.map_err(|error| Unreachable::new(&error))?;
        self.network.answered().insert(self.member, SystemTime::now());
        Ok(answer)
    }
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Line;

    async fn new_client(&mut self, member: MemberId, node: &BasicNode) -> Line {
        Line { network: self.clone(), member, address: node.addr.clone() }
    }
}

impl RaftNetwork<Types> for Line {
    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> RpcResult<AppendEntriesResponse<MemberId>> {
        Ok(self.call(Request::Append(request), RPC_TIMEOUT).await?)
    }

    async fn vote(
        &mut self,
        request: VoteRequest<MemberId>,
        _: RPCOption,
    ) -> RpcResult<VoteResponse<MemberId>> {
        Ok(self.call(Request::Vote(request), RPC_TIMEOUT).await?)
    }

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        snapshot: Snapshot<Types>,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<MemberId>, StreamingError<Types, Fatal<MemberId>>> {
        let request = Request::Install { vote, snapshot: Box::new(snapshot.into()) };
        tokio::select! {
            vote = self.call(request, SNAPSHOT_TIMEOUT) => Ok(SnapshotResponse::new(vote?)),
            closed = cancel => Err(closed.into()),
        }
    }

    fn backoff(&self) -> Backoff {
        Backoff::new(std::iter::repeat(BACKOFF))
    }
}
