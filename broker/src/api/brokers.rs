//! Telling clients where brokers are, and which of them leads.

use spliceway_protocol::messages::{CurrentLeader, NodeEndpoint};
use spliceway_protocol::{BrokerId, ErrorCode};
use spliceway_replication::{Broker, Image, Topic};

use super::Context;
use crate::settings::Address;

pub(super) fn to_wire(brokers: &[BrokerId]) -> Vec<i32> {
    brokers.iter().map(|broker| broker.0).collect()
}

/// Where `broker` has the caller's listener. A node that runs alone, and has no host to advertise,
/// gives the address that the client has reached.
pub(super) fn endpoint(cx: &Context, broker: &Broker) -> Option<NodeEndpoint> {
    let (listener, registration) = (&cx.peer.listener()?.port, &broker.registration);
    let (mut host, port) = registration.endpoints.get(&listener.name)?.clone();
    if cx.node().cluster.quorum.is_alone()
        && listener.advertise.as_ref().is_none_or(Address::is_wildcard)
    {
        host = cx.peer.local.ip().to_canonical().to_string();
    }
    Some(NodeEndpoint { node_id: broker.id().0, host, port, rack: registration.rack.clone() })
}

/// True if `broker` is known, and lacks the caller's listener.
pub(super) fn is_out_of_reach(cx: &Context, image: &Image, broker: BrokerId) -> bool {
    let known = cx.peer.listener().zip(image.broker(broker));
    known.is_some_and(|(listener, it)| !it.registration.endpoints.contains_key(&listener.port.name))
}

/// Whether the caller can be sent to any broker in `rack`.
pub(super) fn reaches_rack(cx: &Context, rack: &str) -> bool {
    let image = &cx.shard.catalog().image;
    let is_there = |it: &&Broker| it.is_active() && it.registration.rack.as_deref() == Some(rack);
    !image.brokers().filter(is_there).any(|broker| is_out_of_reach(cx, image, broker.id()))
}

/// Where admin clients send their requests. Any broker that they are told of will do.
pub(super) fn controller_id(cx: &Context, listed: impl Iterator<Item = i32>) -> i32 {
    listed.min_by_key(|id| *id != cx.node().id.0).unwrap_or(-1)
}

/// The leader, for a client that `error` shows to have the wrong one or the wrong epoch. That saves
/// it a Metadata request (KIP-951).
///
/// Without a leader there is no hint. In a Fetch response, librdkafka makes room for a hint that
/// names none, does not fill it in, and then believes whatever partition and epoch it finds there.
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
    let leader = state.leader?;
    let is_new = |leader: &&Broker| endpoints.iter().all(|known| known.node_id != leader.id().0);
    endpoints.extend(image.broker(leader).filter(is_new).and_then(|leader| endpoint(cx, leader)));
    Some(CurrentLeader { leader_id: leader.0, leader_epoch: state.leader_epoch.0 })
}
