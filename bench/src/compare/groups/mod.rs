//! Consumer groups beside Kafka's. `docs/benchmarks.md` gives the method.

mod commits;
mod first_record;
mod rebalance;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::broker::Broker;
use super::markdown;
use super::options::Options;
use super::profile::Profile;
use super::report::{Failure, Report, save_json};
use super::rig::{Placement, Rig};
use super::row::{Evidence, Measure, Row};
use super::rows::announce;
use super::sample::{Meter, Sample, Side, alternate, median};
use super::setup::Setup;
use super::warm::until_steady;
use crate::interrupt;
use crate::load::thread_cpu;
use commits::Commits;
use first_record::{Bare, FirstRecord, Kcat};
use rebalance::Rebalance;

const NO_DELAY: &str = "group.initial.rebalance.delay.ms=0";

#[derive(clap::Args)]
#[command(mut_args(Options::hide_if_for_rows))]
pub struct Groups {
    /// Write the results to this file, again after each row
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    #[command(flatten)]
    options: Options,
}

/// What one row does to a broker, as often as it is asked to.
trait Drill: Sized {
    const MEASURE: Measure;

    fn open(rig: &Rig, broker: &Broker) -> Result<Self>;
    fn run(&mut self, rig: &Rig, broker: &Broker, duration: Duration) -> Result<Sample>;
}

/// How a row is measured.
#[derive(Clone, Copy)]
enum Regimen {
    /// One attempt, on a broker that has yet to do it.
    Once,
    /// For a row that is all waiting, which no compiler shortens.
    Cold,
    /// With this share of the time for warming.
    Warm(f64),
}

impl Groups {
    pub fn run(self) -> Result<()> {
        super::warn_of_debug_build();
        self.options.refuse_those_for_rows()?;
        let rig = Rig::new(self.options)?;
        let mut table = Table { rig: &rig, report: Report::new(&rig)?, json: self.json };
        let stock = Setup::kafka(&rig, Profile::Stock).long_lived();
        let threads =
            format!("group.coordinator.threads={}", rig.broker_cores(Placement::Apart).count());
        let tuned =
            Setup::kafka(&rig, Profile::FewThreads).long_lived().with(&[NO_DELAY, &threads]);
        let defaults = start(&rig, [Setup::SPLICEWAY, stock])?;
        let prompt = start(&rig, [Setup::SPLICEWAY.with(&[NO_DELAY]), tuned])?;
        let (defaults, prompt) = (Vec::from_iter(&defaults), Vec::from_iter(&prompt));
        let kafkas = prompt.iter().filter(|broker| broker.side() == Side::Kafka);
        let all: Vec<_> = defaults.iter().chain(kafkas).copied().collect();

        table.add::<FirstRecord<Bare>>("first-record, first group", &defaults, Regimen::Once)?;
        table.add::<Commits>("commits", &all, Regimen::Warm(0.6))?;
        table.add::<Rebalance>("rebalance", &all, Regimen::Warm(0.25))?;
        table.add::<FirstRecord<Bare>>("first-record", &defaults, Regimen::Cold)?;
        table.add::<FirstRecord<Kcat>>("first-record, kcat", &defaults, Regimen::Cold)?;
        table.add::<FirstRecord<Bare>>("first-record, no delay", &prompt, Regimen::Warm(0.1))?;
        table.add::<FirstRecord<Kcat>>("first-record, no delay, kcat", &prompt, Regimen::Cold)?;

        let report = table.report;
        print!("{}", markdown::document(&report));
        ensure!(report.failures.is_empty(), "{} of the rows failed", report.failures.len());
        Ok(())
    }
}

fn start(rig: &Rig, setups: [Setup; 2]) -> Result<Vec<Broker>> {
    let chosen = setups.into_iter().filter(|setup| rig.options.includes(setup.side()));
    chosen.map(|setup| Broker::standing_by(rig, setup, 1, Placement::Apart)).collect()
}

struct Table<'a> {
    rig: &'a Rig,
    report: Report,
    json: Option<PathBuf>,
}

