//! One load on one broker: fresh topics, connected clients, runs, the check and the clean-up.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::broker::Broker;
use super::host;
use super::ledger::{Ledger, discard};
use super::options::Options;
use super::rig::{Placement, Rig};
use super::sample::{Meter, Sample, Side};
use crate::cluster::{Edge, Topic};
use crate::interrupt;
use crate::load::{ConsumerShape, Generator, Outcome, Pace, ProducerShape, Reading, Tally};
use crate::units::{MB, MIB};
use crate::workload::Workload;

const BACKLOG_BYTES: usize = 512 * MIB;
/// The steady producer of `drain`, in records a second.
const DRAIN_RATE: f64 = 32_000.0;
/// Enough to take every partition of `drain` to its retention limit before the run.
const DRAIN_PREFILL_BYTES: usize = 48 * MIB;
/// Memory to warm beyond what earlier runs wrote.
const WARM_MARGIN_BYTES: usize = 128 * MIB;

#[derive(Debug, Clone, Copy)]
pub struct Load {
    pub workload: Workload,
    pub producers: ProducerShape,
    pub partitions: usize,
    /// Records a second, for an open loop.
    pub rate: Option<f64>,
    /// Records a second for an open loop that follows the run, and gives its latency.
    pub latency_rate: Option<f64>,
    /// Multiplies the longest that Kafka is warmed.
    pub warm_up_scale: f64,
}

impl From<Workload> for Load {
    fn from(workload: Workload) -> Self {
        let rate = (workload == Workload::Drain).then_some(DRAIN_RATE);
        Self {
            workload,
            producers: workload.producers(),
            partitions: workload.partitions(),
            rate,
            latency_rate: None,
            warm_up_scale: 1.0,
        }
    }
}

impl Load {
    /// With so many times the producers and the partitions.
    pub fn times(mut self, factor: usize) -> Self {
        self.producers.connections *= factor;
        self.partitions *= factor;
        self
    }

    /// What the generator may send in a run, so that all replicas together keep to the limit.
    fn max_bytes(self, options: &Options) -> usize {
        options.max_bytes() / self.workload.replicas()
    }

    pub fn pace(self, options: &Options, duration: Duration) -> Pace {
        Pace { duration, rate: self.rate, max_bytes: self.max_bytes(options), one_lap: false }
    }

    /// Its producers and their readers, ready for a run.
    pub fn connect(self, topic: Topic, threads: usize) -> Result<(Ledger, Generator)> {
        let mut generator = match self.workload.tail_readers() {
            0 => Generator::producing(&topic, self.producers, threads)?,
            readers => Generator::round_trip(&topic, self.producers, readers)?,
        };
        // A producer's first write to a partition costs more than the rest, and is not timed.
        let lead_in = match self.workload {
            Workload::Drain => Pace { max_bytes: DRAIN_PREFILL_BYTES, ..Pace::UNLIMITED },
            _ => Pace::ONE_LAP,
        };
        let mut ledger = Ledger::new(topic, self.producers.payload);
        ledger.run(&mut generator, lead_in, |_| {})?;
        Ok((ledger, generator))
    }

    /// One whole measurement of a paused broker.
    pub fn measure(self, rig: &Rig, broker: &Broker, placement: Placement) -> Result<Sample> {
        broker.awake(rig, placement, || {
            let mut bout = Bout::open(rig, broker, self)?;
            let expected = broker.appetite.get().saturating_add(WARM_MARGIN_BYTES);
            host::warm_memory(expected.min(rig.options.max_bytes()))?;
            let compiled = broker.compile_time()?;
            let mut sample = bout.run(rig.options.run_length())?;
            if self.workload == Workload::Replicated && broker.side() == Side::Kafka {
                // It counts against Kafka here, and shows how much more warming could give.
                let compiling = broker.compile_time()?.saturating_sub(compiled).as_secs_f64();
                sample
                    .note("JIT % of CPU", 100.0 * compiling / (sample.broker_cpu * sample.seconds));
            }
            if let Some(rate) = self.latency_rate {
                bout.time_writes(rate, &mut sample)?;
            }
            bout.check_conditions(&sample)?;
            bout.close()?;
            Ok(sample)
        })
    }
}

pub struct Bout<'a> {
    rig: &'a Rig,
    broker: &'a Broker,
    load: Load,
    ledger: Ledger,
    generator: Generator,
    /// What `drain` reads from the disk, beside its producer.
    cold: Option<Ledger>,
}

