//! The confirmation with Kafka's Java producer and with librdkafka.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};

use super::announce;
use crate::cluster::{Edge, PATIENCE, Topic};
use crate::compare::broker::Broker;
use crate::compare::host;
use crate::compare::ledger::discard;
use crate::compare::process::{Process, tethered};
use crate::compare::rig::{Placement, Rig};
use crate::compare::row::{Evidence, Measure, Row};
use crate::compare::sample::{Meter, Sample, Side, alternate};
use crate::compare::setup::Setup;
use crate::compare::stable::Stable;
use crate::interrupt::wait_for;
use crate::workload::Workload;

/// The topic and the record size are those of this row, and Kafka is warmed with it.
const LIKE: Workload = Workload::ProduceSmall;

#[derive(Clone, Copy)]
enum Client {
    ProducerPerformance,
    Kcat,
}

#[derive(Clone, Copy)]
pub struct ClientRun {
    pub name: &'static str,
    client: Client,
    records: usize,
    /// Otherwise each record goes in a batch of its own.
    batching: bool,
}

pub const CLIENT_RUNS: [ClientRun; 4] = {
    use Client::{Kcat, ProducerPerformance as Java};
    [
        ClientRun { name: "java", client: Java, records: 500_000, batching: true },
        ClientRun { name: "java unbatched", client: Java, records: 30_000, batching: false },
        ClientRun { name: "librdkafka", client: Kcat, records: 1_000_000, batching: true },
        ClientRun { name: "librdkafka unbatched", client: Kcat, records: 50_000, batching: false },
    ]
};

impl ClientRun {
    pub fn measure(self, rig: &Rig, stable: &mut Stable) -> Result<Row> {
        let (mut evidence, mut brokers) = (Evidence::default(), Vec::new());
        if rig.options.includes(Side::Spliceway) {
            brokers.push(Rc::new(Broker::standing_by(rig, Setup::SPLICEWAY, 1, Placement::Apart)?));
        }
        if rig.options.includes(Side::Kafka) {
            let kafka = stable.best(rig, LIKE.into())?;
            evidence.notes = kafka.notes();
            evidence.kafka_settings = kafka.broker.setup.kafka_settings();
            // Another client's requests take the JVM through code that it has yet to compile.
            self.run(rig, &kafka.broker)?;
            brokers.push(kafka.broker);
        }
        evidence.runs = alternate(&mut brokers, 1, |broker| {
            Ok(announce(broker.side(), Placement::Apart, self.run(rig, broker)?))
        })?;
        Ok(Row::new(self.name.into(), Measure { target: None, ..LIKE.into() }, evidence))
    }

    fn run(self, rig: &Rig, broker: &Broker) -> Result<Sample> {
        broker.awake(rig, Placement::Apart, || {
            let (topic, dir) = (broker.new_topic(LIKE.partitions(), &[])?, rig.new_dir()?);
            let mut command = self.command(rig, broker, &topic, dir.path())?;
            host::warm_memory(2 * self.records * LIKE.producers().payload.record_bytes)?;
            let meter = Meter::start(broker)?;
            let client = Process::spawn(&mut command, &dir.path().join("output"))?;
            let succeeded = wait_for(self.name, PATIENCE, || client.ended())?;
            let mut sample = meter.stop(broker, self.records as f64)?;
            let output = client.last_output();
            ensure!(succeeded, "the client failed:\n{output}");
            if let Client::ProducerPerformance = self.client {
                sample.figure =
                    reported_rate(&output).with_context(|| format!("no rate in {output}"))?;
            }
            let stored: i64 = topic.offsets(Edge::End)?.values().map(|end| end.0).sum();
            ensure!(
                stored == self.records as i64,
                "{stored} of {} records were stored",
                self.records
            );
            discard(broker, &topic)?;
            Ok(sample)
        })
    }

    fn command(self, rig: &Rig, broker: &Broker, topic: &Topic, dir: &Path) -> Result<Command> {
        let cores = rig.generator_cores(Placement::Apart);
        let record_bytes = LIKE.producers().payload.record_bytes;
        let mut command;
        match self.client {
            Client::ProducerPerformance => {
                command = tethered(rig.options.programs.kafka_script()?, cores)?;
                command.args(["producer-perf-test", "--throughput", "-1", "--topic", &topic.name]);
                command.args(["--bootstrap-server", &broker.address()]);
                command.args(["--num-records", &self.records.to_string()]);
                command.args(["--record-size", &record_bytes.to_string()]);
                if !self.batching {
                    command.args(["--command-property", "batch.size=0", "linger.ms=0"]);
                }
            }
            Client::Kcat => {
                let input = dir.join("records");
                fs::write(&input, ("x".repeat(record_bytes) + "\n").repeat(self.records))?;
                command = tethered("kcat", cores)?;
                command.args(["-P", "-b", &broker.address(), "-t", &topic.name]);
                command.args(["-X", "enable.idempotence=true"]);
                if !self.batching {
                    command.args(["-X", "batch.num.messages=1", "-X", "linger.ms=0"]);
                }
                command.arg("-l").arg(input);
            }
        }
        Ok(command)
    }
}

/// ProducerPerformance's own figure, which leaves out the start of its JVM.
fn reported_rate(output: &str) -> Option<f64> {
    let (before, _) = output.rsplit_once(" records/sec")?;
    before.rsplit(' ').next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_line_has_the_overall_rate() {
        let output = "10 records sent, 2.0 records/sec (0.1 MB/sec), 5.0 ms avg latency.\n\
                      30 records sent, 4.5 records/sec (0.2 MB/sec), 4.0 ms avg latency.";
        assert_eq!(reported_rate(output), Some(4.5));
        assert_eq!(reported_rate("usage: producer-performance"), None);
    }
}
