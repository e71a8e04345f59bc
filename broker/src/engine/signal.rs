//! Waking a task of the same shard, with no lock and no allocation.

use std::cell::Cell;
use std::future::poll_fn;
use std::task::{Context, Poll, Waker};

/// The one task that waits for something.
#[derive(Default)]
pub(super) struct Waiter(Cell<Option<Waker>>);

impl Waiter {
    pub(super) fn wait<T>(&self, cx: &Context<'_>) -> Poll<T> {
        let known = self.0.take().filter(|waker| waker.will_wake(cx.waker()));
        self.0.set(known.or_else(|| Some(cx.waker().clone())));
        Poll::Pending
    }

    pub(super) fn wake(&self) {
        self.0.take().into_iter().for_each(Waker::wake);
    }
}

/// A flag that one task waits for, and lowers.
#[derive(Default)]
pub struct Signal {
    is_raised: Cell<bool>,
    waiter: Waiter,
}

impl Signal {
    pub fn raise(&self) {
        self.is_raised.set(true);
        self.waiter.wake();
    }

    pub fn raised(&self) -> impl Future<Output = ()> {
        poll_fn(|cx| if self.is_raised.take() { Poll::Ready(()) } else { self.waiter.wait(cx) })
    }
}
