//! A coordinator with a clock, topics and a log that the test controls.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use spliceway_protocol::Uuid;
use spliceway_protocol::batch::{Batch, RecordIter};

use crate::access::Identity;
use crate::coordinator::{Budget, Machine};
use crate::group::assignor::Assignor;
use crate::group::topics::{TopicShape, Topics};
use crate::group::{Config, Coordinator, Now};

pub const SESSION: Duration = Duration::from_secs(6);
pub const REBALANCE: Duration = Duration::from_secs(10);
pub const RETENTION: Duration = Duration::from_secs(3600);
pub const RETENTION_CHECK: Duration = Duration::from_secs(25);

const START_MS: i64 = 1_800_000_000_000;

#[derive(Clone, Default)]
pub struct Catalogue {
    pub shapes: BTreeMap<String, TopicShape>,
    removed: BTreeSet<Uuid>,
}

impl Topics for Catalogue {
    fn shape(&self, name: &str) -> Option<TopicShape> {
        self.shapes.get(name).copied()
    }

    fn name(&self, id: Uuid) -> Option<&str> {
        self.shapes.iter().find(|(_, shape)| shape.id == id).map(|(name, _)| name.as_str())
    }

    fn names(&self) -> Box<dyn Iterator<Item = &str> + '_> {
        Box::new(self.shapes.keys().map(String::as_str))
    }

    fn was_removed(&self, id: Uuid) -> bool {
        self.removed.contains(&id)
    }

    fn is_visible(&self, _: &str, _: &Identity) -> bool {
        true
    }
}

pub struct Stage {
    pub coordinator: Coordinator,
    pub config: Arc<Config>,
    pub topics: Catalogue,
    /// Keys and values.
    pub log: Vec<(Bytes, Option<Bytes>)>,
    pub elapsed: Duration,
    pub tickets: usize,
    start: Instant,
    loads: u64,
}

impl Stage {
    /// Starts with the topic `orders`, of four partitions.
    pub fn new() -> Self {
        Self::with(|_| {})
    }

    pub fn with(change: impl FnOnce(&mut Config)) -> Self {
        let mut config = Config {
            initial_rebalance_delay: Duration::ZERO,
            session_timeouts: SESSION..=10 * SESSION,
            max_classic_members: 100,
            max_consumer_members: 100,
            consumer_session_timeout: SESSION,
            consumer_heartbeat_interval: Duration::from_secs(1),
            assignment_interval: Duration::ZERO,
            assignors: vec![Assignor::Uniform, Assignor::Range],
            has_authorizer: false,
            may_upgrade: true,
            may_downgrade: true,
            max_offset_metadata: 4096,
            max_commit_bytes: 1 << 20,
            retention: RETENTION,
            retention_check_interval: RETENTION_CHECK,
            budget: Arc::new(Budget::new(usize::MAX)),
        };
        change(&mut config);
        let config = Arc::new(config);
        let mut stage = Self {
            coordinator: Coordinator::new(config.clone(), Arc::new(Catalogue::default()), 0),
            config,
            topics: Catalogue::default(),
            log: Vec::new(),
            elapsed: Duration::ZERO,
            tickets: 0,
            start: Instant::now(),
            loads: 0,
        };
        stage.set_topic("orders", 4);
        stage
    }

    pub fn now(&self) -> Now {
        let epoch_ms = START_MS + self.elapsed.as_millis() as i64;
        Now { instant: self.start + self.elapsed, epoch_ms }
    }

    /// Wakes the coordinator only when it has asked to be, as the runtime does.
    pub fn advance(&mut self, by: Duration) {
        let end = self.now().instant + by;
        while let Some(deadline) = self.coordinator.next_deadline().filter(|at| *at <= end) {
            self.elapsed = self.elapsed.max(deadline - self.start);
            self.coordinator.on_time(self.now());
        }
        self.elapsed = end - self.start;
    }

    /// Creates a topic, or gives it more partitions.
    pub fn set_topic(&mut self, name: &str, partitions: i32) {
        let number = 1 + self.topics.shapes.len() + self.topics.removed.len();
        let id = Uuid((number as u128).to_be_bytes());
        self.topics.shapes.entry(name.into()).or_insert(TopicShape { id, partitions }).partitions =
            partitions;
        self.coordinator.set_topics(self.now(), Arc::new(self.topics.clone()), &<_>::default());
    }

    pub fn remove_topic(&mut self, name: &str) {
        self.topics.removed.extend(self.topics.shapes.remove(name).map(|shape| shape.id));
        self.coordinator.set_topics(
            self.now(),
            Arc::new(self.topics.clone()),
            &[name].into_iter().collect(),
        );
    }

    pub fn append(&mut self, batch: &Batch) {
        for record in RecordIter::new(&batch.header, &batch.body).map(Result::unwrap) {
            let slice = |field| batch.body.slice_ref(field);
            self.log.push((slice(record.key.unwrap()), record.value.map(slice)));
        }
    }

    /// Commits all that the coordinator has written, and says how many records the log holds.
    pub fn flush(&mut self) -> usize {
        for (batch, _) in self.coordinator.take_batches() {
            self.append(&batch);
        }
        self.log.len()
    }

    /// Compacts the records before `end`, as the cleaner does.
    pub fn compact(&mut self, end: usize, keep_tombstones: bool) {
        let last: BTreeMap<_, _> =
            self.log[..end].iter().map(|(key, _)| key.clone()).zip(0..).collect();
        let mut positions = 0..;
        self.log.retain(|(key, value)| {
            let at = positions.next().unwrap();
            at >= end || (last[key] == at && (keep_tombstones || value.is_some()))
        });
    }

    /// Replaces the coordinator by one that has replayed the log as it is.
    pub fn reload(&mut self) {
        let topics = Arc::new(self.topics.clone());
        self.loads += 1;
        self.coordinator = Coordinator::new(self.config.clone(), topics.clone(), self.loads);
        for (key, value) in &self.log {
            self.coordinator.replay(None, key, value.as_ref()).unwrap();
        }
        self.coordinator.resume(self.now(), topics);
    }

    pub fn fail_over(&mut self) {
        self.flush();
        self.reload();
    }
}
