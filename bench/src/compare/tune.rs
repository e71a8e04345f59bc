//! Spliceway beside itself: one load, and a broker for each choice of settings.

use anyhow::{Context, Result, ensure};

use super::bout::Load;
use super::broker::Broker;
use super::markdown::{table, times};
use super::options::Options;
use super::rig::{Placement, Rig};
use super::row::Measure;
use super::rows::{FANOUT_RATE, spliceway_for};
use super::sample::{Sample, median_of, spread_of};
use super::warm::warm;
use crate::units::figure;
use crate::workload::Workload;

const FOR_OTHERS: [&str; 5] = ["only", "no_shared", "warm_up", "partitions", "kafka_script"];

#[derive(clap::Args)]
#[command(mut_args(|option| Options::hide(option, &FOR_OTHERS)))]
pub struct Tune {
    /// The row of the comparison whose load is run
    #[arg(long, value_name = "NAME")]
    workload: Workload,
    /// Settings to try beside the defaults, with spaces between them; may be repeated
    #[arg(long = "try", value_name = "KEY=VALUE", required = true)]
    trials: Vec<String>,
    /// Let the broker and the generator share all cores
    #[arg(long)]
    shared: bool,
    /// Multiply the producers and partitions by the `shards` of each trial
    #[arg(long)]
    per_shard: bool,
    #[command(flatten)]
    options: Options,
}

struct Trial {
    name: String,
    broker: Broker,
    load: Load,
    samples: Vec<Sample>,
}

impl Tune {
    pub fn run(self) -> Result<()> {
        super::warn_of_debug_build();
        let Self { workload, trials, shared, per_shard, options } = self;
        options.refuse(&FOR_OTHERS)?;
        let restarts = matches!(workload, Workload::Start | Workload::Partitions);
        ensure!(!restarts, "{} is no steady load: use `compare --set`", workload.name());
        let placement = if shared { Placement::Shared } else { Placement::Apart };
        let rig = Rig::new(options)?;

        let start = |settings: &str| {
            let settings = Vec::from_iter(settings.split_whitespace());
            let scale = if per_shard { shards_in(&settings)? } else { 1 };
            Trial::start(&rig, load(&rig, workload).times(scale), &settings, placement)
        };
        let all = [""].into_iter().chain(trials.iter().map(String::as_str));
        let mut trials = all.map(start).collect::<Result<Vec<_>>>()?;
        for round in 0..rig.options.runs() {
            let mut order = Vec::from_iter(&mut trials);
            if round % 2 == 1 {
                order.reverse();
            }
            for trial in order {
                let sample = trial.load.measure(&rig, &trial.broker, placement)?;
                eprintln!("  {}: {}", trial.name, figure(sample.figure));
                trial.samples.push(sample);
            }
        }
        print!("{}", results(workload.into(), &trials));
        Ok(())
    }
}

fn load(rig: &Rig, workload: Workload) -> Load {
    let load = Load::from(workload);
    match workload {
        Workload::Latency => Load { rate: Some(rig.options.offered_rate(None)), ..load },
        Workload::Fanout => Load { rate: Some(FANOUT_RATE), ..load },
        Workload::Replicated => Load { latency_rate: rig.options.latency_rate, ..load },
        _ => load,
    }
}

fn shards_in(settings: &[&str]) -> Result<usize> {
    let shards = settings.iter().rev().find_map(|setting| setting.strip_prefix("shards="));
    shards.map_or(Ok(1), |it| it.parse().with_context(|| format!("shards={it} is no number")))
}

impl Trial {
    fn start(rig: &Rig, load: Load, settings: &[&str], placement: Placement) -> Result<Self> {
        let setup = spliceway_for(load.workload).with(settings);
        let broker = Broker::ready_for(rig, setup, load.workload, placement)?;
        warm(rig, &broker, load)?;
        let name = if settings.is_empty() { "defaults".into() } else { settings.join(" ") };
        Ok(Self { name, broker, load, samples: Vec::new() })
    }

    fn median(&self, value: impl Fn(&Sample) -> Option<f64>) -> Option<f64> {
        median_of(&self.samples, value)
    }
}

fn results(measure: Measure, trials: &[Trial]) -> String {
    let result = |trial: &Trial| trial.median(|it| Some(it.figure));
    let cell = |value: Option<f64>| value.map_or("-".into(), figure);
    let line = |trial: &Trial| {
        let spread = spread_of(&trial.samples, |it| it.figure);
        let spread = spread.map(|it| format!(" ({:.0}%)", 100.0 * it)).unwrap_or_default();
        let both = result(trial).zip(result(&trials[0]));
        vec![
            trial.name.clone(),
            cell(result(trial)) + &spread,
            times(both.map(|(tried, default)| measure.better.ratio(tried, default))),
            cell(trial.median(|it| Some(it.per_cpu_second))),
            cell(trial.median(|it| it.details.get("p50 ms").copied())),
            cell(trial.median(|it| it.details.get("p99 ms").copied())),
        ]
    };
    let per_cpu = format!("{}/CPU-s", measure.work.unwrap_or("MB"));
    let header = ["Settings", measure.unit, "Times better", &per_cpu, "p50 ms", "p99 ms"];
    table(&header, trials.iter().map(line))
}
