//! The comparison with Apache Kafka. `docs/benchmarks.md` gives the method.
//!
//! A row (`rows`) takes samples (`sample`) of brokers (`broker`) that are paused except during
//! their own runs (`bout`). `row` turns the samples into a verdict, and `markdown` and `page` show
//! it. `remote` samples brokers that others run. `failover`, `groups`, `transactions` and `tune`
//! are commands of their own, on the same nodes (`node`).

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
mod remote;
mod report;
mod rig;
mod row;
mod rows;
mod sample;
mod setup;
mod stable;
mod transactions;
mod tune;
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
pub use tune::Tune;

use crate::interrupt;
use crate::workload::Workload;
use options::Options;
use remote::Addresses;
use report::{Failure, Report, save_json, write};
use rig::Rig;
use row::Row;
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
    #[command(flatten)]
    files: Files,
    /// Confirm with Kafka's ProducerPerformance and with kcat
    /// [default: also, or skip with --quick or --workload]
    #[arg(long)]
    clients: Option<Clients>,
    #[command(flatten)]
    addresses: Addresses,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
struct Files {
    /// Write the results to this file, again after each row
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Write them as a page with charts too [default: NAME.html, with --json NAME.json]
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

impl Files {
    fn save(&self, report: &Report) -> Result<()> {
        // The JSON may go to a pipe or a device, which nothing belongs beside.
        let named = self.json.as_ref().filter(|it| it.extension().is_some_and(|it| it == "json"));
        let html = self.html.clone().or_else(|| Some(named?.with_extension("html")));
        html.iter().try_for_each(|path| write(path, &page::document(report)))?;
        self.json.iter().try_for_each(|path| save_json(report, path))
    }
}

#[derive(Clone, Copy)]
enum Task {
    Workload(Workload),
    Client(ClientRun),
}

impl Compare {
    pub fn run(self) -> Result<()> {
        warn_of_debug_build();
        if let Some(remote) = self.addresses.reach(&self.options)? {
            self.workload.iter().try_for_each(|&workload| remote.admit(workload))?;
            let tasks = self.workloads().filter(|&it| remote.admit(it).is_ok()).map(Task::Workload);
            let report = Report::for_remote(&remote, &self.options)?;
            return run_all(tasks, report, &self.files, |task| match task {
                Task::Workload(workload) => remote.measure(workload),
                Task::Client(_) => unreachable!("there are only workloads"),
            });
        }
        let tasks = self.tasks();
        let rig = Rig::new(self.options)?;
        let mut stable = Stable::default();
        run_all(tasks, Report::new(&rig)?, &self.files, |task| {
            let row = match task {
                Task::Workload(workload) => rows::measure(&rig, &mut stable, workload),
                Task::Client(run) => run.measure(&rig, &mut stable),
            };
            // A failed run may have left its topic behind, or its broker unwell.
            row.inspect_err(|_| stable = Stable::default())
        })
    }

    fn workloads(&self) -> impl Iterator<Item = Workload> {
        let chosen = |it: &Workload| self.workload.is_empty() || self.workload.contains(it);
        Workload::value_variants().iter().copied().filter(chosen)
    }

    fn tasks(&self) -> Vec<Task> {
        let whole = self.workload.is_empty() && !self.options.quick;
        let clients = self.clients.unwrap_or(if whole { Clients::Also } else { Clients::Skip });
        let mut tasks = Vec::new();
        if clients != Clients::Only {
            tasks.extend(self.workloads().map(Task::Workload));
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

/// A row that fails is reported, and the others still run.
fn run_all(
    tasks: impl IntoIterator<Item = Task>,
    mut report: Report,
    files: &Files,
    mut measure: impl FnMut(Task) -> Result<Row>,
) -> Result<()> {
    files.save(&report)?;
    for task in tasks.into_iter().take_while(|_| !interrupt::requested()) {
        let (name, rows) = match task {
            Task::Workload(workload) => (workload.name(), &mut report.workloads),
            Task::Client(run) => (run.name.into(), &mut report.clients),
        };
        eprintln!("{name}");
        let start = Instant::now();
        match measure(task) {
            Ok(row) => {
                eprintln!("  took {} s\n{}", start.elapsed().as_secs(), markdown::brief(&row));
                rows.push(row);
            }
            Err(error) => {
                eprintln!("{name} failed: {error:#}\n");
                report.failures.push(Failure { name, error: format!("{error:#}") });
            }
        }
        files.save(&report)?;
    }
    print!("{}", markdown::document(&report));
    interrupt::check()?;
    ensure!(report.failures.is_empty(), "{} of the rows failed", report.failures.len());
    Ok(())
}
