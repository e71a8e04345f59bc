//! Knowing when a shard has nothing to do, and rousing it from other threads.
//!
//! glommio tells neither, except by going through its own reactor. So each task gets a waker of
//! ours, which counts the task as ready, and which other threads hand to the shard's [`Bell`].

use std::cell::{Cell, OnceCell};
use std::future::poll_fn;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Wake, Waker};

use rustix::event::{EventfdFlags, eventfd};

thread_local! {
    static BELL: OnceCell<Arc<Bell>> = const { OnceCell::new() };
    /// Tasks that have been woken and not yet polled.
    static READY: Cell<usize> = const { Cell::new(0) };
}

pub(super) fn is_idle() -> bool {
    READY.get() == 0
}

/// Where other threads leave a shard's wake-ups. It becomes readable if the shard was asleep.
pub(super) struct Bell {
    calls: Mutex<Calls>,
    event: OwnedFd,
}

#[derive(Default)]
struct Calls {
    tasks: Vec<Arc<Task>>,
    is_asleep: bool,
}

impl Bell {
    pub(super) fn new() -> io::Result<Arc<Self>> {
        Ok(Arc::new(Self { calls: Mutex::default(), event: eventfd(0, EventfdFlags::CLOEXEC)? }))
    }

    /// Makes this the bell of the calling thread.
    pub(super) fn install(self: Arc<Self>) {
        assert!(BELL.with(|bell| bell.set(self).is_ok()), "a thread has one bell");
    }

    pub(super) fn current() -> Arc<Self> {
        BELL.with(|bell| bell.get().expect("this thread is a shard").clone())
    }

    fn is_current(self: &Arc<Self>) -> bool {
        // A thread that is ending may wake a task as it drops its other locals.
        BELL.try_with(|bell| bell.get().is_some_and(|bell| Arc::ptr_eq(bell, self))) == Ok(true)
    }

    fn calls(&self) -> MutexGuard<'_, Calls> {
        self.calls.lock().expect("a panic ends the process")
    }

    fn ring(&self, task: Arc<Task>) {
        let mut calls = self.calls();
        calls.tasks.push(task);
        let was_asleep = std::mem::take(&mut calls.is_asleep);
        drop(calls);
        if was_asleep {
            rustix::io::write(&self.event, &1_u64.to_ne_bytes()).expect("an eventfd takes a count");
        }
    }

    /// Makes ready the tasks that other threads have woken.
    pub(super) fn answer(&self) {
        let mut calls = self.calls();
        calls.is_asleep = false;
        calls.tasks.drain(..).for_each(|task| task.schedule());
    }

    /// Asks to be made readable by the next wake-up. False if one has come already.
    pub(super) fn may_sleep(&self) -> bool {
        let mut calls = self.calls();
        calls.is_asleep = calls.tasks.is_empty();
        calls.is_asleep
    }
}

impl AsFd for Bell {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.event.as_fd()
    }
}

struct Task {
    bell: Arc<Bell>,
    /// glommio's waker, unless the task is ready or has ended. Only the task's own thread touches
    /// it: glommio would leave one that is dropped elsewhere for its reactor to free.
    waiting: Mutex<Option<Waker>>,
}

impl Task {
    fn replace(&self, waker: Option<Waker>) -> Option<Waker> {
        std::mem::replace(&mut self.waiting.lock().expect("a panic ends the process"), waker)
    }

    fn schedule(&self) {
        if let Some(waker) = self.replace(None) {
            READY.set(READY.get() + 1);
            waker.wake();
        }
    }

    /// Stops counting the task as ready. Without a waker, it is never ready again.
    fn reset(&self, waker: Option<Waker>) {
        if self.replace(waker).is_none() {
            READY.set(READY.get() - 1);
        }
    }
}

impl Wake for Task {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if self.bell.is_current() { self.schedule() } else { self.bell.ring(self.clone()) }
    }
}

/// Runs `work` with a waker of ours. It must be the whole of a task, and run to its end.
pub(super) async fn tracked(work: impl Future<Output = ()>) {
    let task = Arc::new(Task { bell: Bell::current(), waiting: Mutex::default() });
    let (waker, mut work) = (Waker::from(task.clone()), pin!(work));
    READY.set(READY.get() + 1);
    poll_fn(|cx| {
        task.reset(Some(cx.waker().clone()));
        work.as_mut().poll(&mut Context::from_waker(&waker))
    })
    .await;
    task.reset(None);
}
