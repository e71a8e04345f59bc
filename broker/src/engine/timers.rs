//! A shard's timers, behind a single one of glommio's.
//!
//! Every long poll has a timer. With more than 256, glommio moves to a wheel that first ticks
//! through the whole uptime of the executor, and then spins before each expiry.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::pin;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use super::executor;

/// Settings go up to `i64::MAX` milliseconds, and deadlines must not overflow.
const FOREVER: Duration = Duration::from_secs(10 * 365 * 24 * 60 * 60);

/// Long enough not to have passed by the time that the executor looks.
const MOMENT: Duration = Duration::from_micros(50);

/// A deadline, made unique.
type Key = (Instant, u64);

#[derive(Default)]
struct Timers {
    waiting: BTreeMap<Key, Waker>,
    started: u64,
    /// When the driver next wakes by itself. A timer that is cancelled leaves it alone, so that a
    /// stream of long polls that end early arms nothing.
    alarm: Option<Instant>,
    driver: Option<Waker>,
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

/// Lets the shard look at its sockets and timers, which it does only when no task is ready.
pub async fn give_way() {
    sleep(MOMENT).await;
}

fn start(deadline: Instant, waker: &Waker) -> Key {
    TIMERS.with_borrow_mut(|timers| {
        timers.started += 1;
        let key = (deadline, timers.started);
        timers.waiting.insert(key, waker.clone());
        if timers.alarm.is_none_or(|alarm| deadline < alarm) {
            timers.alarm = Some(deadline);
            timers.driver.take().into_iter().for_each(Waker::wake);
        }
        key
    })
}

/// Fires the timers of this thread, forever.
pub(super) async fn drive() {
    loop {
        let now = Instant::now();
        let alarm = TIMERS.with_borrow_mut(|timers| {
            while let Some(first) =
                timers.waiting.first_entry().filter(|first| first.key().0 <= now)
            {
                first.remove().wake();
            }
            timers.alarm = timers.waiting.keys().next().map(|&(deadline, _)| deadline);
            timers.alarm
        });
        let mut ringing = pin!(executor::alarm(alarm.map_or(FOREVER, |alarm| alarm - now)));
        poll_fn(|cx| {
            let was_moved = TIMERS.with_borrow_mut(|timers| {
                timers.driver = Some(cx.waker().clone());
                timers.alarm != alarm
            });
            if was_moved { Poll::Ready(()) } else { ringing.as_mut().poll(cx) }
        })
        .await;
    }
}
