//! The event loop of one thread.

use std::num::NonZero;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rustix::event::epoll::{Event, EventFlags};

use super::consumer::Consumers;
use super::link::{Poller, Token};
use super::producer::Producers;
use super::{Pace, Tallies, lock};
use crate::interrupt;

/// The longest sleep, so that the end of a run and Ctrl-C are noticed.
pub const TICK: Duration = Duration::from_millis(50);
/// A broker that owes a response and is silent for this long has failed.
pub const STALL: Duration = Duration::from_secs(60);
pub const MAX_EVENTS: usize = 256;

pub struct Worker {
    pub poller: Poller,
    pub producers: Option<Producers>,
    pub consumers: Option<Consumers>,
}

impl Worker {
    pub fn run(&mut self, pace: Pace, shared: &Mutex<Tallies>) -> Result<()> {
        // By default the kernel may wake a thread 50 µs late, which would count as latency.
        rustix::thread::set_current_timer_slack(Some(NonZero::<u64>::MIN))?;
        let end = Instant::now() + pace.duration;
        self.start(pace, &mut lock(shared))?;
        let mut heard = Instant::now();
        let mut events = Vec::with_capacity(MAX_EVENTS);
        loop {
            let Some(wake) = self.advance(end, &mut heard, &mut lock(shared))? else {
                return Ok(());
            };
            self.poller.wait(&mut events, wake.saturating_duration_since(Instant::now()))?;
            if !events.is_empty() {
                heard = Instant::now();
            }
            let tallies = &mut *lock(shared);
            events.iter().try_for_each(|&event| self.on_event(event, tallies))?;
        }
    }

    fn on_event(&mut self, Event { flags, data, .. }: Event, tallies: &mut Tallies) -> Result<()> {
        let readable = flags != EventFlags::OUT;
        match (Token::from(data), &mut self.producers, &mut self.consumers) {
            (Token::Producer(index), Some(producers), _) => {
                producers.on_ready(index, readable, &mut tallies.produced)
            }
            (Token::Consumer(index), _, Some(consumers)) => {
                consumers.on_ready(index, readable, &mut tallies.consumed)
            }
            (token, ..) => unreachable!("{token:?} was never registered"),
        }
    }

    fn start(&mut self, pace: Pace, tallies: &mut Tallies) -> Result<()> {
        self.consumers.iter_mut().try_for_each(Consumers::start)?;
        self.producers.iter_mut().try_for_each(|it| it.start(pace, &mut tallies.produced))
    }

    /// Does what is due, and says when to look again. `None` when the run is over.
    fn advance(
        &mut self,
        end: Instant,
        heard: &mut Instant,
        tallies: &mut Tallies,
    ) -> Result<Option<Instant>> {
        let now = Instant::now();
        ensure!(now - *heard < STALL, "the broker has not answered for {STALL:?}");
        let Some(producers) = &mut self.producers else {
            let reading = self.consumers.as_ref().is_some_and(Consumers::is_waiting);
            let over = !reading || now >= end || interrupt::requested();
            return Ok((!over).then(|| end.min(now + TICK)));
        };
        if interrupt::requested() {
            producers.stop();
        }
        let next_turn = producers.advance(now, &mut tallies.produced)?;
        let copies = self.consumers.as_ref().map_or(0, |consumers| consumers.count);
        let behind = tallies.consumed.records < copies * tallies.produced.records;
        if producers.is_waiting() || behind && now < end + STALL {
            return Ok(Some(next_turn.unwrap_or(now + TICK).min(now + TICK)));
        }
        *heard = now;
        Ok(next_turn.map(|turn| turn.min(now + TICK)))
    }
}
