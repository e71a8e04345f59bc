//! The comparison of brokers that are already running, on any host.
//!
//! Only their clients' view can be measured. They are not started, tuned or paused, and nothing is
//! known of their CPU time or memory.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use super::bout::{Load, fill_backlog, note_latency, work_done};
use super::host::Cores;
use super::options::Options;
use super::row::{Evidence, GENERATOR_LIMIT, Measure, Row};
use super::rows::worst_codec;
use super::sample::{Sample, Side, alternate};
use crate::cluster::{Layout, Session, Topic};
use crate::load::{ConsumerShape, Generator, Reading};
use crate::units::figure;
use crate::workload::Workload;

#[derive(clap::Args)]
pub struct Addresses {
    /// Measure the Spliceway that runs there, and start no broker
    #[arg(long, value_name = "HOST:PORT", conflicts_with_all = FOR_LOCAL_BROKERS)]
    spliceway_at: Option<String>,
    /// Measure the Kafka that runs there, and start no broker
    #[arg(long, value_name = "HOST:PORT", conflicts_with_all = FOR_LOCAL_BROKERS)]
    kafka_at: Option<String>,
}

const FOR_LOCAL_BROKERS: [&str; 8] =
    ["only", "no_shared", "partitions", "clients", "dir", "spliceway", "set", "kafka_script"];

pub struct Remote<'a> {
    options: &'a Options,
    pub brokers: Vec<(Side, &'a str)>,
    /// The fewest that a side has.
    nodes: usize,
    pub cores: Cores,
}

impl Addresses {
    /// `None` if there are none.
    pub fn reach<'a>(&'a self, options: &'a Options) -> Result<Option<Remote<'a>>> {
        let given = [(Side::Spliceway, &self.spliceway_at), (Side::Kafka, &self.kafka_at)];
        let given = given.into_iter().filter_map(|(side, at)| Some((side, at.as_deref()?)));
        let (brokers, cores) = (Vec::from_iter(given), Cores::allowed()?);
        let nodes = brokers.iter().map(|(_, address)| Session::open(address)?.live_brokers());
        let fewest = nodes.collect::<Result<Vec<_>>>()?.into_iter().min();
        Ok(fewest.map(|nodes| Remote { options, brokers, nodes, cores }))
    }
}

impl Remote<'_> {
    /// Says why a row cannot be measured.
    pub fn admit(&self, workload: Workload) -> Result<()> {
        use Workload::*;
        let name = workload.name();
        match workload {
            Fanout | Start | Memory | Drain | Tls | Partitions => {
                bail!("{name} needs brokers that the comparison has started itself")
            }
            ProduceSmall | ProduceKeyed | ProduceBulk | ProduceCompressed | FetchBacklog
            | Latency | Durable | Replicated => {}
        }
        let needed = workload.replicas();
        ensure!(needed <= self.nodes, "{name} needs clusters of at least {needed} brokers");
        Ok(())
    }

    pub fn measure(&self, workload: Workload) -> Result<Row> {
        match workload {
            Workload::ProduceCompressed => worst_codec(|name, load| self.row(name, load)),
            _ => self.row(workload.name(), workload.into()),
        }
    }

    fn row(&self, name: String, mut load: Load) -> Result<Row> {
        let (mut evidence, sustained) = (Evidence::default(), self.warm(load)?);
        if load.workload == Workload::Latency {
            let rate = self.options.offered_rate(sustained);
            evidence.notes.push(format!("{} records a second were offered.", figure(rate)));
            load.rate = Some(rate);
            self.warm(load)?;
        }
        evidence.runs = alternate(&mut self.brokers.clone(), self.options.runs(), |broker| {
            let sample = self.run(broker.1, load).context(broker.0)?;
            eprintln!("  {}: {}", broker.0, figure(sample.figure));
            Ok((broker.0, sample))
        })?;
        if evidence.runs.values().flatten().any(|run| run.generator_cpu >= Some(GENERATOR_LIMIT)) {
            evidence.notes.push("The generator was the limit in some runs.".into());
        }
        let local = Measure { work: None, ..load.workload.into() };
        // These have their targets for each CPU-second.
        let measure = match load.workload {
            Workload::FetchBacklog => Measure { unit: "GB/s", target: None, ..local },
            Workload::Replicated => Measure { unit: "MB/s", target: None, ..local },
            _ => local,
        };
        Ok(Row::new(name, measure, evidence))
    }

    /// Gives Kafka's best rate. Its compilers cannot be watched, so it gets the whole time.
    fn warm(&self, load: Load) -> Result<Option<f64>> {
        let mut best = None;
        for &(side, address) in &self.brokers {
            let time = if side == Side::Kafka { self.options.warm_up() } else { Duration::ZERO };
            let start = Instant::now();
            loop {
                let rate = self.run(address, load).context(side)?.per_second;
                if side == Side::Kafka {
                    best = Some(rate.max(best.unwrap_or(0.0)));
                }
                if start.elapsed() >= time {
                    break;
                }
            }
        }
        Ok(best)
    }

    /// On a topic of its own, which is deleted whatever happens.
    fn run(&self, address: &str, load: Load) -> Result<Sample> {
        let (workload, mut session) = (load.workload, Session::open(address)?);
        let name = format!("spliceway-bench-{:016x}", fastrand::u64(..));
        let layout = Layout::Spread {
            partitions: workload.partitions(),
            replicas: Some(workload.replicas()),
        };
        ensure!(session.create_topic(&name, layout, workload.topic_configs())?, "{name} exists");
        let topic = session.topic(&name)?;
        let sample = self.run_on(&topic, load).and_then(|sample| {
            let whole = session.is_in_sync(&name, workload.replicas())?;
            ensure!(whole, "a replica fell out of sync");
            Ok(sample)
        });
        let deleted = session.delete_topic(&topic);
        sample.and_then(|sample| deleted.map(|()| sample))
    }

    fn run_on(&self, topic: &Topic, load: Load) -> Result<Sample> {
        let (workload, threads) = (load.workload, self.cores.count());
        let (mut ledger, mut generator) = if workload == Workload::FetchBacklog {
            let ledger = fill_backlog(topic.clone(), self.options)?;
            let shape = ConsumerShape { reading: Reading::Repeat, ..Default::default() };
            (ledger, Generator::consuming(topic, shape, threads)?)
        } else {
            load.connect(topic.clone(), threads)?
        };
        let pace = load.pace(self.options, self.options.run_length());
        let outcome = ledger.run(&mut generator, pace, |_| {})?;
        ledger.verify_records()?;
        let seconds = outcome.elapsed.as_secs_f64();
        let rate = work_done(workload, &outcome) / seconds;
        let mut sample = Sample {
            figure: rate,
            per_second: rate,
            per_cpu_second: f64::NAN,
            seconds,
            broker_cpu: f64::NAN,
            machine_cpu: f64::NAN,
            generator_cpu: Some(outcome.generator_cpu),
            ..Sample::default()
        };
        if workload == Workload::Latency {
            let (produced, consumed) = (&outcome.tallies.produced, &outcome.tallies.consumed);
            ensure!(consumed.records == produced.records, "the consumer did not get every record");
            sample.figure = note_latency(&mut sample, consumed);
        }
        Ok(sample)
    }
}
