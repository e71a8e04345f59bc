//! What a shard counts as it works. Only that shard touches these cells.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use spliceway_protocol::{ApiKey, ErrorCode, Uuid};

use super::histogram::Histogram;
use crate::catalog::Catalog;
use crate::engine;

/// More than Kafka has API keys.
const API_SLOTS: usize = 128;

/// Who is at the other end of a connection.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Source {
    Client,
    Broker,
}

impl Source {
    pub(super) fn label(self) -> &'static str {
        match self {
            Self::Client => "client",
            Self::Broker => "broker",
        }
    }
}

pub struct Meters {
    durations: RefCell<Vec<[Histogram; 2]>>,
    errors: RefCell<HashMap<(ApiKey, Source, ErrorCode), u64>>,
    /// Kept for as long as the topic exists, so that no sum falls when a partition moves away.
    topics: RefCell<HashMap<Uuid, Rc<Traffic>>>,
    pub(super) spliced_bytes: Cell<u64>,
    pub(super) copied_bytes: Cell<u64>,
    pub(super) written_bytes: Cell<u64>,
    pub(super) moves: Cell<u64>,
}

impl Default for Meters {
    fn default() -> Self {
        let (errors, topics, spliced_bytes, copied_bytes, written_bytes, moves) =
            Default::default();
        let durations = RefCell::new(vec![Default::default(); API_SLOTS]);
        Self { durations, errors, topics, spliced_bytes, copied_bytes, written_bytes, moves }
    }
}

impl Meters {
    /// Counts a request whose response is ready, and has `error` as its first error code.
    #[inline]
    pub fn note_request(&self, api: ApiKey, source: Source, took: Duration, error: ErrorCode) {
        self.durations.borrow_mut()[api as usize][source as usize].note(took);
        if error.is_error() {
            *self.errors.borrow_mut().entry((api, source, error)).or_default() += 1;
        }
    }

    #[inline]
    pub fn note_sent(&self, bytes: usize, is_spliced: bool) {
        let total = if is_spliced { &self.spliced_bytes } else { &self.copied_bytes };
        total.update(|total| total + bytes as u64);
    }

    #[inline]
    pub fn note_written(&self, bytes: u64) {
        self.written_bytes.update(|total| total + bytes);
    }

    pub fn note_move(&self) {
        self.moves.update(|count| count + 1);
    }

    pub fn traffic(&self, topic: Uuid, catalog: &Catalog) -> Rc<Traffic> {
        let mut topics = self.topics.borrow_mut();
        if let Some(traffic) = topics.get(&topic) {
            return traffic.clone();
        }
        if topics.len() == topics.capacity() {
            topics.retain(|id, it| Rc::strong_count(it) > 1 || catalog.by_id(*id).is_ok());
            let kept = topics.len();
            topics.reserve(kept);
        }
        topics.entry(topic).or_default().clone()
    }

    pub(super) fn durations(&self) -> Vec<((ApiKey, Source), Histogram)> {
        let durations = self.durations.borrow();
        let apis =
            (0..).zip(&*durations).filter_map(|(key, it)| Some((ApiKey::from_wire(key)?, it)));
        let each = apis.flat_map(|(api, it)| {
            [Source::Client, Source::Broker].map(|source| ((api, source), it[source as usize]))
        });
        each.filter(|(_, histogram)| histogram.count() > 0).collect()
    }

    pub(super) fn errors(&self) -> Vec<((ApiKey, Source, ErrorCode), u64)> {
        self.errors.borrow().iter().map(|(key, count)| (*key, *count)).collect()
    }

    pub(super) fn topics(&self) -> HashMap<Uuid, Traffic> {
        self.topics.borrow().iter().map(|(id, traffic)| (*id, Traffic::clone(traffic))).collect()
    }
}

/// What one shard has moved for one topic.
#[derive(Debug, Default, Clone)]
pub struct Traffic {
    pub(super) produced_bytes: Cell<u64>,
    pub(super) produced_records: Cell<u64>,
    pub(super) fetched_bytes: Cell<u64>,
    pub(super) replication_in_bytes: Cell<u64>,
    pub(super) replication_out_bytes: Cell<u64>,
    pub(super) appends: Cell<u64>,
    pub(super) append_time: Cell<Duration>,
}

impl Traffic {
    #[inline]
    pub fn note_written(&self, bytes: u64, records: u64, leads: bool) {
        if leads {
            self.produced_bytes.update(|total| total + bytes);
            self.produced_records.update(|total| total + records);
        } else {
            self.replication_in_bytes.update(|total| total + bytes);
        }
    }

    /// `began` is the start of a wave too, so neither end reads the clock.
    #[inline]
    pub fn note_append(&self, began: Instant) {
        self.appends.update(|count| count + 1);
        self.append_time.update(|time| time + engine::wave_start().duration_since(began));
    }

    #[inline]
    pub fn note_fetched(&self, bytes: usize, by: Source) {
        let total = match by {
            Source::Client => &self.fetched_bytes,
            Source::Broker => &self.replication_out_bytes,
        };
        total.update(|total| total + bytes as u64);
    }
}
