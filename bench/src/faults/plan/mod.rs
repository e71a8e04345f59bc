//! Chooses the faults of each round from a seed. It does no I/O, and never looks at the cluster.
//!
//! A round starts with every replica known to be whole, and one node, the *fragile* one, is all
//! that may lose anything in it. That leaves a majority of the voters' disks. It also leaves a copy
//! of each committed record, because it took [`MIN_ISR`] replicas to commit, however far the ISR
//! had shrunk. A move keeps that so: it drops replicas only once that many of its target are in
//! sync. Cancelling or replacing a move does not wait for that, so a partition moves at most once
//! in a round.

#[cfg(test)]
mod tests;

use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;

use super::clock;
use super::fault::{Action, Fault, Kind, PartitionName};
use super::node::CLUSTER_PORT;
use crate::network::{CLIENTS, Flow};

/// What every partition starts with.
pub const REPLICAS: usize = 3;

pub const MIN_ISR: usize = 2;

/// The mean time from the start of one fault to that of the next.
const PACE: Duration = Duration::from_secs(2);

/// From well within a broker's session to well beyond it.
const DURATION_MS: Range<u64> = 100..7000;

const RESTART_MS: Range<u64> = 1000..2500;

/// Brokers refuse records from more than an hour ahead of their clock.
const MAX_JUMP_SECONDS: i32 = 1800;

/// Tries at finding a fault a time and a place that the others have left free.
const ATTEMPTS: usize = 200;

/// How often a kind comes, compared with the others.
fn weight(kind: Kind) -> usize {
    match kind {
        Kind::Kill | Kind::Reassignment => 3,
        Kind::Pause | Kind::Partition | Kind::OneWayPartition => 2,
        Kind::PowerLoss | Kind::FlippedBits => 2,
        Kind::WipedDisk | Kind::FullDisk | Kind::ClockJump | Kind::RollingRestart => 1,
    }
}

pub struct Round {
    pub fragile: i32,
    pub faults: Vec<Fault>,
}

/// An action, and the fault that starts with it, if one does.
pub struct Step<'a> {
    pub at: Duration,
    pub action: &'a Action,
    pub starts: Option<&'a Fault>,
}

impl Round {
    pub fn steps(&self) -> Vec<Step<'_>> {
        let mut steps = Vec::new();
        for fault in &self.faults {
            for (index, (at, action)) in fault.steps.iter().enumerate() {
                steps.push(Step { at: *at, action, starts: (index == 0).then_some(fault) });
            }
        }
        steps.sort_by_key(|step| step.at);
        steps
    }
}

/// What only one fault at a time can have.
#[derive(PartialEq)]
enum Resource<'a> {
    Process(i32),
    Disk(i32),
    Clock(i32),
    Partition(&'a PartitionName),
}

/// The resources that a fault needs, each from one time to another.
fn claims(fault: &Fault) -> Vec<(Resource<'_>, Duration, Duration)> {
    let (start, end) = (fault.steps[0].0, fault.steps[0].0 + fault.duration());
    let mut claims = Vec::new();
    for (at, action) in &fault.steps {
        match *action {
            Action::Start(node) | Action::Resume(node) => {
                claims.push((Resource::Process(node), start, end));
            }
            Action::Restart(node) => claims.push((Resource::Process(node), *at, *at)),
            Action::Free(node) | Action::Flip { node, .. } => {
                claims.push((Resource::Disk(node), start, end));
            }
            // Until the node has rejoined, it has no bits to flip and no reserves for a full disk.
            Action::Wipe(node) => claims.push((Resource::Disk(node), start, Duration::MAX)),
            Action::SetClock { node, .. } => claims.push((Resource::Clock(node), start, end)),
            Action::Move { ref partition, .. } => {
                claims.push((Resource::Partition(partition), Duration::ZERO, Duration::MAX));
            }
            Action::Kill(_) | Action::Pause(_) | Action::CutPower(_) | Action::Fill(_) => {}
            Action::Block(_) | Action::Unblock(_) => {}
        }
    }
    claims
}

fn conflict(one: &Fault, other: &Fault) -> bool {
    let theirs = claims(other);
    claims(one).iter().any(|(resource, from, to)| {
        theirs.iter().any(|(same, start, end)| resource == same && from <= end && start <= to)
    })
}

pub struct Planner {
    rng: Rng,
    nodes: Vec<i32>,
    partitions: Vec<PartitionName>,
    kinds: Vec<Kind>,
    /// The kinds to come. The first deck has each once, so that a short run meets them all.
    deck: Vec<Kind>,
}

impl Planner {
    pub fn new(seed: u64, nodes: i32, partitions: Vec<PartitionName>, kinds: Vec<Kind>) -> Self {
        let (rng, deck) = (Rng::with_seed(seed), kinds.clone());
        Self { rng, nodes: (1..=nodes).collect(), partitions, kinds, deck }
    }

    /// Every fault is undone within `length`, but for what only the cluster can repair.
    pub fn round(&mut self, length: Duration) -> Round {
        let mut round = Round { fragile: self.any_node(), faults: Vec::new() };
        for _ in 0..length.div_duration_f64(PACE) as usize {
            let kind = self.deal();
            let mut candidates = (0..ATTEMPTS).map(|_| self.invent(kind, round.fragile, length));
            let found = candidates.find(|fault| {
                fault.steps.iter().all(|(at, _)| *at <= length)
                    && !round.faults.iter().any(|other| conflict(fault, other))
            });
            round.faults.extend(found);
        }
        round
    }

