//! A topic and what was written to it, so that the broker's work can be checked.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use spliceway_protocol::Offset;
use spliceway_protocol::batch::Batch;

use super::broker::Broker;
use super::sample::Side;
use super::{host, node};
use crate::cluster::{Edge, Topic};
use crate::interrupt;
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

    /// Checks the records. In a cluster, every node must hold the same bytes.
    pub fn verify(&self, broker: &Broker) -> Result<()> {
        self.verify_records()?;
        if broker.nodes().len() > 1 && broker.side() != Side::Floor {
            // A leader that had dropped a follower would have done less work for its figure.
            let whole = broker.session()?.is_in_sync(&self.topic.name, broker.nodes().len())?;
            ensure!(whole, "a replica fell out of sync");
            node::compare_replicas(broker.nodes(), &self.topic)?;
        }
        Ok(())
    }

    /// Checks that the offsets add up, and that the last batches of some partitions are as sent.
    pub fn verify_records(&self) -> Result<()> {
        let ends = self.topic.offsets(Edge::End)?;
        let (stored, acknowledged) =
            (ends.values().map(|end| end.0 as u64).sum::<u64>(), self.records);
        ensure!(
            stored == acknowledged,
            "{acknowledged} records were acknowledged, and {stored} stored"
        );
        let stride = ends.len().div_ceil(SAMPLED_PARTITIONS);
        let starts = self.topic.offsets(Edge::Start)?.into_values();
        // Retention may have emptied a partition.
        let held = ends.into_iter().zip(starts).filter(|&((_, end), start)| start < end);
        for ((partition, end), _) in held.step_by(stride) {
            let batch = self.read_batch(partition, end + -1)?;
            let intact = batch.header.checksum(&batch.body) == batch.header.crc;
            ensure!(
                intact && batch.header.next_offset() == end && self.payload.matches(&batch),
                "the last batch of partition {partition} is not what was sent"
            );
        }
        Ok(())
    }

    fn read_batch(&self, partition: i32, offset: Offset) -> Result<Batch> {
        let mut records = self.topic.read(partition, offset, 1)?;
        Batch::split_from(&mut records)?
            .with_context(|| format!("partition {partition} has no batch at {offset}"))
    }
}

/// Deletes a topic, and waits until neither the broker nor the disk is busy with that.
pub fn discard(broker: &Broker, topic: &Topic) -> Result<()> {
    node::delete_topic(broker.nodes(), topic)?;
    broker.settle(Duration::from_secs(1))?;
    host::sync_file_system(&broker.data_dir())
}
