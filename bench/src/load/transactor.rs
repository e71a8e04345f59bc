//! Transactional producers that behave as Kafka's Java client does under KIP-890: one connection,
//! one Produce request, and EndTxn once that is acknowledged. The next transaction follows at once.

use std::collections::VecDeque;
use std::num::NonZero;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use spliceway_protocol::batch::{BatchBuilder, BatchHeader, Codec};
use spliceway_protocol::frame::{RequestHeader, decode_response, encode_request};
use spliceway_protocol::messages::*;
use spliceway_protocol::wire::Records;
use spliceway_protocol::{ErrorCode, Producer, Request};

use super::audit::{Audit, Stamp};
use super::link::{Link, Poller, Token};
use super::schedule::Schedule;
use super::worker::{MAX_EVENTS, STALL, TICK};
use super::{CLIENT_ID, Pace, Tally, unix_time};
use crate::cluster::{CoordinatorOf, PATIENCE, Session, Topic, is_ready};
use crate::interrupt::wait_for;

/// A transaction writes one record to each.
const PARTITIONS_EACH: usize = 4;
/// One transaction in so many is aborted, so that the audit has something to leave out.
const ABORT_INTERVAL: u64 = 100;
/// The Java client's `retry.backoff.ms`.
const BACKOFF: Duration = Duration::from_millis(100);
const TIMEOUT_MS: i32 = 60_000;

/// The first versions with which a write adds its partition, and an end gives the next epoch.
const IMPLICIT_PRODUCE: i16 = 12;
const IMPLICIT_END: i16 = 5;

struct Transactor {
    link: Link,
    id: String,
    partitions: Vec<i32>,
    versions: (i16, i16),
    producer: Producer,
    /// Names it, and counts its commits.
    stamp: Stamp,
    begun: u64,
    begun_in_run: u64,
    open: Option<Open>,
}

struct Open {
    due: Instant,
    /// The partitions that have not acknowledged. Once there are none, it is being ended.
    unwritten: Vec<i32>,
    written_at: Instant,
}

enum Step {
    Wait,
    Send,
    Retry,
    Ended,
}

#[derive(Default)]
pub struct Transacted {
    /// From when each was due to begin until its commit was answered.
    pub commits: Tally,
    /// Their EndTxn requests alone.
    pub ends: Tally,
    pub retries: u64,
}

impl Transactor {
    fn connect(
        poller: &Poller,
        bootstrap: &mut Session,
        topic: &Topic,
        number: usize,
    ) -> Result<Self> {
        let id = format!("{}-{number}", topic.name);
        let mut session = bootstrap.coordinator(CoordinatorOf::Transaction, &id)?;
        let versions = (session.version::<ProduceRequest>()?, session.version::<EndTxnRequest>()?);
        ensure!(versions.0 >= IMPLICIT_PRODUCE && versions.1 >= IMPLICIT_END, "KIP-890 is missing");
        let init = InitProducerIdRequest {
            transactional_id: Some(id.clone()),
            transaction_timeout_ms: TIMEOUT_MS,
            ..Default::default()
        };
        let granted = wait_for("a producer id", PATIENCE, || {
            let answer = session.call(&init)?;
            Ok(is_ready(answer.error_code)?.then_some(answer))
        })?;
        let own = (number..number + PARTITIONS_EACH).map(|n| (n % topic.partition_count()) as i32);
        Ok(Self {
            link: poller.adopt(session, Token::Producer(number))?,
            id,
            partitions: own.collect(),
            versions,
            producer: Producer::new(granted.producer_id, granted.producer_epoch),
            stamp: Stamp { producer: number as u64, transaction: 0 },
            begun: 0,
            begun_in_run: 0,
            open: None,
        })
    }

    fn begin(&mut self, due: Instant) {
        (self.begun, self.begun_in_run) = (self.begun + 1, self.begun_in_run + 1);
        self.open = Some(Open { due, unwritten: self.partitions.clone(), written_at: due });
    }