impl<'a> Bout<'a> {
    pub fn open(rig: &'a Rig, broker: &'a Broker, load: Load) -> Result<Self> {
        let (workload, threads) = (load.workload, rig.generator_threads());
        let cold = (workload == Workload::Drain).then(|| write_backlog(rig, broker)).transpose()?;
        let (ledger, generator) = if workload == Workload::FetchBacklog {
            let ledger = write_backlog(rig, broker)?;
            let shape = ConsumerShape { reading: Reading::Repeat, ..Default::default() };
            let generator = Generator::consuming(&ledger.topic, shape, threads)?;
            (ledger, generator)
        } else {
            load.connect(broker.new_topic(load.partitions, workload.topic_configs())?, threads)?
        };
        broker.settle(Duration::from_millis(500))?;
        Ok(Self { rig, broker, load, ledger, generator, cold })
    }

    /// Whether another run could take the topic far past the limit on bytes.
    pub fn is_full(&self) -> bool {
        self.load.workload != Workload::FetchBacklog
            && self.ledger.wire_bytes > self.load.max_bytes(&self.rig.options) / 2
    }

    pub fn run(&mut self, duration: Duration) -> Result<Sample> {
        let Some(cold) = self.cold.as_ref().map(|ledger| ledger.topic.clone()) else {
            return self.run_generator(duration);
        };
        let (broker, data_dir) = (self.broker, self.broker.data_dir());
        host::evict(&data_dir, &cold.name)?;
        let (start_before, read_before) = (self.log_start()?, broker.disk_read_bytes()?);
        let (mut sample, drained) = std::thread::scope(|scope| {
            let drainer = scope.spawn(|| drain(&cold, &data_dir, Instant::now() + duration));
            (self.run_generator(duration), drainer.join().expect("the drainer does not panic"))
        });
        if let Ok(sample) = &mut sample {
            let drained_mb = drained? as f64 / MB;
            sample.per_cpu_second += drained_mb / (sample.broker_cpu * sample.seconds);
            sample.note("drained MB/s", drained_mb / sample.seconds);
            let read_mb = (broker.disk_read_bytes()? - read_before) as f64 / MB;
            sample.note(DISK_READS, read_mb / sample.seconds);
            sample.note(DELETED, (self.log_start()? - start_before) as f64);
        }
        sample
    }

    fn log_start(&self) -> Result<i64> {
        Ok(self.ledger.topic.offsets(Edge::Start)?.values().map(|offset| offset.0).sum())
    }

    fn run_generator(&mut self, duration: Duration) -> Result<Sample> {
        let (workload, broker) = (self.load.workload, self.broker);
        let pace = self.load.pace(&self.rig.options, duration);
        let mut peak_bytes = broker.resident_bytes()?;
        let meter = Meter::start(broker)?;
        let outcome = self.ledger.run(&mut self.generator, pace, |_| {
            if workload == Workload::Memory {
                peak_bytes = peak_bytes.max(broker.resident_bytes().unwrap_or(0));
            }
        })?;
        let mut sample = meter.stop(broker, work_done(workload, &outcome))?;
        sample.generator_cpu = Some(outcome.generator_cpu);
        let (produced, consumed) = (&outcome.tallies.produced, &outcome.tallies.consumed);
        match workload {
            Workload::FetchBacklog => sample.figure = sample.per_cpu_second,
            Workload::Replicated | Workload::Tls => {
                sample.figure = sample.per_cpu_second;
                sample.note("MB/s", sample.per_second);
            }
            Workload::Fanout => {
                sample.figure = sample.per_cpu_second;
                sample.note("records a fetch", consumed.records as f64 / consumed.requests as f64);
                note_latency(&mut sample, consumed);
            }
            Workload::Latency => sample.figure = note_latency(&mut sample, consumed),
            Workload::Drain => sample.figure = note_latency(&mut sample, produced),
            Workload::Memory => {
                sample.figure = peak_bytes.max(broker.resident_bytes()?) as f64 / MB
            }
            _ => {}
        }
        if let readers @ 1.. = workload.tail_readers() as u64 {
            sample.note("records/s", consumed.records as f64 / sample.seconds);
            let owed = readers * produced.records;
            ensure!(consumed.records == owed, "a consumer did not get every record");
        }
        let scale = self.rig.options.run_length().div_duration_f64(outcome.elapsed);
        let appetite = (produced.wire_bytes as f64 * scale) as usize * workload.replicas();
        self.broker.appetite.set(self.broker.appetite.get().max(appetite));
        Ok(sample)
    }

