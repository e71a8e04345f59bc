//! Consumer groups, and the steps that bring one into a known state.

mod administration;
mod commits;
mod consumer_protocol;
mod joining;
mod migration;
mod persistence;
mod rebalances;
mod static_members;
mod transactional;

use std::fmt::Display;

use spliceway_protocol::ErrorCode;
use spliceway_protocol::client::Sent;
use spliceway_protocol::messages::*;

use super::Scenario;
use crate::harness::group_requests::{Sender, assignment, describe, describe_consumers};
use crate::harness::{Connection, Topic, eventually, eventually_ok, group_requests};
use crate::session::{Askable, Session};

pub const MODULES: [&[Scenario]; 9] = [
    joining::ALL,
    rebalances::ALL,
    static_members::ALL,
    commits::ALL,
    consumer_protocol::ALL,
    migration::ALL,
    administration::ALL,
    transactional::ALL,
    // Last, because it leaves the broker quick to remove empty groups.
    persistence::ALL,
];

/// A timeout that a scenario waits out.
const BRIEF_MS: i32 = 200;

/// A group in each partition of the offsets topic.
const PROBES: [&str; 4] = ["a", "b", "c", "d"];

/// Waits until the offsets topic exists and is loaded.
pub fn await_coordinator(s: &mut Session<'_>) {
    for group in PROBES {
        eventually("the coordinator is ready", || {
            let found = s.connection.ask(&group_requests::find_coordinator(group));
            let offsets = s.connection.ask(&Sender::outsider(group).offsets(None));
            [found.coordinators[0].error_code, offsets.groups[0].error_code] == [ErrorCode::NONE; 2]
        });
    }
}

/// A topic of four partitions, on a broker that is ready for groups.
fn prepare(s: &mut Session<'_>) -> Topic {
    await_coordinator(s);
    known_topic(s, "t", 4)
}

/// A new topic that the coordinators have heard of, which in Kafka comes after it is served.
pub fn known_topic(s: &mut Session<'_>, name: &str, partitions: i32) -> Topic {
    let topic = s.topic(name, partitions, &[]);
    for probe in PROBES.map(|group| Sender::outsider(group).called("probe")) {
        eventually("the coordinator assigns the topic", || {
            let joined = s.connection.ask(&probe.first_beat(&[&topic]));
            s.connection.ask(&probe.in_generation(-1).beat());
            joined.assignment.is_some_and(|share| !share.topic_partitions.is_empty())
        });
    }
    topic
}

/// Somebody outside a group that no other scenario uses.
fn outsider(s: &Session<'_>, group: impl Display) -> Sender {
    Sender::outsider(&s.name(&group.to_string()))
}

/// A dynamic member that has been given its id, and has yet to join with it.
fn candidate(s: &mut Session<'_>, anyone: &Sender, name: &str) -> Sender {
    let outsider = Sender::outsider(&anyone.group);
    let answer = s.connection.ask(&outsider.join(&[]));
    assert_eq!(answer.error_code, ErrorCode::MEMBER_ID_REQUIRED);
    s.normaliser.learn_member(&answer.member_id, name);
    outsider.called(&answer.member_id)
}

/// A request on a connection of its own, whose answer waits for other members.
struct Waiting<R>(Connection, Sent<R>);

impl<R: Askable> Waiting<R> {
    fn on(s: &Session<'_>, request: &R) -> Self {
        Self::at(*R::KEY.versions().end(), s, request)
    }

    fn at(version: i16, s: &Session<'_>, request: &R) -> Self {
        let mut connection = s.connect();
        let sent = connection.send(version, request).unwrap();
        Self(connection, sent)
    }

    fn answer(mut self) -> R::Response {
        self.0.receive(self.1).expect("an answer")
    }

    fn note(self, s: &mut Session<'_>, step: impl Display) {
        s.note_answer(step, &self.answer());
    }
}

impl Waiting<JoinGroupRequest> {
    /// Records the answer, and returns the member as it now is.
    fn joined(self, s: &mut Session<'_>, step: impl Display, member: &Sender) -> Sender {
        let answer = self.answer();
        s.note_answer(step, &answer);
        member.called(&answer.member_id).in_generation(answer.generation_id)
    }
}

/// Sends a join that need not wait, and records the answer.
fn join(s: &mut Session<'_>, step: impl Display, member: &Sender, topic: &Topic) -> Sender {
    Waiting::on(s, &member.join(&[topic])).joined(s, step, member)
}