    fn commits(&self) -> bool {
        !self.begun.is_multiple_of(ABORT_INTERVAL)
    }

    fn send(&mut self, topic: &Topic, buffer: &mut Vec<u8>) -> Result<()> {
        buffer.clear();
        match &self.open.as_ref().expect("it has begun").unwritten[..] {
            [] => encode(buffer, self.versions.1, &self.end()),
            partitions => encode(buffer, self.versions.0, &self.produce(topic, partitions)),
        }
        ensure!(self.link.send(buffer)? == buffer.len(), "an idle socket did not take a request");
        Ok(())
    }

    fn produce(&self, topic: &Topic, partitions: &[i32]) -> ProduceRequest {
        let mut builder = BatchBuilder::new(BatchHeader::transactional(self.producer, 0));
        builder.add(unix_time().as_millis() as i64, None, Some(&self.stamp.to_value()));
        let records = Some(Records::Bytes(builder.finish(Codec::None).to_bytes()));
        let part = |&index| ProducePartition { index, records: records.clone() };
        let partitions = partitions.iter().map(part).collect();
        ProduceRequest {
            transactional_id: Some(self.id.clone()),
            acks: -1,
            timeout_ms: TIMEOUT_MS,
            topics: vec![ProduceTopic { name: topic.name.clone(), topic_id: topic.id, partitions }],
        }
    }

    fn end(&self) -> EndTxnRequest {
        EndTxnRequest {
            transactional_id: self.id.clone(),
            producer_id: self.producer.id.0,
            producer_epoch: self.producer.epoch,
            committed: self.commits(),
        }
    }

    fn take_answer(&mut self, done: &mut Transacted) -> Result<Step> {
        self.link.receive()?;
        let Some(frame) = self.link.next_frame() else { return Ok(Step::Wait) };
        let open = self.open.as_mut().context("a response answers no request")?;
        if open.unwritten.is_empty() {
            return self.ended(decode_response::<EndTxnRequest>(&frame, self.versions.1)?.1, done);
        }
        let (_, answer) = decode_response::<ProduceRequest>(&frame, self.versions.0)?;
        for partition in answer.topics.iter().flat_map(|topic| &topic.partitions) {
            match partition.error_code {
                ErrorCode::NONE => open.unwritten.retain(|&index| index != partition.index),
                ErrorCode::CONCURRENT_TRANSACTIONS => {}
                code => bail!("a transactional write got {code}"),
            }
        }
        open.written_at = Instant::now();
        Ok(if open.unwritten.is_empty() { Step::Send } else { Step::Retry })
    }

    fn ended(&mut self, answer: EndTxnResponse, done: &mut Transacted) -> Result<Step> {
        match answer.error_code {
            ErrorCode::NONE => {}
            ErrorCode::CONCURRENT_TRANSACTIONS => return Ok(Step::Retry),
            code => bail!("EndTxn got {code}"),
        }
        self.producer = Producer::new(answer.producer_id, answer.producer_epoch);
        let Open { due, written_at, .. } = self.open.take().expect("it has begun");
        if self.commits() {
            let now = Instant::now();
            self.stamp.transaction += 1;
            done.commits.requests += 1;
            done.commits.record_latency(now - due);
            done.ends.record_latency(now - written_at);
        }
        Ok(Step::Ended)
    }
}

fn encode<R: Request>(buffer: &mut Vec<u8>, version: i16, request: &R) {
    encode_request(buffer, RequestHeader::new::<R>(version, 0), CLIENT_ID, request);
}

/// On one broker, which is both their coordinator and the topic's leader.
pub struct Transactors {
    poller: Poller,
    topic: Topic,
    transactors: Vec<Transactor>,
    audit: Audit,
    buffer: Vec<u8>,
    /// Who has backed off, and until when.
    retries: VecDeque<(Instant, usize)>,
    open: usize,
}

