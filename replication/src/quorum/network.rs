//! The network of a node that runs alone.

use std::io;

use openraft::error::{Fatal, RPCError, RaftError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendEntriesResponse, SnapshotResponse, VoteRequest, VoteResponse,
};
use openraft::{BasicNode, RaftNetwork, RaftNetworkFactory, Snapshot};

use super::types::{MemberId, Types, Vote};

type RpcResult<T> = Result<T, RPCError<MemberId, BasicNode, RaftError<MemberId>>>;

/// Reports every peer as unreachable.
pub(super) struct NoPeers;

fn unreachable<T, E: From<Unreachable>>() -> Result<T, E> {
    Err(Unreachable::new(&io::Error::other("this node has no connection to any other")).into())
}

impl RaftNetworkFactory<Types> for NoPeers {
    type Network = Self;

    async fn new_client(&mut self, _: MemberId, _: &BasicNode) -> Self {
        Self
    }
}

impl RaftNetwork<Types> for NoPeers {
    async fn append_entries(
        &mut self,
        _: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> RpcResult<AppendEntriesResponse<MemberId>> {
        unreachable()
    }

    async fn vote(
        &mut self,
        _: VoteRequest<MemberId>,
        _: RPCOption,
    ) -> RpcResult<VoteResponse<MemberId>> {
        unreachable()
    }

    async fn full_snapshot(
        &mut self,
        _: Vote,
        _: Snapshot<Types>,
        _: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<MemberId>, StreamingError<Types, Fatal<MemberId>>> {
        unreachable()
    }
}
