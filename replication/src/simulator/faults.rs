//! What happens to a cluster, by accident or by an operator's hand.

use std::time::Duration;

use spliceway_protocol::{BrokerId, Offset};

use super::network::{Event, QUORUM};
use super::world::{PARTITION, World};
use crate::{BrokerState, Record};

#[derive(Debug, Clone, Copy)]
enum Stop {
    Terminate,
    Kill,
    LosePower,
    LoseDisk,
}

impl World {
    pub fn inject_fault(&mut self) {
        let rng = &mut self.network.rng;
        let any = BrokerId(rng.i32(1..=self.nodes.len() as i32));
        let (prefers_leader, kind) = (rng.bool(), rng.u8(..112));
        let id =
            self.state().and_then(|state| state.leader).filter(|_| prefers_leader).unwrap_or(any);
        match kind {
            0..6 => self.stop(id, Stop::Terminate),
            6..14 => self.stop(id, Stop::Kill),
            14..26 => self.stop(id, Stop::LosePower),
            26..29 => self.stop(id, Stop::LoseDisk),
            29..35 => self.for_each_node(|world, id| world.stop(id, Stop::LosePower)),
            35..42 => self.cut(id, |_| true),
            42..48 => self.cut(id, |other| other != QUORUM),
            48..54 => self.cut(id, |other| other == any),
            54..64 => _ = self.network.cut.insert((QUORUM, id)),
            64..85 => self.network.cut.clear(),
            85..89 => {
                self.controller = None;
                self.network.soon(3000, QUORUM, Event::Start);
            }
            89..95 => self.reassign(),
            95..99 => self.delete_records(id),
            100..107 => self.fill_disk(id),
            107.. => self.damage(id),
            99 => self
                .nodes
                .get_mut(&id)
                .unwrap()
                .process
                .iter_mut()
                .for_each(|it| it.is_offline = true),
        }
    }

    pub fn heal(&mut self) {
        self.network.cut.clear();
        self.network.one_in = u32::MAX;
        self.for_each_node(|world, id| {
            if world.nodes[&id].process.as_ref().is_some_and(|process| process.is_offline) {
                world.stop(id, Stop::Kill);
            }
        });
    }

    fn for_each_node(&mut self, act: impl Fn(&mut Self, BrokerId)) {
        (1..=self.nodes.len() as i32).for_each(|id| act(self, BrokerId(id)));
    }

    fn cut(&mut self, id: BrokerId, from: impl Fn(BrokerId) -> bool) {
        for other in self.addresses().into_iter().filter(|other| from(*other)) {
            self.network.cut.extend([(id, other), (other, id)]);
        }
        self.trace(|| format!("FAULT: cut {:?}", self.network.cut));
    }

    fn stop(&mut self, id: BrokerId, how: Stop) {
        let new_disk = self.new_disk();
        let node = self.nodes.get_mut(&id).unwrap();
        let process = node.process.take();
        node.refuses = matches!(how, Stop::Terminate | Stop::Kill);
        match (how, process) {
            (Stop::Terminate, Some(process)) if !process.is_offline => {
                node.disk.log.sync(process.high_watermark().unwrap_or_default());
                if let Some(broker) = process.me {
                    node.disk.clean_stop = Some(broker.epoch);
                    let record = Record::SetBrokerState { broker, state: BrokerState::Stopped };
                    self.network.send(id, QUORUM, Event::Propose(record));
                }
            }
            (Stop::Terminate | Stop::Kill, _) => {}
            (Stop::LosePower, _) => node.disk.log.lose_power(&mut self.network.rng),
            (Stop::LoseDisk, _) => node.disk = new_disk,
        }
        let end = node.disk.log.end();
        self.history.lose(id, end);
        self.trace(|| format!("FAULT: {how:?} {id}, leaving {end}"));
        let most_ms = if self.network.rng.bool() { 300 } else { 4000 };
        self.network.soon(most_ms, id, Event::Start);
    }

    fn fill_disk(&mut self, id: BrokerId) {
        let until = self.network.now + Duration::from_millis(self.network.rng.u64(..5000));
        self.nodes.get_mut(&id).unwrap().process.iter_mut().for_each(|it| it.full_until = until);
        self.trace(|| format!("FAULT: the disk of {id} is full until {until:?}"));
    }

    /// A repair changes no record, so all that matters here is what the replica decides.
    fn damage(&mut self, id: BrokerId) {
        let node = self.nodes.get_mut(&id).unwrap();
        if let Some(replica) = node.process.as_mut().and_then(|process| process.replica.as_mut()) {
            replica.step_down();
            if let Some(record) = replica.abdicate(node.disk.log.end(), |_| true) {
                self.network.send(id, QUORUM, Event::Propose(record));
            }
        }
    }

    fn reassign(&mut self) {
        let rng = &mut self.network.rng;
        let mut target: Vec<_> = self.nodes.keys().copied().collect();
        rng.shuffle(&mut target);
        target.truncate(target.len().saturating_sub(rng.usize(..3)).max(1));
        let target = Some(target).filter(|_| rng.u8(..4) > 0);
        self.commit(&Record::Reassign { partition: PARTITION, target });
    }

    fn delete_records(&mut self, id: BrokerId) {
        let node = self.nodes.get_mut(&id).unwrap();
        let replica = node.process.as_ref().and_then(|process| process.replica.as_ref());
        if let Some(leader) = replica.filter(|replica| replica.is_leader()) {
            let offset = Offset(leader.high_watermark().0 - self.network.rng.i64(0..20));
            node.disk.log.delete_before(offset);
            self.history.delete_before(offset);
        }
    }
}
