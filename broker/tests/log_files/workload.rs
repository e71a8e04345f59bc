//! The batches that both brokers are given.

use std::sync::LazyLock;

use fastrand::Rng;
use spliceway_protocol::batch::{Batch, BatchBuilder, Codec};

use crate::harness::records::idempotent;
use crate::harness::{Connection, Topic, now_ms};

const MINUTE_MS: i64 = 60_000;
const PRODUCER: i64 = 7_000_000;

/// Long enough ago for every timestamp to be in the past, and within retention.
pub static FIRST_MS: LazyLock<i64> = LazyLock::new(|| now_ms() - 24 * 60 * MINUTE_MS);

pub struct Workload {
    pub topic: &'static str,
    configs: &'static [(&'static str, &'static str)],
    max_value_bytes: usize,
}

/// One for each reason to roll.
pub const ROLLING: [Workload; 3] = [
    Workload {
        topic: "by-size",
        configs: &[("segment.bytes", "1048576")],
        max_value_bytes: 16_000,
    },
    Workload { topic: "by-age", configs: &[("segment.ms", "2400000")], max_value_bytes: 500 },
    Workload {
        topic: "by-index",
        configs: &[("segment.index.bytes", "240"), ("index.interval.bytes", "300")],
        max_value_bytes: 50,
    },
];

pub const COMPACTED: Workload = Workload {
    topic: "compacted",
    configs: &[
        ("cleanup.policy", "compact"),
        ("min.cleanable.dirty.ratio", "0"),
        ("segment.index.bytes", "120"),
        ("index.interval.bytes", "300"),
    ],
    max_value_bytes: 50,
};

impl Workload {
    pub const BATCHES: i64 = 150;

    pub fn create(&self, connection: &mut Connection) -> Topic {
        connection.create_topic(self.topic, 1, self.configs)
    }

    pub fn write(&self, connection: &mut Connection, topic: &Topic) {
        for batch in self.batches() {
            connection.produce(topic, 0, &batch);
        }
    }

    /// Every codec, tombstones, timestamps out of order, and an idempotent producer.
    pub fn batches(&self) -> impl Iterator<Item = Batch> {
        let (mut rng, mut sequence) = (Rng::with_seed(1), 0);
        (0..Self::BATCHES).map(move |number| {
            let mut builder = BatchBuilder::default();
            for _ in 0..rng.u8(1..6) {
                let mut value = vec![0; rng.usize(..self.max_value_bytes)];
                rng.fill(&mut value);
                let key = format!("key-{}", rng.u8(..150));
                let value = (rng.u8(..10) > 0).then_some(&value[..]);
                builder.add(timestamp_at(number + rng.i64(0..4)), Some(key.as_bytes()), value);
            }
            let batch = builder.finish(Codec::ALL[number as usize % Codec::ALL.len()]);
            if number % 3 == 0 {
                return batch;
            }
            let first = sequence;
            sequence += batch.header.record_count;
            idempotent(batch, PRODUCER, 0, first)
        })
    }
}

/// About the time of a batch.
pub fn timestamp_at(number: i64) -> i64 {
    *FIRST_MS + number * MINUTE_MS
}
