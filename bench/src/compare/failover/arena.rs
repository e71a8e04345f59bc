//! A three-node cluster to which faults are done, and then undone.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use rustix::process::Signal;
use spliceway_protocol::messages::DescribeQuorumRequest;
use tempfile::TempDir;

use super::scenario::{Fault, NODES, others};
use super::writers::Program;
use crate::cluster::{Layout, PATIENCE, Session, Topic, sole};
use crate::compare::host::Cores;
use crate::compare::node::{self, Node, Seat};
use crate::compare::programs::Programs;
use crate::compare::sample::Side;
use crate::compare::setup::Setup;
use crate::interrupt::wait_for;
use crate::network::{CLIENTS, Network, address_of};

/// What outlives a cluster.
pub struct Stage {
    pub programs: Programs,
    pub client: Program,
    network: Network,
    logs: PathBuf,
    scratch: TempDir,
}

impl Stage {
    /// Leaves this process without a way to the machine's own network.
    pub fn new(programs: Programs, logs: Option<&Path>) -> Result<Self> {
        let scratch = programs.scratch()?;
        let client = Program::compile(&programs.kafka_class_path()?, scratch.path())?;
        let logs = logs.unwrap_or(scratch.path()).into();
        Ok(Self { programs, client, network: Network::new(NODES.len() as i32)?, logs, scratch })
    }
}

pub struct Arena<'a> {
    pub stage: &'a Stage,
    side: Side,
    nodes: Vec<Node>,
    topics_made: usize,
}

impl<'a> Arena<'a> {
    pub fn start(stage: &'a Stage, setup: &Setup) -> Result<Self> {
        let seats = NODES.map(|id| {
            let host = address_of(id);
            Seat { id, client: (host, 9092).into(), quorum: (host, 9093).into() }
        });
        let nodes = Node::for_seats(stage.scratch.path(), setup, &seats)?;
        let mut arena = Self { stage, side: setup.side(), nodes, topics_made: 0 };
        stage.network.mend()?;
        NODES.into_iter().try_for_each(|id| arena.launch(id))?;
        node::await_start(&arena.nodes)?;
        Ok(arena)
    }

    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    fn node(&mut self, id: i32) -> &mut Node {
        &mut self.nodes[id as usize - 1]
    }

    pub fn session(&self, id: i32) -> Result<Session> {
        self.nodes[id as usize - 1].session()
    }

    pub fn addresses(&self) -> Vec<String> {
        self.nodes.iter().map(Node::address).collect()
    }

    pub fn log(&self, of: &str) -> PathBuf {
        self.stage.logs.join(format!("{}-{of}.log", self.side).to_lowercase())
    }

    fn launch(&mut self, id: i32) -> Result<()> {
        let Stage { network, programs, .. } = self.stage;
        self.node(id).log = self.log(&id.to_string());
        network.on(id, || self.node(id).launch(programs, &Cores::allowed()?))
    }

    pub fn quorum_leader(&self) -> Result<i32> {
        wait_for("the quorum to have a leader", PATIENCE, || {
            let response = self.session(NODES[0])?.call(&DescribeQuorumRequest::of_metadata())?;
            let quorum = sole(response.topics).and_then(|topic| sole(topic.partitions)).ok();
            let quorum = quorum.filter(|it| !it.error_code.is_error());
            Ok(quorum.map(|it| it.leader_id).filter(|id| NODES.contains(id)))
        })
    }

    pub fn new_topic(&mut self, layout: Layout, configs: &[(&str, &str)]) -> Result<Topic> {
        self.topics_made += 1;
        let name = format!("failover{}", self.topics_made);
        let configs = [configs, &[("min.insync.replicas", "2")]].concat();
        let mut session = self.session(NODES[0])?;
        ensure!(session.create_topic(&name, layout, &configs)?, "{name} exists already");
        session.topic(&name)
    }

    /// Returns once the fault is complete, which for SIGTERM is when the process has ended.
    pub fn inflict(&mut self, fault: Fault, victim: i32) -> Result<()> {
        let (network, peers) = (&self.stage.network, others(victim));
        match fault {
            Fault::Kill => self.node(victim).kill(),
            Fault::Silence => network.cut(victim, &[&peers[..], &[CLIENTS]].concat())?,
            Fault::Isolate => network.cut(victim, &peers)?,
            Fault::Stop => {
                let process = self.node(victim).process()?;
                process.signal(Signal::TERM)?;
                wait_for("the node to stop", PATIENCE, || process.ended())?;
            }
        }
        Ok(())
    }

    pub fn repair(&mut self, fault: Fault, victim: i32) -> Result<()> {
        match fault {
            Fault::Kill | Fault::Stop => self.launch(victim),
            Fault::Silence | Fault::Isolate => self.stage.network.mend(),
        }
    }

    /// Waits until every node sees all nodes live, and in sync for the topic.
    pub fn await_whole(&self, topic: &Topic) -> Result<()> {
        node::await_start(&self.nodes)?;
        wait_for("every replica to be in sync", PATIENCE, || {
            let in_sync = |node: &Node| node.session()?.is_in_sync(&topic.name, NODES.len());
            let views = self.nodes.iter().map(in_sync).collect::<Result<Vec<_>>>()?;
            Ok((!views.contains(&false)).then_some(()))
        })
    }
}
