//! Consumer groups beside Kafka's. `docs/benchmarks.md` gives the method.

mod commits;
mod first_record;
mod rebalance;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::broker::Broker;
use super::drill::{Regimen, Table, metered, start};
use super::options::Options;
use super::profile::Profile;
use super::rig::{Placement, Rig};
use super::sample::{Sample, Side, median};
use super::setup::Setup;
use crate::interrupt;
use commits::Commits;
use first_record::{Bare, FirstRecord, Kcat};
use rebalance::Rebalance;

const NO_DELAY: &str = "group.initial.rebalance.delay.ms=0";
const FOR_OTHERS: [&str; 4] = ["no_shared", "max_bytes", "latency_rate", "partitions"];

#[derive(clap::Args)]
#[command(mut_args(|option| Options::hide(option, &FOR_OTHERS)))]
pub struct Groups {
    /// Write the results to this file, again after each row
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    #[command(flatten)]
    options: Options,
}

impl Groups {
    pub fn run(self) -> Result<()> {
        super::warn_of_debug_build();
        self.options.refuse(&FOR_OTHERS)?;
        let rig = Rig::new(self.options)?;
        let mut table = Table::new(&rig, self.json)?;
        let stock = Setup::kafka(&rig, Profile::Stock).long_lived();
        let threads =
            format!("group.coordinator.threads={}", rig.broker_cores(Placement::Apart).count());
        let tuned =
            Setup::kafka(&rig, Profile::FewThreads).long_lived().with(&[NO_DELAY, &threads]);
        let defaults = start(&rig, [Setup::SPLICEWAY, stock], Placement::Apart)?;
        let prompt = start(&rig, [Setup::SPLICEWAY.with(&[NO_DELAY]), tuned], Placement::Apart)?;
        let (defaults, prompt) = (Vec::from_iter(&defaults), Vec::from_iter(&prompt));
        let kafkas = prompt.iter().filter(|broker| broker.side() == Side::Kafka);
        let all: Vec<_> = defaults.iter().chain(kafkas).copied().collect();

        let (bare, kcat) = (FirstRecord::<Bare>::open, FirstRecord::<Kcat>::open);
        table.add("first-record, first group", bare, &defaults, Regimen::Once)?;
        table.add("commits", Commits::open, &all, Regimen::Warm(0.6))?;
        table.add("rebalance", Rebalance::open, &all, Regimen::Warm(0.25))?;
        table.add("first-record", bare, &defaults, Regimen::Cold)?;
        table.add("first-record, kcat", kcat, &defaults, Regimen::Cold)?;
        table.add("first-record, no delay", bare, &prompt, Regimen::Warm(0.1))?;
        table.add("first-record, no delay, kcat", kcat, &prompt, Regimen::Cold)?;
        table.finish()
    }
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
