//! A consumer as the protocols prescribe it, of each kind.

use std::collections::BTreeSet;
use std::time::Duration;

use bytes::Bytes;
use fastrand::Rng;
use spliceway_protocol::ErrorCode;
use spliceway_protocol::group::{MemberAssignment, NamedPartitions, Subscription};
use spliceway_protocol::messages::*;
use spliceway_replication::PartitionId;

use crate::group::tests::requests::{consumer_beat, join_as};
use crate::group::tests::stage::{Catalogue, REBALANCE, SESSION};
use crate::group::topics::Topics;

const BEAT: Duration = Duration::from_secs(1);

pub type Partitions = BTreeSet<PartitionId>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Eager,
    Cooperative,
    Consumer,
}

pub enum Request {
    Join(JoinGroupRequest),
    Sync(SyncGroupRequest),
    Heartbeat(HeartbeatRequest),
    Beat(ConsumerGroupHeartbeatRequest),
}

#[derive(Debug)]
pub enum Response {
    Join(JoinGroupResponse),
    Sync(SyncGroupResponse),
    Heartbeat(ErrorCode),
    Beat(Result<ConsumerGroupHeartbeatResponse, ErrorCode>),
    /// The request or its answer was lost, or the coordinator moved.
    Lost,
}

#[derive(Debug, Clone)]
enum Next {
    Join,
    Sync(Vec<SyncAssignment>),
    Heartbeat,
}

#[derive(Debug, Clone)]
pub struct Client {
    pub group: &'static str,
    pub kind: Kind,
    pub instance: Option<String>,
    pub topics: Vec<String>,
    pub member_id: String,
    pub generation: i32,
    pub owned: Partitions,
    /// Until then it may assume that it has not been removed.
    pub lease: Duration,
    pub due: Duration,
    /// It has seen topics change, which as the leader of a classic group it must act on.
    pub has_news: bool,
    /// What it may keep, while it is giving up the rest.
    keeping: Option<Partitions>,
    next: Next,
    sent_at: Duration,
    is_bringing_news: bool,
    /// Whether the coordinator may not know all that a heartbeat can say.
    must_say_all: bool,
}

impl Client {
    pub fn new(group: &'static str, kind: Kind, instance: Option<String>, rng: &mut Rng) -> Self {
        Self {
            group,
            kind,
            instance,
            topics: Vec::new(),
            member_id: if kind == Kind::Consumer { rng.u64(..).to_string() } else { String::new() },
            generation: 0,
            owned: Partitions::new(),
            lease: Duration::ZERO,
            due: Duration::ZERO,
            has_news: false,
            keeping: None,
            next: Next::Join,
            sent_at: Duration::ZERO,
            is_bringing_news: false,
            must_say_all: true,
        }
    }

    pub fn notice_change(&mut self) {
        (self.has_news, self.is_bringing_news, self.must_say_all) = (true, false, true);
    }

    fn lose_all(&mut self) {
        (self.owned, self.keeping) = (Partitions::new(), None);
        (self.next, self.generation, self.must_say_all) = (Next::Join, 0, true);
    }

    pub fn request(&mut self, now: Duration, topics: &Catalogue) -> Request {
        self.sent_at = now;
        if self.lease <= now && !self.owned.is_empty() {
            self.lose_all();
        }
        if self.kind == Kind::Consumer {
            return Request::Beat(self.beat());
        }
        let (group_id, member_id) = (self.group.into(), self.member_id.clone());
        let (generation_id, group_instance_id) = (self.generation, self.instance.clone());
        match self.next.clone() {
            Next::Sync(assignments) => {
                let request = SyncGroupRequest {
                    group_id,
                    generation_id,
                    member_id,
                    group_instance_id,
                    assignments,
                    ..<_>::default()
                };
                Request::Sync(request)
            }
            Next::Heartbeat if !self.has_news => Request::Heartbeat(HeartbeatRequest {
                group_id,
                generation_id,
                member_id,
                group_instance_id,
            }),
            Next::Join | Next::Heartbeat => {
                self.is_bringing_news = !member_id.is_empty();
                self.owned.retain(|_| self.kind == Kind::Cooperative);
                let owned_partitions = named(&self.owned, topics);
                let subscription = Subscription {
                    topics: self.topics.clone(),
                    owned_partitions,
                    ..<_>::default()
                };
                let mut request =
                    JoinGroupRequest { group_id, group_instance_id, ..join_as(&member_id) };
                request.protocols[0].metadata = subscription.to_bytes(3);
                Request::Join(request)
            }
        }
    }

    /// Subscribes by name to one topic, and by a regular expression to any more.
    fn beat(&mut self) -> ConsumerGroupHeartbeatRequest {
        let mut request = consumer_beat(&self.member_id, self.generation);
        (request.group_id, request.instance_id) = (self.group.into(), self.instance.clone());
        let has_revoked = self.keeping.take().map(|keeping| self.owned = keeping).is_some();
        if self.must_say_all || has_revoked {
            let one = |at: &PartitionId| TopicIdPartitions {
                topic_id: at.topic,
                partitions: vec![at.index],
            };
            request.topic_partitions = Some(self.owned.iter().map(one).collect());
        }
        if std::mem::take(&mut self.must_say_all) {
            request.rebalance_timeout_ms = REBALANCE.as_millis() as i32;
            request.subscribed_topic_names = Some(self.topics[..1].into());
            request.subscribed_topic_regex = Some(self.topics[1..].join("|"));
        }
        request
    }

