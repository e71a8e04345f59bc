//! AlterPartitionReassignments: starts, redirects and cancels moves (KIP-455).

use spliceway_protocol::messages::{
    AclOperation, AlterPartitionReassignmentsRequest, AlterPartitionReassignmentsResponse,
    ReassignedTopic,
};

use super::Context;
use crate::access::Resource;
use crate::controller::{Refusal, partitions};

pub(super) async fn handle(
    cx: &Context,
    request: AlterPartitionReassignmentsRequest,
) -> AlterPartitionReassignmentsResponse {
    let allow_replication_factor_change = request.allow_replication_factor_change;
    let asked =
        request.topics.iter().flat_map(|topic| topic.partitions.iter().map(|it| (&topic.name, it)));
    let asked: Vec<_> = asked.collect();
    let permitted = cx.permit(AclOperation::ALTER, Resource::Cluster);
    let (error_code, error_message) = Refusal::to_wire(permitted.clone());
    let results =
        cx.node().controller.change_if(permitted, &asked, false, |image, (topic, partition)| {
            partitions::reassign(image, topic, partition, allow_replication_factor_change)
        });

    let mut results = results.await.into_iter();
    let topics = request.topics.iter().map(|topic| {
        let outcomes = topic.partitions.iter().zip(&mut results);
        let partitions =
            outcomes.map(|(asked, result)| partitions::outcome(asked.index, result)).collect();
        ReassignedTopic { name: topic.name.clone(), partitions }
    });
    AlterPartitionReassignmentsResponse {
        allow_replication_factor_change,
        error_code,
        error_message,
        topics: topics.collect(),
        ..Default::default()
    }
}
