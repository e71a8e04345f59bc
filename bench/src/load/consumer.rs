//! The consumers of one thread. They walk batch headers, and never open a record.

use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use spliceway_protocol::Offset;
use spliceway_protocol::batch::Batch;
use spliceway_protocol::frame::{RequestHeader, decode_response, encode_request};
use spliceway_protocol::messages::{FetchRequest, FetchedPartition};

use super::link::{Link, Poller, Token};
use super::payload::send_time_of;
use super::{CLIENT_ID, Tally, unix_time};
use crate::cluster::{Edge, Topic};

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Reading {
    /// Read what the topic holds, once
    Once,
    /// Read what the topic holds, over and over
    Repeat,
    /// Read new records, and time each batch from when `produce` meant to send it
    Tail,
}

#[derive(Debug, Clone, Copy)]
pub struct ConsumerShape {
    /// The partitions are dealt out among this many consumers.
    pub connections: usize,
    pub fetch_bytes: i32,
    pub reading: Reading,
}

impl Default for ConsumerShape {
    fn default() -> Self {
        Self { connections: 4, fetch_bytes: 1 << 20, reading: Reading::Once }
    }
}

struct Cursor {
    partition: i32,
    next: Offset,
    /// What the partition held at the start.
    backlog: Range<Offset>,
}

impl Cursor {
    fn take(&mut self, fetched: FetchedPartition, tail: bool, tally: &mut Tally) -> Result<()> {
        let (partition, code) = (self.partition, fetched.error_code);
        ensure!(!code.is_error(), "partition {partition} refused a read at {}: {code}", self.next);
        let mut records = fetched.records.map(|it| it.into_bytes()).unwrap_or_default();
        let arrival = unix_time();
        while let Some(batch) = Batch::split_from(&mut records)? {
            let next = batch.header.next_offset();
            ensure!(next > self.next, "partition {partition} went back from offset {}", self.next);
            self.next = next;
            tally.records += u64::try_from(batch.header.record_count)?;
            tally.bytes += batch.header.size() as u64;
            if tail {
                tally.record_latency(arrival.saturating_sub(sent_at(&batch)));
            }
        }
        Ok(())
    }
}

/// The time in the payload if it agrees with the batch's timestamp, which is otherwise all we have.
fn sent_at(batch: &Batch) -> Duration {
    let coarse = Duration::from_millis(batch.header.max_timestamp.max(0) as u64);
    let fine = send_time_of(batch).map(Duration::from_nanos);
    fine.filter(|fine| fine.as_millis() == coarse.as_millis()).unwrap_or(coarse)
}

struct Connection {
    link: Link,
    header: RequestHeader,
    cursors: Vec<Cursor>,
    unwritten: Vec<u8>,
    /// When the unanswered request was made.
    asked: Option<Instant>,
}

impl Connection {
    fn ask(&mut self, topic: &Topic, shape: ConsumerShape) {
        for cursor in &mut self.cursors {
            if shape.reading == Reading::Repeat && cursor.next >= cursor.backlog.end {
                cursor.next = cursor.backlog.start;
            }
        }
        // A broker fills a response in the order asked, so the partitions take turns to be first.
        self.cursors.rotate_left(1);
        let wanted = |it: &&Cursor| shape.reading == Reading::Tail || it.next < it.backlog.end;
        let mut positions =
            self.cursors.iter().filter(wanted).map(|it| (it.partition, it.next)).peekable();
        if positions.peek().is_some() {
            self.header.correlation_id = self.header.correlation_id.wrapping_add(1);
            let request = topic.fetch(positions, shape.fetch_bytes);
            encode_request(&mut self.unwritten, self.header, CLIENT_ID, &request);
            self.asked = Some(Instant::now());
        }
    }

    fn write(&mut self) -> Result<()> {
        if !self.unwritten.is_empty() {
            let written = self.link.send(&self.unwritten)?;
            self.unwritten.drain(..written);
        }
        self.link.await_room(!self.unwritten.is_empty())
    }

    fn take_response(&mut self, frame: &Bytes, tail: bool, tally: &mut Tally) -> Result<()> {
        let asked = self.asked.take().context("a response answers no request")?;
        let (correlation_id, response) =
            decode_response::<FetchRequest>(frame, self.header.version)?;
        ensure!(correlation_id == self.header.correlation_id, "a response came out of order");
        ensure!(!response.error_code.is_error(), "a fetch failed: {}", response.error_code);
        tally.requests += 1;
        tally.wire_bytes += frame.len() as u64;
        if !tail {
            tally.record_latency(asked.elapsed());
        }
        // Answers come in the order asked, so each search goes on from the last.
        let mut place = 0;
        for fetched in response.topics.into_iter().flat_map(|topic| topic.partitions) {
            place = (place..self.cursors.len())
                .chain(0..place)
                .find(|&place| self.cursors[place].partition == fetched.index)
                .context("a response names a partition that was not asked for")?;
            self.cursors[place].take(fetched, tail, tally)?;
        }
        Ok(())
    }
}

pub struct Consumers {
    topic: Topic,
    shape: ConsumerShape,
    connections: Vec<Connection>,
    /// How many consumers there are.
    pub count: u64,
}

impl Consumers {
    /// Connects the consumers with these numbers, out of all that `shape` asks for. Those with one
    /// number read the same partitions.
    pub fn connect(
        poller: &Poller,
        topic: &Topic,
        shape: ConsumerShape,
        numbers: impl Iterator<Item = usize>,
    ) -> Result<Self> {
        let (starts, ends) = (topic.offsets(Edge::Start)?, topic.offsets(Edge::End)?);
        let cursor = |&partition: &i32| {
            let backlog = *starts.get(&partition)?..*ends.get(&partition)?;
            let next = if shape.reading == Reading::Tail { backlog.end } else { backlog.start };
            Some(Cursor { partition, next, backlog })
        };
        let (mut connections, mut count) = (Vec::new(), 0);
        for number in numbers {
            count += 1;
            for (address, partitions) in &topic.leaders {
                let own =
                    partitions.iter().filter(|&&it| it as usize % shape.connections == number);
                let cursors: Vec<_> = own.filter_map(cursor).collect();
                if !cursors.is_empty() {
                    let session = topic.connect(address)?;
                    let version = session.version::<FetchRequest>()?;
                    connections.push(Connection {
                        link: poller.adopt(session, Token::Consumer(connections.len()))?,
                        header: RequestHeader::new::<FetchRequest>(version, 0),
                        cursors,
                        unwritten: Vec::new(),
                        asked: None,
                    });
                }
            }
        }
        Ok(Self { topic: topic.clone(), shape, connections, count })
    }

    pub fn start(&mut self) -> Result<()> {
        (0..self.connections.len()).try_for_each(|index| self.send(index))
    }

    pub fn is_waiting(&self) -> bool {
        self.connections.iter().any(|connection| connection.asked.is_some())
    }

    pub fn on_ready(&mut self, index: usize, readable: bool, tally: &mut Tally) -> Result<()> {
        let connection = &mut self.connections[index];
        if readable {
            connection.link.receive()?;
            while let Some(frame) = connection.link.next_frame() {
                connection.take_response(&frame, self.shape.reading == Reading::Tail, tally)?;
            }
        }
        self.send(index)
    }

    fn send(&mut self, index: usize) -> Result<()> {
        let connection = &mut self.connections[index];
        if connection.asked.is_none() {
            connection.ask(&self.topic, self.shape);
        }
        connection.write()
    }
}