    /// Flat out, a latency would only be the generator's window divided by the rate.
    fn time_writes(&mut self, rate: f64, sample: &mut Sample) -> Result<()> {
        self.broker.settle(Duration::from_millis(500))?;
        let options = &self.rig.options;
        let pace = Pace { rate: Some(rate), ..self.load.pace(options, options.run_length()) };
        let outcome = self.ledger.run(&mut self.generator, pace, |_| {})?;
        note_latency(sample, &outcome.tallies.produced);
        Ok(())
    }

    /// A run of `drain` counts only if the disk was read and retention deleted.
    fn check_conditions(&self, sample: &Sample) -> Result<()> {
        let happened = |name| sample.details.get(name).is_none_or(|&amount| amount > 0.0);
        ensure!(happened(DISK_READS), "the backlog was not read from a disk: is --dir in memory?");
        ensure!(happened(DELETED), "retention deleted nothing during the run: try more --seconds");
        Ok(())
    }

    pub fn close(self) -> Result<()> {
        drop(self.generator);
        for ledger in [Some(self.ledger), self.cold].iter().flatten() {
            ledger.verify(self.broker)?;
            discard(self.broker, &ledger.topic)?;
        }
        Ok(())
    }
}

const DISK_READS: &str = "disk reads MB/s";
const DELETED: &str = "records deleted";

/// In the unit of the row's rate.
pub fn work_done(workload: Workload, outcome: &Outcome) -> f64 {
    let (produced, consumed) = (&outcome.tallies.produced, &outcome.tallies.consumed);
    match workload {
        Workload::FetchBacklog => consumed.bytes as f64 / (1000.0 * MB),
        Workload::ProduceKeyed
        | Workload::ProduceBulk
        | Workload::Memory
        | Workload::Replicated
        | Workload::Drain => produced.bytes as f64 / MB,
        Workload::Tls => (produced.bytes + consumed.bytes) as f64 / MB,
        Workload::Fanout => consumed.records as f64,
        _ => produced.records as f64,
    }
}

/// Returns the 99th percentile.
pub fn note_latency(sample: &mut Sample, tally: &Tally) -> f64 {
    let latency = tally.latency_ms();
    sample.latency_ms = tally.latency_curve_ms();
    sample.note("p50 ms", latency.p50);
    sample.note("p99 ms", latency.p99);
    sample.note("p99.9 ms", latency.p999);
    latency.p99
}

/// A topic that is on the disk and in the page cache, so that no writeback runs beside its readers.
fn write_backlog(rig: &Rig, broker: &Broker) -> Result<Ledger> {
    let topic = broker.new_topic(Workload::FetchBacklog.partitions(), &[])?;
    let ledger = fill_backlog(topic, &rig.options)?;
    host::sync_file_system(&broker.data_dir())?;
    Ok(ledger)
}

pub fn fill_backlog(topic: Topic, options: &Options) -> Result<Ledger> {
    let producers = Workload::FetchBacklog.producers();
    let mut generator = Generator::producing(&topic, producers, 1)?;
    let mut ledger = Ledger::new(topic, producers.payload);
    let max_bytes = BACKLOG_BYTES.min(options.max_bytes());
    ledger.run(&mut generator, Pace { max_bytes, ..Pace::UNLIMITED }, |_| {})?;
    Ok(ledger)
}

/// Reads an evicted topic until `end`, evicting it again after each pass. Returns the bytes read.
fn drain(topic: &Topic, data_dir: &Path, end: Instant) -> Result<u64> {
    // The timed producer shares this core, and must not wait for it.
    const LOWEST_PRIORITY: i32 = 19;
    rustix::process::setpriority_process(Some(rustix::thread::gettid()), LOWEST_PRIORITY)?;
    let mut bytes = 0;
    loop {
        let shape = ConsumerShape { connections: 1, ..Default::default() };
        let mut generator = Generator::consuming(topic, shape, 1)?;
        let duration = end.saturating_duration_since(Instant::now());
        bytes +=
            generator.run(Pace { duration, ..Pace::UNLIMITED }, |_| {})?.tallies.consumed.bytes;
        if Instant::now() >= end || interrupt::requested() {
            return Ok(bytes);
        }
        host::evict(data_dir, &topic.name)?;
    }
}
