//! What the quorum's leader decides from the passing of time: which brokers are alive, and when
//! leadership moves. It does no I/O, and everything that follows from a decision is in the image.

use std::collections::BTreeMap;
use std::time::Duration;

use spliceway_protocol::{BrokerId, LeaderEpoch};

use crate::{
    Broker, BrokerEpoch, BrokerState, Election, Image, Incarnation, Moment, PartitionId, Record,
    Timing,
};

/// Leaderships that go back to preferred replicas in one step.
const MAX_ELECTIONS: usize = 1000;

/// Says that every shard of a broker is running.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Heartbeat {
    pub broker: Incarnation,
    /// That of the broker's image.
    pub version: u64,
    pub resignations: Vec<Resignation>,
}

/// A leader's wish to be replaced, because none of its followers reaches it, or its disk ails.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Resignation {
    pub partition: PartitionId,
    pub leader_epoch: LeaderEpoch,
}

struct Session {
    epoch: BrokerEpoch,
    /// Silence before this does not count.
    began: Moment,
    heard: Option<Moment>,
    /// A version that the broker has yet to reach, and since when.
    behind: (u64, Moment),
    /// Its process is known to have ended.
    is_gone: bool,
    resignations: Vec<Resignation>,
}

/// Lives for one leadership of the quorum, so each gives every broker a fresh session.
pub struct Controller {
    timing: Timing,
    /// `None` if leaderships stay where they are.
    rebalance_interval: Option<Duration>,
    sessions: BTreeMap<BrokerId, Session>,
    polled: Moment,
    rebalanced: Moment,
}

impl Controller {
    pub fn new(now: Moment, timing: Timing, rebalance_interval: Option<Duration>) -> Self {
        Self { timing, rebalance_interval, sessions: BTreeMap::new(), polled: now, rebalanced: now }
    }

    fn session(&mut self, now: Moment, broker: Incarnation) -> &mut Session {
        let fresh = || Session {
            epoch: broker.epoch,
            began: now,
            heard: None,
            behind: (0, now),
            is_gone: false,
            resignations: Vec::new(),
        };
        let session = self.sessions.entry(broker.id).or_insert_with(fresh);
        if session.epoch != broker.epoch {
            *session = fresh();
        }
        session
    }

    pub fn on_heartbeat(&mut self, now: Moment, image: &Image, heartbeat: Heartbeat) {
        if image.incarnation(heartbeat.broker).is_none() {
            return;
        }
        let max_lag = self.timing.max_lag;
        let session = self.session(now, heartbeat.broker);
        if heartbeat.version >= session.behind.0 {
            session.behind = (image.version(), now);
        }
        // A broker that takes in no metadata would not know that it has been elected.
        if now.since(session.behind.1) <= max_lag {
            (session.heard, session.resignations) = (Some(now), heartbeat.resignations);
        }
    }

    /// The active brokers whose heartbeats are late, and whose processes are worth looking for.
    pub fn suspects<'a>(&self, now: Moment, image: &'a Image) -> Vec<&'a Broker> {
        let overdue = self.timing.heartbeat + self.timing.heartbeat / 2;
        image
            .brokers()
            .filter(|it| it.is_active() && !self.was_heard(it.id(), now, overdue))
            .collect()
    }

    /// A process has ended: its port refuses connections, or another has it.
    pub fn on_gone(&mut self, now: Moment, image: &Image, broker: Incarnation) {
        if image.incarnation(broker).is_some() {
            self.session(now, broker).heard = None;
            self.session(now, broker).is_gone = true;
        }
    }

    fn was_heard(&self, id: BrokerId, now: Moment, within: Duration) -> bool {
        self.sessions.get(&id).and_then(|it| it.heard).is_some_and(|at| now.since(at) <= within)
    }

    /// The records that are due. Those that do not take effect are returned again.
    pub fn poll(&mut self, now: Moment, image: &Image) -> Vec<Record> {
        if now.since(std::mem::replace(&mut self.polled, now)) > self.timing.session / 2 {
            // It was this node that stood still.
            self.sessions.values_mut().for_each(|session| session.began = now);
        }
        self.sessions.retain(|id, _| image.broker(*id).is_some());
        let mut records: Vec<_> = image.brokers().filter_map(|it| self.judge(now, it)).collect();
        let resignations = self.sessions.values().flat_map(|session| &session.resignations);
        records.extend(resignations.filter_map(|it| self.successor(now, image, *it)));
        if self.rebalance_interval.is_some_and(|every| now.since(self.rebalanced) >= every) {
            self.rebalanced = now;
            records.extend(self.preferred_elections(now, image).take(MAX_ELECTIONS));
        }
        records
    }

    fn judge(&mut self, now: Moment, broker: &Broker) -> Option<Record> {
        let timing = self.timing;
        let session = self.session(now, broker.incarnation());
        let silence = now.since(session.began.max(session.heard.unwrap_or_default()));
        let is_dead = silence > timing.session || std::mem::take(&mut session.is_gone);
        let state = match broker.state {
            BrokerState::Active if is_dead => BrokerState::Fenced,
            BrokerState::Fenced if self.is_lively(broker.id(), now) => BrokerState::Active,
            _ => return None,
        };
        Some(Record::SetBrokerState { broker: broker.incarnation(), state })
    }

    fn is_lively(&self, id: BrokerId, now: Moment) -> bool {
        self.was_heard(id, now, self.timing.session / 3)
    }

    /// Only a follower that is plainly alive will do. A dead one is about to be fenced anyway.
    fn successor(&self, now: Moment, image: &Image, resignation: Resignation) -> Option<Record> {
        let Resignation { partition, leader_epoch } = resignation;
        let state = image.partition(partition).filter(|it| it.leader_epoch == leader_epoch)?;
        let successor = *state.replicas.iter().find(|&&id| {
            Some(id) != state.leader && state.isr.contains(&id) && self.is_lively(id, now)
        })?;
        Some(Record::Resign { partition, leader_epoch, successor })
    }

    fn preferred_elections(&self, now: Moment, image: &Image) -> impl Iterator<Item = Record> {
        let misplaced = image.partitions().filter(move |(_, state)| {
            let preferred = state.replicas[0];
            state.leader != Some(preferred)
                && state.reassignment.is_none()
                && state.isr.contains(&preferred)
                && self.is_lively(preferred, now)
        });
        misplaced
            .map(|(partition, _)| Record::ElectLeader { partition, election: Election::Preferred })
    }
}
