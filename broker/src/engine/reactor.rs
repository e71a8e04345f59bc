//! A shard's main loop: run the tasks that are ready, then find out which are next, or sleep.
//!
//! Sockets, files, timers and other threads all end one wait in the shard's ring.

use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::thread::{CpuSet, sched_setaffinity};

use super::bell::Bell;
use super::{Ring, executor, load, timers};

/// For this long, ready tasks may run on without a look at the ring. Finishing one wave of requests
/// before taking in the next makes for fewer and larger appends.
const MAX_WAVE: Duration = Duration::from_millis(1);

/// What a shard does when it has run out of work, before it sleeps until there is more.
#[derive(Clone, Copy)]
pub struct Idling {
    /// First it lets nothing wake it until this long after its last wave began, so that the next
    /// wave is larger.
    pub nap: Duration,
    /// Then it polls, until it has been idle for this long.
    pub spin: Duration,
}

pub struct Reactor {
    pub ring: Rc<Ring>,
    bell: Arc<Bell>,
    idling: Idling,
}

impl Reactor {
    /// Pins the calling thread to `core`, and lets it [`spawn`](super::spawn) tasks.
    pub fn new(core: usize, ring_depth: u32, max_workers: u32, idling: Idling) -> io::Result<Self> {
        let mut cores = CpuSet::new();
        cores.set(core);
        sched_setaffinity(None, &cores)?;
        let ring = Ring::new(ring_depth, core, max_workers, !idling.nap.is_zero())?;
        Ok(Self { ring, bell: Bell::install()?, idling })
    }

    pub fn run(self) -> ! {
        executor::spawn(clear_bell(self.ring.clone(), self.bell.clone()));
        loop {
            let wave_end = self.find_work() + MAX_WAVE;
            executor::run_round();
            while !executor::is_idle() && Instant::now() < wave_end {
                executor::run_round();
            }
        }
    }

    /// Returns when a task is ready, with the time.
    fn find_work(&self) -> Instant {
        let Self { ring, bell, idling } = self;
        let start = Instant::now();
        let (mut now, mut wave_end) = (start, start);
        // Sends and receives are done within the call that submits them, so that counts as work.
        if ring.submit() {
            now = Instant::now();
            wave_end = now;
        }
        loop {
            bell.answer();
            let deadline = timers::fire(now);
            if !executor::is_idle() {
                load::note_pause(wave_end, now);
                return now;
            }
            let nap = idling.nap.saturating_sub(now - load::wave_start());
            if !nap.is_zero() {
                std::thread::sleep(nap);
            } else if now - wave_end < idling.spin {
                // The ring's workers share this core, and would wait for the end of a time slice.
                std::thread::yield_now();
            } else if bell.may_sleep() {
                ring.wait(deadline.map(|deadline| deadline - now));
            }
            ring.submit();
            now = Instant::now();
        }
    }
}

/// For a task that could go on for long without having to wait.
pub async fn yield_if_late() {
    if load::wave_start().elapsed() >= MAX_WAVE {
        executor::yield_now().await;
    }
}

/// Keeps a read of the bell in the ring, so that ringing it ends the wait.
async fn clear_bell(ring: Rc<Ring>, bell: Arc<Bell>) {
    let mut count = Vec::new();
    loop {
        count.clear();
        let read = ring.read(bell.clone(), 0, size_of::<u64>(), &mut count).await;
        read.expect("an eventfd can be read");
    }
}