    pub fn receive(
        &mut self,
        now: Duration,
        response: Response,
        topics: &Catalogue,
        rng: &mut Rng,
    ) {
        self.due = now;
        match response {
            Response::Lost => {
                self.must_say_all = true;
                if let Next::Sync(_) = self.next {
                    self.next = Next::Join;
                }
            }
            Response::Join(response) if response.error_code == ErrorCode::MEMBER_ID_REQUIRED => {
                self.member_id = response.member_id;
            }
            Response::Join(JoinGroupResponse { error_code, .. })
            | Response::Sync(SyncGroupResponse { error_code, .. })
            | Response::Heartbeat(error_code)
            | Response::Beat(Err(error_code))
                if error_code.is_error() =>
            {
                self.recover(error_code);
            }
            Response::Join(response) => {
                self.next = Next::Sync(assign(&response.members, topics));
                (self.member_id, self.generation) = (response.member_id, response.generation_id);
            }
            Response::Sync(response) => self.take_share(now, &response.assignment, topics),
            Response::Beat(Ok(response)) => self.take_assignment(now, response, rng),
            Response::Heartbeat(_) | Response::Beat(Err(_)) => self.renew(now + BEAT),
        }
    }

    fn renew(&mut self, due: Duration) {
        (self.lease, self.due) = (self.sent_at + SESSION, due);
    }

    fn recover(&mut self, error: ErrorCode) {
        match error {
            ErrorCode::REBALANCE_IN_PROGRESS => self.next = Next::Join,
            ErrorCode::UNKNOWN_MEMBER_ID if self.kind != Kind::Consumer => {
                self.member_id.clear();
                self.lose_all();
            }
            ErrorCode::UNKNOWN_MEMBER_ID
            | ErrorCode::ILLEGAL_GENERATION
            | ErrorCode::FENCED_MEMBER_EPOCH
            | ErrorCode::GROUP_ID_NOT_FOUND
            | ErrorCode::UNRELEASED_INSTANCE_ID => self.lose_all(),
            fatal => panic!("{fatal} for {self:?}"),
        }
    }

    fn take_share(&mut self, now: Duration, share: &Bytes, topics: &Catalogue) {
        let share =
            resolved(&MemberAssignment::from_bytes(share).unwrap().assigned_partitions, topics);
        let has_lost_some = !self.owned.is_subset(&share);
        self.owned = share;
        self.has_news &= !self.is_bringing_news;
        self.next = if has_lost_some { Next::Join } else { Next::Heartbeat };
        self.renew(if has_lost_some { now } else { now + BEAT });
    }

    fn take_assignment(
        &mut self,
        now: Duration,
        response: ConsumerGroupHeartbeatResponse,
        rng: &mut Rng,
    ) {
        self.generation = response.member_epoch;
        self.renew(now + Duration::from_millis(response.heartbeat_interval_ms as u64));
        let Some(assignment) = response.assignment else { return };
        let assigned = assignment.topic_partitions.iter().flat_map(|topic| {
            topic.partitions.iter().map(|&index| PartitionId { topic: topic.topic_id, index })
        });
        self.owned.extend(assigned.clone());
        self.keeping = Some(assigned.collect());
        self.due = now + Duration::from_millis(rng.u64(..800));
    }
}

/// What the leader of a classic group does: deals the partitions out in turn, but holds back any
/// that another member has yet to give up.
fn assign(members: &[JoinedMember], topics: &Catalogue) -> Vec<SyncAssignment> {
    let mut members: Vec<_> = members
        .iter()
        .map(|member| (&member.member_id, Subscription::from_bytes(&member.metadata).unwrap()))
        .collect();
    members.sort_by_key(|member| member.0);
    let owned: Vec<_> =
        members.iter().map(|member| resolved(&member.1.owned_partitions, topics)).collect();
    let mut shares = vec![Partitions::new(); members.len()];
    for (name, shape) in &topics.shapes {
        let readers = (0..members.len()).filter(|at| members[*at].1.topics.contains(name));
        for (index, reader) in (0..shape.partitions).zip(readers.cycle()) {
            let partition = PartitionId { topic: shape.id, index };
            if (0..members.len()).all(|at| at == reader || !owned[at].contains(&partition)) {
                shares[reader].insert(partition);
            }
        }
    }
    let encode = |(member, share): (&(&String, _), Partitions)| SyncAssignment {
        member_id: member.0.clone(),
        assignment: MemberAssignment {
            assigned_partitions: named(&share, topics),
            user_data: None,
        }
        .to_bytes(3),
    };
    members.iter().zip(shares).map(encode).collect()
}

fn named(partitions: &Partitions, topics: &Catalogue) -> Vec<NamedPartitions> {
    let one = |at: &PartitionId| {
        Some(NamedPartitions { topic: topics.name(at.topic)?.into(), partitions: vec![at.index] })
    };
    partitions.iter().filter_map(one).collect()
}

fn resolved(named: &[NamedPartitions], topics: &Catalogue) -> Partitions {
    let known =
        named.iter().filter_map(|named| Some((topics.shape(&named.topic)?.id, &named.partitions)));
    known
        .flat_map(|(topic, indexes)| indexes.iter().map(move |&index| PartitionId { topic, index }))
        .collect()
}
