//! Pipelined idempotent producers that remember what they were promised.

use std::collections::VecDeque;
use std::net::{SocketAddr, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use spliceway_protocol::batch::{Batch, BatchBuilder, Codec};
use spliceway_protocol::client::{Client, ClientError};
use spliceway_protocol::{ApiKey, ErrorCode};

use super::{Connection, PATIENCE, Topic, eventually, now_ms, records, requests};

/// As many as a broker remembers of each producer.
const IN_FLIGHT: usize = 5;
const RECORDS_PER_BATCH: usize = 3;
const MAX_VALUE_BYTES: usize = 1500;

/// Why a producer stopped before it was told to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    Disconnected,
    Refused(ErrorCode),
}

/// What a log must hold of each producer's batches. It never holds one twice or out of order.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kept {
    /// Those that were acknowledged, and no others.
    Exactly,
    /// Those that were acknowledged, and perhaps some that were in flight.
    Acknowledged,
    /// Any number from the first on.
    Prefix,
}

struct Producer {
    id: i64,
    partition: i32,
    timestamp: i64,
    /// The offset of each batch that was acknowledged.
    offsets: Vec<i64>,
}

impl Producer {
    fn batch(&self, number: usize) -> Batch {
        let mut random = fastrand::Rng::with_seed((self.id as u64) << 32 | number as u64);
        let mut builder = BatchBuilder::default();
        for _ in 0..RECORDS_PER_BATCH {
            let value = records::noise(random.u64(..), random.usize(..MAX_VALUE_BYTES));
            builder.add(self.timestamp, None, Some(&value));
        }
        let sequence = (number * RECORDS_PER_BATCH) as i32;
        records::idempotent(builder.finish(Codec::None), self.id, 0, sequence)
    }

    /// Goes on from the first batch that was not acknowledged, as a client does after a failure.
    fn run(&mut self, topic: &Topic, address: SocketAddr, progress: &Progress) -> Option<Stop> {
        let Ok(stream) = TcpStream::connect(address) else { return Some(Stop::Disconnected) };
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let (mut client, mut in_flight) = (Client::new(stream), VecDeque::new());
        loop {
            while in_flight.len() < IN_FLIGHT && !progress.ending.load(Ordering::Relaxed) {
                let batch = self.batch(self.offsets.len() + in_flight.len());
                let request = requests::produce(topic, self.partition, batch.to_bytes());
                match client.send(*ApiKey::Produce.versions().end(), &request) {
                    Ok(sent) => in_flight.push_back(sent),
                    Err(_) if in_flight.is_empty() => return Some(Stop::Disconnected),
                    // Answers may have arrived before the connection was closed.
                    Err(_) => break,
                }
            }
            let answer = match client.receive(in_flight.pop_front()?) {
                Ok(mut response) => response.topics.remove(0).partitions.remove(0),
                Err(ClientError::Closed) => return Some(Stop::Disconnected),
                Err(error) => panic!("no answer for partition {}: {error}", self.partition),
            };
            if answer.error_code.is_error() {
                in_flight.into_iter().for_each(|sent| drop(client.receive(sent)));
                return Some(Stop::Refused(answer.error_code));
            }
            self.offsets.push(answer.base_offset);
            progress.acknowledged.fetch_add(1, Ordering::Relaxed);
            thread::sleep(progress.pause);
        }
    }

    /// Returns how many acknowledged batches are lost.
    fn check(&mut self, log: &[Batch], kept: Kept) -> usize {
        let own: Vec<_> = log.iter().filter(|batch| batch.header.producer_id == self.id).collect();
        let name = format!("producer {} of partition {}", self.id, self.partition);
        for (number, stored) in own.iter().enumerate() {
            assert_eq!(stored.header.crc, self.batch(number).header.crc, "batch {number}, {name}");
            if let Some(&promised) = self.offsets.get(number) {
                assert_eq!(stored.header.base_offset.0, promised, "batch {number}, {name}");
            }
        }
        let (stored, acknowledged) = (own.len(), self.offsets.len());
        let allowed = match kept {
            Kept::Exactly => acknowledged..=acknowledged,
            Kept::Acknowledged => acknowledged..=acknowledged + IN_FLIGHT,
            Kept::Prefix => 0..=acknowledged + IN_FLIGHT,
        };
        assert!(allowed.contains(&stored), "{name}: {stored} stored, {acknowledged} acknowledged");
        self.offsets.truncate(stored);
        acknowledged.saturating_sub(stored)
    }
}

/// A running [`Load`], as the test beside it sees it.
#[derive(Default)]
pub struct Progress {
    pause: Duration,
    acknowledged: AtomicUsize,
    running: AtomicUsize,
    ending: AtomicBool,
}

