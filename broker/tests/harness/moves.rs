//! Requests that place replicas and elect leaders.

use spliceway_protocol::messages::*;

use super::requests::TIMEOUT_MS;

/// For each `(partition, replicas)`. `None` cancels.
pub fn reassign(
    topic: &str,
    changes: &[(i32, Option<&[i32]>)],
) -> AlterPartitionReassignmentsRequest {
    let partition = |&(index, replicas): &(i32, Option<&[i32]>)| ReassignablePartition {
        index,
        replicas: replicas.map(Vec::from),
    };
    let partitions = changes.iter().map(partition).collect();
    let topics = vec![ReassignableTopic { name: topic.into(), partitions }];
    AlterPartitionReassignmentsRequest { topics, ..Default::default() }
}

pub fn elect(election_type: i8, topic: &str, partitions: &[i32]) -> ElectLeadersRequest {
    let topics = vec![ElectionTopic { name: topic.into(), partitions: partitions.into() }];
    ElectLeadersRequest { election_type, topics: Some(topics), timeout_ms: TIMEOUT_MS }
}
