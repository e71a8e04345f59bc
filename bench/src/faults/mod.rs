//! The fault harness. `docs/reliability.md` says what it does and checks.
//!
//! `plan` chooses a round of faults, `testbed` does them to a cluster, and `healing` requires it to
//! recover, with replicas that agree (`replicas`). `history` runs the clients all the while, and
//! judges what they saw. `run` puts these in order.

mod clock;
mod damage;
mod disk;
mod fault;
mod healing;
mod health;
mod history;
mod moves;
mod node;
mod plan;
mod replicas;
mod run;
mod testbed;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use tempfile::TempDir;

use crate::compare::programs::find_broker;
use fault::Kind;
use history::Clients;
use node::Recipe;
use run::Run;

/// So that segments roll, are cleaned and are scrubbed within a round, partitions move between
/// shards, and a follower with a full disk leaves the ISR within a fault.
const SETTINGS: &[(&str, &str)] = &[
    ("shards", "2"),
    ("shard.balance.bytes", "16KiB"),
    ("log.segment.bytes", "256KiB"),
    ("log.roll.ms", "20s"),
    ("log.scrub.interval.ms", "2s"),
    ("log.scrub.io.max.bytes.per.second", "64MiB"),
    ("replica.lag.time.max.ms", "4s"),
    ("replica.disk.timeout.ms", "3s"),
    // Under a light load, fetches would otherwise never splice.
    ("io.splice.threshold.bytes", "2KiB"),
];

#[derive(clap::Args)]
pub struct Faults {
    /// Start rounds of faults for this long
    #[arg(long, value_name = "N", default_value = "5", value_parser = minutes)]
    minutes: Duration,
    /// Decides the faults, their order and their times [default: a random one]
    #[arg(long, value_name = "S")]
    seed: Option<u64>,
    /// Size of the cluster
    #[arg(long, default_value = "3")]
    #[arg(value_parser = PossibleValuesParser::new(["3", "5"]).try_map(|it| it.parse::<i32>()))]
    nodes: i32,
    /// The kinds of fault, with commas [default: all]
    #[arg(long, value_name = "KINDS", value_delimiter = ',')]
    only: Vec<Kind>,
    /// The broker [default: `spliceway` beside this program]
    #[arg(long, value_name = "FILE")]
    spliceway: Option<PathBuf>,
    /// A setting for every broker
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Where to make the directory for disk images, logs and the history
    #[arg(long, default_value = "/var/tmp")]
    dir: PathBuf,
    /// Keep that directory even if nothing is found
    #[arg(long)]
    keep: bool,
    /// Only check the history of an earlier run
    #[arg(long, value_name = "FILE", exclusive = true)]
    check: Option<PathBuf>,
}

fn minutes(text: &str) -> Result<Duration> {
    let seconds = text.parse::<f64>()? * 60.0;
    ensure!(seconds >= 6.0, "a run takes at least 0.1 minutes");
    Ok(Duration::try_from_secs_f64(seconds)?)
}

impl Faults {
    pub fn run(self) -> Result<()> {
        if let Some(file) = &self.check {
            let report = history::check_file(file)?;
            println!("{report}");
            ensure!(report.is_clean(), "the history has anomalies");
            return Ok(());
        }
        let recipe = self.recipe()?;
        ensure!(rustix::process::geteuid().is_root(), "mounting disk images takes root");
        let clients = Clients::prepare()?;
        let mut dir = TempDir::with_prefix_in("spliceway-faults-", std::path::absolute(&self.dir)?)
            .with_context(|| format!("cannot make a directory in {}", self.dir.display()))?;
        let outcome = self.run_in(dir.path(), recipe, &clients);
        if self.keep || outcome.is_err() {
            dir.disable_cleanup(true);
            println!("The logs, the history and the disk images are in {}", dir.path().display());
        }
        outcome
    }

    fn recipe(&self) -> Result<Recipe> {
        let ours = SETTINGS.iter().chain(history::BROKER_SETTINGS);
        let mut settings: Vec<_> = ours.map(|(key, value)| format!("{key}={value}")).collect();
        settings.push(format!("min.insync.replicas={}", plan::MIN_ISR));
        settings.extend(self.set.iter().cloned());
        Ok(Recipe { program: find_broker(self.spliceway.as_deref())?, nodes: self.nodes, settings })
    }

    fn run_in(&self, dir: &Path, recipe: Recipe, clients: &Clients) -> Result<()> {
        let seed = self.seed.unwrap_or_else(|| fastrand::u32(..).into());
        let kinds = if self.only.is_empty() { Kind::value_variants() } else { &self.only };
        println!("Seed {seed}, {} nodes, in {}", self.nodes, dir.display());
        let summary = Run::start(recipe, clients, seed, kinds, dir)?.last_for(self.minutes)?;
        println!("\n{summary}");
        ensure!(summary.anomalies() == 0, "the run with seed {seed} has anomalies");
        Ok(())
    }
}