impl Transactors {
    pub fn connect(bootstrap: &mut Session, topic: Topic, count: usize) -> Result<Self> {
        let poller = Poller::new()?;
        let connect = |number| Transactor::connect(&poller, bootstrap, &topic, number);
        let transactors = (0..count).map(connect).collect::<Result<_>>()?;
        let (audit, buffer, retries) = Default::default();
        Ok(Self { poller, topic, transactors, audit, buffer, retries, open: 0 })
    }

    /// The rate is in transactions. Ends once all that were begun in time have ended.
    pub fn run(&mut self, pace: Pace) -> Result<Transacted> {
        // By default the kernel may wake a thread 50 µs late, which would count as latency.
        rustix::thread::set_current_timer_slack(Some(NonZero::<u64>::MIN))?;
        let start = Instant::now();
        let mut schedule = Schedule::new(pace, start, self.transactors.len(), 1.0);
        let (mut done, mut events) = (Transacted::default(), Vec::with_capacity(MAX_EVENTS));
        for number in 0..self.transactors.len() {
            self.transactors[number].begun_in_run = 0;
            self.begin_if_due(number, &schedule)?;
        }
        while let Some(wake) = self.advance(&mut schedule)? {
            ensure!(start.elapsed() < pace.duration + STALL, "the broker has stopped answering");
            self.poller.wait(&mut events, wake.saturating_duration_since(Instant::now()))?;
            for event in &events {
                let (Token::Consumer(number) | Token::Producer(number)) = event.data.into();
                self.on_ready(number, &schedule, &mut done)?;
            }
        }
        Ok(done)
    }

    /// Does what is due, and says when to look again. `None` when the run is over.
    fn advance(&mut self, schedule: &mut Schedule) -> Result<Option<Instant>> {
        let now = Instant::now();
        while let Some(number) = schedule.take_turn(now) {
            self.begin_if_due(number, schedule)?;
        }
        while let Some(&(_, number)) = self.retries.front().filter(|(at, _)| *at <= now) {
            self.retries.pop_front();
            self.transactors[number].send(&self.topic, &mut self.buffer)?;
        }
        let retry = self.retries.front().map(|&(at, _)| at);
        let answer = (self.open > 0).then_some(now + TICK);
        Ok([schedule.next_turn_at(), retry, answer].into_iter().flatten().min())
    }

    fn begin_if_due(&mut self, number: usize, schedule: &Schedule) -> Result<()> {
        let transactor = &mut self.transactors[number];
        let due = schedule.due(number, transactor.begun_in_run, Instant::now());
        let Some(due) = due.filter(|_| transactor.open.is_none()) else { return Ok(()) };
        transactor.begin(due);
        self.open += 1;
        transactor.send(&self.topic, &mut self.buffer)
    }

    fn on_ready(
        &mut self,
        number: usize,
        schedule: &Schedule,
        done: &mut Transacted,
    ) -> Result<()> {
        let transactor = &mut self.transactors[number];
        match transactor.take_answer(done)? {
            Step::Wait => {}
            Step::Send => transactor.send(&self.topic, &mut self.buffer)?,
            Step::Retry => {
                done.retries += 1;
                self.retries.push_back((Instant::now() + BACKOFF, number));
            }
            Step::Ended => {
                self.open -= 1;
                self.begin_if_due(number, schedule)?;
            }
        }
        Ok(())
    }

    /// Checks that a `read_committed` reader gets each commit so far, once and in order, and no more.
    pub fn verify(&mut self, session: &mut Session) -> Result<()> {
        self.audit.catch_up(session, &self.topic)?;
        let mut written = self.transactors.iter().flat_map(|transactor| {
            transactor.partitions.iter().map(|&partition| (partition, transactor.stamp))
        });
        written.try_for_each(|(partition, next)| self.audit.expect(partition, next))
    }
}
