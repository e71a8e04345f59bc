//! The Java clients whose acknowledgements are timed.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;
use tempfile::NamedTempFile;

use super::journal::{Client, Journal};
use crate::cluster::PATIENCE;
use crate::compare::host::Cores;
use crate::compare::process::{Process, tethered};
use crate::interrupt::wait_for;
use crate::load::unix_time;

/// The compiled client.
pub struct Program {
    class_path: String,
}

impl Program {
    pub fn compile(kafka_class_path: &str, dir: &Path) -> Result<Self> {
        let source = dir.join("Writers.java");
        fs::write(&source, include_str!("Writers.java"))?;
        let mut javac = Command::new("javac");
        let status = javac.args(["-proc:none", "-cp", kafka_class_path]).arg(source).status();
        ensure!(status.context("cannot run javac")?.success(), "cannot compile the client");
        let dir = std::path::absolute(dir)?;
        Ok(Self { class_path: format!("{}:{kafka_class_path}", dir.display()) })
    }

    pub fn start(
        &self,
        brokers: &str,
        topic: &str,
        partitions: usize,
        log: &Path,
    ) -> Result<Writers> {
        let file = NamedTempFile::new()?;
        let mut command = tethered("java", &Cores::allowed()?)?;
        // A heap that is never full, so that few pauses are the client's own.
        command.args([
            "-XX:TieredStopAtLevel=1",
            "-XX:+UseSerialGC",
            "-Xmn256m",
            "-XX:-UsePerfData",
        ]);
        // It logs each retry as a warning from its sending thread, which would lengthen the gap.
        command.args(["-Dlog4j2.level=ERROR", "-cp", &self.class_path, "Writers", brokers, topic]);
        Ok(Writers {
            process: Process::spawn(command.arg(file.path()), log)?,
            lines: BufReader::new(file.reopen()?),
            _file: file,
            line: String::new(),
            journal: Journal::new(partitions),
        })
    }
}

pub struct Writers {
    process: Process,
    lines: BufReader<File>,
    _file: NamedTempFile,
    /// The part of a line that has been written so far.
    line: String,
    journal: Journal,
}

impl Writers {
    /// Waits until both clients have written new records to every partition, or `patience` is over.
    /// Returns those that have not.
    pub fn await_writes(&mut self, patience: Duration) -> Result<Vec<Client>> {
        let start = unix_time();
        wait_for("acknowledgements", Duration::MAX, || {
            let running = self.process.ended()?.is_none();
            ensure!(running, "the client ended:\n{}", self.process.last_output());
            self.read()?;
            let mut stuck = Vec::from(Client::BOTH);
            stuck.retain(|&client| !self.journal.has_written_since(client, start));
            Ok((stuck.is_empty() || unix_time() > start + patience).then_some(stuck))
        })
    }

    /// Like [`Self::await_writes`], for when nothing is wrong with the cluster.
    pub fn expect_writes(&mut self, patience: Duration) -> Result<()> {
        let stuck = self.await_writes(patience)?;
        let output = self.process.last_output();
        ensure!(stuck.is_empty(), "clients {stuck:?} cannot write to a whole cluster:\n{output}");
        Ok(())
    }

    /// Returns once every record that was sent has its answer.
    pub fn finish(mut self) -> Result<Journal> {
        self.process.signal(Signal::TERM)?;
        wait_for("the client to finish", PATIENCE, || self.process.ended())?;
        self.read()?;
        Ok(self.journal)
    }

    fn read(&mut self) -> Result<()> {
        loop {
            self.lines.read_line(&mut self.line)?;
            let Some(line) = self.line.strip_suffix('\n') else {
                return Ok(());
            };
            self.journal.add(line)?;
            self.line.clear();
        }
    }
}
