//! The clients at work, from their start to the verdict.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, PipeReader, Write};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result, bail};

use super::check::{Report, check_file};
use super::event::{Entry, HARNESS, HEADING, VERSION};
use super::programs::Clients;
use super::progress::Progress;
use super::roster::{self, Client, Library, TOPICS};
use super::supervisor::{Pen, Supervisor};
use crate::interrupt;

const TICK: Duration = Duration::from_millis(50);

/// After quick changes of leader, librdkafka can leave one partition behind for good while it
/// serves the others. franz-go gets no such second chance, and uses the same partitions.
const STRANDED_AFTER: Duration = Duration::from_secs(40);

/// Dropping it kills the clients.
pub struct Load {
    clients: Vec<Client>,
    history: PathBuf,
    pen: Pen,
    progress: Arc<Mutex<Progress>>,
    supervisor: Arc<Mutex<Supervisor>>,
    /// What ended a thread. It closes when both have ended.
    failures: Receiver<Error>,
}

impl Load {
    /// The [`TOPICS`] must exist and be empty. Writes `history` and `clients.log` in `dir`.
    pub fn start(
        programs: &Clients,
        bootstrap: &[SocketAddr],
        seed: u64,
        dir: &Path,
    ) -> Result<Self> {
        let create = |path: &Path| {
            File::create(path).with_context(|| format!("cannot create {}", path.display()))
        };
        let history = dir.join("history");
        let (file, log) = (create(&history)?, create(&dir.join("clients.log"))?);
        let (lines, pen) = std::io::pipe()?;
        let pen = Pen(Arc::new(pen));

        let clients = roster::clients(seed);
        declare(&clients, &pen);
        let mut supervisor = Supervisor::new(programs.clone(), bootstrap, seed, pen.clone(), log);
        clients.iter().for_each(|client| supervisor.engage(client.clone()));

        let (progress, supervisor) = (Arc::<Mutex<_>>::default(), Arc::new(Mutex::new(supervisor)));
        let (recorded, watched) = (progress.clone(), progress.clone());
        let tended = Arc::downgrade(&supervisor);
        let (report, failures) = mpsc::channel();
        let report_too = report.clone();
        thread::spawn(move || supervise(&tended, &watched).map_err(|it| report.send(it)));
        thread::spawn(move || record(lines, file, &recorded).map_err(|it| report_too.send(it)));
        Ok(Self { clients, history, pen, progress, supervisor, failures })
    }

    /// Puts a fault or its end in the history, where the evidence for an anomaly quotes it.
    pub fn note(&self, text: &str) {
        self.pen.write(HARNESS, &format!("note {text}"));
    }

    /// Has the clients write without pause for half a second, so that a fault finds writes in flight.
    pub fn surge(&self) {
        lock(&self.supervisor).surge();
        thread::sleep(TICK);
    }

    /// Waits for new writes, reads and commits everywhere. Their absence is an anomaly.
    pub fn require_progress(&self, patience: Duration) -> Result<bool> {
        let earlier = lock(&self.progress).clone();
        self.require(patience, |now, client| now.lacks_since(&earlier, client))
    }

    /// Stops the writes, reads everything back, and checks the history. The cluster must be whole.
    pub fn finish(mut self, patience: Duration) -> Result<Report> {
        lock(&self.supervisor).dismiss_writers();
        self.require(patience, Progress::lacks_to_stop_writing)?;
        let auditor = Client::auditor(&self.clients);
        lock(&self.supervisor).engage(auditor.clone());
        self.clients.push(auditor);
        if self.require(patience, Progress::lacks_audit)? {
            self.require(patience, Progress::lacks_at_the_end)?;
        }

        let Self { history, pen, supervisor, failures, .. } = self;
        drop((pen, supervisor));
        failures.recv().map_or_else(|_closed| check_file(&history), Err)
    }

    /// Waits until no client lacks anything.
    fn require(
        &self,
        patience: Duration,
        lacks_of: impl Fn(&Progress, &Client) -> Vec<String>,
    ) -> Result<bool> {
        let (start, mut has_restarted) = (Instant::now(), false);
        loop {
            let progress = lock(&self.progress).clone();
            let lacks_of = |client: &Client| lacks_of(&progress, client);
            let lacks = BTreeSet::from_iter(self.clients.iter().flat_map(lacks_of));
            if lacks.is_empty() {
                return Ok(true);
            }
            if start.elapsed() > STRANDED_AFTER && !std::mem::replace(&mut has_restarted, true) {
                let suspects = self.clients.iter().filter(|it| it.library == Library::Librdkafka);
                for client in suspects.filter(|it| !lacks_of(it).is_empty()) {
                    lock(&self.supervisor).restart_stranded(client);
                }
            }
            if start.elapsed() > patience {
                let lacks = Vec::from_iter(lacks).join(", ");
                self.pen.write(HARNESS, &format!("stall waited {patience:?} for {lacks}"));
                return Ok(false);
            }
            if let Ok(error) = self.failures.try_recv() {
                bail!(error);
            }
            interrupt::check()?;
            thread::sleep(TICK);
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("no thread of the load panics")
}

fn declare(clients: &[Client], pen: &Pen) {
    for topic in TOPICS {
        for partition in topic.each_partition() {
            pen.write(HARNESS, &format!("partition {partition} {}", topic.cleanup));
        }
    }
    let duties = clients.iter().flat_map(|client| {
        client.follows().iter().map(|partition| format!("follow {} {partition}", client.group))
    });
    BTreeSet::from_iter(duties).iter().for_each(|duty| pen.write(HARNESS, duty));
}

fn supervise(supervisor: &Weak<Mutex<Supervisor>>, progress: &Mutex<Progress>) -> Result<()> {
    while let Some(supervisor) = supervisor.upgrade() {
        // A copy, since the recorder must go on emptying the pipe that the supervisor writes to.
        let progress = lock(progress).clone();
        lock(&supervisor).tend(&progress)?;
        drop(supervisor);
        thread::sleep(TICK);
    }
    Ok(())
}

fn record(lines: PipeReader, file: File, progress: &Mutex<Progress>) -> Result<()> {
    let (mut lines, mut file) = (BufReader::new(lines), BufWriter::new(file));
    let start = Instant::now();
    writeln!(file, "{HEADING} {VERSION}")?;
    let mut bytes = Vec::new();
    while lines.read_until(b'\n', &mut bytes)? > 0 {
        let text = String::from_utf8_lossy(bytes.trim_ascii_end());
        let line = format!("{} {text}", start.elapsed().as_millis());
        let entry = Entry::parse(&line).with_context(|| format!("a client printed `{text}`"))?;
        lock(progress).observe(entry);
        writeln!(file, "{line}").context("cannot write the history")?;
        if lines.buffer().is_empty() {
            file.flush().context("cannot write the history")?;
        }
        bytes.clear();
    }
    Ok(())
}
