//! The load generator. It must outrun a broker from one core, so each thread is a single epoll
//! loop, and the only work that grows with the size of a request is the kernel's copy.

mod audit;
mod committer;
mod consumer;
mod crc;
mod link;
mod payload;
mod producer;
mod schedule;
mod tally;
mod template;
mod transactor;
mod worker;

use std::iter::{self, StepBy};
use std::ops::Range;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use nix::time::ClockId;

pub use committer::Committers;
pub use consumer::{ConsumerShape, Reading};
pub use payload::Payload;
pub use producer::{Acks, ProducerShape};
pub use schedule::Pace;
pub use tally::{Percentiles, Tally};
pub use transactor::{Transacted, Transactors};

use crate::cluster::Topic;
use consumer::Consumers;
use link::Poller;
use producer::Producers;
use worker::Worker;

const CLIENT_ID: &str = "spliceway-bench";
const WATCH_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Default, Clone)]
pub struct Tallies {
    pub produced: Tally,
    pub consumed: Tally,
}

/// A run in progress.
pub struct Progress(Vec<Mutex<Tallies>>);

impl Progress {
    pub fn so_far(&self) -> Tallies {
        let mut sum = Tallies::default();
        for tallies in self.0.iter().map(lock) {
            sum.produced.add(&tallies.produced);
            sum.consumed.add(&tallies.consumed);
        }
        sum
    }
}

pub struct Outcome {
    pub tallies: Tallies,
    pub elapsed: Duration,
    /// How much of the time the busiest thread was on a CPU, from 0 to 1.
    pub generator_cpu: f64,
}

/// Connected clients. They keep their ids, sequences and positions from one run to the next.
pub struct Generator {
    workers: Vec<Worker>,
}

impl Generator {
    pub fn producing(topic: &Topic, shape: ProducerShape, threads: usize) -> Result<Self> {
        Self::deal(shape.connections, threads, |poller, numbers| {
            let producers = Some(Producers::connect(&poller, topic, shape, numbers)?);
            Ok(Worker { poller, producers, consumers: None })
        })
    }

    pub fn consuming(topic: &Topic, shape: ConsumerShape, threads: usize) -> Result<Self> {
        Self::deal(shape.connections, threads, |poller, numbers| {
            let consumers = Some(Consumers::connect(&poller, topic, shape, numbers)?);
            Ok(Worker { poller, producers: None, consumers })
        })
    }

    /// Producers and consumers of their records in one loop, so that none waits for a core. A run
    /// ends when each consumer has every record.
    pub fn round_trip(topic: &Topic, shape: ProducerShape, consumers: usize) -> Result<Self> {
        let poller = Poller::new()?;
        let tail = ConsumerShape { connections: 1, reading: Reading::Tail, ..Default::default() };
        let consumers =
            Some(Consumers::connect(&poller, topic, tail, iter::repeat_n(0, consumers))?);
        let producers = Some(Producers::connect(&poller, topic, shape, 0..shape.connections)?);
        Ok(Self { workers: vec![Worker { poller, producers, consumers }] })
    }

    fn deal(
        clients: usize,
        threads: usize,
        worker: impl Fn(Poller, StepBy<Range<usize>>) -> Result<Worker>,
    ) -> Result<Self> {
        let workers = (0..threads.min(clients))
            .map(|first| worker(Poller::new()?, (first..clients).step_by(threads)));
        Ok(Self { workers: workers.collect::<Result<_>>()? })
    }

    /// Runs until a limit of `pace` or Ctrl-C, calling `watch` a few times a second.
    pub fn run(&mut self, pace: Pace, mut watch: impl FnMut(&Progress)) -> Result<Outcome> {
        let progress = Progress(self.workers.iter().map(|_| Mutex::default()).collect());
        let start = Instant::now();
        let busiest = std::thread::scope(|scope| {
            let (finished, reports) = mpsc::channel();
            for (worker, tallies) in self.workers.iter_mut().zip(&progress.0) {
                let finished = finished.clone();
                scope.spawn(move || finished.send(worker.run(pace, tallies).and(thread_cpu())));
            }
            drop(finished);
            let mut busiest = Duration::ZERO;
            loop {
                match reports.recv_timeout(WATCH_INTERVAL) {
                    Ok(cpu) => busiest = busiest.max(cpu?),
                    Err(RecvTimeoutError::Timeout) => watch(&progress),
                    Err(RecvTimeoutError::Disconnected) => return anyhow::Ok(busiest),
                }
            }
        })?;
        let elapsed = start.elapsed();
        let generator_cpu = busiest.div_duration_f64(elapsed);
        Ok(Outcome { tallies: progress.so_far(), elapsed, generator_cpu })
    }
}

fn lock(tallies: &Mutex<Tallies>) -> MutexGuard<'_, Tallies> {
    tallies.lock().expect("no worker panics")
}

pub fn thread_cpu() -> Result<Duration> {
    Ok(ClockId::CLOCK_THREAD_CPUTIME_ID.now()?.into())
}

pub fn unix_time() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}
