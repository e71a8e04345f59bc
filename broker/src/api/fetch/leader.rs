//! Tells a client that has the wrong leader or epoch the right one, which saves it a Metadata
//! request (KIP-951).

use spliceway_protocol::messages::{CurrentLeader, FetchResponse, NodeEndpoint};
use spliceway_protocol::{BrokerId, ErrorCode};

use crate::api::Context;

const FIRST_VERSION: i16 = 16;

const MISDIRECTED: [ErrorCode; 2] =
    [ErrorCode::NOT_LEADER_OR_FOLLOWER, ErrorCode::FENCED_LEADER_EPOCH];

/// A follower knows every broker's address, so only a consumer is given it.
pub(super) fn add_hints(cx: &Context, is_follower: bool, response: &mut FetchResponse) {
    if cx.version < FIRST_VERSION {
        return;
    }
    let mut names_this_node = false;
    for topic in &mut response.topics {
        let partitions = topic.partitions.iter_mut();
        for partition in partitions.filter(|partition| MISDIRECTED.contains(&partition.error_code))
        {
            let image = cx.image();
            let known = image.topic_by_id(topic.topic_id);
            if let Some(state) = known.and_then(|t| t.partitions.get(partition.index as usize)) {
                names_this_node |= state.leader == Some(cx.node().id);
                partition.current_leader = CurrentLeader {
                    leader_id: BrokerId::to_wire(state.leader),
                    leader_epoch: state.leader_epoch.0,
                };
            }
        }
    }
    if names_this_node && !is_follower {
        let ((host, port), node) = (cx.advertised(), cx.node());
        let rack = node.settings.broker_rack.clone();
        response.node_endpoints.push(NodeEndpoint { node_id: node.id.0, host, port, rack });
    }
}
