//! How long a client waits when a node is lost. `docs/benchmarks.md` gives the method.
//!
//! A `trial` plays one `scenario` on a cluster (`arena`), while Java clients (`writers`) keep a
//! `journal` of their acknowledgements.

mod arena;
mod journal;
mod pressure;
mod report;
mod scenario;
mod trial;
mod writers;

use std::fs;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use clap::builder::{PossibleValuesParser, TypedValueParser};

pub use pressure::Pressure;

use super::host::{Cores, Machine};
use super::profile::{PROMPT_DELETES, Profile, RETENTION_CHECKS};
use super::programs::Programs;
use super::report::{Failure, Versions, save_json};
use super::sample::Side;
use super::setup::Setup;
use crate::interrupt;
use crate::units::parse_count;
use arena::{Arena, Stage};
use journal::Client;
use report::{Report, Row};
use scenario::Scenario;
use trial::Trial;

#[derive(clap::Args)]
pub struct Failover {
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    programs: Programs,
}

#[derive(clap::Args)]
struct Options {
    /// Measure only this broker
    #[arg(long, value_name = "BROKER", value_parser = broker_parser())]
    only: Option<Side>,
    /// Run only this scenario; may be repeated
    #[arg(long, value_name = "NAME")]
    scenario: Vec<Scenario>,
    /// Runs of each scenario
    #[arg(long, value_name = "N", default_value = "1", value_parser = parse_count)]
    runs: usize,
    /// Meanwhile write as much to another topic as the cluster will take
    #[arg(long)]
    load: bool,
    /// Write the results to this file, again after each run
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Keep the output of the nodes and the clients in this directory
    #[arg(long, value_name = "DIR")]
    logs: Option<PathBuf>,
}

fn broker_parser() -> impl TypedValueParser<Value = Side> {
    PossibleValuesParser::new(["spliceway", "kafka"]).try_map(|name| Side::from_str(&name, false))
}

impl Failover {
    pub fn run(self) -> Result<()> {
        let Self { options, programs } = self;
        let mut report = options.new_report(&programs)?;
        options.save(&report)?;
        if let Some(logs) = &options.logs {
            fs::create_dir_all(logs).with_context(|| format!("cannot make {}", logs.display()))?;
        }
        let stage = Stage::new(programs, options.logs.as_deref())?;
        let outcome =
            options.setups().try_for_each(|setup| options.measure(&stage, &setup, &mut report));
        print!("{}", report.markdown());
        outcome?;
        ensure!(report.failures.is_empty(), "{} of the runs failed", report.failures.len());
        Ok(())
    }
}

impl Options {
    fn includes(&self, side: Side) -> bool {
        self.only.is_none_or(|only| only == side)
    }

    fn new_report(&self, programs: &Programs) -> Result<Report> {
        let mut scenarios = Scenario::value_variants().to_vec();
        scenarios.retain(|it| self.scenario.is_empty() || self.scenario.contains(it));
        Ok(Report {
            machine: Machine::describe(Cores::allowed()?, Cores::allowed()?)?,
            versions: Versions::of(programs, |side| self.includes(side))?,
            load: self.load,
            scenarios: scenarios.into_iter().map(Row::from).collect(),
            failures: Vec::new(),
        })
    }

    fn save(&self, report: &Report) -> Result<()> {
        self.json.iter().try_for_each(|path| save_json(report, path))
    }

    /// Defaults, but for how soon retention and deletion free the disk.
    fn setups(&self) -> impl Iterator<Item = Setup> {
        let kafka = Setup::Kafka { heap_mib: Profile::Stock.heap_mib(), settings: Vec::new() };
        let both = [Setup::SPLICEWAY.with(&[RETENTION_CHECKS]), kafka.with(&PROMPT_DELETES)];
        both.into_iter().filter(|setup| self.includes(setup.side()))
    }

    /// One cluster serves for all runs, unless one fails and may have left it unwell.
    fn measure(&self, stage: &Stage, setup: &Setup, report: &mut Report) -> Result<()> {
        let (side, rows) = (setup.side(), report.scenarios.len());
        let mut standing = None;
        for turn in 0..self.runs * rows {
            let mut arena = standing.take().map_or_else(|| Arena::start(stage, setup), Ok)?;
            let (row, start) = (&mut report.scenarios[turn % rows], Instant::now());
            let name = format!("{} on {side}", row.name.name());
            match trial::run(&mut arena, row.name, turn, self.load) {
                Ok(trial) => {
                    announce(&name, &trial, start);
                    row.runs.entry(side).or_default().push(trial);
                    standing = Some(arena);
                }
                Err(error) => {
                    interrupt::check()?;
                    let ended =
                        arena.nodes().iter().filter_map(|it| it.check_running("ended").err());
                    eprintln!("{name} failed: {error:#}");
                    ended.for_each(|ended| eprintln!("{ended:#}"));
                    report.failures.push(Failure { name, error: format!("{error:#}") });
                }
            }
            self.save(report)?;
        }
        Ok(())
    }
}

fn announce(name: &str, trial: &Trial, start: Instant) {
    let [short, default] = Client::BOTH.map(|it| report::gap(std::slice::from_ref(trial), it));
    let seconds = start.elapsed().as_secs();
    eprintln!("{name}: {short} ms, and {default} ms with defaults (took {seconds} s)");
}
