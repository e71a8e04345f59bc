//! A partition's leader, with the broker's rules for producers over a list.

use std::collections::BTreeMap;
use std::mem;

use fastrand::Rng;
use spliceway_protocol::batch::{BatchHeader, Marker};
use spliceway_protocol::{ErrorCode, Producer, ProducerId};
use spliceway_storage::Progress;

use super::Flaw;
use super::world::{Message, Sender, Write};
use crate::partition::error_code;
use crate::transaction::tests::topics;
use crate::transaction::{Ending, Request, Standing, Waiting};

#[derive(Clone, Copy)]
enum Content {
    /// Of the transaction with this number.
    Record(usize),
    Marker(Marker),
}

#[derive(Default)]
pub struct Partition {
    index: i32,
    flaw: Option<Flaw>,
    log: Vec<(BatchHeader, Content)>,
    committed: usize,
    producers: BTreeMap<ProducerId, Progress>,
    waiting: Waiting<Write>,
    /// The producer that each question to the coordinator is about.
    verifying: BTreeMap<u64, Producer>,
    questions: u64,
    /// Answers, each with the length that the committed log must reach.
    held: Vec<(usize, Message)>,
    pub sent: Vec<Message>,
}

impl Partition {
    pub fn new(index: i32, flaw: Option<Flaw>) -> Self {
        Self { index, flaw, ..Self::default() }
    }

    pub fn write(&mut self, write: Write, is_verified: bool) {
        let Write { id, producer, joins, .. } = write;
        let progress = self.producers.get(&producer.id).copied();
        match self.waiting.standing(
            producer,
            progress,
            is_verified || self.flaw == Some(Flaw::TrustsWrites),
        ) {
            Standing::Clear => return self.append(write, progress),
            Standing::Behind => {}
            Standing::Unverified => {
                self.questions += 1;
                self.verifying.insert(self.questions, producer);
                let (topics, from) =
                    (topics([self.index]), Sender::Partition(self.index, self.questions));
                let request = if joins {
                    Request::Add { producer, topics }
                } else {
                    Request::Verify { producer, topics }
                };
                self.sent.push(Message::Request { id, request, from });
            }
        }
        self.waiting.hold(producer.id, write);
    }

    fn append(&mut self, write: Write, progress: Option<Progress>) {
        let header = BatchHeader {
            last_offset_delta: 0,
            ..BatchHeader::transactional(write.producer, write.sequence)
        };
        let outcome = match progress.unwrap_or_default().check(&header) {
            Ok(()) => Ok(self.push(header, Content::Record(write.number))),
            Err(error) => self
                .log
                .iter()
                .position(|(it, _)| *it == header)
                .map(|at| at + 1)
                .ok_or(error_code(error)),
        };
        self.answer(write.from, outcome, write.producer);
    }

    pub fn on_verified(&mut self, question: u64, outcome: Result<Producer, ErrorCode>) {
        let Some(producer) = self.verifying.remove(&question) else { return };
        let (writes, still_holds) = self.waiting.release(producer.id);
        let mut is_verified =
            outcome.is_ok() && (still_holds || self.flaw == Some(Flaw::TrustsOldVerifications));
        for write in writes {
            match outcome {
                Err(error) if write.producer == producer => {
                    self.answer(write.from, Err(error), producer)
                }
                _ => self.write(write, mem::take(&mut is_verified)),
            }
        }
    }

    /// Gives up on the coordinator's answers.
    pub fn time_out(&mut self) {
        for question in Vec::from_iter(self.verifying.keys().copied()) {
            self.on_verified(question, Err(ErrorCode::CONCURRENT_TRANSACTIONS));
        }
    }

    pub fn mark(&mut self, Ending { producer, marker, raises_epoch }: Ending, from: Sender) {
        let progress = self.producers.get(&producer.id).copied().unwrap_or_default();
        let is_strict = raises_epoch && self.flaw != Some(Flaw::TrustsLateMarkers);
        let outcome = progress
            .check_marker(producer.epoch, marker, is_strict)
            .map_err(error_code)
            .map(|()| {
                self.waiting.note_marker(producer.id, raises_epoch);
                self.push(marker.to_batch(producer, 0).header, Content::Marker(marker))
            });
        self.answer(from, outcome, producer);
    }

    fn answer(&mut self, to: Sender, length: Result<usize, ErrorCode>, producer: Producer) {
        self.held
            .push((length.unwrap_or(0), Message::Answer { to, outcome: length.map(|_| producer) }));
    }

    fn push(&mut self, header: BatchHeader, content: Content) -> usize {
        let (id, marker) = (ProducerId(header.producer_id), content.marker());
        self.producers
            .insert(id, Progress::after(self.producers.get(&id).copied(), &header, marker));
        self.log.push((header, content));
        self.log.len()
    }

    pub fn commit(&mut self, rng: &mut Rng) {
        self.committed = rng.usize(self.committed..=self.log.len());
        let due = self.held.extract_if(.., |(length, _)| *length <= self.committed);
        self.sent.extend(due.map(|(_, answer)| answer));
    }

    pub fn fail_over(&mut self, rng: &mut Rng) {
        let Self { index, flaw, mut log, committed, questions, .. } = mem::take(self);
        log.truncate(rng.usize(committed..=log.len()));
        *self = Self { index, flaw, committed, questions, ..Self::default() };
        log.into_iter().for_each(|(header, content)| _ = self.push(header, content));
    }

    pub fn has_open_transaction(&self) -> bool {
        self.producers.values().any(|progress| progress.in_transaction)
    }

    /// The transaction of each record that a `read_committed` consumer gets.
    pub fn committed_transactions(&self) -> Vec<usize> {
        let (mut committed, mut open) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for (header, content) in &self.log {
            let records = open.entry(header.producer_id).or_default();
            match *content {
                Content::Record(number) => records.push(number),
                Content::Marker(marker) => {
                    committed.extend(records.drain(..).filter(|_| marker.committed))
                }
            }
        }
        committed
    }
}

impl Content {
    fn marker(self) -> Option<Marker> {
        match self {
            Self::Record(_) => None,
            Self::Marker(marker) => Some(marker),
        }
    }
}
