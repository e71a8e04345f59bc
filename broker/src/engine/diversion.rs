//! Input that is offered to one task of the shard, before the socket's own reader is woken for it.

use std::cell::RefCell;
use std::future::poll_fn;
use std::task::Poll;

use super::signal::Waiter;
use super::stream::Stream;

thread_local! {
    /// Each stands for one read by the ring, so there are no more than there are sockets.
    static KEYS: RefCell<Vec<usize>> = const { RefCell::new(Vec::new()) };
    static TAKER: Waiter = Waiter::default();
}

/// What the ring reads wakes the task that awaits [`diverted`] in place of the reader, until this is
/// dropped or some input is passed on.
pub struct Diversion<'a>(&'a Stream);

impl<'a> Diversion<'a> {
    pub(super) fn new(stream: &'a Stream, key: usize) -> Self {
        stream.diverted_as.set(Some(key));
        Self(stream)
    }
}

impl Drop for Diversion<'_> {
    fn drop(&mut self) {
        self.0.diverted_as.set(None);
    }
}

pub(super) fn note(key: usize) {
    KEYS.with_borrow_mut(|keys| keys.push(key));
    TAKER.with(Waiter::wake);
}

/// The keys of the diverted sockets that have had input. Each one's must be taken or passed on. A
/// key can outlast its diversion, and its socket.
pub fn diverted() -> impl Future<Output = Vec<usize>> {
    poll_fn(|cx| match KEYS.take() {
        keys if keys.is_empty() => TAKER.with(|taker| taker.wait(cx)),
        keys => Poll::Ready(keys),
    })
}
