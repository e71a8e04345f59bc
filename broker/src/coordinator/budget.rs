//! The bound on what clients can make the coordinators of one kind remember.

use std::sync::atomic::{AtomicUsize, Ordering};

/// Their memory on this broker, as an estimate. It changes only when something grows or shrinks, so
/// heartbeats and repeated commits do not contend for it.
pub struct Budget {
    limit: usize,
    used: AtomicUsize,
}

impl Budget {
    pub fn new(limit: usize) -> Self {
        Self { limit, used: AtomicUsize::new(0) }
    }

    /// What takes no more is always allowed, so that what exists keeps working.
    pub fn has_room(&self, bytes: usize) -> bool {
        bytes == 0 || self.used().saturating_add(bytes) <= self.limit
    }

    /// For growth that no request asks for, and that so cannot be refused: up to twice the limit.
    pub fn has_reserve(&self, bytes: usize) -> bool {
        bytes == 0 || self.used().saturating_add(bytes) / 2 <= self.limit
    }

    pub fn used(&self) -> usize {
        self.used.load(Ordering::Relaxed)
    }

    pub fn resize(&self, from: usize, to: usize) {
        if from != to {
            self.used.fetch_add(to.wrapping_sub(from), Ordering::Relaxed);
        }
    }
}
