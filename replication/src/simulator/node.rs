//! A broker: what the real one does around its [`Replica`].

use std::collections::BTreeMap;
use std::rc::Rc;

use spliceway_protocol::{BrokerId, Offset, Uuid};

use super::log::{Entry, Log};
use super::network::{Event, Fetch, Fetched, Network, QUORUM};
use super::world::{PARTITION, TIMING};
use crate::{
    BrokerEpoch, Correction, FollowerFetch, Heartbeat, Image, Incarnation, Mismatch, Moment,
    Record, Registration, Replica,
};

/// What outlasts a process.
pub struct Disk {
    pub directory: Uuid,
    pub log: Log,
    pub clean_stop: Option<BrokerEpoch>,
}

enum Write {
    Produced(Entry),
    Copied(Fetched),
    Corrected(Correction),
}

pub struct Process {
    pub id: Uuid,
    node: BrokerId,
    image: Rc<Image>,
    pub me: Option<Incarnation>,
    pub replica: Option<Replica>,
    pub is_offline: bool,
    /// Until then, its disk is full.
    pub full_until: Moment,
    write: Option<Write>,
    heard: BTreeMap<BrokerId, Moment>,
    /// Long polls, at most one for each follower.
    parked: BTreeMap<BrokerId, Fetch>,
}

impl Process {
    /// Starts with an image that is not older than any that the node has had.
    pub fn new(id: Uuid, node: BrokerId, image: Rc<Image>, disk: &mut Disk, now: Moment) -> Self {
        let (me, replica, write, heard, parked) = Default::default();
        let mut process = Self {
            id,
            node,
            image: image.clone(),
            me,
            replica,
            is_offline: false,
            full_until: Moment::default(),
            write,
            heard,
            parked,
        };
        process.on_image(image, disk, now);
        process
    }

    pub fn on_image(&mut self, image: Rc<Image>, disk: &mut Disk, now: Moment) {
        if image.version() < self.image.version() {
            return;
        }
        let registered = image.broker(self.node).filter(|it| it.registration.process == self.id);
        self.me = registered.map(|broker| broker.incarnation());
        match image.partition(PARTITION).filter(|state| state.replicas.contains(&self.node)) {
            None => (self.replica, self.write, disk.log) = Default::default(),
            Some(_) if self.is_offline => self.replica = None,
            Some(state) => {
                let open = || Replica::new(PARTITION, TIMING, disk.log.committed);
                let replica = self.replica.get_or_insert_with(open);
                self.me.into_iter().for_each(|me| replica.on_state(now, me, state));
            }
        }
        self.image = image;
    }

    /// What follows every event. Returns true if a leadership began.
    pub fn react(&mut self, log: &mut Log, network: &mut Network) -> bool {
        let Some(replica) = &mut self.replica else { return false };
        let settles = replica.is_settling() && self.write.is_none();
        if settles {
            replica.settle(network.now, log.view());
        }
        let leads = settles && replica.is_leader();
        if leads {
            log.begin_epoch(replica.state().leader_epoch);
        }
        if let Some(record) = replica.proposal(network.now, log.view()) {
            network.send(self.node, QUORUM, Event::Propose(record));
        }
        leads
    }

    pub fn on_tick(&mut self, disk: &mut Disk, network: &mut Network) {
        let Some(broker) = self.me else {
            return network.send(self.node, QUORUM, Event::Propose(self.registration(disk)));
        };
        let mut resignations = Vec::new();
        if let Some(replica) = &mut self.replica {
            let heard = |id| self.heard.get(&id).copied().unwrap_or_default();
            replica.set_fit(network.now >= self.full_until);
            replica.on_tick(network.now, disk.log.view(), heard);
            resignations.extend(replica.resignation());
            if network.rng.u8(..if replica.wants_sync(disk.log.view()) { 3 } else { 60 }) == 0 {
                disk.log.sync(replica.high_watermark());
            }
        }
        if self.is_offline {
            let record = Record::ReplicaOffline { partition: PARTITION, broker };
            network.send(self.node, QUORUM, Event::Propose(record));
        }
        let heartbeat = Heartbeat { broker, version: self.image.version(), resignations };
        network.send(self.node, QUORUM, Event::Heartbeat(heartbeat));
        self.answer_parked(&disk.log, network);
        self.fetch(&disk.log, network);
    }

