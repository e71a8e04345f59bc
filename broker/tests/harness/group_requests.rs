//! Plain requests about groups, which fit every version.

use bytes::Bytes;
use spliceway_protocol::group::{MemberAssignment, NamedPartitions, Subscription};
use spliceway_protocol::messages::*;

use super::Topic;
use super::requests::TIMEOUT_MS;

/// These members send no heartbeats of their own accord, and must outlast any test.
pub const SESSION_MS: i32 = 600_000;

/// Who sends a request: a member in a generation or at an epoch, or nobody in particular.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Sender {
    pub group: String,
    pub member: String,
    pub generation: i32,
    pub instance: Option<String>,
}

impl Sender {
    /// An administrator, a consumer that assigns its own partitions, or a member that is yet to join.
    pub fn outsider(group: &str) -> Self {
        Self { group: group.into(), member: String::new(), generation: -1, instance: None }
    }

    pub fn in_generation(&self, generation: i32) -> Self {
        Self { generation, ..self.clone() }
    }

    pub fn called(&self, member: &str) -> Self {
        Self { member: member.into(), ..self.clone() }
    }

    pub fn as_instance(&self, instance: &str) -> Self {
        Self { instance: Some(instance.into()), ..self.clone() }
    }

    /// As a consumer of `topics`, with the range assignor.
    pub fn join(&self, topics: &[&Topic]) -> JoinGroupRequest {
        JoinGroupRequest {
            group_id: self.group.clone(),
            session_timeout_ms: SESSION_MS,
            rebalance_timeout_ms: TIMEOUT_MS,
            member_id: self.member.clone(),
            group_instance_id: self.instance.clone(),
            protocol_type: "consumer".into(),
            protocols: vec![JoinProtocol { name: "range".into(), metadata: subscription(topics) }],
            reason: None,
        }
    }

    pub fn sync(&self, assignments: &[(&Sender, Bytes)]) -> SyncGroupRequest {
        let assign = |(to, assignment): &(&Sender, Bytes)| SyncAssignment {
            member_id: to.member.clone(),
            assignment: assignment.clone(),
        };
        SyncGroupRequest {
            group_id: self.group.clone(),
            generation_id: self.generation,
            member_id: self.member.clone(),
            group_instance_id: self.instance.clone(),
            protocol_type: Some("consumer".into()),
            protocol_name: Some("range".into()),
            assignments: assignments.iter().map(assign).collect(),
        }
    }

    pub fn heartbeat(&self) -> HeartbeatRequest {
        HeartbeatRequest {
            group_id: self.group.clone(),
            generation_id: self.generation,
            member_id: self.member.clone(),
            group_instance_id: self.instance.clone(),
        }
    }

    pub fn leave(&self) -> LeaveGroupRequest {
        let (member_id, group_instance_id) = (self.member.clone(), self.instance.clone());
        LeaveGroupRequest {
            group_id: self.group.clone(),
            member_id: member_id.clone(),
            members: vec![LeavingMember { member_id, group_instance_id, reason: None }],
        }
    }

    /// The heartbeat of the consumer protocol, which changes nothing.
    pub fn beat(&self) -> ConsumerGroupHeartbeatRequest {
        ConsumerGroupHeartbeatRequest {
            group_id: self.group.clone(),
            member_id: self.member.clone(),
            member_epoch: self.generation,
            instance_id: self.instance.clone(),
            ..Default::default()
        }
    }

    /// The heartbeat that joins.
    pub fn first_beat(&self, topics: &[&Topic]) -> ConsumerGroupHeartbeatRequest {
        ConsumerGroupHeartbeatRequest {
            member_epoch: 0,
            rebalance_timeout_ms: TIMEOUT_MS,
            subscribed_topic_names: Some(topics.iter().map(|topic| topic.name.clone()).collect()),
            topic_partitions: Some(Vec::new()),
            ..self.beat()
        }
    }

    /// Commits each `(partition, offset)`.
    pub fn commit(&self, topic: &Topic, offsets: &[(i32, i64)]) -> OffsetCommitRequest {
        let partition = |&(index, committed_offset): &(i32, i64)| OffsetCommitPartition {
            index,
            committed_offset,
            ..Default::default()
        };
        let partitions = offsets.iter().map(partition).collect();
        let topic = OffsetCommitTopic { name: topic.name.clone(), topic_id: topic.id, partitions };
        OffsetCommitRequest {
            group_id: self.group.clone(),
            generation_id_or_member_epoch: self.generation,
            member_id: self.member.clone(),
            group_instance_id: self.instance.clone(),
            retention_time_ms: -1,
            topics: vec![topic],
        }
    }

    /// Asks for these partitions' offsets, or for all.
    pub fn offsets(&self, wanted: Option<(&Topic, &[i32])>) -> OffsetFetchRequest {
        let topics = wanted.map(|(topic, partitions)| {
            let (name, topic_id) = (topic.name.clone(), topic.id);
            vec![OffsetFetchTopic { name, topic_id, partition_indexes: partitions.into() }]
        });
        let group = OffsetFetchGroup {
            group_id: self.group.clone(),
            member_id: Some(self.member.clone()).filter(|member| !member.is_empty()),
            member_epoch: self.generation,
            topics: topics.clone(),
        };
        let group_id = self.group.clone();
        OffsetFetchRequest { group_id, topics, groups: vec![group], require_stable: false }
    }
}

pub fn find_coordinator(group: &str) -> FindCoordinatorRequest {
    FindCoordinatorRequest { key: group.into(), key_type: 0, coordinator_keys: vec![group.into()] }
}

pub fn describe(groups: &[&str]) -> DescribeGroupsRequest {
    DescribeGroupsRequest { groups: owned(groups), include_authorized_operations: false }
}

pub fn describe_consumers(groups: &[&str]) -> ConsumerGroupDescribeRequest {
    ConsumerGroupDescribeRequest { group_ids: owned(groups), include_authorized_operations: false }
}

pub fn delete(groups: &[&str]) -> DeleteGroupsRequest {
    DeleteGroupsRequest { groups_names: owned(groups) }
}

pub fn delete_offsets(group: &str, topic: &Topic, partitions: &[i32]) -> OffsetDeleteRequest {
    let partitions = partitions.iter().map(|&index| OffsetDeletePartition { index }).collect();
    let topics = vec![OffsetDeleteTopic { name: topic.name.clone(), partitions }];
    OffsetDeleteRequest { group_id: group.into(), topics }
}

pub fn owned(names: &[&str]) -> Vec<String> {
    names.iter().map(|&name| name.into()).collect()
}

/// What consumers put in JoinGroup, at version 0.
fn subscription(topics: &[&Topic]) -> Bytes {
    let topics = topics.iter().map(|topic| topic.name.clone()).collect();
    Subscription { topics, ..Default::default() }.to_bytes(0)
}

/// What consumers put in SyncGroup, at version 0.
pub fn assignment(topic: &Topic, partitions: &[i32]) -> Bytes {
    let assigned = NamedPartitions { topic: topic.name.clone(), partitions: partitions.into() };
    MemberAssignment { assigned_partitions: vec![assigned], user_data: None }.to_bytes(0)
}
