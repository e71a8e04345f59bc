//! What a shard does between rounds of its tasks: find out which are ready next, or sleep.
//!
//! Sockets, files, timers and other threads all end one wait in the shard's own ring. glommio's
//! reactor would take a dozen system calls for each sleep, so it is never entered.

use std::rc::Rc;
use std::time::{Duration, Instant};

use super::wakeups::{self, Bell};
use super::{Ring, executor, load, timers};

/// For this long, ready tasks may run on without a look at the ring. Finishing one wave of requests
/// before taking in the next makes for fewer and larger appends.
const MAX_WAVE: Duration = Duration::from_millis(1);

/// Drives `ring` on this thread forever. An idle shard polls for `spin` before it sleeps.
pub(super) fn drive(ring: Rc<Ring>, spin: Duration) {
    executor::spawn(clear_bell(ring.clone()));
    let (bell, mut wave_start) = (Bell::current(), Instant::now());
    executor::after_each_round(move || {
        if wakeups::is_idle() || wave_start.elapsed() >= MAX_WAVE {
            wave_start = find_work(&ring, &bell, spin);
        }
    });
}

/// Returns when a task is ready, with the time.
fn find_work(ring: &Ring, bell: &Bell, spin: Duration) -> Instant {
    let start = Instant::now();
    let mut now = start;
    loop {
        ring.reap();
        bell.answer();
        let deadline = timers::fire(now);
        if !wakeups::is_idle() {
            ring.submit();
            load::note_pause(start, now);
            return now;
        }
        if now - start >= spin && bell.may_sleep() {
            ring.submit_and_wait(deadline.map(|deadline| deadline - now));
        } else {
            ring.submit();
        }
        now = Instant::now();
    }
}

/// Keeps a read of the bell in the ring, so that ringing it ends the wait.
async fn clear_bell(ring: Rc<Ring>) {
    let (bell, mut count) = (Bell::current(), Vec::new());
    loop {
        count.clear();
        let read = ring.read(bell.clone(), 0, size_of::<u64>(), &mut count).await;
        read.expect("an eventfd can be read");
    }
}
