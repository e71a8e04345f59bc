//! Requests to the group `g`, as the scenarios make them.

use bytes::Bytes;
use spliceway_protocol::ErrorCode;
use spliceway_protocol::group::{MemberAssignment, NamedPartitions, Subscription};
use spliceway_protocol::messages::*;

use super::stage::{REBALANCE, SESSION, Stage};
use crate::coordinator::Machine;
use crate::group::{Caller, Commit, Committer, NewOffset, Reply, Ticket, check_heartbeat};

pub const GROUP: &str = "g";

pub fn caller(version: i16) -> Caller {
    Caller { version, client_id: "client".into(), host: "/127.0.0.1".into(), identity: None }
}

/// Partitions of `orders`.
fn orders(partitions: &[i32]) -> Vec<NamedPartitions> {
    vec![NamedPartitions { topic: "orders".into(), partitions: partitions.into() }]
}

pub fn subscription(topic: &str, owned: &[i32]) -> Bytes {
    let (topics, owned_partitions) = (vec![topic.into()], orders(owned));
    Subscription { topics, owned_partitions, ..<_>::default() }.to_bytes(3)
}

pub fn assignment(partitions: &[i32]) -> Bytes {
    MemberAssignment { assigned_partitions: orders(partitions), user_data: None }.to_bytes(3)
}

pub fn join_as(member_id: &str) -> JoinGroupRequest {
    JoinGroupRequest {
        group_id: GROUP.into(),
        session_timeout_ms: SESSION.as_millis() as i32,
        rebalance_timeout_ms: REBALANCE.as_millis() as i32,
        member_id: member_id.into(),
        protocol_type: "consumer".into(),
        protocols: vec![JoinProtocol {
            name: "range".into(),
            metadata: subscription("orders", &[]),
        }],
        ..<_>::default()
    }
}

pub fn join_static(instance: &str) -> JoinGroupRequest {
    JoinGroupRequest { group_instance_id: Some(instance.into()), ..join_as("") }
}

pub fn consumer_join(member_id: &str) -> ConsumerGroupHeartbeatRequest {
    ConsumerGroupHeartbeatRequest {
        rebalance_timeout_ms: REBALANCE.as_millis() as i32,
        subscribed_topic_names: Some(vec!["orders".into()]),
        topic_partitions: Some(Vec::new()),
        ..consumer_beat(member_id, 0)
    }
}

pub fn consumer_beat(member_id: &str, member_epoch: i32) -> ConsumerGroupHeartbeatRequest {
    let (group_id, member_id) = (GROUP.into(), member_id.into());
    ConsumerGroupHeartbeatRequest { group_id, member_id, member_epoch, ..<_>::default() }
}

/// A member's epoch, and the partition numbers of its assignment if it was sent one.
pub type Beat = Result<(i32, Option<Vec<i32>>), ErrorCode>;

impl Stage {
    pub fn ticket(&mut self) -> Ticket {
        self.tickets += 1;
        Ticket(self.tickets)
    }

    /// The joins that have been answered since the last call, in the order in which they were sent.
    pub fn joined(&mut self) -> Vec<JoinGroupResponse> {
        let join = |reply| match reply {
            Reply::Join(response) => response,
            Reply::Sync(response) => panic!("expected only joins, not {response:?}"),
        };
        self.replies().into_iter().map(join).collect()
    }

    pub fn replies(&mut self) -> Vec<Reply> {
        let mut replies = self.coordinator.take_replies();
        replies.sort_by_key(|(_, ticket, _)| ticket.0);
        replies.into_iter().map(|(.., reply)| reply).collect()
    }

    pub fn send_join(&mut self, version: i16, request: JoinGroupRequest) {
        let ticket = self.ticket();
        self.coordinator.join(self.now(), &caller(version), request, ticket);
    }

    /// A join that is answered at once. Version 3 needs no member id.
    pub fn join(&mut self, version: i16, request: JoinGroupRequest) -> JoinGroupResponse {
        self.send_join(version, request);
        self.joined().pop().expect("the join is answered")
    }

    pub fn send_sync(&mut self, member: &JoinGroupResponse, shares: &[(&str, Bytes)]) {
        let share = |(id, assignment): &(&str, Bytes)| SyncAssignment {
            member_id: (*id).into(),
            assignment: assignment.clone(),
        };
        let request = SyncGroupRequest {
            group_id: GROUP.into(),
            generation_id: member.generation_id,
            member_id: member.member_id.clone(),
            assignments: shares.iter().map(share).collect(),
            ..<_>::default()
        };
        let ticket = self.ticket();
        self.coordinator.sync(self.now(), request, ticket);
    }

    pub fn sync(
        &mut self,
        member: &JoinGroupResponse,
        shares: &[(&str, Bytes)],
    ) -> Result<Bytes, ErrorCode> {
        self.send_sync(member, shares);
        match self.replies().pop() {
            Some(Reply::Sync(response)) if response.error_code.is_error() => {
                Err(response.error_code)
            }
            Some(Reply::Sync(response)) => Ok(response.assignment),
            other => panic!("expected the answer to a sync, not {other:?}"),
        }
    }

