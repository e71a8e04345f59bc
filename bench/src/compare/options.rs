//! How the comparison is run.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::programs::Programs;
use super::sample::Side;
use crate::units::{MIB, parse_count, parse_positive, parse_seconds, parse_size};
use crate::workload::Workload;

/// Records a second in an open loop when there is no Kafka to take the rate from.
const DEFAULT_LATENCY_RATE: f64 = 10_000.0;

#[derive(clap::Args)]
pub struct Options {
    /// Run each workload once and briefly, with tuned Kafka only
    #[arg(long)]
    pub quick: bool,
    /// Measure only this side; may be repeated
    #[arg(long, value_name = "SIDE")]
    only: Vec<Side>,
    /// Skip the second placement, where broker and generator share all cores
    #[arg(long)]
    pub no_shared: bool,
    /// Runs of each side [default: 3, or 1 with --quick]
    #[arg(long, value_name = "N", value_parser = parse_count)]
    runs: Option<usize>,
    /// The length of a run [default: 2, or 1 with --quick]
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    seconds: Option<Duration>,
    /// End a run early once it has written this much [default: 2GiB, or 1GiB with --quick]
    #[arg(long, value_name = "SIZE", value_parser = parse_max_bytes)]
    max_bytes: Option<usize>,
    /// The longest that Kafka is warmed for one load [default: 45, or 15 with --quick]
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    warm_up: Option<Duration>,
    /// Records a second in `latency`, and for the p99 of `replicated`
    /// [default: half of what Kafka sustains, or 10000 without it]
    #[arg(long, value_name = "RECORDS", value_parser = parse_positive)]
    pub latency_rate: Option<f64>,
    /// Partitions in `partitions` [default: 10000, or 1000 with --quick]
    #[arg(long, value_name = "N", value_parser = parse_count)]
    partitions: Option<usize>,
    #[command(flatten)]
    pub programs: Programs,
}

fn parse_max_bytes(text: &str) -> Result<usize, String> {
    let bytes = parse_size(text)?;
    if bytes < MIB { Err("a run needs at least 1MiB".into()) } else { Ok(bytes) }
}

impl Options {
    /// For a command that has no use for some options.
    pub fn hide(option: clap::Arg, unused: &[&str]) -> clap::Arg {
        let is_unused = unused.contains(&option.get_id().as_str());
        option.hide(is_unused)
    }

    pub fn refuse(&self, unused: &[&str]) -> Result<()> {
        for (id, is_given) in [
            ("only", !self.only.is_empty()),
            ("no_shared", self.no_shared),
            ("warm_up", self.warm_up.is_some()),
            ("max_bytes", self.max_bytes.is_some()),
            ("latency_rate", self.latency_rate.is_some()),
            ("partitions", self.partitions.is_some()),
            ("kafka_script", self.programs.kafka_script.is_some()),
        ] {
            let flag = id.replace('_', "-");
            ensure!(!is_given || !unused.contains(&id), "--{flag} does not apply to this command");
        }
        Ok(())
    }

    pub fn includes(&self, side: Side) -> bool {
        self.only.is_empty() || self.only.contains(&side)
    }

    pub fn runs(&self) -> usize {
        self.runs.unwrap_or(if self.quick { 1 } else { 3 })
    }

    pub fn run_length(&self) -> Duration {
        self.seconds.unwrap_or(Duration::from_secs(if self.quick { 1 } else { 2 }))
    }

    pub fn max_bytes(&self) -> usize {
        self.max_bytes.unwrap_or(if self.quick { 1024 * MIB } else { 2048 * MIB })
    }

    pub fn warm_up(&self) -> Duration {
        self.warm_up.unwrap_or(Duration::from_secs(if self.quick { 15 } else { 45 }))
    }

    /// Records a second for an open loop, given what Kafka sustains.
    pub fn offered_rate(&self, sustained: Option<f64>) -> f64 {
        self.latency_rate.or(sustained.map(|rate| rate / 2.0)).unwrap_or(DEFAULT_LATENCY_RATE)
    }

    pub fn partitions(&self) -> usize {
        let all = Workload::Partitions.partitions();
        self.partitions.unwrap_or(if self.quick { all / 10 } else { all })
    }
}
