//! The bound on open files and mappings.
//!
//! A segment refers to its handles weakly, and the strong references stand in a queue of bounded
//! length. Using a handle takes no lock and no bookkeeping. When the queue lets go of one, it lives
//! on until its last reader is done, and is opened again when it is next needed.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use arc_swap::ArcSwapWeak;

use crate::disk::File;
use crate::segment::IndexMap;

/// Well below `vm.max_map_count`, which is 65,530 by default.
const MAX_MAPS: usize = 8192;

/// Shared by all logs of a broker.
pub struct Handles {
    pub(crate) files: Keeper<File>,
    pub(crate) maps: Keeper<IndexMap>,
}

impl Handles {
    pub fn new(max_open_files: usize) -> Arc<Self> {
        Arc::new(Self { files: Keeper::new(max_open_files), maps: Keeper::new(MAX_MAPS) })
    }
}

pub(crate) struct Keeper<T> {
    limit: usize,
    kept: Mutex<VecDeque<Arc<T>>>,
}

impl<T> Keeper<T> {
    fn new(limit: usize) -> Self {
        Self { limit, kept: Mutex::default() }
    }

    /// Puts `handle` into `slot`, and keeps it alive in place of the oldest.
    pub(crate) fn keep(&self, slot: &Slot<T>, handle: T) -> Arc<T> {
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

    pub(crate) fn release(&self, slot: &Slot<T>) {
        if let Some(handle) = slot.get() {
            let mut kept = self.kept.lock().unwrap_or_else(PoisonError::into_inner);
            kept.retain(|other| !Arc::ptr_eq(other, &handle));
        }
    }
}

/// Where a segment finds one of its handles, while that is open.
pub(crate) struct Slot<T>(ArcSwapWeak<T>);

impl<T> Slot<T> {
    pub(crate) fn empty() -> Self {
        Self(ArcSwapWeak::default())
    }

    pub(crate) fn get(&self) -> Option<Arc<T>> {
        self.0.load().upgrade()
    }
}
