//! A group as its coordinator reports it, whichever broker that is and whichever protocol it speaks.

use std::collections::BTreeSet;
use std::net::{SocketAddr, TcpStream};

use spliceway_protocol::client::Client;
use spliceway_protocol::group::MemberAssignment;
use spliceway_protocol::messages::*;
use spliceway_protocol::{ErrorCode, Request};

use super::group_requests::{self, Sender, assignment};
use super::{PATIENCE, Topic, eventually_ok};

/// Far more rebalances than any test causes.
const MAX_GENERATION: i32 = 200;

pub struct Group {
    pub id: String,
    /// Some of them may be down.
    brokers: Vec<SocketAddr>,
}

/// A stable group that reads one topic.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Membership {
    /// `classic` or `consumer`.
    pub protocol: &'static str,
    pub assignor: String,
    /// The generation, or the group's epoch.
    pub generation: i32,
    pub members: BTreeSet<Share>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Share {
    pub member: String,
    pub partitions: BTreeSet<i32>,
}

impl Group {
    pub fn new(id: &str, brokers: impl IntoIterator<Item = SocketAddr>) -> Self {
        Self { id: id.into(), brokers: brokers.into_iter().collect() }
    }

    pub fn outsider(&self) -> Sender {
        Sender::outsider(&self.id)
    }

    /// The id of the broker that coordinates it, once that has loaded it.
    #[track_caller]
    pub fn coordinator(&self) -> i32 {
        self.offsets();
        eventually_ok("there is a coordinator", || self.find_coordinator()).node_id
    }

    fn find_coordinator(&self) -> Result<Coordinator, String> {
        let request = group_requests::find_coordinator(&self.id);
        let answer = self.brokers.iter().find_map(|&broker| call(broker, &request).ok());
        let found = answer.ok_or("no broker answers")?.coordinators.remove(0);
        accepted(found.error_code, found).map_err(|code| code.to_string())
    }

    /// Asks the coordinator, and asks again until `accept` takes the answer.
    #[track_caller]
    pub fn ask_until<R: Request, T>(
        &self,
        request: &R,
        accept: impl Fn(R::Response) -> Result<T, ErrorCode>,
    ) -> T {
        eventually_ok(&format!("{:?} succeeds for {}", R::KEY, self.id), || {
            accept(self.try_ask(request)?).map_err(|code| code.to_string())
        })
    }

    pub fn try_ask<R: Request>(&self, request: &R) -> Result<R::Response, String> {
        let Coordinator { host, port, .. } = self.find_coordinator()?;
        call(format!("{host}:{port}").parse().unwrap(), request)
    }

    /// All its offsets, in the order of their partitions.
    #[track_caller]
    pub fn offsets(&self) -> Vec<i64> {
        self.ask_until(&self.outsider().offsets(None), |mut response| {
            let group = response.groups.remove(0);
            let mut offsets: Vec<_> = group.topics.iter().flat_map(|it| &it.partitions).collect();
            offsets.sort_by_key(|offset| offset.index);
            let offsets = offsets.iter().map(|offset| offset.committed_offset).collect();
            accepted(group.error_code, offsets)
        })
    }

    /// Makes a stable classic group of one member, the instance `lone`, which owns two partitions.
    #[track_caller]
    pub fn join_alone(&self, topic: &Topic) -> Sender {
        let newcomer = self.outsider().as_instance("lone");
        let joined = self.ask_until(&newcomer.join(&[topic]), |it| accepted(it.error_code, it));
        let member = newcomer.called(&joined.member_id).in_generation(joined.generation_id);
        let sync = member.sync(&[(&member, assignment(topic, &[0, 1]))]);
        self.ask_until(&sync, |it| accepted(it.error_code, ()));
        member
    }

