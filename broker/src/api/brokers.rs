//! Telling clients where brokers are, and which of them leads.

use spliceway_protocol::messages::{CurrentLeader, NodeEndpoint};
use spliceway_protocol::{BrokerId, ErrorCode};
use spliceway_replication::{Broker, Topic};

use super::Context;

pub(super) fn to_wire(brokers: &[BrokerId]) -> Vec<i32> {
    brokers.iter().map(|broker| broker.0).collect()
}

/// A node that runs alone, without `--advertise`, gives the address that the client has reached.
pub(super) fn endpoint(cx: &Context, broker: &Broker) -> NodeEndpoint {
    let (node, registration) = (cx.node(), &broker.registration);
    let (host, port) = match node.cluster.quorum.is_alone() && node.settings.advertise.is_none() {
        true => (cx.peer.local.ip().to_canonical().to_string(), cx.peer.local.port().into()),
        false => (registration.host.clone(), registration.port),
    };
    NodeEndpoint { node_id: broker.id().0, host, port, rack: registration.rack.clone() }
}

/// Where admin clients send their requests. Any broker that they are told of will do.
pub(super) fn controller_id(cx: &Context, listed: impl Iterator<Item = i32>) -> i32 {
    listed.min_by_key(|id| *id != cx.node().id.0).unwrap_or(-1)
}

/// The leader, for a client that `error` shows to have the wrong one or the wrong epoch. That saves
/// it a Metadata request (KIP-951).
pub(super) fn hint(
    cx: &Context,
    error: ErrorCode,
    topic: Option<&Topic>,
    index: i32,
    endpoints: &mut Vec<NodeEndpoint>,
) -> Option<CurrentLeader> {
    if !matches!(error, ErrorCode::NOT_LEADER_OR_FOLLOWER | ErrorCode::FENCED_LEADER_EPOCH) {
        return None;
    }
    let (state, image) = (topic?.partitions.get(usize::try_from(index).ok()?)?, cx.image());
    let leader = state.leader.and_then(|id| image.broker(id));
    let is_new = |leader: &&Broker| endpoints.iter().all(|known| known.node_id != leader.id().0);
    endpoints.extend(leader.filter(is_new).map(|leader| endpoint(cx, leader)));
    Some(CurrentLeader {
        leader_id: BrokerId::to_wire(state.leader),
        leader_epoch: state.leader_epoch.0,
    })
}
