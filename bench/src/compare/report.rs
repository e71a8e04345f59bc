//! The whole comparison, and its JSON file.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::host::Machine;
use super::options::Options;
use super::programs::Programs;
use super::remote::Remote;
use super::rig::{Placement, Rig};
use super::row::Row;
use super::sample::Side;
use super::{markdown, page};

const FORMAT: u64 = 1;

#[derive(Debug, Serialize, Deserialize)]
pub struct Report {
    format: u64,
    pub machine: Machine,
    pub versions: Versions,
    pub method: Method,
    pub workloads: Vec<Row>,
    /// The confirmation with Kafka's own clients.
    pub clients: Vec<Row>,
    pub failures: Vec<Failure>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Versions {
    pub spliceway: Option<String>,
    #[serde(default)]
    spliceway_settings: Vec<String>,
    pub kafka: Option<String>,
}

impl Versions {
    pub fn of(programs: &Programs, takes_part: impl Fn(Side) -> bool) -> Result<Self> {
        let version = |side| takes_part(side).then(|| programs.version(side)).transpose();
        Ok(Self {
            spliceway: version(Side::Spliceway)?,
            spliceway_settings: programs.set.clone(),
            kafka: version(Side::Kafka)?,
        })
    }

    /// The first sentence of a report.
    pub fn on(&self, machine: &Machine) -> String {
        let [ours, theirs] =
            [&self.spliceway, &self.kafka].map(|it| it.as_deref().unwrap_or("(not run)"));
        let settings =
            String::from_iter(self.spliceway_settings.iter().map(|it| format!(" [{it}]")));
        format!("Spliceway {ours}{settings} and Apache Kafka {theirs} on {machine}.")
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Method {
    pub quick: bool,
    pub runs: usize,
    pub seconds: f64,
    pub max_bytes: usize,
    /// Of brokers that were already running. Then `machine` is only the generator's.
    #[serde(default)]
    pub addresses: BTreeMap<Side, String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Failure {
    pub name: String,
    pub error: String,
}

impl Report {
    pub fn new(rig: &Rig) -> Result<Self> {
        let options = &rig.options;
        let (broker, generator) =
            (rig.broker_cores(Placement::Apart), rig.generator_cores(Placement::Apart));
        let machine = Machine::describe(broker.clone(), generator.clone())?;
        let versions = Versions::of(&options.programs, |side| options.includes(side))?;
        Ok(Self::empty(options, machine, versions))
    }

    pub fn for_remote(remote: &Remote<'_>, options: &Options) -> Result<Self> {
        let machine = Machine::describe(Vec::new().into(), remote.cores.clone())?;
        let mut report = Self::empty(options, machine, Versions::default());
        report.method.addresses.extend(remote.brokers.iter().map(|&(side, at)| (side, at.into())));
        Ok(report)
    }

    fn empty(options: &Options, machine: Machine, versions: Versions) -> Self {
        Self {
            format: FORMAT,
            machine,
            versions,
            method: Method {
                quick: options.quick,
                runs: options.runs(),
                seconds: options.run_length().as_secs_f64(),
                max_bytes: options.max_bytes(),
                addresses: BTreeMap::new(),
            },
            workloads: Vec::new(),
            clients: Vec::new(),
            failures: Vec::new(),
        }
    }

    fn parse(json: &str) -> Result<Self> {
        let value: serde_json::Value = serde_json::from_str(json)?;
        let format = value["format"].as_u64().context("it is not the result of a comparison")?;
        ensure!(format <= FORMAT, "it has format {format}, and this program reads up to {FORMAT}");
        Ok(serde_json::from_value(value)?)
    }
}

pub fn save_json(report: &impl Serialize, path: &Path) -> Result<()> {
    write(path, &(serde_json::to_string_pretty(report)? + "\n"))
}

pub fn write(path: &Path, text: &str) -> Result<()> {
    fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
}

#[derive(clap::Args)]
pub struct ShowReport {
    /// What `compare --json` wrote
    file: PathBuf,
    /// Write it as a page with charts too
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Write the chart of all ratios, as SVG
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
}

impl ShowReport {
    pub fn run(self) -> Result<()> {
        let report = fs::read_to_string(&self.file).map_err(anyhow::Error::from);
        let report = report.and_then(|json| Report::parse(&json));
        let report = report.with_context(|| format!("cannot read {}", self.file.display()))?;
        self.html.iter().try_for_each(|path| write(path, &page::document(&report)))?;
        if let Some(path) = &self.chart {
            let chart = page::ratio_chart(&report.workloads);
            write(path, &chart.context("the chart needs a row with both Spliceway and Kafka")?)?;
        }
        print!("{}", markdown::document(&report));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_newer_format_is_refused() {
        let error = Report::parse(r#"{"format": 2}"#).unwrap_err();
        assert_eq!(error.to_string(), "it has format 2, and this program reads up to 1");
    }
}