    /// A stable group of one member, which has every partition.
    pub fn lone_member(&mut self, request: JoinGroupRequest) -> JoinGroupResponse {
        let member = self.join(3, request);
        self.sync(&member, &[(&member.member_id, assignment(&[0, 1, 2, 3]))]).unwrap();
        member
    }

    /// A stable group of a leader with partitions 0 and 1, and a follower with 2 and 3.
    pub fn pair(&mut self, second: JoinGroupRequest) -> [JoinGroupResponse; 2] {
        let first = self.lone_member(join_as(""));
        self.send_join(3, second);
        self.send_join(3, join_as(&first.member_id));
        let [follower, leader] = self.joined().try_into().unwrap();
        let shares =
            [(&*leader.member_id, assignment(&[0, 1])), (&follower.member_id, assignment(&[2, 3]))];
        self.sync(&leader, &shares).unwrap();
        self.sync(&follower, &[]).unwrap();
        [leader, follower]
    }

    pub fn heartbeat(&mut self, member: &JoinGroupResponse) -> ErrorCode {
        self.heartbeat_as(member, None)
    }

    pub fn heartbeat_as(
        &mut self,
        member: &JoinGroupResponse,
        instance: Option<&str>,
    ) -> ErrorCode {
        let request = HeartbeatRequest {
            group_id: GROUP.into(),
            generation_id: member.generation_id,
            member_id: member.member_id.clone(),
            group_instance_id: instance.map(Into::into),
        };
        self.coordinator.heartbeat(self.now(), &request).err().unwrap_or_default()
    }

    pub fn leave(&mut self, member_id: &str) -> ErrorCode {
        let member = LeavingMember { member_id: member_id.into(), ..<_>::default() };
        self.coordinator.leave(self.now(), GROUP, &[member])[0]
    }

    pub fn beat(&mut self, request: ConsumerGroupHeartbeatRequest) -> Beat {
        check_heartbeat(&self.config, 1, &request).map_err(|refusal| refusal.code)?;
        let response = self.coordinator.consumer_heartbeat(self.now(), &caller(1), request);
        let response = response.map_err(|refusal| refusal.code)?;
        let numbers = |assignment: HeartbeatAssignment| {
            assignment.topic_partitions.into_iter().flat_map(|topic| topic.partitions).collect()
        };
        Ok((response.member_epoch, response.assignment.map(numbers)))
    }

    /// A heartbeat that reports which partitions of `orders` the member owns.
    pub fn owning(&mut self, member_id: &str, epoch: i32, partitions: &[i32]) -> Beat {
        let topic_id = self.topics.shapes["orders"].id;
        let topic_partitions =
            Some(vec![TopicIdPartitions { topic_id, partitions: partitions.into() }]);
        self.beat(ConsumerGroupHeartbeatRequest {
            topic_partitions,
            ..consumer_beat(member_id, epoch)
        })
    }

    pub fn new_commit(
        &self,
        member: (&str, i32),
        topic: &str,
        partition: i32,
        offset: i64,
    ) -> Commit {
        let (member_id, generation) = (member.0.into(), member.1);
        let offset = NewOffset {
            topic: topic.into(),
            topic_id: self.topics.shapes[topic].id,
            partition,
            offset,
            leader_epoch: -1,
            metadata: String::new(),
        };
        let committer = Committer { version: 9, member_id, instance_id: None, generation };
        Commit { committer, retention_ms: None, offsets: vec![offset] }
    }

    pub fn send_commit(&mut self, commit: Commit) -> ErrorCode {
        self.coordinator.commit(self.now(), GROUP, commit).map_or_else(|all| all, |each| each[0])
    }

    pub fn commit(
        &mut self,
        member: (&str, i32),
        topic: &str,
        partition: i32,
        offset: i64,
    ) -> ErrorCode {
        self.send_commit(self.new_commit(member, topic, partition, offset))
    }

    /// Every topic, partition and offset of a group.
    pub fn offsets_of(&self, group: &str) -> Vec<(String, i32, i64)> {
        let request = OffsetFetchGroup { group_id: group.into(), topics: None, ..<_>::default() };
        let topics = self.coordinator.fetch_offsets(&request, false, false).unwrap();
        let offsets = topics.iter().flat_map(|topic| {
            topic.partitions.iter().map(|at| (topic.name.clone(), at.index, at.committed_offset))
        });
        offsets.collect()
    }

    pub fn offsets(&self) -> Vec<i64> {
        self.offsets_of(GROUP).into_iter().map(|(.., offset)| offset).collect()
    }

    /// A group's type and state, or "none".
    pub fn state_of(&self, group: &str) -> String {
        let listed = self.coordinator.list(&ListGroupsRequest::default());
        let listed = listed.into_iter().find(|listed| listed.group_id == group);
        listed
            .map_or("none".into(), |listed| format!("{} {}", listed.group_type, listed.group_state))
    }

    pub fn state(&self) -> String {
        self.state_of(GROUP)
    }
}
