//! One run: brokers, the metadata log, the controller, and the checks after every event.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use spliceway_protocol::{BrokerId, Offset, Uuid};

use super::Violation;
use super::history::History;
use super::log::Log;
use super::network::{Event, Network, QUORUM};
use super::node::{Disk, Process};
use crate::{
    Configs, Controller, Image, Moment, PartitionId, PartitionState, Policy, Record, Timing,
};

pub const PARTITION: PartitionId = PartitionId { topic: Uuid([1; 16]), index: 0 };

pub const TIMING: Timing = Timing {
    heartbeat: Duration::from_millis(200),
    session: Duration::from_millis(1200),
    max_lag: Duration::from_secs(3),
};

const REBALANCE_INTERVAL: Duration = Duration::from_secs(3);
const FAULTS_END: Moment = Moment(Duration::from_secs(30));
const HEALED_BY: Moment = Moment(Duration::from_secs(60));

pub struct Node {
    pub disk: Disk,
    pub process: Option<Process>,
    /// Its port refuses connections, as after a kill. A host without power says nothing.
    pub refuses: bool,
}

pub struct World {
    pub network: Network,
    pub nodes: BTreeMap<BrokerId, Node>,
    /// By version.
    images: Vec<Rc<Image>>,
    /// `None` while the quorum has no leader.
    pub controller: Option<Controller>,
    pub history: History,
    produced: u32,
    /// What had been produced when the faults ended.
    produced_before_healing: Option<u32>,
    prints: bool,
}

impl World {
    pub fn new(seed: u64, prints: bool) -> Self {
        let mut rng = Rng::with_seed(seed);
        let replicas = [1, 2, 3, 3, 3, 3, 4][rng.usize(..7)];
        let min_isr = [None, None, Some(1), Some(replicas as u32)][rng.usize(..4)];
        let mut world = Self {
            network: Network::new(rng),
            nodes: BTreeMap::new(),
            images: vec![Rc::default()],
            controller: None,
            history: History::default(),
            produced: 0,
            produced_before_healing: None,
            prints,
        };
        for id in (1..=replicas + 1).map(BrokerId) {
            let disk = world.new_disk();
            world.nodes.insert(id, Node { disk, process: None, refuses: false });
        }
        for id in world.addresses() {
            world.network.soon(0, id, Event::Start);
            world.network.soon(200, id, Event::Tick);
        }
        world.commit(&Record::SetPolicy { policy: Policy { min_isr, unclean_elections: false } });
        world.network.soon(1000, QUORUM, Event::Produce);
        world.network.schedule(Duration::from_secs(2), QUORUM, Event::Fault);
        world
    }

    pub fn addresses(&self) -> Vec<BrokerId> {
        self.nodes.keys().copied().chain([QUORUM]).collect()
    }

    fn new_id(&mut self) -> Uuid {
        Uuid(self.network.rng.u128(..).to_be_bytes())
    }

    pub fn new_disk(&mut self) -> Disk {
        Disk { directory: self.new_id(), log: Log::default(), clean_stop: None }
    }

    fn image(&self) -> Rc<Image> {
        self.images.last().unwrap().clone()
    }

    pub fn state(&self) -> Option<&PartitionState> {
        self.images.last()?.partition(PARTITION)
    }

    pub fn trace(&self, what: impl FnOnce() -> String) {
        if self.prints {
            println!("{:>10.3?} {}", self.network.now.0, what());
        }
    }

    pub fn run(mut self) -> Result<(), Violation> {
        while self.network.now < HEALED_BY {
            let (to, event) = self.network.next();
            self.trace(|| format!("{to} <- {event:?}"));
            if let Event::Tick = event {
                self.network.schedule(TIMING.heartbeat, to, Event::Tick);
                if to == QUORUM && self.has_healed() {
                    return self.compare_logs();
                }
            }
            if to == QUORUM { self.at_quorum(event) } else { self.at_node(to, event)? }
        }
        Err(format!("the cluster does not heal: {:?}", self.state()))
    }

    fn at_quorum(&mut self, event: Event) {
        let (now, image) = (self.network.now, self.image());
        match (event, &mut self.controller) {
            (Event::Start, None) => {
                self.controller = Some(Controller::new(now, TIMING, Some(REBALANCE_INTERVAL)));
            }
            (Event::Produce, _) => self.produce(),
            (Event::Fault, _) if now < FAULTS_END => {
                self.inject_fault();
                self.network.soon(1500, QUORUM, Event::Fault);
            }
            (Event::Fault, _) => {
                self.heal();
                self.produced_before_healing = Some(self.produced);
            }
            (Event::Propose(record), Some(_)) => self.commit(&record),
            (Event::Heartbeat(heartbeat), Some(it)) => it.on_heartbeat(now, &image, heartbeat),
            (Event::Tick, Some(controller)) => {
                for broker in controller.suspects(now, &image) {
                    let node = &self.nodes[&broker.id()];
                    let other = |it: &Process| it.id != broker.registration.process;
                    if node.process.as_ref().map_or(node.refuses, other) {
                        controller.on_gone(now, &image, broker.incarnation());
                    }
                }
                for record in controller.poll(now, &image) {
                    self.network.send(QUORUM, QUORUM, Event::Propose(record));
                }
                self.publish();
            }
            _ => {}
        }
    }

