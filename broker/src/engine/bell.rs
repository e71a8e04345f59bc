//! Rousing a shard from other threads.

use std::cell::OnceCell;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Mutex, MutexGuard};

use async_task::Runnable;
use rustix::event::{EventfdFlags, eventfd};

use super::executor;

thread_local! {
    static BELL: OnceCell<Arc<Bell>> = const { OnceCell::new() };
}

/// Where other threads leave the tasks that they wake. It becomes readable if the shard was asleep.
pub(super) struct Bell {
    calls: Mutex<Calls>,
    event: OwnedFd,
}

#[derive(Default)]
struct Calls {
    tasks: Vec<Runnable>,
    is_asleep: bool,
}

impl Bell {
    /// Makes the bell of the calling thread.
    pub(super) fn install() -> io::Result<Arc<Self>> {
        let event = eventfd(0, EventfdFlags::CLOEXEC)?;
        let bell = Arc::new(Self { calls: Mutex::default(), event });
        assert!(BELL.with(|own| own.set(bell.clone()).is_ok()), "a thread has one bell");
        Ok(bell)
    }

    pub(super) fn current() -> Arc<Self> {
        BELL.with(|bell| bell.get().expect("this thread is a shard").clone())
    }

    pub(super) fn is_current(self: &Arc<Self>) -> bool {
        // A thread that is ending may wake a task as it drops its other locals.
        BELL.try_with(|bell| bell.get().is_some_and(|bell| Arc::ptr_eq(bell, self))) == Ok(true)
    }

    fn calls(&self) -> MutexGuard<'_, Calls> {
        self.calls.lock().expect("a panic ends the process")
    }

    pub(super) fn ring(&self, task: Runnable) {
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
        calls.tasks.drain(..).for_each(executor::enqueue);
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
