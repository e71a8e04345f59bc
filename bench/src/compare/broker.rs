//! One of the programs under test, with its directory and its port.

use std::cell::Cell;
use std::fs;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::Signal;
use tempfile::TempDir;

use super::process::{Process, Thread, tethered};
use super::profile::Profile;
use super::rig::{Placement, Rig};
use super::sample::Side;
use crate::cluster::{PATIENCE, Session, Topic};
use crate::interrupt::wait_for;

#[derive(Debug, Clone)]
pub enum Setup {
    Spliceway { settings: Vec<String> },
    Kafka { heap_mib: usize, settings: Vec<String> },
    Floor,
}

impl Setup {
    pub const SPLICEWAY: Self = Self::Spliceway { settings: Vec::new() };

    pub fn kafka(rig: &Rig, profile: Profile) -> Self {
        let settings = profile.settings(rig.broker_cores(Placement::Apart).count());
        Self::Kafka { heap_mib: profile.heap_mib(), settings }
    }

    pub fn with(mut self, more: &[&str]) -> Self {
        if let Self::Spliceway { settings } | Self::Kafka { settings, .. } = &mut self {
            settings.extend(more.iter().map(|&setting| setting.into()));
        }
        self
    }

    pub fn side(&self) -> Side {
        match self {
            Self::Spliceway { .. } => Side::Spliceway,
            Self::Kafka { .. } => Side::Kafka,
            Self::Floor => Side::Floor,
        }
    }

    /// The heap and the settings, if this is Kafka.
    pub fn kafka_settings(&self) -> Vec<String> {
        match self {
            Self::Kafka { heap_mib, settings } => {
                [&[format!("-Xmx{heap_mib}m")], &settings[..]].concat()
            }
            Self::Spliceway { .. } | Self::Floor => Vec::new(),
        }
    }
}

pub struct Broker {
    /// Before the directory, so that it ends before that is removed.
    process: Option<Process>,
    dir: TempDir,
    pub setup: Setup,
    port: u16,
    controller_port: u16,
    topics_made: Cell<usize>,
    /// The most that a run of the current load has written, which says how much memory to warm.
    pub appetite: Cell<usize>,
}

impl Broker {
    /// An empty directory and free ports. Nothing runs yet.
    pub fn new(rig: &Rig, setup: Setup) -> Result<Self> {
        let bind = || TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
        let (client, controller) = (bind()?, bind()?);
        let broker = Self {
            process: None,
            dir: rig.new_dir()?,
            setup,
            port: client.local_addr()?.port(),
            controller_port: controller.local_addr()?.port(),
            topics_made: Cell::new(0),
            appetite: Cell::new(0),
        };
        fs::create_dir(broker.data_dir())?;
        Ok(broker)
    }

    /// A broker that is up, and paused until [`Self::awake`].
    pub fn standing_by(rig: &Rig, setup: Setup, placement: Placement) -> Result<Self> {
        let mut broker = Self::new(rig, setup)?;
        broker.start(rig, placement)?;
        broker.session()?;
        broker.process()?.signal(Signal::STOP)?;
        Ok(broker)
    }

    pub fn side(&self) -> Side {
        self.setup.side()
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    pub fn data_dir(&self) -> PathBuf {
        self.dir.path().join("data")
    }

    pub fn process(&self) -> Result<&Process> {
        self.process.as_ref().with_context(|| format!("{} is not running", self.side()))
    }

    pub fn session(&self) -> Result<Session> {
        Session::open(&self.address())
    }

    /// Returns once it accepts connections.
    pub fn start(&mut self, rig: &Rig, placement: Placement) -> Result<()> {
        rig.generator_cores(placement).pin(None)?;
        let log = self.dir.path().join("output");
        let process = Process::spawn(&mut self.command(rig, placement)?, &log)?;
        wait_for(&format!("{} to start", self.side()), PATIENCE, || {
            if process.ended()?.is_some() {
                bail!("{} did not start:\n{}", self.side(), process.last_output());
            }
            Ok(TcpStream::connect(self.address()).ok())
        })?;
        self.process = Some(process);
        Ok(())
    }

    pub fn kill(&mut self) {
        self.process = None;
    }

    fn command(&self, rig: &Rig, placement: Placement) -> Result<Command> {
        let cores = rig.broker_cores(placement);
        let port = self.port.to_string();
        let mut command;
        match &self.setup {
            Setup::Spliceway { settings } => {
                command = tethered(rig.spliceway()?, cores)?;
                command.args(["serve", "--listen", &self.address(), "--cores", &cores.list()]);
                command.arg("--data-dir").arg(self.data_dir());
                command.args(settings.iter().flat_map(|setting| ["--set", setting]));
            }
            Setup::Kafka { heap_mib, settings } => {
                command = tethered(rig.kafka_script()?, cores)?;
                command.args(["run", "--port", &port, "--heap", &format!("{heap_mib}m")]);
                command.args(["--controller-port", &self.controller_port.to_string()]);
                command.arg("--dir").arg(self.dir.path());
                command.args(settings.iter().flat_map(|setting| ["--set", setting]));
                let own = std::env::var("KAFKA_OPTS").unwrap_or_default();
                command.env("KAFKA_OPTS", format!("-XX:+ExitOnOutOfMemoryError {own}"));
            }
            Setup::Floor => {
                command = tethered(std::env::current_exe()?, cores)?;
                command.args(["floor", "--port", &port, "--dir"]).arg(self.data_dir());
            }
        }
        Ok(command)
    }

    /// Lets a paused broker run for the length of `work`.
    pub fn awake<T>(
        &self,
        rig: &Rig,
        placement: Placement,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let process = self.process()?;
        rig.generator_cores(placement).pin(None)?;
        // A JVM keeps its compiled code when it is moved. The others are started where they run.
        if self.side() == Side::Kafka {
            let cores = rig.broker_cores(placement);
            process.threads()?.iter().try_for_each(|thread| cores.pin(Some(thread.id)))?;
        }
        process.signal(Signal::CONT)?;
        let outcome = work().with_context(|| self.side());
        ensure!(process.ended()?.is_none(), "{} ended:\n{}", self.side(), process.last_output());
        process.signal(Signal::STOP)?;
        outcome
    }

    /// The threads of a JVM's just-in-time compilers.
    pub fn compilers(&self) -> Result<Vec<Thread>> {
        let mut threads = self.process()?.threads()?;
        threads.retain(|thread| thread.name.contains("CompilerThre"));
        Ok(threads)
    }

    pub fn new_topic(&self, partitions: usize, configs: &[(&str, &str)]) -> Result<Topic> {
        let name = format!("bench{}", self.topics_made.replace(self.topics_made.get() + 1));
        let mut session = self.session()?;
        ensure!(session.create_topic(&name, partitions, configs)?, "{name} exists already");
        session.topic(&name)
    }

    /// Waits until the broker has finished what it does in the background, or `patience` is over.
    pub fn settle(&self, patience: Duration) -> Result<()> {
        const WINDOW: Duration = Duration::from_millis(30);
        let (process, start) = (self.process()?, Instant::now());
        loop {
            let before = process.cpu_time()?;
            std::thread::sleep(WINDOW);
            if process.cpu_time()? - before < WINDOW / 5 || start.elapsed() > patience {
                return Ok(());
            }
            crate::interrupt::check()?;
        }
    }
}