    fn produce(&mut self) {
        if self.state().is_none() {
            let assignments = vec![self.nodes.keys().copied().take(self.nodes.len() - 1).collect()];
            let (id, name, configs) = (PARTITION.topic, "t".into(), Configs::new());
            self.commit(&Record::CreateTopic { id, name, assignments, configs });
        }
        // It ends once one has been committed after the faults, so that the logs come to rest.
        if self.produced_before_healing.is_none_or(|before| self.history.latest_value <= before) {
            for process in self.nodes.values_mut().filter_map(|node| node.process.as_mut()) {
                self.produced += 1;
                process.produce(self.produced, &mut self.network);
            }
            self.network.soon(200, QUORUM, Event::Produce);
        }
    }

    pub fn commit(&mut self, record: &Record) {
        let mut image = Image::clone(&self.image());
        if image.apply(record).is_err() {
            return;
        }
        image.version += 1;
        let before = self.state().map(|state| state.replicas.clone()).unwrap_or_default();
        self.images.push(Rc::new(image));
        self.trace(|| format!("COMMIT {record:?} => {:?}", self.state()));
        for dropped in before.into_iter().filter(|id| !self.is_replica(*id)).collect::<Vec<_>>() {
            self.history.lose(dropped, Offset(0));
        }
        self.publish();
    }

    fn is_replica(&self, id: BrokerId) -> bool {
        self.state().is_some_and(|state| state.replicas.contains(&id))
    }

    fn publish(&mut self) {
        let version = self.image().version();
        for &id in self.nodes.keys() {
            self.network.send(QUORUM, id, Event::Metadata(version));
        }
    }

    fn at_node(&mut self, id: BrokerId, event: Event) -> Result<(), Violation> {
        if let (Event::Start, None) = (&event, &self.nodes[&id].process) {
            let (process, image, now) = (self.new_id(), self.image(), self.network.now);
            let node = self.nodes.get_mut(&id).unwrap();
            node.process = Some(Process::new(process, id, image, &mut node.disk, now));
        }
        let (network, node) = (&mut self.network, self.nodes.get_mut(&id).unwrap());
        let Node { disk, process: Some(process), .. } = node else { return Ok(()) };
        let before = process.high_watermark().unwrap_or_default();
        match event {
            Event::Tick => process.on_tick(disk, network),
            Event::Metadata(version) => {
                process.on_image(self.images[version as usize].clone(), disk, network.now);
            }
            Event::Written(by) if by == process.id => process.on_written(&mut disk.log, network),
            Event::Fetch(fetch) => process.on_fetch(fetch, &disk.log, network),
            Event::Answer(fetch, answer) => process.on_answer(fetch, answer, &disk.log, network),
            _ => {}
        }
        if process.react(&mut disk.log, network) {
            let epoch = process.replica.as_ref().unwrap().state().leader_epoch;
            self.history.check_leader(id, epoch, &disk.log)?;
        }
        let after = process.high_watermark().unwrap_or_default();
        (before.0..after.0).try_for_each(|offset| self.on_committed(id, Offset(offset)))
    }

    fn on_committed(&mut self, id: BrokerId, offset: Offset) -> Result<(), Violation> {
        let Node { disk, process, .. } = &self.nodes[&id];
        self.history.check_agreement(id, offset, &disk.log)?;
        let leader =
            process.as_ref().and_then(|it| it.replica.as_ref()).filter(|it| it.is_leader());
        if let (Some(leader), Some(entry)) = (leader, disk.log.get(offset)) {
            let holds = |id: &BrokerId| {
                self.is_replica(*id) && self.nodes[id].disk.log.get(offset) == Some(entry)
            };
            let holders = leader.state().isr.iter().copied().filter(holds).collect();
            self.history.commit(offset, entry, leader.state().leader_epoch, holders);
        }
        Ok(())
    }

    fn has_healed(&self) -> bool {
        let (Some(state), Some(before)) = (self.state(), self.produced_before_healing) else {
            return false;
        };
        let end = self.nodes[&state.replicas[0]].disk.log.end();
        let is_done = |node: &Node| {
            node.disk.log.end() == end
                && node.process.as_ref().and_then(Process::high_watermark) == Some(end)
        };
        self.history.latest_value > before
            && (state.leader, state.isr.len()) == (Some(state.replicas[0]), state.replicas.len())
            && state.reassignment.is_none()
            && state.replicas.iter().all(|id| is_done(&self.nodes[id]))
    }

    fn compare_logs(&self) -> Result<(), Violation> {
        let state = self.state().unwrap();
        let logs: Vec<_> = state.replicas.iter().map(|id| &self.nodes[id].disk.log).collect();
        let start = logs.iter().map(|log| log.view().start).max().unwrap();
        self.history.check_leader(state.replicas[0], state.leader_epoch, logs[0])?;
        let agree = logs.iter().all(|log| log.read(start) == logs[0].read(start));
        agree.then_some(()).ok_or("the replicas differ in a committed record".into())
    }
}