    fn registration(&self, disk: &Disk) -> Record {
        let replaces = self.image.broker(self.node).map(|broker| broker.epoch);
        let (id, process, directory) = (self.node, self.id, disk.directory);
        let registration = Registration { id, process, directory, ..Registration::default() };
        Record::RegisterBroker {
            registration,
            replaces,
            stopped_cleanly: disk.clean_stop == replaces,
        }
    }

    pub fn produce(&mut self, value: u32, network: &mut Network) {
        let leader = self.replica.as_ref().filter(|it| it.is_leader() && !it.is_cut_off());
        if let Some(leader) = leader.filter(|_| self.write.is_none()) {
            let entry = Entry { epoch: leader.state().leader_epoch, value };
            self.begin(Write::Produced(entry), network);
        }
    }

    fn begin(&mut self, write: Write, network: &mut Network) {
        self.write = Some(write);
        let most_ms = if network.rng.u32(..network.one_in) == 0 { 1000 } else { 5 };
        network.soon(most_ms, self.node, Event::Written(self.id));
    }

    pub fn on_written(&mut self, log: &mut Log, network: &mut Network) {
        let (Some(write), Some(replica)) = (self.write.take(), &mut self.replica) else { return };
        match write {
            Write::Produced(_) | Write::Copied(_) if network.now < self.full_until => return,
            Write::Produced(entry) => {
                log.append(entry);
                replica.on_append(network.now, log.end());
                return self.answer_parked(log, network);
            }
            Write::Copied(Fetched { entries, high_watermark, log_start }) => {
                entries.iter().for_each(|entry| log.append(*entry));
                replica.on_copied(high_watermark, log.view());
                log.delete_before(log_start.min(replica.high_watermark()));
                if replica.syncs_copies() {
                    log.sync(replica.high_watermark());
                }
                if entries.is_empty() {
                    return;
                }
            }
            Write::Corrected(correction) => {
                log.correct(correction);
                replica.on_corrected(log.view());
            }
        }
        self.fetch(log, network);
    }

    fn fetch(&self, log: &Log, network: &mut Network) {
        let question = self.replica.as_ref().and_then(|replica| replica.question(log.view()));
        if let (Some(follower), Some(question), None) = (self.me, question, &self.write) {
            let fetch = Fetch { follower, question, log_start: log.view().start };
            network.send(self.node, question.leader, Event::Fetch(fetch));
        }
    }

    pub fn on_fetch(&mut self, fetch: Fetch, log: &Log, network: &mut Network) {
        self.heard.insert(fetch.follower.id, network.now);
        self.serve(fetch, true, log, network);
    }

    fn answer_parked(&mut self, log: &Log, network: &mut Network) {
        for fetch in std::mem::take(&mut self.parked).into_values() {
            self.serve(fetch, false, log, network);
        }
    }

    fn serve(&mut self, fetch: Fetch, may_wait: bool, log: &Log, network: &mut Network) {
        let Fetch { follower, question, log_start } = fetch;
        let leads = |it: &&mut Replica| it.is_leader() && it.state().leader_epoch == question.epoch;
        let Some(leader) = self.replica.as_mut().filter(leads) else { return };
        let offset = question.position.offset;
        let answer = log.view().check(question.position).map(|()| {
            let is_active = self.image.incarnation(follower).is_some_and(|it| it.is_active());
            leader.on_follower_fetch(
                network.now,
                FollowerFetch { follower, is_active, offset, log_start },
            );
            let entries = log.read(offset).iter().take(network.rng.usize(1..30)).copied().collect();
            Fetched {
                entries,
                high_watermark: leader.high_watermark(),
                log_start: log.view().start,
            }
        });
        if may_wait && answer.as_ref().is_ok_and(|fetched| fetched.entries.is_empty()) {
            self.parked.insert(follower.id, fetch);
        } else {
            network.send(self.node, follower.id, Event::Answer(fetch, answer));
        }
    }

    pub fn on_answer(
        &mut self,
        fetch: Fetch,
        answer: Result<Fetched, Mismatch>,
        log: &Log,
        network: &mut Network,
    ) {
        let question = self.replica.as_ref().and_then(|replica| replica.question(log.view()));
        if question == Some(fetch.question)
            && self.me == Some(fetch.follower)
            && self.write.is_none()
        {
            let correct = |mismatch| Write::Corrected(Replica::correction(mismatch, log.view()));
            self.begin(answer.map_or_else(correct, Write::Copied), network);
        }
    }

    pub fn high_watermark(&self) -> Option<Offset> {
        self.replica.as_ref().map(Replica::high_watermark)
    }
}
