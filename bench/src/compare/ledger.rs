//! A topic and what was written to it, so that the broker's work can be checked.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use spliceway_protocol::Offset;
use spliceway_protocol::batch::Batch;

use super::broker::Broker;
use super::host;
use crate::cluster::{Edge, PATIENCE, Session, Topic, sole};
use crate::interrupt::{self, wait_for};
use crate::load::{Generator, Outcome, Pace, Payload, Progress};

const SAMPLED_PARTITIONS: usize = 4;

pub struct Ledger {
    pub topic: Topic,
    payload: Payload,
    /// Acknowledged so far.
    pub records: u64,
    pub wire_bytes: usize,
}

impl Ledger {
    pub fn new(topic: Topic, payload: Payload) -> Self {
        Self { topic, payload, records: 0, wire_bytes: 0 }
    }

    /// Runs a generator on this topic. A run that Ctrl-C cut short is an error.
    pub fn run(
        &mut self,
        generator: &mut Generator,
        pace: Pace,
        watch: impl FnMut(&Progress),
    ) -> Result<Outcome> {
        let outcome = generator.run(pace, watch)?;
        interrupt::check()?;
        self.records += outcome.tallies.produced.records;
        self.wire_bytes += outcome.tallies.produced.wire_bytes as usize;
        Ok(outcome)
    }

    /// Checks that the offsets add up, and that the last batches of some partitions are as sent.
    pub fn verify(&self, broker: &Broker) -> Result<()> {
        let ends = self.topic.offsets(Edge::End)?;
        let (stored, acknowledged) =
            (ends.values().map(|end| end.0 as u64).sum::<u64>(), self.records);
        ensure!(
            stored == acknowledged,
            "{acknowledged} records were acknowledged, and {stored} stored"
        );
        let mut session = broker.session()?;
        let stride = ends.len().div_ceil(SAMPLED_PARTITIONS);
        let starts = self.topic.offsets(Edge::Start)?.into_values();
        // Retention may have emptied a partition.
        let held = ends.into_iter().zip(starts).filter(|&((_, end), start)| start < end);
        for ((partition, end), _) in held.step_by(stride) {
            let batch = self.read_batch(&mut session, partition, end + -1)?;
            let intact = batch.header.checksum(&batch.body) == batch.header.crc;
            ensure!(
                intact && batch.header.next_offset() == end && self.payload.matches(&batch),
                "the last batch of partition {partition} is not what was sent"
            );
        }
        Ok(())
    }

    fn read_batch(&self, session: &mut Session, partition: i32, offset: Offset) -> Result<Batch> {
        let response = session.call(&self.topic.fetch([(partition, offset)].into_iter(), 1))?;
        let fetched = sole(sole(response.topics)?.partitions)?;
        let code = fetched.error_code;
        let mut records = fetched.records.map(|it| it.into_bytes()).unwrap_or_default();
        Batch::split_from(&mut records)?
            .with_context(|| format!("partition {partition} has no batch at {offset} ({code})"))
    }
}

/// Deletes a topic, and waits until neither the broker nor the disk is busy with that.
pub fn discard(broker: &Broker, topic: &Topic) -> Result<()> {
    broker.session()?.delete_topic(topic)?;
    wait_for("a deleted topic's files to go", PATIENCE, || {
        std::thread::sleep(Duration::from_millis(10));
        Ok(host::partition_dirs(&broker.data_dir(), &topic.name)?.is_empty().then_some(()))
    })?;
    broker.settle(Duration::from_secs(1))?;
    host::sync_file_system(&broker.data_dir())
}
