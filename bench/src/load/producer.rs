//! The producers of one thread. Each has a connection to every broker that leads a partition.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use spliceway_protocol::frame::decode_response;
use spliceway_protocol::messages::ProduceRequest;

use super::link::{Link, Poller, Token};
use super::schedule::{Pace, Schedule};
use super::template::{Destination, Stamp, Template};
use super::{Payload, Tally, unix_time};
use crate::cluster::Topic;
use crate::units::MIB;

/// Kafka's default `socket.request.max.bytes`.
const MAX_REQUEST_BYTES: usize = 100 * MIB;
/// A broker remembers this many batches of an idempotent producer.
const MAX_IDEMPOTENT_IN_FLIGHT: usize = 5;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Acks {
    #[value(name = "0")]
    None = 0,
    #[value(name = "1")]
    Leader = 1,
    All = -1,
}

#[derive(Debug, Clone, Copy)]
pub struct ProducerShape {
    pub connections: usize,
    pub in_flight: usize,
    pub batches_per_request: usize,
    pub acks: Acks,
    pub payload: Payload,
}

impl Default for ProducerShape {
    fn default() -> Self {
        Self {
            connections: 4,
            in_flight: MAX_IDEMPOTENT_IN_FLIGHT,
            batches_per_request: 1,
            acks: Acks::All,
            payload: Payload::default(),
        }
    }
}

impl ProducerShape {
    /// The rule of Kafka's own producer.
    pub fn is_idempotent(&self) -> bool {
        self.acks == Acks::All && self.in_flight <= MAX_IDEMPOTENT_IN_FLIGHT
    }

    pub fn check(&self) -> Result<()> {
        let Payload { record_bytes, key_bytes, batch_bytes, .. } = self.payload;
        let batch = record_bytes.saturating_add(key_bytes).max(batch_bytes);
        let request = batch.saturating_mul(self.batches_per_request);
        ensure!(request <= MAX_REQUEST_BYTES, "a request of {request} bytes is above 100 MiB");
        Ok(())
    }
}

/// What the connections to one broker share.
struct Route {
    partitions: Vec<i32>,
    template: Template,
    version: i16,
}

struct Connection {
    link: Link,
    route: usize,
    /// The next sequence for each of the route's partitions, which take batches in turn.
    sequences: Vec<i32>,
    next_partition: usize,
    /// The newest request, and how much of it the socket has yet to take.
    stamp: Stamp,
    unwritten: usize,
    /// When each unanswered request was due.
    in_flight: VecDeque<Instant>,
    sent_in_run: u64,
}

impl Connection {
    fn begin_request(&mut self, route: &Route, records_per_batch: i32, unix_time: Duration) {
        self.stamp.correlation_id = self.stamp.correlation_id.wrapping_add(1);
        self.stamp.unix_nanos = unix_time.as_nanos() as u64;
        self.stamp.batches.clear();
        for _ in 0..route.template.batches() {
            let next = &mut self.sequences[self.next_partition];
            let sequence = std::mem::replace(next, next.wrapping_add(records_per_batch) & i32::MAX);
            let partition = route.partitions[self.next_partition];
            self.stamp.batches.push(Destination { partition, sequence });
            self.next_partition = (self.next_partition + 1) % route.partitions.len();
        }
        self.unwritten = route.template.frame_bytes();
        self.sent_in_run += 1;
    }

    /// True once the socket has the whole request.
    fn write(&mut self, template: &mut Template) -> Result<bool> {
        let frame = template.stamp(&self.stamp);
        self.unwritten -= self.link.send(&frame[frame.len() - self.unwritten..])?;
        Ok(self.unwritten == 0)
    }

    fn check_response(&self, frame: &Bytes, route: &Route) -> Result<()> {
        let (correlation_id, response) = decode_response::<ProduceRequest>(frame, route.version)?;
        let behind = self.stamp.correlation_id.wrapping_sub(correlation_id);
        ensure!(behind == self.in_flight.len() as i32 - 1, "a response came out of order");
        let mut answered = 0;
        for partition in response.topics.iter().flat_map(|topic| &topic.partitions) {
            let (index, code) = (partition.index, partition.error_code);
            let message = partition.error_message.as_deref().unwrap_or_default();
            ensure!(!code.is_error(), "partition {index} refused a write: {code} {message}");
            answered += 1;
        }
        ensure!(answered == route.template.batches(), "a response left out some partitions");
        Ok(())
    }
}

pub struct Producers {
    shape: ProducerShape,
    routes: Vec<Route>,
    connections: Vec<Connection>,
    schedule: Schedule,
    one_lap: bool,
    /// One moment on both clocks.
    epoch: (Instant, Duration),
}

