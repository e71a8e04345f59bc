//! Members of classic consumer groups. Each step is taken by all at once, on their own connections.

use anyhow::{Context, Result, ensure};
use spliceway_protocol::group::{
    CONSUMER_PROTOCOL_TYPE, MemberAssignment, NamedPartitions, Subscription,
};
use spliceway_protocol::messages::*;
use spliceway_protocol::{ErrorCode, Request};

use crate::cluster::{CoordinatorOf, PATIENCE, Session, Topic, is_ready, sole};
use crate::interrupt::wait_for;

/// The longest that brokers allow by default, since members send no heartbeats between runs.
const TIMEOUT_MS: i32 = 30 * 60 * 1000;
const ASSIGNOR: &str = "roundrobin";

pub struct Member {
    pub session: Session,
    group: String,
    id: String,
    generation: i32,
    /// What it was last assigned.
    pub partitions: Vec<i32>,
}

impl Member {
    /// Connects to the group's coordinator, once that is ready.
    pub fn connect(bootstrap: &mut Session, group: &str) -> Result<Self> {
        let session = bootstrap.coordinator(CoordinatorOf::Group, group)?;
        Ok(Self {
            session,
            group: group.into(),
            id: String::new(),
            generation: -1,
            partitions: vec![],
        })
    }

    /// The first join, which only gets it an id.
    pub fn enrol(&mut self, topic: &Topic) -> Result<()> {
        self.id.clear();
        let request = self.join(topic);
        self.id = wait_for("a member id", PATIENCE, || {
            let answer = self.session.call(&request)?;
            if answer.error_code == ErrorCode::MEMBER_ID_REQUIRED {
                return Ok(Some(answer.member_id));
            }
            ensure!(!is_ready(answer.error_code)?, "a member joined without an id");
            Ok(None)
        })?;
        Ok(())
    }

    pub fn leave(&mut self) -> Result<()> {
        let members = vec![LeavingMember { member_id: self.id.clone(), ..Default::default() }];
        let request =
            LeaveGroupRequest { group_id: self.group.clone(), members, ..Default::default() };
        succeeded("leave", sole(self.session.call(&request)?.members)?.error_code)
    }

    fn join(&self, topic: &Topic) -> JoinGroupRequest {
        let subscription = Subscription { topics: vec![topic.name.clone()], ..Default::default() };
        JoinGroupRequest {
            group_id: self.group.clone(),
            session_timeout_ms: TIMEOUT_MS,
            rebalance_timeout_ms: TIMEOUT_MS,
            member_id: self.id.clone(),
            protocol_type: CONSUMER_PROTOCOL_TYPE.into(),
            protocols: vec![JoinProtocol {
                name: ASSIGNOR.into(),
                metadata: subscription.to_bytes(0),
            }],
            ..Default::default()
        }
    }

    /// Only a leader is told of any members, among which it deals out the partitions.
    fn sync(&self, topic: &Topic, members: Vec<JoinedMember>) -> SyncGroupRequest {
        let count = members.len();
        let assign = |(place, member): (usize, JoinedMember)| {
            let partitions =
                (place as i32..topic.partition_count() as i32).step_by(count).collect();
            let assigned_partitions =
                vec![NamedPartitions { topic: topic.name.clone(), partitions }];
            let assignment = MemberAssignment { assigned_partitions, user_data: None }.to_bytes(0);
            SyncAssignment { member_id: member.member_id, assignment }
        };
        SyncGroupRequest {
            group_id: self.group.clone(),
            generation_id: self.generation,
            member_id: self.id.clone(),
            group_instance_id: None,
            protocol_type: Some(CONSUMER_PROTOCOL_TYPE.into()),
            protocol_name: Some(ASSIGNOR.into()),
            assignments: members.into_iter().enumerate().map(assign).collect(),
        }
    }

    fn heartbeat(&self) -> HeartbeatRequest {
        HeartbeatRequest {
            group_id: self.group.clone(),
            generation_id: self.generation,
            member_id: self.id.clone(),
            group_instance_id: None,
        }
    }

    /// Commits `offset` for each of its partitions.
    pub fn commit(&self, topic: &Topic, offset: i64) -> OffsetCommitRequest {
        let partition = |&index| OffsetCommitPartition {
            index,
            committed_offset: offset,
            ..Default::default()
        };
        let partitions = self.partitions.iter().map(partition).collect();
        OffsetCommitRequest {
            group_id: self.group.clone(),
            generation_id_or_member_epoch: self.generation,
            member_id: self.id.clone(),
            topics: vec![OffsetCommitTopic {
                name: topic.name.clone(),
                topic_id: topic.id,
                partitions,
            }],
            ..Default::default()
        }
    }

    /// Asks for the offsets of its partitions.
    pub fn offsets(&self, topic: &Topic) -> OffsetFetchRequest {
        let (name, partition_indexes) = (topic.name.clone(), self.partitions.clone());
        let topics = Some(vec![OffsetFetchTopic { name, topic_id: topic.id, partition_indexes }]);
        let group = OffsetFetchGroup { group_id: self.group.clone(), topics, ..Default::default() };
        OffsetFetchRequest { groups: vec![group], ..Default::default() }
    }
}

/// The offsets in the answer to [`Member::offsets`].
pub fn offsets_in(response: OffsetFetchResponse) -> Result<Vec<i64>> {
    let group = sole(response.groups)?;
    succeeded("fetch its offsets", group.error_code)?;
    Ok(sole(group.topics)?.partitions.iter().map(|it| it.committed_offset).collect())
}

fn succeeded(what: &str, code: ErrorCode) -> Result<()> {
    ensure!(!code.is_error(), "a member could not {what}: {code}");
    Ok(())
}

/// Sends every member's request before it waits for any answer.
fn ask_all<R: Request>(
    members: &mut [Member],
    mut request: impl FnMut(&Member) -> R,
) -> Result<Vec<R::Response>> {
    let send = |member: &mut Member| {
        let request = request(member);
        member.session.send(&request)
    };
    let sent = members.iter_mut().map(send).collect::<Result<Vec<_>>>()?;
    members.iter_mut().zip(sent).map(|(member, sent)| member.session.receive(sent)).collect()
}

/// Each sends a heartbeat, which must tell it to join again.
pub fn hear_of_rebalance(members: &mut [Member]) -> Result<()> {
    for HeartbeatResponse { error_code, .. } in ask_all(members, Member::heartbeat)? {
        ensure!(error_code == ErrorCode::REBALANCE_IN_PROGRESS, "a heartbeat got {error_code}");
    }
    Ok(())
}

/// Each joins and fetches its assignment. They may belong to one group, or to many.
pub fn rebalance(members: &mut [Member], topic: &Topic) -> Result<()> {
    let mut joined = ask_all(members, |member| member.join(topic))?;
    for (member, answer) in members.iter_mut().zip(&joined) {
        succeeded("join", answer.error_code)?;
        member.generation = answer.generation_id;
    }
    let mut peers = joined.drain(..).map(|answer| answer.members);
    let synced = ask_all(members, |member| member.sync(topic, peers.next().unwrap_or_default()))?;
    for (member, answer) in members.iter_mut().zip(synced) {
        succeeded("sync", answer.error_code)?;
        let mut assigned = MemberAssignment::from_bytes(&answer.assignment)?.assigned_partitions;
        member.partitions = assigned.pop().context("a member got no assignment")?.partitions;
    }
    Ok(())
}
