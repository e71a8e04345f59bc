//! The coordinator with a clock and a log that the test controls.

mod rules;
mod simulation;

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use spliceway_protocol::batch::{Batch, RecordIter};
use spliceway_protocol::messages::TxnTopic;
use spliceway_protocol::transaction::TransactionRecord;
use spliceway_protocol::{Producer, ProducerId};

use super::entry::Entry;
use super::{Config, Coordinator};
use crate::coordinator::{Budget, Machine, Now};

const TIMEOUT: Duration = Duration::from_secs(4);
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
const EXPIRATION: Duration = Duration::from_secs(3600);
const TOPIC: &str = "orders";

fn topics(partitions: impl IntoIterator<Item = i32>) -> Vec<TxnTopic> {
    vec![TxnTopic { name: TOPIC.into(), partitions: partitions.into_iter().collect() }]
}

struct Stage {
    coordinator: Coordinator,
    config: Arc<Config>,
    /// Keys and values.
    log: Vec<(Bytes, Option<Bytes>)>,
    now: Now,
    epoch: i32,
    producer_ids: i64,
}

impl Stage {
    fn new(max_bytes: usize) -> Self {
        let config = Arc::new(Config {
            timeout_check_interval: CHECK_INTERVAL,
            id_expiration: EXPIRATION,
            expiry_check_interval: EXPIRATION / 10,
            budget: Budget::new(max_bytes),
        });
        let now = Now { instant: Instant::now(), epoch_ms: 1_800_000_000_000 };
        let coordinator = Coordinator::new(config.clone(), 0);
        Self { coordinator, config, log: Vec::new(), now, epoch: 0, producer_ids: 0 }
    }

    fn new_id(&mut self) -> ProducerId {
        self.producer_ids += 1;
        ProducerId(self.producer_ids)
    }

    /// Has the log say that `id` has reached `epoch`, without that many transactions.
    fn start_at(&mut self, id: &str, epoch: i16) -> Producer {
        let mut entry = Entry::new(self.new_id(), TIMEOUT.as_millis() as i32, self.now.epoch_ms);
        entry.producer.epoch = epoch;
        let record =
            TransactionRecord { transactional_id: id.into(), value: Some(entry.to_stored()) };
        let (mut key, mut value) = (Vec::new(), Vec::new());
        record.encode_key(&mut key);
        record.encode_value(&mut value);
        self.log.push((key.into(), Some(value.into())));
        self.reload();
        entry.producer
    }

    /// Wakes the coordinator only when it has asked to be, as the runtime does.
    fn advance(&mut self, by: Duration) {
        let end = self.now.instant + by;
        loop {
            let deadline = self.coordinator.next_deadline().filter(|at| *at <= end);
            let step = deadline.unwrap_or(end).saturating_duration_since(self.now.instant);
            self.now = Now {
                instant: self.now.instant + step,
                epoch_ms: self.now.epoch_ms + step.as_millis() as i64,
            };
            match deadline {
                Some(_) => self.coordinator.on_time(self.now),
                None => return,
            }
        }
    }

    fn append(&mut self, batch: &Batch) {
        for record in RecordIter::new(&batch.header, &batch.body).map(Result::unwrap) {
            let slice = |field| batch.body.slice_ref(field);
            self.log.push((slice(record.key.unwrap()), record.value.map(slice)));
        }
    }

    /// Replaces the coordinator by one that has replayed the log as it is.
    fn reload(&mut self) {
        self.epoch += 1;
        self.coordinator = Coordinator::new(self.config.clone(), self.epoch);
        for (key, value) in &self.log {
            self.coordinator.replay(None, key, value.as_ref()).unwrap();
        }
        self.coordinator.resume(self.now);
    }
}
