//! One of the programs under test: a single node, or a cluster that is measured as a whole.

use std::cell::Cell;
use std::iter::Sum;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;

use super::node::{self, Node, Seat};
use super::process::{Process, Thread};
use super::rig::{Placement, Rig};
use super::sample::Side;
use super::setup::Setup;
use crate::cluster::{Layout, Session, Topic};
use crate::workload::Workload;

pub struct Broker {
    nodes: Vec<Node>,
    pub setup: Setup,
    topics_made: Cell<usize>,
    /// The most that a run of the current load has written, which says how much memory to warm.
    pub appetite: Cell<usize>,
}

impl Broker {
    /// Empty directories and free ports. Nothing runs yet.
    pub fn new(rig: &Rig, setup: Setup, nodes: usize) -> Result<Self> {
        let nodes = Node::for_seats(rig.scratch(), &setup, &Seat::on_loopback(nodes)?)?;
        Ok(Self { nodes, setup, topics_made: Cell::new(0), appetite: Cell::new(0) })
    }

    /// A broker that is up, and paused until [`Self::awake`].
    pub fn standing_by(
        rig: &Rig,
        setup: Setup,
        nodes: usize,
        placement: Placement,
    ) -> Result<Self> {
        Self::new(rig, setup, nodes)?.stand_by(rig, placement)
    }

    /// The same, with the nodes and the listener that `workload` needs.
    pub fn ready_for(
        rig: &Rig,
        setup: Setup,
        workload: Workload,
        placement: Placement,
    ) -> Result<Self> {
        let mut broker = Self::new(rig, setup, workload.replicas())?;
        if workload == Workload::Tls {
            broker.nodes[0].use_tls()?;
        }
        broker.stand_by(rig, placement)
    }

    fn stand_by(mut self, rig: &Rig, placement: Placement) -> Result<Self> {
        self.start(rig, placement)?;
        self.session()?;
        self.pause()?;
        Ok(self)
    }

    pub fn side(&self) -> Side {
        self.setup.side()
    }

    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    pub fn address(&self) -> String {
        self.nodes[0].address()
    }

    /// That of the first node.
    pub fn data_dir(&self) -> PathBuf {
        self.nodes[0].data_dir()
    }

    pub fn session(&self) -> Result<Session> {
        self.nodes[0].session()
    }

    /// Returns once it accepts connections.
    pub fn start(&mut self, rig: &Rig, placement: Placement) -> Result<()> {
        rig.generator_cores(placement).pin(None)?;
        let cores = rig.broker_cores(placement);
        self.nodes.iter_mut().try_for_each(|node| node.launch(&rig.options.programs, cores))?;
        node::await_start(&self.nodes)
    }

    pub fn kill(&mut self) {
        self.nodes.iter_mut().for_each(Node::kill);
    }

    /// Lets a paused broker run for the length of `work`.
    pub fn awake<T>(
        &self,
        rig: &Rig,
        placement: Placement,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        rig.generator_cores(placement).pin(None)?;
        // A JVM keeps its compiled code when it is moved. The others are started where they run.
        if self.side() == Side::Kafka {
            let cores = rig.broker_cores(placement);
            self.threads()?.iter().try_for_each(|thread| cores.pin(Some(thread.id)))?;
        }
        self.signal(Signal::CONT)?;
        let outcome = work().with_context(|| self.side());
        self.nodes.iter().try_for_each(|node| node.check_running("ended"))?;
        self.pause()?;
        outcome
    }

    /// A Spliceway cluster keeps its default timeouts, and would take a pause for a failure. It
    /// stays up instead, with no partition and nothing to do but send heartbeats.
    fn pause(&self) -> Result<()> {
        let stays_up = self.side() == Side::Spliceway && self.nodes.len() > 1;
        if stays_up { Ok(()) } else { self.signal(Signal::STOP) }
    }

    fn signal(&self, signal: Signal) -> Result<()> {
        self.nodes.iter().try_for_each(|node| node.process()?.signal(signal))
    }

    fn total<T: Sum>(&self, amount: fn(&Process) -> Result<T>) -> Result<T> {
        self.nodes.iter().map(|node| amount(node.process()?)).sum()
    }

    pub fn cpu_time(&self) -> Result<Duration> {
        self.total(Process::cpu_time)
    }

    pub fn resident_bytes(&self) -> Result<u64> {
        self.total(Process::resident_bytes)
    }

    pub fn disk_read_bytes(&self) -> Result<u64> {
        self.total(Process::disk_read_bytes)
    }

    fn threads(&self) -> Result<Vec<Thread>> {
        let mut threads = Vec::new();
        for node in &self.nodes {
            threads.extend(node.process()?.threads()?);
        }
        Ok(threads)
    }

    /// The threads of a JVM's just-in-time compilers.
    pub fn compilers(&self) -> Result<Vec<Thread>> {
        let mut threads = self.threads()?;
        threads.retain(|thread| thread.name.contains("CompilerThre"));
        Ok(threads)
    }

    pub fn compile_time(&self) -> Result<Duration> {
        Ok(self.compilers()?.iter().map(|thread| thread.cpu_time).sum())
    }

    /// With a replica on every node.
    pub fn new_topic(&self, partitions: usize, configs: &[(&str, &str)]) -> Result<Topic> {
        let name = format!("bench{}", self.topics_made.replace(self.topics_made.get() + 1));
        let mut session = self.session()?;
        let layout = Layout::Spread { partitions, replicas: Some(self.nodes.len()) };
        ensure!(session.create_topic(&name, layout, configs)?, "{name} exists already");
        session.topic(&name)
    }

    /// Waits until the broker has finished what it does in the background, or `patience` is over.
    pub fn settle(&self, patience: Duration) -> Result<()> {
        const WINDOW: Duration = Duration::from_millis(30);
        let start = Instant::now();
        loop {
            let before = self.cpu_time()?;
            std::thread::sleep(WINDOW);
            if self.cpu_time()? - before < WINDOW / 5 || start.elapsed() > patience {
                return Ok(());
            }
            crate::interrupt::check()?;
        }
    }
}
