//! A load generator for Kafka-compatible brokers, and the comparison with Apache Kafka.

#![forbid(unsafe_code)]

mod cluster;
mod command;
mod compare;
mod faults;
mod floor;
mod inbox;
mod interrupt;
mod load;
mod member;
mod network;
mod tls;
mod tool;
mod units;
mod workload;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Puts load on a Kafka-compatible broker, or compares Spliceway with Apache Kafka
#[derive(Parser)]
#[command(name = "spliceway-bench", version)]
enum Command {
    /// Write records, and report the rate and the time to each acknowledgement
    Produce(command::Produce),
    /// Read records, and report the rate and the latency
    Consume(command::Consume),
    /// Start Spliceway and Apache Kafka, run the same loads against both, and print a table
    Compare(compare::Compare),
    /// Start Spliceway with several choices of settings, and run one load against each
    Tune(compare::Tune),
    /// Start three-node clusters, take a node away, and time the gap in acknowledgements
    Failover(compare::Failover),
    /// Start both brokers, and time consumer groups: first records, rebalances and commits
    Groups(compare::Groups),
    /// Start both brokers, and measure committed transactions a second and their latency
    Transactions(compare::Transactions),
    /// Run a cluster under load and random faults, and check what its clients saw
    Faults(faults::Faults),
    /// Print a saved comparison as Markdown, or draw it
    Report(compare::ShowReport),
    #[command(hide = true)]
    Floor(floor::Floor),
    #[command(hide = true)]
    Tether(compare::Tether),
    #[command(hide = true)]
    Pressure(compare::Pressure),
}

fn run(command: Command) -> Result<()> {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
    match command {
        Command::Produce(produce) => interrupt::install().and_then(|()| produce.run()),
        Command::Consume(consume) => interrupt::install().and_then(|()| consume.run()),
        Command::Compare(compare) => interrupt::install().and_then(|()| compare.run()),
        Command::Tune(tune) => interrupt::install().and_then(|()| tune.run()),
        Command::Failover(failover) => interrupt::install().and_then(|()| failover.run()),
        Command::Groups(groups) => interrupt::install().and_then(|()| groups.run()),
        Command::Transactions(it) => interrupt::install().and_then(|()| it.run()),
        Command::Faults(faults) => interrupt::install().and_then(|()| faults.run()),
        Command::Report(report) => report.run(),
        Command::Floor(floor) => floor.run(),
        Command::Tether(tether) => tether.run(),
        Command::Pressure(pressure) => pressure.run(),
    }
}

fn main() -> ExitCode {
    match run(Command::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