    /// Commits an offset for each partition from the first on.
    #[track_caller]
    pub fn commit(&self, sender: &Sender, topic: &Topic, offsets: &[i64]) {
        let offsets: Vec<_> = (0..).zip(offsets.iter().copied()).collect();
        self.ask_until(&sender.commit(topic, &offsets), |response| {
            let mut codes = response.topics[0].partitions.iter().map(|it| it.error_code);
            codes.find(|code| code.is_error()).map_or(Ok(()), Err)
        })
    }

    /// Waits until so many members share so many partitions evenly. No partition may have two owners.
    #[track_caller]
    pub fn await_stable(&self, members: usize, partitions: usize) -> Membership {
        eventually_ok(&format!("{members} members share the partitions of {}", self.id), || {
            let found = self.membership()?;
            let sizes = || found.members.iter().map(|share| share.partitions.len());
            let all: BTreeSet<_> = found.members.iter().flat_map(|it| &it.partitions).collect();
            assert_eq!(all.len(), sizes().sum::<usize>(), "a partition has two owners: {found:?}");
            let is_even = sizes().all(|size| size >= partitions / members);
            if found.members.len() != members || all.len() != partitions || !is_even {
                return Err(format!("{found:?}"));
            }
            self.with_generation(found)
        })
    }

    fn membership(&self) -> Result<Membership, String> {
        let request = group_requests::describe_consumers(&[&self.id]);
        let group = self.try_ask(&request)?.groups.remove(0);
        if group.error_code == ErrorCode::GROUP_ID_NOT_FOUND {
            return self.classic_membership();
        }
        if group.group_state != "Stable" {
            return Err(format!("{group:?}"));
        }
        let share = |member: DescribedConsumer| {
            let topics = member.assignment.topic_partitions.into_iter();
            let partitions = topics.flat_map(|topic| topic.partitions).collect();
            Share { member: member.member_id, partitions }
        };
        Ok(Membership {
            protocol: "consumer",
            assignor: group.assignor_name,
            generation: group.group_epoch,
            members: group.members.into_iter().map(share).collect(),
        })
    }

    fn classic_membership(&self) -> Result<Membership, String> {
        let request = group_requests::describe(&[&self.id]);
        let group = self.try_ask(&request)?.groups.remove(0);
        if group.group_state != "Stable" {
            return Err(format!("{group:?}"));
        }
        let share = |member: DescribedGroupMember| {
            let assignment = MemberAssignment::from_bytes(&member.member_assignment).unwrap();
            let topics = assignment.assigned_partitions.into_iter();
            let partitions = topics.flat_map(|topic| topic.partitions).collect();
            Share { member: member.member_id, partitions }
        };
        let members = group.members.into_iter().map(share).collect();
        Ok(Membership {
            protocol: "classic",
            assignor: group.protocol_data,
            generation: -1,
            members,
        })
    }

    /// No description has a classic group's generation, but a heartbeat is accepted in only one.
    fn with_generation(&self, found: Membership) -> Result<Membership, String> {
        if found.protocol != "classic" {
            return Ok(found);
        }
        let member = self.outsider().called(&found.members.first().expect("a member").member);
        for generation in 0..MAX_GENERATION {
            match self.try_ask(&member.in_generation(generation).heartbeat())?.error_code {
                ErrorCode::ILLEGAL_GENERATION => {}
                ErrorCode::NONE if self.membership()? == found => {
                    return Ok(Membership { generation, ..found });
                }
                _ => break,
            }
        }
        Err(format!("it has changed since {found:?}"))
    }
}

fn call<R: Request>(address: SocketAddr, request: &R) -> Result<R::Response, String> {
    let stream = TcpStream::connect(address).map_err(|error| error.to_string())?;
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    Client::new(stream).call(*R::KEY.versions().end(), request).map_err(|error| error.to_string())
}

pub fn accepted<T>(code: ErrorCode, answer: T) -> Result<T, ErrorCode> {
    if code.is_error() { Err(code) } else { Ok(answer) }
}