/// A name, and a way to spoil a request.
type Fault<R> = (&'static str, fn(&mut R));

/// Waits until a classic group is in this state, with so many members.
fn await_state(s: &mut Session<'_>, anyone: &Sender, state: &str, members: usize) {
    eventually_ok(&format!("{} is {state} with {members} members", anyone.group), || {
        let group = s.connection.ask(&describe(&[&anyone.group])).groups.remove(0);
        let is_reached = group.group_state == state && group.members.len() == members;
        if is_reached { Ok(()) } else { Err(Box::new(group)) }
    });
}

/// Records the descriptions of both kinds, one of which is an error.
fn note_group(s: &mut Session<'_>, step: impl Display, anyone: &Sender) {
    s.ask(format!("{step}, as a classic group"), &describe(&[&anyone.group]));
    s.ask(format!("{step}, as a consumer group"), &describe_consumers(&[&anyone.group]));
}

/// The only member, called `a`, of a stable classic group.
fn lone_member(s: &mut Session<'_>, group: impl Display, topic: &Topic) -> Sender {
    let a = candidate(s, &outsider(s, &group), "a");
    let a = join(s, format!("{group}, a joins"), &a, topic);
    s.ask(format!("{group}, a syncs"), &a.sync(&[(&a, assignment(topic, &[0, 1, 2, 3]))]));
    a
}

/// Has `b` join the stable group of `a`, which stays its leader. Neither has synced afterwards.
fn admit(s: &mut Session<'_>, a: &Sender, b: &Sender, topic: &Topic) -> [Sender; 2] {
    let joining = Waiting::on(s, &b.join(&[topic]));
    await_state(s, a, "PreparingRebalance", 2);
    let a = join(s, format!("{}, a rejoins", a.group), a, topic);
    let b = joining.joined(s, format!("{}, b joins", a.group), b);
    [a, b]
}

/// The leader gives each half of the topic.
fn share(s: &mut Session<'_>, [a, b]: &[Sender; 2], topic: &Topic) {
    let halves = [(a, assignment(topic, &[0, 1])), (b, assignment(topic, &[2, 3]))];
    s.ask(format!("{}, a shares", a.group), &a.sync(&halves));
    s.ask(format!("{}, b gets its share", a.group), &b.sync(&[]));
}

/// The members of a stable classic group, the leader first.
fn pair(s: &mut Session<'_>, group: impl Display, topic: &Topic) -> [Sender; 2] {
    let a = lone_member(s, group, topic);
    let b = candidate(s, &a, "b");
    let members = admit(s, &a, &b, topic);
    share(s, &members, topic);
    members
}

/// Sends a heartbeat of the consumer protocol, and moves the member to the epoch in the answer.
fn beat(
    s: &mut Session<'_>,
    step: impl Display,
    member: &mut Sender,
    change: impl FnOnce(&mut ConsumerGroupHeartbeatRequest),
) {
    let answer = s.ask(step, &super::with(member.beat(), change)).expect("an answer");
    if !answer.error_code.is_error() {
        member.generation = answer.member_epoch;
    }
}

/// Joins by the consumer protocol. With the range assignor, every broker gives the same shares.
fn enter(s: &mut Session<'_>, step: impl Display, member: &Sender, topic: &Topic) -> Sender {
    let (mut member, mut first) = (member.clone(), member.first_beat(&[topic]));
    first.server_assignor = Some("range".into());
    beat(s, step, &mut member, |request| *request = first);
    member
}

/// A heartbeat that reports what the member owns.
fn own(s: &mut Session<'_>, step: impl Display, member: &mut Sender, topic: &Topic, owned: &[i32]) {
    let owned = TopicIdPartitions { topic_id: topic.id, partitions: owned.into() };
    beat(s, step, member, |request| request.topic_partitions = Some(vec![owned]));
}

/// The members of a stable consumer group, which own the first and the second half of the topic.
fn consumer_pair(s: &mut Session<'_>, group: &str, topic: &Topic) -> [Sender; 2] {
    let mut a = enter(s, format!("{group}, a joins"), &outsider(s, group).called("a"), topic);
    let mut b = enter(s, format!("{group}, b joins"), &a.called("b"), topic);
    own(s, format!("{group}, a must revoke"), &mut a, topic, &[0, 1, 2, 3]);
    own(s, format!("{group}, a has revoked"), &mut a, topic, &[0, 1]);
    own(s, format!("{group}, b gets its share"), &mut b, topic, &[]);
    [a, b]
}
