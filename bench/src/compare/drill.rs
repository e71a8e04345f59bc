//! Rows for brokers that stay up from one to the next, as `groups` and `transactions` have them.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::broker::Broker;
use super::host::warm_memory;
use super::markdown;
use super::report::{Failure, Report, save_json};
use super::rig::{Placement, Rig};
use super::row::{Evidence, Measure, Row};
use super::rows::announce;
use super::sample::{Meter, Sample, Samples, Side, alternate};
use super::setup::Setup;
use super::warm::until_steady;
use crate::interrupt;
use crate::load::thread_cpu;
use crate::units::MIB;

/// More than a run of the default length writes.
const WARMED_BYTES: usize = 128 * MIB;

/// What one row does to a broker, as often as it is asked to.
pub trait Drill {
    const MEASURE: Measure;

    fn run(&mut self, rig: &Rig, broker: &Broker, duration: Duration) -> Result<Sample>;
}

/// How a row is measured.
#[derive(Clone, Copy)]
pub enum Regimen {
    /// One attempt, on a broker that has yet to do it.
    Once,
    /// For a row that is all waiting, which no compiler shortens.
    Cold,
    /// With this share of the time for warming.
    Warm(f64),
}

pub fn start(
    rig: &Rig,
    setups: impl IntoIterator<Item = Setup>,
    placement: Placement,
) -> Result<Vec<Broker>> {
    let chosen = setups.into_iter().filter(|setup| rig.options.includes(setup.side()));
    chosen.map(|setup| Broker::standing_by(rig, setup, 1, placement)).collect()
}

pub struct Table<'a> {
    rig: &'a Rig,
    report: Report,
    json: Option<PathBuf>,
    /// Set if rows are measured again on all cores. Holds Spliceway, which must be started there.
    sharing: Option<Vec<Broker>>,
}

impl<'a> Table<'a> {
    pub fn new(rig: &'a Rig, json: Option<PathBuf>) -> Result<Self> {
        Ok(Self { rig, report: Report::new(rig)?, json, sharing: None })
    }

    pub fn also_share_cores(&mut self) -> Result<()> {
        self.sharing = Some(start(self.rig, [Setup::SPLICEWAY], Placement::Shared)?);
        Ok(())
    }

    pub fn last_figure(&self, side: Side) -> Option<f64> {
        self.report.workloads.last()?.figures.of(side)
    }

    pub fn finish(self) -> Result<()> {
        print!("{}", markdown::document(&self.report));
        ensure!(
            self.report.failures.is_empty(),
            "{} of the rows failed",
            self.report.failures.len()
        );
        Ok(())
    }

    /// A row that fails is reported, and the others still run.
    pub fn add<D: Drill>(
        &mut self,
        name: &str,
        open: impl Fn(&Rig, &Broker) -> Result<D>,
        brokers: &[&Broker],
        regimen: Regimen,
    ) -> Result<()> {
        eprintln!("{name}");
        let contest = Contest { rig: self.rig, name, regimen, open: &open };
        match contest.run(brokers, self.sharing.as_deref()) {
            Ok(evidence) => self.report.workloads.push(Row::new(name.into(), D::MEASURE, evidence)),
            Err(error) => {
                eprintln!("{name} failed: {error:#}\n");
                self.report
                    .failures
                    .push(Failure { name: name.into(), error: format!("{error:#}") });
            }
        }
        self.json.iter().try_for_each(|path| save_json(&self.report, path))?;
        interrupt::check()
    }
}

struct Entrant<'a, D> {
    broker: &'a Broker,
    drill: D,
    is_steady: bool,
}

/// One row being measured.
struct Contest<'a, D> {
    rig: &'a Rig,
    name: &'a str,
    regimen: Regimen,
    open: &'a dyn Fn(&Rig, &Broker) -> Result<D>,
}

impl<'a, D: Drill> Contest<'a, D> {
    fn run(&self, brokers: &[&'a Broker], sharing: Option<&'a [Broker]>) -> Result<Evidence> {
        let is_kafka = |entrant: &Entrant<'_, D>| entrant.broker.side() == Side::Kafka;
        let entrants = brokers.iter().map(|broker| self.prepare(broker, Placement::Apart));
        let (kafkas, mut entrants): (Vec<_>, Vec<_>) =
            entrants.collect::<Result<Vec<_>>>()?.into_iter().partition(is_kafka);
        let mut evidence = Evidence::default();
        if let Some(kafka) = self.best_of(kafkas)? {
            evidence.kafka_settings = kafka.broker.setup.kafka_settings();
            if !kafka.is_steady {
                evidence.notes.push("Kafka was not yet steady when its warm-up ended.".into());
            }
            entrants.push(kafka);
        }
        evidence.runs = self.runs(&mut entrants, Placement::Apart)?;
        if let Some(sharing) = sharing {
            entrants.retain(is_kafka);
            for broker in sharing {
                entrants.push(self.prepare(broker, Placement::Shared)?);
            }
            evidence.shared_runs = self.runs(&mut entrants, Placement::Shared)?;
        }
        Ok(evidence)
    }

    fn prepare(&self, broker: &'a Broker, placement: Placement) -> Result<Entrant<'a, D>> {
        broker.awake(self.rig, placement, || {
            let mut drill = (self.open)(self.rig, broker)?;
            let mut is_steady = true;
            if let Regimen::Warm(share) = self.regimen {
                let slice = |duration| drill.run(self.rig, broker, duration);
                is_steady = until_steady(self.rig, broker, self.name, share, slice)?.steady;
            }
            Ok(Entrant { broker, drill, is_steady })
        })
    }

    /// The winner of one trial run each.
    fn best_of(&self, mut kafkas: Vec<Entrant<'a, D>>) -> Result<Option<Entrant<'a, D>>> {
        if let [first, second] = &mut kafkas[..] {
            let length = self.rig.options.run_length();
            let trial = |it| self.measure(it, Placement::Apart, length).map(|(_, run)| run.figure);
            if D::MEASURE.better.ratio(trial(first)?, trial(second)?) > 1.0 {
                kafkas.pop();
            }
        }
        Ok(kafkas.pop())
    }

    fn runs(&self, entrants: &mut [Entrant<'a, D>], placement: Placement) -> Result<Samples> {
        let options = &self.rig.options;
        let (runs, duration) = match self.regimen {
            Regimen::Once => (1, Duration::ZERO),
            Regimen::Cold | Regimen::Warm(_) => (options.runs(), options.run_length()),
        };
        alternate(entrants, runs, |entrant| self.measure(entrant, placement, duration))
    }

    fn measure(
        &self,
        Entrant { broker, drill, .. }: &mut Entrant<'a, D>,
        placement: Placement,
        duration: Duration,
    ) -> Result<(Side, Sample)> {
        let sample = broker.awake(self.rig, placement, || {
            broker.settle(Duration::from_millis(500))?;
            if matches!(self.regimen, Regimen::Warm(_)) {
                warm_memory(WARMED_BYTES)?;
            }
            drill.run(self.rig, broker, duration)
        })?;
        Ok(announce(broker.side(), placement, sample))
    }
}

/// Measures `work`, which says how much it did, and how busy it kept this thread.
pub fn metered(broker: &Broker, work: impl FnOnce() -> Result<f64>) -> Result<Sample> {
    let (meter, cpu) = (Meter::start(broker)?, thread_cpu()?);
    let done = work()?;
    let mut sample = meter.stop(broker, done)?;
    sample.generator_cpu = Some((thread_cpu()? - cpu).as_secs_f64() / sample.seconds);
    Ok(sample)
}
