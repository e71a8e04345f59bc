//! Long polls: a fetch that waits for its partitions to grow.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use tokio::sync::Notify;

/// Counts down the bytes that one fetch still wants. Its partitions, on any shard, count it down as
/// they grow, and whichever reaches zero wakes the fetch.
pub struct Watch {
    wanted: AtomicI64,
    satisfied: Notify,
}

impl Watch {
    pub fn new(min_bytes: i32) -> Arc<Self> {
        Arc::new(Self { wanted: AtomicI64::new(min_bytes.into()), satisfied: Notify::new() })
    }

    pub fn is_waiting(&self) -> bool {
        self.wanted.load(Ordering::Relaxed) > 0
    }

    /// Counts bytes that can be read. True if the fetch wants still more.
    pub fn offer(&self, bytes: u64) -> bool {
        if !self.is_waiting() {
            return false;
        }
        let bytes = bytes.min(i32::MAX as u64) as i64;
        let waiting = self.wanted.fetch_sub(bytes, Ordering::Relaxed) > bytes;
        if !waiting {
            self.satisfied.notify_one();
        }
        waiting
    }

    /// Ends the wait, whatever has been offered.
    pub fn end(&self) {
        self.offer(u64::MAX);
    }

    pub async fn ended(&self) {
        self.satisfied.notified().await;
    }
}

#[derive(Default)]
pub(super) struct Watchers(RefCell<Vec<Arc<Watch>>>);

impl Watchers {
    /// Watches that have ended are swept out before the list would grow, so that it stays within
    /// twice the number that were ever waiting at once.
    pub(super) fn add(&self, watch: &Arc<Watch>) {
        let mut watches = self.0.borrow_mut();
        if watches.len() == watches.capacity() {
            watches.retain(|watch| watch.is_waiting());
            let waiting = watches.len();
            watches.reserve(waiting);
        }
        watches.push(watch.clone());
    }

    #[inline]
    pub(super) fn offer(&self, bytes: u64) {
        self.0.borrow_mut().retain(|watch| watch.offer(bytes));
    }

    pub(super) fn wake_all(&self) {
        self.offer(u64::MAX);
    }
}
