//! Holding back a shard's coordinator appends while their requests keep coming.
//!
//! Requests spread over dozens of partitions, so even a busy shard has only a few for each, and an
//! append costs as much as a request does. A shard with nothing new to read holds nothing back.

use std::cell::Cell;
use std::time::Duration;

use tokio::sync::Notify;

use crate::engine;

#[derive(Default)]
pub(super) struct Gathering {
    has_news: Cell<bool>,
    is_open: Cell<bool>,
    closed: Notify,
}

impl Gathering {
    pub fn note_request(&self) {
        self.has_news.set(true);
    }

    /// Ends, for all who wait, once a look at the sockets has brought no more requests. Not to be
    /// cancelled.
    pub async fn join(&self, max_wait: Duration) {
        if self.is_open.replace(true) {
            return self.closed.notified().await;
        }
        let deadline = engine::wave_start() + max_wait;
        while self.has_news.take() && engine::wave_start() < deadline {
            // Timers fire behind the tasks that the ring has woken.
            engine::sleep(Duration::ZERO).await;
        }
        self.is_open.set(false);
        self.closed.notify_waiters();
    }
}
