//! FindCoordinator: the coordinator of a group or of a transactional id is the leader of its
//! partition of an internal topic.

use std::slice;

use spliceway_protocol::group::partition_of;
use spliceway_protocol::messages::{
    AclOperation, Coordinator, FindCoordinatorRequest, FindCoordinatorResponse, NodeEndpoint,
};
use spliceway_protocol::{BrokerId, ErrorCode};
use spliceway_replication::Image;

use super::{Context, brokers, metadata};
use crate::access::Resource;
use crate::controller::Refusal;
use crate::controller::internal_topics::InternalTopic;
use crate::controller::topics::Planner;

const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;
const SHARE_GROUP: i8 = 2;

const FIRST_VERSION_WITH_MANY_KEYS: i16 = 4;

pub(super) async fn handle(
    cx: &Context,
    request: FindCoordinatorRequest,
) -> FindCoordinatorResponse {
    let permit = |key: &str| match request.key_type {
        GROUP => cx.permit(AclOperation::DESCRIBE, Resource::Group(key)),
        TRANSACTION => cx.permit(AclOperation::DESCRIBE, Resource::TransactionalId(key)),
        _ => Ok(()),
    };
    let has_many_keys = cx.version >= FIRST_VERSION_WITH_MANY_KEYS;
    let keys =
        if has_many_keys { &request.coordinator_keys } else { slice::from_ref(&request.key) };
    let ready = match internal_topic(cx, request.key_type) {
        // A caller that is refused must not make the broker create anything.
        Ok(topic) if keys.iter().all(|key| permit(key).is_err()) => Ok(topic.name),
        Ok(topic) => create(cx, &topic).await.map(|()| topic.name),
        Err(refusal) => Err(refusal),
    };
    let image = cx.image();
    let coordinator = |key: String| match permit(&key)
        .and(ready.clone())
        .and_then(|topic| locate(cx, &image, topic, &key))
    {
        Ok(found) => Coordinator { key, ..found },
        Err(Refusal { code, message }) => Coordinator {
            key,
            node_id: -1,
            host: String::new(),
            port: -1,
            error_code: code,
            error_message: Some(message),
        },
    };
    if has_many_keys {
        let coordinators = request.coordinator_keys.into_iter().map(coordinator).collect();
        return FindCoordinatorResponse { coordinators, ..Default::default() };
    }
    let Coordinator { node_id, host, port, error_code, error_message, .. } =
        coordinator(request.key);
    FindCoordinatorResponse { node_id, host, port, error_code, error_message, ..Default::default() }
}

fn internal_topic(cx: &Context, key_type: i8) -> Result<InternalTopic, Refusal> {
    match (key_type, cx.version) {
        (GROUP, _) => Ok(InternalTopic::offsets(&cx.node().settings)),
        (TRANSACTION, _) => Ok(InternalTopic::transactions(&cx.node().settings)),
        (SHARE_GROUP, 6..) => Err(unavailable("Spliceway has no share groups.")),
        _ => Err(Refusal::invalid_request("Unknown type of coordinator.")),
    }
}

fn locate(cx: &Context, image: &Image, name: &str, key: &str) -> Result<Coordinator, Refusal> {
    let topic =
        image.topic(name).ok_or_else(|| unavailable(format!("{name} is being created.")))?;
    let index = partition_of(key, topic.partitions.len());
    let leader = BrokerId::from_wire(metadata::partition(cx, topic, index).leader_id);
    let leader = leader.and_then(|id| brokers::endpoint(cx, image.broker(id)?));
    let leader = leader.ok_or_else(|| unavailable(format!("{name}-{index} has no leader.")))?;
    let NodeEndpoint { node_id, host, port, .. } = leader;
    Ok(Coordinator { node_id, host, port, ..Default::default() })
}

/// Creates it before the answer, so that the first client of a cluster need not ask twice.
pub(super) async fn create(cx: &Context, topic: &InternalTopic) -> Result<(), Refusal> {
    if cx.image().topic(topic.name).is_some() {
        return Ok(());
    }
    let node = cx.node();
    let mut planner = Planner::new(&node.settings, node.id);
    let plan = |image: &Image, (): &()| planner.create(image, &topic.creatable(image));
    match node.controller.change(&[()], false, plan).await.remove(0) {
        Err(refusal) if refusal.code != ErrorCode::TOPIC_ALREADY_EXISTS => {
            Err(unavailable(format!("Cannot create {}: {}", topic.name, refusal.message)))
        }
        _ => Ok(()),
    }
}

fn unavailable(message: impl Into<String>) -> Refusal {
    Refusal::new(ErrorCode::COORDINATOR_NOT_AVAILABLE, message)
}
