//! AlterPartitionReassignments: starts, redirects and cancels moves (KIP-455).

use spliceway_protocol::messages::{
    AlterPartitionReassignmentsRequest, AlterPartitionReassignmentsResponse, ReassignedTopic,
};

use super::Context;
use crate::controller::partitions;

pub(super) async fn handle(
    cx: &Context,
    request: AlterPartitionReassignmentsRequest,
) -> AlterPartitionReassignmentsResponse {
    let allow_replication_factor_change = request.allow_replication_factor_change;
    let asked =
        request.topics.iter().flat_map(|topic| topic.partitions.iter().map(|it| (&topic.name, it)));
    let asked: Vec<_> = asked.collect();
    let results = cx.node().controller.change(&asked, false, |image, (topic, partition)| {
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
        topics: topics.collect(),
        ..Default::default()
    }
}
