//! A shard's timers. The reactor sleeps no longer than until the first, so none costs a system call.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

/// Settings go up to `i64::MAX` milliseconds, and deadlines must not overflow.
const FOREVER: Duration = Duration::from_secs(10 * 365 * 24 * 60 * 60);

/// A deadline, made unique.
type Key = (Instant, u64);

#[derive(Default)]
struct Timers {
    waiting: BTreeMap<Key, Waker>,
    started: u64,
}

thread_local! {
    static TIMERS: RefCell<Timers> = RefCell::default();
}

pub async fn sleep(duration: Duration) {
    struct Cancel(Key);
    impl Drop for Cancel {
        fn drop(&mut self) {
            TIMERS.with_borrow_mut(|timers| timers.waiting.remove(&self.0));
        }
    }

    let deadline = Instant::now() + duration.min(FOREVER);
    let timer = Cancel(poll_fn(|cx| Poll::Ready(start(deadline, cx.waker()))).await);
    let has_fired = |timers: &Timers| !timers.waiting.contains_key(&timer.0);
    poll_fn(|_| if TIMERS.with_borrow(has_fired) { Poll::Ready(()) } else { Poll::Pending }).await;
}

fn start(deadline: Instant, waker: &Waker) -> Key {
    TIMERS.with_borrow_mut(|timers| {
        timers.started += 1;
        let key = (deadline, timers.started);
        timers.waiting.insert(key, waker.clone());
        key
    })
}

/// Fires the timers that are due, and returns the next deadline.
pub(super) fn fire(now: Instant) -> Option<Instant> {
    TIMERS.with_borrow_mut(|timers| {
        while let Some(first) = timers.waiting.first_entry().filter(|first| first.key().0 <= now) {
            first.remove().wake();
        }
        timers.waiting.keys().next().map(|&(deadline, _)| deadline)
    })
}
