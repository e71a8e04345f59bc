//! The clock, and a network that loses, delays, repeats and reorders.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fastrand::Rng;
use spliceway_protocol::{BrokerId, Offset, Uuid};

use super::log::Entry;
use crate::{Heartbeat, Incarnation, Mismatch, Moment, Question, Record};

/// The address of the metadata log and the controller.
pub const QUORUM: BrokerId = BrokerId(0);

#[derive(Debug, Clone, Copy)]
pub struct Fetch {
    pub follower: Incarnation,
    pub question: Question,
    pub log_start: Offset,
}

#[derive(Debug, Clone)]
pub struct Fetched {
    pub entries: Vec<Entry>,
    pub high_watermark: Offset,
    pub log_start: Offset,
}

#[derive(Debug, Clone)]
pub enum Event {
    Tick,
    Produce,
    Fault,
    Start,
    /// The write that this process has in flight has ended.
    Written(Uuid),
    Propose(Record),
    Heartbeat(Heartbeat),
    /// The metadata log has reached this version.
    Metadata(u64),
    Fetch(Fetch),
    Answer(Fetch, Result<Fetched, Mismatch>),
}

pub struct Network {
    pub now: Moment,
    pub rng: Rng,
    /// The links that carry nothing, each in one direction.
    pub cut: BTreeSet<(BrokerId, BrokerId)>,
    /// One in this many messages is lost, as many come twice, and as many are late.
    pub one_in: u32,
    events: BTreeMap<(Moment, u64), (BrokerId, Event)>,
    scheduled: u64,
}

impl Network {
    pub fn new(mut rng: Rng) -> Self {
        let one_in = [8, 30, 200][rng.usize(..3)];
        let (now, cut, events) = Default::default();
        Self { now, rng, cut, one_in, events, scheduled: 0 }
    }

    pub fn schedule(&mut self, delay: Duration, to: BrokerId, event: Event) {
        self.scheduled += 1;
        self.events.insert((self.now + delay, self.scheduled), (to, event));
    }

    /// Up to `most_ms` from now.
    pub fn soon(&mut self, most_ms: u64, to: BrokerId, event: Event) {
        let delay = Duration::from_micros(self.rng.u64(..=most_ms * 1000));
        self.schedule(delay, to, event);
    }

    pub fn send(&mut self, from: BrokerId, to: BrokerId, event: Event) {
        match self.rng.u32(..self.one_in) {
            _ if self.cut.contains(&(from, to)) => {}
            0 => {}
            1 => {
                self.soon(3000, to, event.clone());
                self.soon(20, to, event);
            }
            2 => self.soon(3000, to, event),
            _ => self.soon(20, to, event),
        }
    }

    pub fn next(&mut self) -> (BrokerId, Event) {
        let ((time, _), delivery) = self.events.pop_first().expect("ticks never end");
        self.now = time;
        delivery
    }
}