impl Producers {
    /// Connects the producers with these numbers, out of all that `shape` asks for.
    pub fn connect(
        poller: &Poller,
        topic: &Topic,
        shape: ProducerShape,
        numbers: impl Iterator<Item = usize>,
    ) -> Result<Self> {
        let (mut routes, mut connections) = (Vec::new(), Vec::new());
        for number in numbers {
            let mut producer = None;
            for (route, (address, partitions)) in topic.leaders.iter().enumerate() {
                let mut session = topic.connect(address)?;
                if producer.is_none() && shape.is_idempotent() {
                    producer = Some(session.new_producer_id()?);
                }
                if route == routes.len() {
                    let version = session.version::<ProduceRequest>()?;
                    let batches = shape.batches_per_request.min(partitions.len());
                    let template = Template::new(&shape, topic, batches, version);
                    routes.push(Route { partitions: partitions.clone(), template, version });
                }
                connections.push(Connection {
                    link: poller.adopt(session, Token::Producer(connections.len()))?,
                    route,
                    sequences: vec![0; partitions.len()],
                    next_partition: number * partitions.len() / shape.connections,
                    stamp: Stamp { producer, ..Stamp::default() },
                    unwritten: 0,
                    in_flight: VecDeque::new(),
                    sent_in_run: 0,
                });
            }
        }
        let epoch = (Instant::now(), unix_time());
        let schedule = Schedule::new(Pace::UNLIMITED, epoch.0, connections.len(), 1.0);
        Ok(Self { shape, routes, connections, schedule, one_lap: false, epoch })
    }

    pub fn start(&mut self, pace: Pace, tally: &mut Tally) -> Result<()> {
        let count = self.connections.len();
        let pace = pace.share((count / self.routes.len()) as f64 / self.shape.connections as f64);
        let batches: usize = self.routes.iter().map(|route| route.template.batches()).sum();
        let records = batches * self.shape.payload.records_per_batch();
        self.epoch = (Instant::now(), unix_time());
        self.schedule =
            Schedule::new(pace, self.epoch.0, count, records as f64 / self.routes.len() as f64);
        self.one_lap = pace.one_lap;
        self.connections.iter_mut().for_each(|connection| connection.sent_in_run = 0);
        (0..count).try_for_each(|index| self.send(index, tally))
    }

    /// Starts no more requests in this run.
    pub fn stop(&mut self) {
        self.schedule.stop();
    }

    /// Sends what has fallen due, and says when more will.
    pub fn advance(&mut self, now: Instant, tally: &mut Tally) -> Result<Option<Instant>> {
        while let Some(index) = self.schedule.take_turn(now) {
            self.send(index, tally)?;
        }
        Ok(self.schedule.next_turn_at())
    }

    pub fn is_waiting(&self) -> bool {
        self.connections.iter().any(|it| !it.in_flight.is_empty() || it.link.awaits_room())
    }

    pub fn on_ready(&mut self, index: usize, readable: bool, tally: &mut Tally) -> Result<()> {
        if readable {
            self.connections[index].link.receive()?;
            let now = Instant::now();
            while let Some(frame) = self.connections[index].link.next_frame() {
                let connection = &self.connections[index];
                connection.check_response(&frame, &self.routes[connection.route])?;
                self.complete_oldest(index, now, tally)?;
            }
        }
        self.send(index, tally)
    }

    /// Sends as much as the window, the schedule and the socket allow, one request a write.
    fn send(&mut self, index: usize, tally: &mut Tally) -> Result<()> {
        // Without acknowledgements the window never fills, and the others must get their turn.
        for _ in 0..=self.shape.in_flight {
            if self.connections[index].unwritten == 0 && !self.begin_request(index) {
                return self.connections[index].link.await_room(false);
            }
            let connection = &mut self.connections[index];
            if !connection.write(&mut self.routes[connection.route].template)? {
                break;
            }
            if self.shape.acks == Acks::None {
                self.complete_oldest(index, Instant::now(), tally)?;
            }
        }
        self.connections[index].link.await_room(true)
    }

    fn begin_request(&mut self, index: usize) -> bool {
        let connection = &mut self.connections[index];
        let route = &self.routes[connection.route];
        let batches_sent = connection.sent_in_run as usize * route.template.batches();
        let lapped = self.one_lap && batches_sent >= route.partitions.len();
        if lapped || connection.in_flight.len() == self.shape.in_flight {
            return false;
        }
        let Some(due) = self.schedule.due(index, connection.sent_in_run, Instant::now()) else {
            return false;
        };
        let records = self.shape.payload.records_per_batch() as i32;
        connection.begin_request(route, records, self.epoch.1 + (due - self.epoch.0));
        connection.in_flight.push_back(due);
        self.schedule.spend(connection.unwritten);
        true
    }

    fn complete_oldest(&mut self, index: usize, now: Instant, tally: &mut Tally) -> Result<()> {
        let connection = &mut self.connections[index];
        let due = connection.in_flight.pop_front().context("a response answers no request")?;
        let template = &self.routes[connection.route].template;
        let records = template.batches() * self.shape.payload.records_per_batch();
        tally.requests += 1;
        tally.records += records as u64;
        tally.bytes += (records * self.shape.payload.bytes_per_record()) as u64;
        tally.wire_bytes += template.frame_bytes() as u64;
        tally.record_latency(now - due);
        Ok(())
    }
}