    fn deal(&mut self) -> Kind {
        if self.deck.is_empty() {
            self.deck.extend(self.kinds.iter().flat_map(|&kind| vec![kind; weight(kind)]));
            self.rng.shuffle(&mut self.deck);
        }
        self.deck.remove(0)
    }

    fn invent(&mut self, kind: Kind, fragile: i32, length: Duration) -> Fault {
        let start = length.mul_f64(self.rng.f64());
        let least = if kind == Kind::ClockJump { clock::DELAY } else { Duration::ZERO };
        let end = start + least + Duration::from_millis(self.rng.u64(DURATION_MS));
        let span = |begin: Vec<Action>, finish: Vec<Action>| {
            let begin = begin.into_iter().map(|action| (start, action));
            begin.chain(finish.into_iter().map(|action| (end, action))).collect()
        };
        let on = |node: i32, begin: fn(i32) -> Action, finish: fn(i32) -> Action| {
            (format!("node {node}"), span(vec![begin(node)], vec![finish(node)]))
        };
        let cut = |(target, flows): (String, Vec<Flow>)| {
            (target, span(vec![Action::Block(flows.clone())], vec![Action::Unblock(flows)]))
        };
        let node = self.any_node();
        let (target, steps) = match kind {
            Kind::Kill => on(node, Action::Kill, Action::Start),
            Kind::Pause => on(node, Action::Pause, Action::Resume),
            Kind::Partition => cut(self.partition()),
            Kind::OneWayPartition => cut(self.one_way_partition()),
            Kind::PowerLoss => {
                // A host without power does not even refuse connections.
                let others = self.nodes.iter().copied().filter(|&it| it != fragile);
                let flows = both_ways(&[fragile], &others.chain([CLIENTS]).collect::<Vec<_>>());
                let (block, unblock) = (Action::Block(flows.clone()), Action::Unblock(flows));
                let begin = vec![Action::Pause(fragile), block, Action::CutPower(fragile)];
                (format!("node {fragile}"), span(begin, vec![unblock, Action::Start(fragile)]))
            }
            Kind::WipedDisk => on(fragile, Action::Wipe, Action::Start),
            Kind::FullDisk => on(node, Action::Fill, Action::Free),
            Kind::FlippedBits => {
                let flip = Action::Flip { node: fragile, seed: self.rng.u64(..) };
                (format!("node {fragile}"), span(vec![flip], Vec::new()))
            }
            Kind::ClockJump => {
                let size = f64::from(MAX_JUMP_SECONDS).powf(self.rng.f64()) as i32;
                let jump = if self.rng.bool() { size } else { -size };
                let set = |ahead_seconds| vec![Action::SetClock { node, ahead_seconds }];
                (format!("node {node} by {jump:+} s"), span(set(jump), set(0)))
            }
            Kind::RollingRestart => {
                let (order, gap) = (self.shuffled_nodes(), self.rng.u64(RESTART_MS));
                let turns = (0..).map(|turn| start + Duration::from_millis(gap * turn));
                let steps = turns.zip(order.iter().copied().map(Action::Restart)).collect();
                (format!("nodes {order:?}"), steps)
            }
            Kind::Reassignment => {
                let partition = self.partitions[self.rng.usize(..self.partitions.len())].clone();
                let mut to = self.shuffled_nodes();
                // The cluster would give a coordinator's topic its missing replicas back.
                let fewest = if partition.topic.starts_with("__") { REPLICAS } else { MIN_ISR };
                to.truncate(fewest.max(REPLICAS + 1 - [0, 1, 1, 2][self.rng.usize(..4)]));
                let target = format!("{partition} to {to:?}");
                (target, span(vec![Action::Move { partition, to }], Vec::new()))
            }
        };
        Fault { kind, target, steps }
    }

    fn any_node(&mut self) -> i32 {
        self.nodes[self.rng.usize(..self.nodes.len())]
    }

    fn shuffled_nodes(&mut self) -> Vec<i32> {
        let mut nodes = self.nodes.clone();
        self.rng.shuffle(&mut nodes);
        nodes
    }

    /// A minority, and the other nodes. Sometimes one of those is left out, and reaches both sides.
    fn sides(&mut self) -> (Vec<i32>, Vec<i32>) {
        let mut few = self.shuffled_nodes();
        let mut many = few.split_off(self.rng.usize(1..=few.len() / 2));
        if self.rng.u8(..3) == 0 {
            many.pop();
        }
        (few, many)
    }

    fn partition(&mut self) -> (String, Vec<Flow>) {
        let (few, mut many) = self.sides();
        let mut target = format!("{few:?} from {many:?}");
        if self.rng.u8(..3) == 0 {
            target += " and the clients";
            many.push(CLIENTS);
        }
        (target, both_ways(&few, &many))
    }

    /// TCP soon stalls both ways when packets are lost one way. So half of these stop only the
    /// connections that one side opens, and leave those of the other working.
    fn one_way_partition(&mut self) -> (String, Vec<Flow>) {
        let (few, many) = self.sides();
        let (from, to) = if self.rng.bool() { (few, many) } else { (many, few) };
        let port = self.rng.bool().then_some(CLUSTER_PORT);
        let what = if port.is_some() { "connections" } else { "packets" };
        (format!("{what} from {from:?} to {to:?}"), one_way(&from, &to, port))
    }
}

fn one_way(from: &[i32], to: &[i32], port: Option<u16>) -> Vec<Flow> {
    from.iter().flat_map(|&from| to.iter().map(move |&to| Flow { from, to, port })).collect()
}

fn both_ways(some: &[i32], others: &[i32]) -> Vec<Flow> {
    [one_way(some, others, None), one_way(others, some, None)].concat()
}
