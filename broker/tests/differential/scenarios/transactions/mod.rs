//! Transactions of both generations, and the steps that bring one into a known state.

mod administration;
mod cleaning;
mod ending;
mod markers;
mod persistence;
mod reading;
mod starting;
mod transitions;
mod writing;

use std::fmt::Display;

use spliceway_protocol::ErrorCode;
use spliceway_protocol::batch::{Batch, Marker};
use spliceway_protocol::messages::*;
use spliceway_protocol::transaction::TRANSACTIONS_TOPIC;
use spliceway_protocol::wire::Records;

use super::{Scenario, batch, with};
use crate::harness::transactor::{
    GENERATIONS, Generation, Transactor, find_coordinator, txn_topic,
};
use crate::harness::{Topic, eventually, records, requests};
use crate::normalise::drop_later_aborts;
use crate::session::{Askable, Session};

pub const MODULES: [&[Scenario]; 9] = [
    starting::ALL,
    writing::ALL,
    ending::ALL,
    transitions::ALL,
    reading::ALL,
    cleaning::ALL,
    markers::ALL,
    administration::ALL,
    persistence::ALL,
];

pub const COMMIT: bool = true;
pub const ABORT: bool = false;

const READ_COMMITTED: i8 = 1;

/// An id in each partition of the transactions topic.
const PROBES: [&str; 4] = ["a", "b", "c", "d"];

/// Waits until the transactions topic exists and is loaded, and learns its coordinators' epoch.
pub fn await_coordinator(s: &mut Session<'_>) {
    for id in PROBES {
        eventually("the coordinator is ready", || {
            let found = s.connection.ask(&find_coordinator(id)).coordinators.remove(0);
            let described = s.connection.ask(&Transactor::new(id, Generation::Explicit).describe());
            !found.error_code.is_error()
                && described.transaction_states[0].error_code
                    == ErrorCode::TRANSACTIONAL_ID_NOT_FOUND
        });
    }
    let described = s.connection.ask(&requests::metadata(&[TRANSACTIONS_TOPIC]));
    s.normaliser.coordinator_epoch = described.topics[0].partitions[0].leader_epoch;
}

pub fn in_each_generation(s: &mut Session<'_>, scenario: impl Fn(&mut Session<'_>, Generation)) {
    await_coordinator(s);
    for generation in GENERATIONS {
        s.variant(format!("{generation:?}"), |s| scenario(s, generation));
    }
}

/// Runs `scenario` for each generation, with a topic of three partitions.
fn with_topics(s: &mut Session<'_>, scenario: fn(&mut Session<'_>, Generation, &Topic)) {
    in_each_generation(s, |s, generation| {
        let topic = s.topic("t", 3, &[]);
        scenario(s, generation, &topic);
    });
}

/// One whose transactional id no other scenario uses, and that has not started.
fn newcomer(s: &Session<'_>, name: &str, generation: Generation) -> Transactor {
    Transactor::new(&s.name(name), generation)
}

/// One at epoch 0, whose producer id is shown as `name`.
pub fn started(s: &mut Session<'_>, name: &str, generation: Generation) -> Transactor {
    let transactor = newcomer(s, name, generation).start(&mut s.connection);
    s.normaliser.learn_producer(transactor.producer_id, name);
    transactor
}

/// One with an open transaction of two records in the first partition.
fn begun(s: &mut Session<'_>, name: &str, generation: Generation, topic: &Topic) -> Transactor {
    let mut transactor = started(s, name, generation);
    transactor.write(&mut s.connection, topic, 0, batch(2));
    transactor
}

/// Sends a request at the version of the transactor's generation, and records the answer.
pub fn ask<R: Askable>(
    s: &mut Session<'_>,
    step: impl Display,
    transactor: &Transactor,
    request: &R,
) -> Option<R::Response> {
    s.ask_at(transactor.generation.version(R::KEY), step, request)
}

/// Tries to write one record to the first partition, without adding it.
fn try_write(s: &mut Session<'_>, step: impl Display, transactor: &Transactor, topic: &Topic) {
    ask(s, step, transactor, &transactor.produce(topic, 0, batch(1)));
}

/// Tries to end the transaction, and waits for any markers.
pub fn try_end(s: &mut Session<'_>, step: impl Display, transactor: &Transactor, committed: bool) {
    ask(s, step, transactor, &transactor.end(committed));
    transactor.settled(&mut s.connection);
}

/// Asks for an epoch. Whether the answer waits for an abort, or has to be asked for again, is the
/// broker's choice.
fn try_init(s: &mut Session<'_>, step: impl Display, transactor: &Transactor) {
    let answer = transactor.persist(&mut s.connection, &transactor.init(), |it| it.error_code);
    s.note_answer(step, &answer);
}

/// Records the coordinator's description, once it has no markers left to write.
pub fn note_state(s: &mut Session<'_>, step: impl Display, transactor: &Transactor) {
    let mut described = transactor.settled(&mut s.connection);
    described.topics.iter_mut().for_each(|topic| topic.partitions.sort());
    s.note_answer(format!("{step}, described"), &described);
}

fn describe_producers(topic: &Topic, partitions: &[i32]) -> DescribeProducersRequest {
    DescribeProducersRequest { topics: vec![txn_topic(topic, partitions)] }
}

fn committed_fetch(topic: &Topic, positions: &[(i32, i64)]) -> FetchRequest {
    with(requests::fetch(topic, positions), |r| r.isolation_level = READ_COMMITTED)
}

/// Records a partition's batches, its last stable offset, its aborts and its producers.
fn note_partition(s: &mut Session<'_>, step: impl Display, topic: &Topic, index: i32) {
    let batches = s.connection.fetch_batches(topic, index);
    s.note(format!("{step}, the log"), outlines(s, &batches));
    let (start, _) = s.connection.offsets(topic, index);
    note_read(s, format!("{step}, read committed"), &committed_fetch(topic, &[(index, start)]));
    s.ask(format!("{step}, the producers"), &describe_producers(topic, &[index]));
}

/// Records the answer to a fetch from one partition, with only the outlines of its batches.
fn note_read(s: &mut Session<'_>, step: impl Display, fetch: &FetchRequest) {
    let mut fetched = s.connection.ask(fetch).topics.remove(0).partitions.remove(0);
    let batches = records::split(fetched.records.take().map(Records::into_bytes).unwrap());
    drop_later_aborts(&mut fetched, &batches);
    s.note_answer(&step, &fetched);
    s.note(format!("{step}, the batches"), outlines(s, &batches));
}

/// Each batch in a few words: its offset, producer and epoch, and what it holds.
fn outlines(s: &Session<'_>, batches: &[Batch]) -> Vec<String> {
    let outline = |batch: &Batch| {
        let header = &batch.header;
        let content = match Marker::parse(header, &batch.body) {
            Some(marker) if marker.committed => "commit".into(),
            Some(_) => "abort".into(),
            None if header.is_control() => "no marker".into(),
            None => format!("{} from sequence {}", header.record_count, header.base_sequence),
        };
        let producer = s.normaliser.producer(header.producer_id);
        format!("{} {producer}/{} {content}", header.base_offset, header.producer_epoch)
    };
    batches.iter().map(outline).collect()
}