impl Table<'_> {
    /// A row that fails is reported, and the others still run.
    fn add<D: Drill>(&mut self, name: &str, brokers: &[&Broker], regimen: Regimen) -> Result<()> {
        eprintln!("{name}");
        match contest::<D>(self.rig, name, brokers, regimen) {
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

impl<'a, D: Drill> Entrant<'a, D> {
    fn prepare(rig: &Rig, name: &str, broker: &'a Broker, regimen: Regimen) -> Result<Self> {
        broker.awake(rig, Placement::Apart, || {
            let mut drill = D::open(rig, broker)?;
            let mut is_steady = true;
            if let Regimen::Warm(share) = regimen {
                let slice = |duration| drill.run(rig, broker, duration);
                is_steady = until_steady(rig, broker, name, share, slice)?.steady;
            }
            Ok(Self { broker, drill, is_steady })
        })
    }

    fn measure(&mut self, rig: &Rig, duration: Duration) -> Result<(Side, Sample)> {
        let broker = self.broker;
        let sample = broker.awake(rig, Placement::Apart, || {
            broker.settle(Duration::from_millis(500))?;
            self.drill.run(rig, broker, duration)
        })?;
        Ok(announce(broker.side(), Placement::Apart, sample))
    }
}

fn contest<D: Drill>(
    rig: &Rig,
    name: &str,
    brokers: &[&Broker],
    regimen: Regimen,
) -> Result<Evidence> {
    let entrants = brokers.iter().map(|broker| Entrant::<D>::prepare(rig, name, broker, regimen));
    let (kafkas, mut entrants): (Vec<_>, Vec<_>) = entrants
        .collect::<Result<Vec<_>>>()?
        .into_iter()
        .partition(|entrant| entrant.broker.side() == Side::Kafka);
    let mut evidence = Evidence::default();
    if let Some(kafka) = best_of(rig, kafkas)? {
        evidence.kafka_settings = kafka.broker.setup.kafka_settings();
        if !kafka.is_steady {
            evidence.notes.push("Kafka was not yet steady when its warm-up ended.".into());
        }
        entrants.push(kafka);
    }
    let (runs, duration) = match regimen {
        Regimen::Once => (1, Duration::ZERO),
        Regimen::Cold | Regimen::Warm(_) => (rig.options.runs(), rig.options.run_length()),
    };
    evidence.runs = alternate(&mut entrants, runs, |entrant| entrant.measure(rig, duration))?;
    Ok(evidence)
}

/// The winner of one trial run each.
fn best_of<'a, D: Drill>(
    rig: &Rig,
    mut kafkas: Vec<Entrant<'a, D>>,
) -> Result<Option<Entrant<'a, D>>> {
    if let [first, second] = &mut kafkas[..] {
        let length = rig.options.run_length();
        let figures = (first.measure(rig, length)?.1.figure, second.measure(rig, length)?.1.figure);
        if D::MEASURE.better.ratio(figures.0, figures.1) > 1.0 {
            kafkas.pop();
        }
    }
    Ok(kafkas.pop())
}

/// Measures `work`, which says how much it did, and how busy it kept this thread.
fn metered(broker: &Broker, work: impl FnOnce() -> Result<f64>) -> Result<Sample> {
    let (meter, cpu) = (Meter::start(broker)?, thread_cpu()?);
    let done = work()?;
    let mut sample = meter.stop(broker, done)?;
    sample.generator_cpu = Some((thread_cpu()? - cpu).as_secs_f64() / sample.seconds);
    Ok(sample)
}

/// Repeats `attempt`, at least once. The figure is the median of the times that it reports, in ms.
fn repeated(
    broker: &Broker,
    duration: Duration,
    mut attempt: impl FnMut() -> Result<Duration>,
) -> Result<Sample> {
    let (start, mut times) = (Instant::now(), Vec::new());
    let mut sample = metered(broker, || {
        while times.is_empty() || start.elapsed() < duration {
            times.push(attempt()?.as_secs_f64() * 1000.0);
            interrupt::check()?;
        }
        Ok(times.len() as f64)
    })?;
    sample.note("slowest ms", times.iter().copied().fold(0.0, f64::max));
    sample.figure = median(times).expect("there was an attempt");
    Ok(sample)
}
