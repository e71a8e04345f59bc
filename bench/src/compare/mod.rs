//! The comparison with Apache Kafka. `docs/benchmarks.md` gives the method.
//!
//! A row (`rows`) takes samples (`sample`) of brokers (`broker`) that are paused except during
//! their own runs (`bout`). `row` turns the samples into a verdict. `failover`, `groups` and
//! `transactions` are commands of their own, on the same nodes (`node`).

mod bout;
mod broker;
mod drill;
mod failover;
mod groups;
pub mod host;
mod ledger;
mod markdown;
mod node;
mod options;
mod page;
pub mod process;
mod profile;
pub mod programs;
mod report;
mod rig;
mod row;
mod rows;
mod sample;
mod setup;
mod stable;
mod transactions;
mod warm;

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::ValueEnum;

pub use failover::{Failover, Pressure};
pub use groups::Groups;
pub use process::Tether;
pub use report::ShowReport;
pub use transactions::Transactions;

use crate::interrupt;
use crate::workload::Workload;
use options::Options;
use report::{Failure, Report, save_json, write};
use rig::Rig;
use rows::{CLIENT_RUNS, ClientRun};
use stable::Stable;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Clients {
    Also,
    Skip,
    Only,
}

#[derive(clap::Args)]
pub struct Compare {
    /// Run only this row; may be repeated
    #[arg(long, value_name = "NAME")]
    workload: Vec<Workload>,
    /// Write the results to this file, again after each row
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Write them as a page with charts too [default: NAME.html, with --json NAME.json]
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Confirm with Kafka's ProducerPerformance and with kcat
    /// [default: also, or skip with --quick or --workload]
    #[arg(long)]
    clients: Option<Clients>,
    #[command(flatten)]
    options: Options,
}

#[derive(Clone, Copy)]
enum Task {
    Workload(Workload),
    Client(ClientRun),
}

impl Compare {
    pub fn run(self) -> Result<()> {
        warn_of_debug_build();
        let tasks = self.tasks();
        let rig = Rig::new(self.options)?;
        let mut report = Report::new(&rig)?;
        // The JSON may go to a pipe or a device, which nothing belongs beside.
        let named =
            self.json.as_ref().filter(|path| path.extension().is_some_and(|it| it == "json"));
        let html = self.html.or_else(|| Some(named?.with_extension("html")));
        let save = |report: &Report| {
            html.iter().try_for_each(|path| write(path, &page::document(report)))?;
            self.json.iter().try_for_each(|path| save_json(report, path))
        };
        save(&report)?;
        let mut stable = Stable::default();
        for task in tasks.into_iter().take_while(|_| !interrupt::requested()) {
            task.run(&rig, &mut stable, &mut report);
            save(&report)?;
        }
        print!("{}", markdown::document(&report));
        interrupt::check()?;
        ensure!(report.failures.is_empty(), "{} of the rows failed", report.failures.len());
        Ok(())
    }

    fn tasks(&self) -> Vec<Task> {
        let whole = self.workload.is_empty() && !self.options.quick;
        let clients = self.clients.unwrap_or(if whole { Clients::Also } else { Clients::Skip });
        let chosen = |it: &&Workload| self.workload.is_empty() || self.workload.contains(it);
        let mut tasks = Vec::new();
        if clients != Clients::Only {
            tasks.extend(
                Workload::value_variants().iter().filter(chosen).copied().map(Task::Workload),
            );
        }
        if clients != Clients::Skip {
            tasks.extend(CLIENT_RUNS.map(Task::Client));
        }
        tasks
    }
}

fn warn_of_debug_build() {
    if cfg!(debug_assertions) {
        eprintln!("warning: this is a debug build, and its figures mean nothing");
    }
}

impl Task {
    fn run(self, rig: &Rig, stable: &mut Stable, report: &mut Report) {
        let name = match self {
            Self::Workload(workload) => workload.name(),
            Self::Client(run) => run.name.into(),
        };
        eprintln!("{name}");
        let start = Instant::now();
        let (outcome, rows) = match self {
            Self::Workload(it) => (rows::measure(rig, stable, it), &mut report.workloads),
            Self::Client(run) => (run.measure(rig, stable), &mut report.clients),
        };
        match outcome {
            Ok(row) => {
                eprintln!("  took {} s\n{}", start.elapsed().as_secs(), markdown::brief(&row));
                rows.push(row);
            }
            Err(error) => {
                eprintln!("{name} failed: {error:#}\n");
                report.failures.push(Failure { name, error: format!("{error:#}") });
                // A failed run may have left its topic behind, or its broker unwell.
                *stable = Stable::default();
            }
        }
    }
}
