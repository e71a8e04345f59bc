//! The bound on open files.
//!
//! A segment refers to its handles weakly, and the strong references stand in a queue of bounded
//! length. Using a handle takes no lock and no bookkeeping. When the queue lets go of one, it lives
//! on until its last reader is done, and is opened again when it is next needed.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use arc_swap::ArcSwapWeak;

use crate::disk::File;

/// Shared by all logs of a broker.
pub struct Handles {
    limit: usize,
    kept: Mutex<VecDeque<Arc<File>>>,
}

impl Handles {
    pub fn new(max_open_files: usize) -> Arc<Self> {
        Arc::new(Self { limit: max_open_files, kept: Mutex::default() })
    }

    /// Puts `handle` into `slot`, and keeps it alive in place of the oldest.
    pub(crate) fn keep(&self, slot: &Slot, handle: File) -> Arc<File> {
        self.release(slot);
        let handle = Arc::new(handle);
        slot.0.store(Arc::downgrade(&handle));
        let mut kept = self.kept.lock().unwrap_or_else(PoisonError::into_inner);
        kept.push_back(handle.clone());
        let evicted = (kept.len() > self.limit).then(|| kept.pop_front());
        drop(kept);
        drop(evicted);
        handle
    }

    pub(crate) fn release(&self, slot: &Slot) {
        if let Some(handle) = slot.get() {
            let mut kept = self.kept.lock().unwrap_or_else(PoisonError::into_inner);
            kept.retain(|other| !Arc::ptr_eq(other, &handle));
        }
    }
}

/// Where a segment finds one of its handles, while that is open.
pub(crate) struct Slot(ArcSwapWeak<File>);

impl Slot {
    pub(crate) fn empty() -> Self {
        Self(ArcSwapWeak::default())
    }

    pub(crate) fn get(&self) -> Option<Arc<File>> {
        self.0.load().upgrade()
    }
}
