//! The network, the coordinator's host, and the faults.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::time::Duration;

use fastrand::Rng;
use spliceway_protocol::batch::Batch;
use spliceway_protocol::{ErrorCode, Producer};

use super::Flaw;
use super::client::{Call, Client, Transaction};
use super::partition::Partition;
use crate::coordinator::{Machine, Position, Ticket};
use crate::transaction::coordinator::Errand;
use crate::transaction::markers::needs_no_more;
use crate::transaction::tests::{Stage, TIMEOUT};
use crate::transaction::{Ending, Request};

pub const IDS: [&str; 2] = ["till", "depot"];
pub const PARTITIONS: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sender {
    Client(u64),
    Partition(i32, u64),
    Errand(u64, i32),
}

#[derive(Clone, Copy)]
pub struct Write {
    pub id: &'static str,
    pub producer: Producer,
    pub sequence: i32,
    pub joins: bool,
    pub number: usize,
    pub from: Sender,
}

#[derive(Clone)]
pub enum Message {
    Request { id: &'static str, request: Request, from: Sender },
    Write(i32, Write),
    Marker(i32, Ending, Sender),
    Answer { to: Sender, outcome: Result<Producer, ErrorCode> },
}

impl Message {
    /// The sender of a message that the first generation of the protocol cannot tell from a later
    /// one (KAFKA-17754). Here such a message does not outlive its sender's wait.
    fn must_not_outlive(&self) -> Option<Sender> {
        match self {
            Self::Request { request: Request::End { raises_epoch: false, .. }, from, .. } => {
                Some(*from)
            }
            Self::Marker(_, ending, from) if !ending.raises_epoch => Some(*from),
            _ => None,
        }
    }
}

/// What the coordinator's host holds, and loses in a failover.
#[derive(Default)]
struct Hosting {
    uncommitted: VecDeque<(Batch, Position)>,
    committed: Position,
    tickets: Vec<(&'static str, Request, Sender)>,
    held: Vec<(Position, Message)>,
    errands: BTreeMap<u64, (Position, Errand)>,
}

pub struct World {
    pub stage: Stage,
    pub clients: Vec<Client>,
    pub partitions: Vec<Partition>,
    pub history: Vec<Transaction>,
    hosting: Hosting,
    network: Vec<Message>,
    /// Messages that come much later.
    delayed: Vec<Message>,
    serials: u64,
    /// In a thousand steps.
    fault_rate: u16,
    flaw: Option<Flaw>,
    rng: Rng,
}

impl World {
    pub fn new(mut rng: Rng, flaw: Option<Flaw>) -> Self {
        let mut stage = Stage::new(usize::MAX);
        stage.start_at(IDS[0], i16::MAX - rng.i16(1..20));
        let partitions = (0..PARTITIONS as i32).map(|index| Partition::new(index, flaw)).collect();
        let (clients, history, hosting, network, delayed) = Default::default();
        let fault_rate = rng.u16(2..40);
        let mut world = Self {
            stage,
            clients,
            partitions,
            history,
            hosting,
            network,
            delayed,
            serials: 0,
            fault_rate,
            flaw,
            rng,
        };
        IDS.into_iter().for_each(|id| world.start_client(id));
        world
    }

    pub fn heal(&mut self) {
        self.fault_rate = 0;
        self.network.append(&mut self.delayed);
        // Writes may be waiting for an answer that was lost.
        self.partitions.iter_mut().for_each(Partition::time_out);
    }

    pub fn has_messages(&self) -> bool {
        !self.network.is_empty()
    }

    pub fn start_client(&mut self, id: &'static str) {
        let client = Client::new(id, self.rng.bool(), self.serial());
        self.clients.push(client);
        self.call(self.clients.len() - 1);
    }

    fn serial(&mut self) -> u64 {
        self.serials += 1;
        self.serials
    }

    pub fn step(&mut self) {
        let at = self.rng.usize(..PARTITIONS);
        if self.rng.u16(..1000) < self.fault_rate {
            self.disturb(at);
        }
        match self.rng.u8(..40) {
            0 => self.retry(at),
            1 => self.stage.advance(Duration::from_millis(50)),
            2..10 => self.partitions[at].commit(&mut self.rng),
            10..16 => self.commit(),
            _ => self.deliver(),
        }
        self.collect();
    }

    fn disturb(&mut self, at: usize) {
        let client = self.rng.choice(0..self.clients.len());
        match (self.rng.u8(..12), client) {
            (0, _) => self.fail_over(),
            (1, _) => self.partitions[at].fail_over(&mut self.rng),
            (2, _) => self.stage.advance(TIMEOUT / self.rng.u32(1..4)),
            (3, _) | (_, None) => self.start_client(IDS[at % IDS.len()]),
            (4..8, Some(client)) if self.clients[client].give_up() => self.move_on(client),
            _ if self.delayed.is_empty() => {}
            _ => self.network.push(self.delayed.swap_remove(self.rng.usize(..self.delayed.len()))),
        }
    }

    fn retry(&mut self, at: usize) {
        if self.rng.u8(..4) == 0 {
            self.partitions[at].time_out();
        }
        self.rng.choice(0..self.clients.len()).inspect(|client| self.call(*client));
        let started =
            self.hosting.errands.iter().filter(|(_, (from, _))| *from == Position::default());
        for serial in Vec::from_iter(started.map(|(serial, _)| *serial)) {
            self.send_markers(serial);
        }
    }

