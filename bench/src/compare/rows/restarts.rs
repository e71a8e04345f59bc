//! `start` and `partitions`: the time from launching a broker until it has done its job.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::announce;
use crate::compare::broker::Broker;
use crate::compare::host;
use crate::compare::ledger::Ledger;
use crate::compare::profile::Profile;
use crate::compare::rig::{Placement, Rig};
use crate::compare::row::Evidence;
use crate::compare::sample::{Meter, Sample, Samples, alternate};
use crate::compare::setup::Setup;
use crate::load::{ConsumerShape, Generator, Pace};
use crate::units::{MB, MIB};
use crate::workload::Workload;

/// Kafka limits how many partitions one request may create.
const PARTITIONS_PER_TOPIC: usize = 1000;
/// More than either broker touches while it starts.
const WARMED_BYTES: usize = 512 * MIB;
const SETTLING: Duration = Duration::from_secs(10);

pub fn start(rig: &Rig) -> Result<Evidence> {
    let mut setups = setups(rig, Profile::Stock);
    let mut evidence = in_both_placements(rig, &setups.clone(), |placement| {
        alternate(&mut setups, rig.options.runs(), |setup| {
            Ok(announce(setup.side(), placement, first_write(rig, setup.clone(), placement)?))
        })
    })?;
    evidence.notes.push("Kafka's time includes formatting its directory.".into());
    Ok(evidence)
}

fn first_write(rig: &Rig, setup: Setup, placement: Placement) -> Result<Sample> {
    let workload = Workload::Start;
    let mut broker = Broker::new(rig, setup, 1)?;
    let meter = launch(rig, &mut broker, placement)?;
    let topic = broker.new_topic(workload.partitions(), &[])?;
    let mut ledger = Ledger::new(topic, workload.producers().payload);
    write_to_each_partition(&mut ledger, workload)?;
    let sample = meter.stop(&broker, 1.0)?;
    ledger.verify(&broker)?;
    Ok(Sample { figure: sample.seconds, ..sample })
}

pub fn partitions(rig: &Rig) -> Result<Evidence> {
    let setups = setups(rig, Profile::Recovery);
    let crowds = setups.iter().map(|setup| Crowd::create(rig, setup.clone()));
    let mut crowds = crowds.collect::<Result<Vec<_>>>()?;
    let mut evidence = in_both_placements(rig, &setups, |placement| {
        // Each restart can take Kafka a minute.
        let runs = if placement == Placement::Apart { rig.options.runs() } else { 1 };
        alternate(&mut crowds, runs, |crowd| {
            Ok(announce(crowd.broker.side(), placement, crowd.restart(rig, placement)?))
        })
    })?;
    evidence.notes.push(format!("{} partitions.", rig.options.partitions()));
    Ok(evidence)
}

/// A broker with many partitions, which lies killed between its runs.
struct Crowd {
    broker: Broker,
    ledgers: Vec<Ledger>,
}

impl Crowd {
    const WORKLOAD: Workload = Workload::Partitions;

    fn create(rig: &Rig, setup: Setup) -> Result<Self> {
        let total = rig.options.partitions();
        eprintln!("  creating {total} partitions in {}", setup.side());
        let mut broker = Broker::new(rig, setup, 1)?;
        broker.start(rig, Placement::Shared)?;
        let mut ledgers = Vec::new();
        for made in (0..total).step_by(PARTITIONS_PER_TOPIC) {
            let topic = broker.new_topic(PARTITIONS_PER_TOPIC.min(total - made), &[])?;
            let mut ledger = Ledger::new(topic, Self::WORKLOAD.producers().payload);
            write_to_each_partition(&mut ledger, Self::WORKLOAD)?;
            ledgers.push(ledger);
        }
        broker.kill();
        Ok(Self { broker, ledgers })
    }

    fn restart(&mut self, rig: &Rig, placement: Placement) -> Result<Sample> {
        let meter = launch(rig, &mut self.broker, placement)?;
        for ledger in &mut self.ledgers {
            ledger.topic = self.broker.session()?.topic(&ledger.topic.name)?;
            write_to_each_partition(ledger, Self::WORKLOAD)?;
            read_everything(ledger)?;
        }
        let mut sample = meter.stop(&self.broker, rig.options.partitions() as f64)?;
        sample.figure = sample.seconds;
        self.note_idle(rig, &mut sample)?;
        self.ledgers.iter().try_for_each(|ledger| ledger.verify(&self.broker))?;
        self.broker.kill();
        Ok(sample)
    }

    fn note_idle(&self, rig: &Rig, sample: &mut Sample) -> Result<()> {
        self.broker.settle(SETTLING)?;
        let meter = Meter::start(&self.broker)?;
        std::thread::sleep(rig.options.run_length());
        sample.note("idle % of a core", 100.0 * meter.stop(&self.broker, 0.0)?.broker_cpu);
        sample.note("idle MB", self.broker.resident_bytes()? as f64 / MB);
        Ok(())
    }
}

fn setups(rig: &Rig, profile: Profile) -> Vec<Setup> {
    let both = [Setup::SPLICEWAY, Setup::kafka(rig, profile)];
    both.into_iter().filter(|setup| rig.options.includes(setup.side())).collect()
}

fn in_both_placements(
    rig: &Rig,
    setups: &[Setup],
    mut measure: impl FnMut(Placement) -> Result<Samples>,
) -> Result<Evidence> {
    let runs = measure(Placement::Apart)?;
    let shared_runs =
        if rig.options.no_shared { Samples::new() } else { measure(Placement::Shared)? };
    let kafka_settings = setups.iter().flat_map(Setup::kafka_settings).collect();
    Ok(Evidence { runs, shared_runs, kafka_settings, notes: Vec::new() })
}

fn launch(rig: &Rig, broker: &mut Broker, placement: Placement) -> Result<Meter> {
    host::sync_file_system(&broker.data_dir())?;
    host::warm_memory(WARMED_BYTES)?;
    let meter = Meter::from_launch()?;
    broker.start(rig, placement)?;
    Ok(meter)
}

fn write_to_each_partition(ledger: &mut Ledger, workload: Workload) -> Result<()> {
    let mut generator = Generator::producing(&ledger.topic, workload.producers(), 1)?;
    ledger.run(&mut generator, Pace::ONE_LAP, |_| {}).map(drop)
}

fn read_everything(ledger: &mut Ledger) -> Result<()> {
    let shape = ConsumerShape { connections: 1, ..Default::default() };
    let mut generator = Generator::consuming(&ledger.topic, shape, 1)?;
    let read = ledger.run(&mut generator, Pace::UNLIMITED, |_| {})?.tallies.consumed.records;
    ensure!(
        read == ledger.records,
        "{} records were acknowledged, and {read} read",
        ledger.records
    );
    Ok(())
}
