//! A load generator for Kafka-compatible brokers, and the comparison with Apache Kafka.

#![forbid(unsafe_code)]

mod cluster;
mod command;
mod inbox;
mod interrupt;
mod load;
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
}

fn run(command: Command) -> Result<()> {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
    interrupt::install()?;
    match command {
        Command::Produce(produce) => produce.run(),
        Command::Consume(consume) => consume.run(),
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
