//! One broker, with its disk and its clock.

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::process::Signal;

use super::clock::{self, Clock};
use super::disk::Disk;
use crate::compare::host::Cores;
use crate::compare::process::{Ending, Process, tethered};
use crate::network::{Network, address_of};

pub const CLIENT_PORT: u16 = 9092;
pub const CLUSTER_PORT: u16 = 9093;
pub const METRICS_PORT: u16 = 9094;

pub fn address(node: i32, port: u16) -> SocketAddr {
    (address_of(node), port).into()
}

/// What all nodes of a cluster are started with.
pub struct Recipe {
    pub program: PathBuf,
    pub nodes: i32,
    /// `key=value`, where the last of a key wins.
    pub settings: Vec<String>,
}

pub struct Node {
    pub id: i32,
    process: Option<Process>,
    /// It has been told to stop, and is to be started when it has.
    is_restarting: bool,
    pub disk: Disk,
    pub clock: Clock,
    log: PathBuf,
}

impl Node {
    /// Keeps its files in `dir`. Nothing runs yet.
    pub fn new(id: i32, dir: &Path) -> Result<Self> {
        let path = |suffix| dir.join(format!("node-{id}{suffix}"));
        let (disk, clock) = (Disk::new(path(""))?, Clock::new(path(".clock"))?);
        Ok(Self { id, process: None, is_restarting: false, disk, clock, log: path(".log") })
    }

    /// Does nothing if it runs.
    pub fn start(&mut self, recipe: &Recipe, network: &Network) -> Result<()> {
        if self.process.is_some() {
            return Ok(());
        }
        let voters = (1..=recipe.nodes).map(|id| format!("{id}@{}", address(id, CLUSTER_PORT)));
        let mut command = tethered(&recipe.program, &Cores::allowed()?)?;
        command.arg("serve").arg("--data-dir").arg(self.disk.data_dir()).args([
            format!("--node-id={}", self.id),
            format!("--listen={}", address(self.id, CLIENT_PORT)),
            format!("--cluster-listen={}", address(self.id, CLUSTER_PORT)),
            format!("--metrics-listen={}", address(self.id, METRICS_PORT)),
            format!("--voters={}", voters.collect::<Vec<_>>().join(",")),
        ]);
        command.args(recipe.settings.iter().flat_map(|setting| ["--set", setting]));
        self.clock.give_to(command.env("RUST_BACKTRACE", "1"));
        self.process = Some(network.on(self.id, || Process::spawn(&mut command, &self.log))?);
        Ok(())
    }

    pub fn kill(&mut self) {
        self.is_restarting = false;
        if let Some(id) = self.process.take().map(|process| process.id()) {
            clock::clean_up_after(id);
        }
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        self.process.as_ref().map_or(Ok(()), |process| process.signal(signal))
    }

    pub fn restart(&mut self) -> Result<()> {
        // A second signal would cut the stop short.
        if self.process.is_some() && !std::mem::replace(&mut self.is_restarting, true) {
            self.signal(Signal::TERM)?;
        }
        Ok(())
    }

    pub fn is_restarting(&self) -> bool {
        self.is_restarting
    }

    /// Carries a restart on. Returns what is wrong if the process has ended in any other way.
    pub fn tend(&mut self, recipe: &Recipe, network: &Network) -> Result<Option<String>> {
        let Some(process) = &self.process else { return Ok(None) };
        let Some(ending) = process.ending()? else { return Ok(None) };
        // The signal itself ends a process that is too young to have a handler for it.
        let as_told = [Ending::Status(0), Ending::Signal(Signal::TERM.as_raw())];
        let complaint = (!self.is_restarting || !as_told.contains(&ending))
            .then(|| format!("node {} ended with {ending}:\n{}", self.id, process.last_output()));
        self.kill();
        if complaint.is_none() {
            self.start(recipe, network)?;
        }
        Ok(complaint)
    }

    /// The first panic in its log. A kill may have come before the abort.
    pub fn panic(&self) -> Result<Option<String>> {
        let log = fs::read(&self.log).with_context(|| format!("cannot read {:?}", self.log))?;
        let log = String::from_utf8_lossy(&log);
        let line = log.lines().find(|line| line.contains("panicked at"));
        Ok(line.map(|line| format!("node {}: {line}", self.id)))
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.kill();
    }
}