impl Progress {
    /// Waits until so many more batches have been acknowledged.
    #[track_caller]
    pub fn advance(&self, batches: usize) {
        let goal = self.acknowledged.load(Ordering::Relaxed) + batches;
        let is_reached = || self.acknowledged.load(Ordering::Relaxed) >= goal;
        eventually("the producers get on", || is_reached() || self.has_stopped());
        assert!(is_reached(), "every producer was refused or disconnected");
    }

    /// Waits until every producer has been refused or disconnected.
    #[track_caller]
    pub fn await_stop(&self) {
        eventually("every producer is stopped", || self.has_stopped());
    }

    fn has_stopped(&self) -> bool {
        self.running.load(Ordering::Relaxed) == 0
    }
}

/// Sets a flag when a scope ends, by a panic too, so that the threads which watch it end.
pub struct RaiseOnDrop<'a>(pub &'a AtomicBool);

impl Drop for RaiseOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

pub struct Load {
    topic: Topic,
    producers: Vec<Producer>,
    pause: Duration,
}

impl Load {
    /// A producer for each of `partitions`, in which one may appear several times.
    pub fn new(
        connection: &mut Connection,
        topic: &Topic,
        partitions: impl IntoIterator<Item = i32>,
    ) -> Self {
        let producers = partitions.into_iter().map(|partition| Producer {
            id: connection.producer_id(),
            partition,
            timestamp: now_ms(),
            offsets: Vec::new(),
        });
        Self { topic: topic.clone(), producers: producers.collect(), pause: Duration::ZERO }
    }

    /// Leaves most of the machine to whatever runs beside it.
    pub fn gentle(self) -> Self {
        Self { pause: Duration::from_millis(5), ..self }
    }

    /// Writes while `meanwhile` runs, and returns the reasons of the producers that stopped early.
    pub fn run(&mut self, address: SocketAddr, meanwhile: impl FnOnce(&Progress)) -> Vec<Stop> {
        let running = self.producers.len().into();
        let progress = &Progress { pause: self.pause, running, ..Progress::default() };
        let topic = &self.topic;
        thread::scope(|scope| {
            let threads = self.producers.iter_mut().map(|producer| {
                scope.spawn(move || {
                    let stop = producer.run(topic, address, progress);
                    progress.running.fetch_sub(1, Ordering::Relaxed);
                    stop
                })
            });
            let threads: Vec<_> = threads.collect();
            let ending = RaiseOnDrop(&progress.ending);
            meanwhile(progress);
            drop(ending);
            threads.into_iter().filter_map(|thread| thread.join().unwrap()).collect()
        })
    }

    /// Writes before, during and after `meanwhile` without a failure, and checks the logs.
    #[track_caller]
    pub fn run_undisturbed(&mut self, address: SocketAddr, meanwhile: impl FnOnce()) {
        let batches = 4 * IN_FLIGHT * self.producers.len();
        let stops = self.run(address, |progress| {
            progress.advance(batches);
            meanwhile();
            progress.advance(batches);
        });
        assert_eq!(stops, []);
        self.check(&mut Connection::open(address), Kept::Acknowledged);
    }

    /// Reads the partitions back, and returns how many acknowledged batches are lost.
    #[track_caller]
    pub fn check(&mut self, connection: &mut Connection, kept: Kept) -> usize {
        self.producers.sort_by_key(|producer| producer.partition);
        let mut lost = 0;
        for producers in self.producers.chunk_by_mut(|a, b| a.partition == b.partition) {
            let log = connection.fetch_batches(&self.topic, producers[0].partition);
            let mut next = 0;
            for header in log.iter().map(|batch| batch.header) {
                assert_eq!(header.base_offset.0, next, "the offsets have no gap");
                assert!(producers.iter().any(|producer| producer.id == header.producer_id));
                next = header.next_offset().0;
            }
            lost += producers.iter_mut().map(|producer| producer.check(&log, kept)).sum::<usize>();
        }
        lost
    }

    /// Sends each producer's last five stored batches again. They must get their first offsets.
    #[track_caller]
    pub fn check_retries(&self, connection: &mut Connection) {
        for producer in &self.producers {
            let (topic, partition) = (&self.topic, producer.partition);
            let mut log = connection.fetch_batches(topic, partition);
            log.retain(|batch| batch.header.producer_id == producer.id);
            for (number, stored) in log.iter().enumerate().rev().take(IN_FLIGHT) {
                let offset = connection.try_produce(topic, partition, &producer.batch(number));
                assert_eq!(offset, Ok(stored.header.base_offset.0), "the retry of batch {number}");
            }
        }
    }
}
