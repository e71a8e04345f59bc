//! A running cluster, and what can be done to it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rustix::process::Signal;

use super::fault::Action;
use super::moves::Moves;
use super::node::{Node, Recipe};
use super::{damage, disk};
use crate::network::{Flow, Network};

/// What came of an action.
pub enum Effect {
    Done,
    /// With what the plan could not say in advance.
    DoneAt(String),
    /// There was nothing to do it to.
    Missed,
}

pub struct Testbed {
    recipe: Recipe,
    network: Network,
    nodes: Vec<Node>,
    /// How many faults block each flow.
    blocked: BTreeMap<Flow, usize>,
    pub moves: Moves,
    /// Nodes that have ended without being told to.
    pub crashes: Vec<String>,
}

impl Testbed {
    /// Leaves this process without a way to the machine's own network.
    pub fn start(recipe: Recipe, dir: &Path) -> Result<Self> {
        disk::hide_mounts()?;
        let network = Network::new(recipe.nodes)?;
        let nodes = (1..=recipe.nodes).map(|id| Node::new(id, dir)).collect::<Result<_>>()?;
        let (blocked, moves) = (BTreeMap::new(), Moves::new(recipe.nodes));
        let mut testbed = Self { recipe, network, nodes, blocked, moves, crashes: Vec::new() };
        testbed.start_all()?;
        Ok(testbed)
    }

    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    pub fn data_dir(&self, node: i32) -> PathBuf {
        self.nodes[node as usize - 1].disk.data_dir()
    }

    fn node(&mut self, id: i32) -> &mut Node {
        &mut self.nodes[id as usize - 1]
    }

    pub fn start_all(&mut self) -> Result<()> {
        self.nodes.iter_mut().try_for_each(|node| node.start(&self.recipe, &self.network))
    }

    /// To be called often: it carries restarts on, and notices crashes.
    pub fn tend(&mut self) -> Result<()> {
        for node in &mut self.nodes {
            self.crashes.extend(node.tend(&self.recipe, &self.network)?);
        }
        Ok(())
    }

    pub fn apply(&mut self, action: &Action) -> Result<Effect> {
        self.tend()?;
        match *action {
            Action::Kill(id) => self.node(id).kill(),
            Action::Start(id) => self.nodes[id as usize - 1].start(&self.recipe, &self.network)?,
            Action::Restart(id) => self.node(id).restart()?,
            Action::Pause(id) => self.node(id).signal(Signal::STOP)?,
            Action::Resume(id) => self.node(id).signal(Signal::CONT)?,
            Action::Block(ref flows) => flows.iter().try_for_each(|flow| self.block(*flow))?,
            Action::Unblock(ref flows) => flows.iter().try_for_each(|flow| self.unblock(*flow))?,
            Action::CutPower(id) => {
                let node = self.node(id);
                node.disk.cut_power()?;
                node.kill();
                node.disk.restore_power()?;
            }
            Action::Wipe(id) => {
                self.node(id).kill();
                self.node(id).disk.wipe()?;
            }
            Action::Fill(id) => self.node(id).disk.fill()?,
            Action::Free(id) => self.node(id).disk.free()?,
            Action::Flip { node, seed } => {
                let place = damage::flip_bits(&self.data_dir(node), seed)?;
                return Ok(place.map_or(Effect::Missed, Effect::DoneAt));
            }
            Action::SetClock { node, ahead_seconds } => self.node(node).clock.set(ahead_seconds)?,
            Action::Move { ref partition, ref to } => self.moves.request(partition, to),
        }
        Ok(Effect::Done)
    }

    fn block(&mut self, flow: Flow) -> Result<()> {
        let faults = self.blocked.entry(flow).or_default();
        *faults += 1;
        if *faults == 1 { self.network.block(flow) } else { Ok(()) }
    }

    fn unblock(&mut self, flow: Flow) -> Result<()> {
        let faults = self.blocked.entry(flow).or_default();
        *faults -= 1;
        if *faults == 0 { self.network.unblock(flow) } else { Ok(()) }
    }
}
