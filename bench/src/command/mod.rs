//! `produce` and `consume`: one load against any Kafka-compatible address.

mod consume;
mod produce;

use std::time::{Duration, Instant};

use anyhow::Result;
use serde::Serialize;

pub use consume::Consume;
pub use produce::Produce;

use crate::load::{Generator, Pace, Percentiles, Tallies, Tally};
use crate::units::{MB, figure, parse_count, parse_seconds};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
struct Common {
    /// Any broker of the cluster
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:9092")]
    bootstrap_server: String,
    /// The topic [default: bench, or bench-WORKLOAD with --workload]
    #[arg(long)]
    topic: Option<String>,
    /// Stop after this long
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = parse_seconds)]
    duration: Duration,
    /// Threads that share the connections
    #[arg(long, value_name = "N", default_value = "1", value_parser = parse_count)]
    threads: usize,
    /// Print the result as JSON, and no progress
    #[arg(long)]
    json: bool,
}

impl Common {
    fn drive(
        &self,
        mut generator: Generator,
        pace: Pace,
        side: fn(Tallies) -> Tally,
    ) -> Result<()> {
        let start = Instant::now();
        let mut shown = (start, Tally::default());
        let outcome = generator.run(Pace { duration: self.duration, ..pace }, |progress| {
            if !self.json && shown.0.elapsed() >= PROGRESS_INTERVAL {
                let now = (Instant::now(), side(progress.so_far()));
                let rates = Rates::new(&now.1.since(&shown.1), now.0 - shown.0);
                eprintln!("{:>4.0} s  {}", (now.0 - start).as_secs_f64(), rates.line());
                shown = now;
            }
        })?;
        let tally = side(outcome.tallies);
        let summary = Summary {
            seconds: outcome.elapsed.as_secs_f64(),
            requests: tally.requests,
            records: tally.records,
            bytes: tally.bytes,
            rates: Rates::new(&tally, outcome.elapsed),
            generator_cpu: outcome.generator_cpu,
        };
        if self.json {
            println!("{}", serde_json::to_string_pretty(&summary)?);
        } else {
            summary.print();
        }
        Ok(())
    }
}

#[derive(Serialize)]
struct Rates {
    requests_per_second: f64,
    records_per_second: f64,
    mb_per_second: f64,
    latency_ms: Percentiles,
}

impl Rates {
    fn new(tally: &Tally, elapsed: Duration) -> Self {
        let rate = |count| count as f64 / elapsed.as_secs_f64();
        Self {
            requests_per_second: rate(tally.requests),
            records_per_second: rate(tally.records),
            mb_per_second: rate(tally.bytes) / MB,
            latency_ms: tally.latency_ms(),
        }
    }

    fn line(&self) -> String {
        let [requests, records, mb] =
            [self.requests_per_second, self.records_per_second, self.mb_per_second].map(figure);
        let p99 = figure(self.latency_ms.p99);
        format!("{records:>10} records/s {mb:>6} MB/s {requests:>8} requests/s  p99 {p99} ms")
    }
}

#[derive(Serialize)]
struct Summary {
    seconds: f64,
    requests: u64,
    records: u64,
    bytes: u64,
    #[serde(flatten)]
    rates: Rates,
    generator_cpu: f64,
}

impl Summary {
    fn print(&self) {
        let Percentiles { p50, p90, p99, p999, max } = self.rates.latency_ms;
        let [p50, p90, p99, p999, max] = [p50, p90, p99, p999, max].map(figure);
        println!("total   {}", self.rates.line());
        println!("{} records in {} s", self.records, figure(self.seconds));
        println!("latency in ms: p50 {p50}, p90 {p90}, p99 {p99}, p99.9 {p999}, max {max}");
        println!(
            "the generator's busiest thread used {:.0}% of a core",
            self.generator_cpu * 100.0
        );
    }
}