    fn call(&mut self, at: usize) {
        let client = &self.clients[at];
        self.network.push(match client.call(&self.history) {
            Call::Partition(index, write) => Message::Write(index, write),
            Call::Coordinator(request) => {
                Message::Request { id: client.id, request, from: Sender::Client(client.serial) }
            }
        });
    }

    /// Has a client stop waiting for its last request, and make its next.
    fn move_on(&mut self, at: usize) {
        let serial = self.serial();
        let serial = mem::replace(&mut self.clients[at].serial, serial);
        self.withdraw(Sender::Client(serial));
        if !self.clients[at].is_fenced() {
            return self.call(at);
        }
        // Its own first request, if repeated, is enough to fence it.
        let id = self.clients.remove(at).id;
        if self.clients.iter().all(|other| other.id != id) {
            self.start_client(id);
        }
    }

    fn withdraw(&mut self, sender: Sender) {
        for messages in [&mut self.network, &mut self.delayed] {
            messages.retain(|message| message.must_not_outlive() != Some(sender));
        }
    }

    fn deliver(&mut self) {
        let Some(at) = self.rng.choice(0..self.network.len()) else { return };
        let message = self.network.swap_remove(at);
        if self.rng.u16(..200) < self.fault_rate {
            match self.rng.u8(..6) {
                0 => return,
                1 => return self.delayed.push(message),
                2 => self.delayed.push(message.clone()),
                _ => self.network.push(message.clone()),
            }
        }
        match message {
            Message::Request { id, request, from } => self.ask(id, request, from, false),
            Message::Write(index, write) => self.partitions[index as usize].write(write, false),
            Message::Marker(index, ending, from) => {
                self.partitions[index as usize].mark(ending, from)
            }
            Message::Answer { to, outcome } => self.answer(to, outcome),
        }
    }

    fn answer(&mut self, to: Sender, outcome: Result<Producer, ErrorCode>) {
        match to {
            Sender::Client(serial) => {
                let Some(at) = self.clients.iter().position(|it| it.serial == serial) else {
                    return;
                };
                self.clients[at].on_answer(outcome, &mut self.history, &mut self.rng);
                self.move_on(at);
            }
            Sender::Partition(index, question) => {
                self.partitions[index as usize].on_verified(question, outcome)
            }
            Sender::Errand(serial, index) => {
                let Some((_, errand)) = self.hosting.errands.get_mut(&serial) else { return };
                if needs_no_more(outcome.err().unwrap_or_default()) {
                    errand
                        .topics
                        .iter_mut()
                        .for_each(|topic| topic.partitions.retain(|it| *it != index));
                    self.withdraw(to);
                }
            }
        }
    }

    fn ask(&mut self, id: &'static str, request: Request, from: Sender, with_new_id: bool) {
        let (ticket, new_id) =
            (Ticket(self.hosting.tickets.len()), with_new_id.then(|| self.stage.new_id()));
        self.hosting.tickets.push((id, request.clone(), from));
        self.stage.coordinator.handle(self.stage.now, id, ticket, request, new_id);
    }

    /// Acts on what the coordinator and the partitions have put out.
    fn collect(&mut self) {
        for (position, ticket, reply) in self.stage.coordinator.take_replies() {
            let (id, request, to) = self.hosting.tickets[ticket.0].clone();
            match reply.transpose() {
                Some(outcome) => {
                    self.hosting.held.push((position, Message::Answer { to, outcome }))
                }
                None => self.ask(id, request, to, true),
            }
        }
        for errand in mem::take(&mut self.stage.coordinator.errands) {
            let serial = self.serial();
            self.hosting.errands.insert(serial, errand);
        }
        let committed = self.hosting.committed;
        self.network.extend(
            self.hosting.held.extract_if(.., |(at, _)| *at <= committed).map(|(_, answer)| answer),
        );
        self.partitions.iter_mut().for_each(|partition| self.network.append(&mut partition.sent));
        self.run_errands();
    }

    /// An errand that has started waits for no position.
    fn run_errands(&mut self) {
        for serial in Vec::from_iter(self.hosting.errands.keys().copied()) {
            let (decided, errand) = self.hosting.errands.get_mut(&serial).unwrap();
            if *decided > self.hosting.committed && self.flaw != Some(Flaw::MarksBeforeCommitting) {
                continue;
            }
            if errand.topics.iter().all(|topic| topic.partitions.is_empty()) {
                self.stage.coordinator.complete(self.stage.now, &errand.id);
                self.hosting.errands.remove(&serial);
            } else if mem::take(decided) != Position::default() {
                self.send_markers(serial);
            }
        }
    }

    fn send_markers(&mut self, serial: u64) {
        let (_, Errand { ending, topics, .. }) = &self.hosting.errands[&serial];
        let partitions = topics.iter().flat_map(|topic| &topic.partitions);
        self.network.extend(
            partitions.map(|&index| Message::Marker(index, *ending, Sender::Errand(serial, index))),
        );
    }

    /// Commits the append that is in flight, or starts the next.
    fn commit(&mut self) {
        match self.hosting.uncommitted.pop_front() {
            Some((batch, position)) => {
                self.stage.append(&batch);
                self.hosting.committed = position;
            }
            None => self.hosting.uncommitted.extend(self.stage.coordinator.take_batches()),
        }
    }

    fn fail_over(&mut self) {
        let lost = mem::take(&mut self.hosting);
        let survivors = self.rng.usize(..=lost.uncommitted.len());
        lost.uncommitted.iter().take(survivors).for_each(|(batch, _)| self.stage.append(batch));
        self.stage.reload();
    }
}
