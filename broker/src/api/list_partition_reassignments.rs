//! ListPartitionReassignments: the moves in progress (KIP-455).

use spliceway_protocol::messages::{
    AclOperation, ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse,
    MovingPartition, MovingTopic,
};
use spliceway_replication::Topic;

use super::Context;
use super::brokers::to_wire;
use crate::access::Resource;

pub(super) async fn handle(
    cx: &Context,
    request: ListPartitionReassignmentsRequest,
) -> ListPartitionReassignmentsResponse {
    if let Err(refusal) = cx.permit(AclOperation::DESCRIBE, Resource::Cluster) {
        return ListPartitionReassignmentsResponse {
            error_code: refusal.code,
            error_message: Some(refusal.message),
            ..Default::default()
        };
    }
    let image = cx.image();
    let topics = match request.topics {
        None => image
            .topics()
            .filter_map(|topic| moving(topic, 0..topic.partitions.len() as i32))
            .collect(),
        Some(asked) => asked
            .into_iter()
            .filter_map(|it| moving(image.topic(&it.name)?, it.partitions))
            .collect(),
    };
    ListPartitionReassignmentsResponse { topics, ..Default::default() }
}

fn moving(topic: &Topic, indexes: impl IntoIterator<Item = i32>) -> Option<MovingTopic> {
    let partitions = indexes.into_iter().filter_map(|index| {
        let state = topic.partitions.get(usize::try_from(index).ok()?)?;
        state.reassignment.is_some().then(|| MovingPartition {
            index,
            replicas: to_wire(&state.replicas),
            adding_replicas: state.adding().map(|id| id.0).collect(),
            removing_replicas: state.removing().map(|id| id.0).collect(),
        })
    });
    let partitions: Vec<_> = partitions.collect();
    (!partitions.is_empty()).then(|| MovingTopic { name: topic.name.clone(), partitions })
}
