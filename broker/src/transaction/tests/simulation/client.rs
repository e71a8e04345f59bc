//! A producer that writes one record to each of a few partitions, and ends the transaction.

use fastrand::Rng;
use spliceway_protocol::{ErrorCode, Producer};

use super::world::{PARTITIONS, Sender, Write};
use crate::transaction::Request;
use crate::transaction::tests::{TIMEOUT, topics};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Told {
    NeverAskedToCommit,
    Nothing,
    Committed,
}

#[derive(Debug)]
pub struct Transaction {
    pub id: &'static str,
    pub partitions: Vec<i32>,
    pub told: Told,
}

#[derive(Clone, Copy)]
enum Phase {
    Starting,
    /// At this one of the transaction's partitions.
    Adding(usize),
    Writing(usize),
    Ending {
        commit: bool,
    },
    Fenced,
}

pub enum Call {
    Coordinator(Request),
    Partition(i32, Write),
}

pub struct Client {
    pub id: &'static str,
    /// It takes an epoch for each transaction, and adds partitions by writing to them.
    is_modern: bool,
    /// Names the request whose answer it waits for.
    pub serial: u64,
    producer: Option<Producer>,
    sequences: [i32; PARTITIONS],
    phase: Phase,
    /// Its current transaction in the history.
    number: usize,
}

impl Client {
    pub fn new(id: &'static str, is_modern: bool, serial: u64) -> Self {
        Self {
            id,
            is_modern,
            serial,
            producer: None,
            sequences: [0; _],
            phase: Phase::Starting,
            number: 0,
        }
    }

    pub fn is_fenced(&self) -> bool {
        matches!(self.phase, Phase::Fenced)
    }

    /// What it wants now. It asks the same until it has an answer.
    pub fn call(&self, history: &[Transaction]) -> Call {
        let partition = |at: usize| history[self.number].partitions[at];
        let request = match (self.phase, self.producer) {
            (Phase::Adding(at), Some(producer)) => {
                Request::Add { producer, topics: topics([partition(at)]) }
            }
            (Phase::Ending { commit }, Some(producer)) => {
                Request::End { producer, commit, raises_epoch: self.is_modern }
            }
            (Phase::Writing(at), Some(producer)) => {
                let (sequence, from) =
                    (self.sequences[partition(at) as usize], Sender::Client(self.serial));
                let write = Write {
                    id: self.id,
                    producer,
                    sequence,
                    joins: self.is_modern,
                    number: self.number,
                    from,
                };
                return Call::Partition(partition(at), write);
            }
            (_, was) => Request::Init { timeout_ms: TIMEOUT.as_millis() as i32, was },
        };
        Call::Coordinator(request)
    }

    /// Aborts without knowing what became of its last request.
    pub fn give_up(&mut self) -> bool {
        let is_writing = matches!(self.phase, Phase::Adding(_) | Phase::Writing(_));
        if is_writing {
            self.phase = Phase::Ending { commit: false };
        }
        is_writing
    }

    pub fn on_answer(
        &mut self,
        answer: Result<Producer, ErrorCode>,
        history: &mut Vec<Transaction>,
        rng: &mut Rng,
    ) {
        self.phase = match (self.phase, answer) {
            (phase, Err(ErrorCode::CONCURRENT_TRANSACTIONS)) => phase,
            (Phase::Starting, Err(_)) | (Phase::Fenced, _) => Phase::Fenced,
            (_, Err(_)) => Phase::Starting,
            (Phase::Adding(at), Ok(_)) => Phase::Writing(at),
            (Phase::Writing(at), Ok(_)) => self.wrote(at, &mut history[self.number], rng),
            // A write whose fate it does not know may have used up a sequence.
            (Phase::Ending { commit: false }, Ok(_)) if !self.is_modern => Phase::Starting,
            (phase, Ok(producer)) => {
                if let Phase::Ending { commit: true } = phase {
                    history[self.number].told = Told::Committed;
                }
                self.begin(producer, history, rng)
            }
        };
    }

    fn begin(
        &mut self,
        producer: Producer,
        history: &mut Vec<Transaction>,
        rng: &mut Rng,
    ) -> Phase {
        if self.producer.replace(producer) != Some(producer) {
            self.sequences = [0; _];
        }
        let count = rng.usize(1..=PARTITIONS);
        let mut partitions = rng.choose_multiple(0..PARTITIONS as i32, count);
        partitions.sort_unstable();
        self.number = history.len();
        history.push(Transaction { id: self.id, partitions, told: Told::NeverAskedToCommit });
        self.turn_to(0)
    }

    fn wrote(&mut self, at: usize, transaction: &mut Transaction, rng: &mut Rng) -> Phase {
        self.sequences[transaction.partitions[at] as usize] += 1;
        if at + 1 < transaction.partitions.len() {
            return self.turn_to(at + 1);
        }
        let commit = rng.u8(..4) > 0;
        if commit {
            transaction.told = Told::Nothing;
        }
        Phase::Ending { commit }
    }

    fn turn_to(&self, at: usize) -> Phase {
        if self.is_modern { Phase::Writing(at) } else { Phase::Adding(at) }
    }
}
