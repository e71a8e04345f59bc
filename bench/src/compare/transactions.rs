//! Transactions beside Kafka's. `docs/benchmarks.md` gives the method.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use super::broker::Broker;
use super::drill::{Drill, Regimen, Table, metered, start};
use super::options::Options;
use super::profile::Profile;
use super::rig::{Placement, Rig};
use super::row::{Better, Measure};
use super::sample::{Sample, Side};
use super::setup::Setup;
use crate::load::{Pace, Transacted, Transactors};

const PARTITIONS: usize = 16;
const PRODUCERS: usize = 64;

/// Transactions a second in `commit`, when there is no Kafka to take half the rate of.
const DEFAULT_RATE: f64 = 1000.0;

/// Kafka holds back a write that meets the previous transaction's end, by default for 20 ms.
const PROMPT_RETRIES: &str = "add.partitions.to.txn.retry.backoff.ms=1";

#[derive(clap::Args)]
#[command(mut_args(|option| Options::hide(option, &FOR_OTHERS)))]
#[command(mut_arg("latency_rate", |option| option.value_name("N").help(RATE_HELP)))]
pub struct Transactions {
    /// Write the results to this file, again after each row
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    #[command(flatten)]
    options: Options,
}

const FOR_OTHERS: [&str; 2] = ["max_bytes", "partitions"];
const RATE_HELP: &str =
    "Transactions a second in `commit` [default: half of what Kafka sustains, or 1000 without it]";

impl Transactions {
    pub fn run(self) -> Result<()> {
        super::warn_of_debug_build();
        self.options.refuse(&FOR_OTHERS)?;
        let rig = Rig::new(self.options)?;
        let stock = Setup::kafka(&rig, Profile::Stock).long_lived();
        let tuned = Setup::kafka(&rig, Profile::FewThreads).long_lived().with(&[PROMPT_RETRIES]);
        let stock = Some(stock).filter(|_| !rig.options.quick);
        let setups = [Setup::SPLICEWAY, tuned].into_iter().chain(stock);
        let brokers = start(&rig, setups, Placement::Apart)?;
        let brokers = Vec::from_iter(&brokers);
        let mut table = Table::new(&rig, self.json)?;
        if !rig.options.no_shared {
            table.also_share_cores()?;
        }

        table.add("transactions", FlatOut::<PRODUCERS>::open, &brokers, Regimen::Warm(1.0))?;
        let sustained = table.last_figure(Side::Kafka).map(|rate| rate / 2.0);
        let rate = rig.options.latency_rate.or(sustained).unwrap_or(DEFAULT_RATE);
        let paced = |_: &Rig, broker: &Broker| Ok(Paced(connect(broker, PRODUCERS)?, rate));
        table.add("commit", paced, &brokers, Regimen::Warm(0.15))?;
        table.add(
            "transactions, one producer",
            FlatOut::<1>::open,
            &brokers,
            Regimen::Warm(0.05),
        )?;
        table.finish()
    }
}

fn connect(broker: &Broker, producers: usize) -> Result<Transactors> {
    Transactors::connect(&mut broker.session()?, broker.new_topic(PARTITIONS, &[])?, producers)
}

/// Also gives the p99 of whole transactions, in ms.
fn measure(transactors: &mut Transactors, broker: &Broker, pace: Pace) -> Result<(Sample, f64)> {
    let mut done = Transacted::default();
    let mut sample = metered(broker, || {
        done = transactors.run(pace)?;
        Ok(done.commits.requests as f64)
    })?;
    transactors.verify(&mut broker.session()?)?;
    let whole = done.commits.latency_ms();
    sample.note("p50 ms", whole.p50);
    sample.note("p99 ms", whole.p99);
    sample.note("p99.9 ms", whole.p999);
    sample.note("EndTxn alone p99 ms", done.ends.latency_ms().p99);
    sample.note("retries", done.retries as f64);
    Ok((sample, whole.p99))
}

/// So many producers, each of which begins a transaction as soon as its last has ended.
struct FlatOut<const N: usize>(Transactors);

impl<const N: usize> FlatOut<N> {
    fn open(_: &Rig, broker: &Broker) -> Result<Self> {
        connect(broker, N).map(Self)
    }
}

impl<const N: usize> Drill for FlatOut<N> {
    const MEASURE: Measure = Measure {
        unit: "commits/s",
        better: Better::Higher,
        work: Some("commits"),
        target: if N > 1 { Some(3.0) } else { None },
    };

    fn run(&mut self, _: &Rig, broker: &Broker, duration: Duration) -> Result<Sample> {
        Ok(measure(&mut self.0, broker, Pace { duration, ..Pace::UNLIMITED })?.0)
    }
}

/// An open loop of so many transactions a second.
struct Paced(Transactors, f64);

impl Drill for Paced {
    const MEASURE: Measure =
        Measure { unit: "p99 ms", better: Better::Lower, work: Some("commits"), target: Some(3.0) };

    fn run(&mut self, _: &Rig, broker: &Broker, duration: Duration) -> Result<Sample> {
        let pace = Pace { duration, rate: Some(self.1), ..Pace::UNLIMITED };
        let (mut sample, p99) = measure(&mut self.0, broker, pace)?;
        sample.note("offered a second", self.1);
        Ok(Sample { figure: p99, ..sample })
    }
}
