//! The bound on open files.
//!
//! A segment refers to its handles weakly, and the strong references stand in a queue of bounded
//! length. Using a handle takes no lock and no bookkeeping. When the queue lets go of one, it lives
//! on until its last reader is done, and is opened again when it is next needed.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arc_swap::ArcSwapWeak;

use crate::disk::File;

/// Shared by all logs of a broker.
pub struct Handles {
    limit: usize,
    kept: Mutex<Queue>,
}

/// Files by their turns, so that one can leave from the middle without a search.
#[derive(Default)]
struct Queue {
    files: BTreeMap<u64, Arc<File>>,
    last_turn: u64,
}

impl Handles {
    pub fn new(max_open_files: usize) -> Arc<Self> {
        Arc::new(Self { limit: max_open_files, kept: Mutex::default() })
    }

    /// Puts `handle` into `slot`, and keeps it alive in place of the oldest.
    pub(crate) fn keep(&self, slot: &Slot, handle: File) -> Arc<File> {
        let (handle, mut kept) = (Arc::new(handle), self.lock());
        kept.last_turn += 1;
        let turn = kept.last_turn;
        slot.file.store(Arc::downgrade(&handle));
        let replaced = kept.files.remove(&slot.turn.swap(turn, Ordering::Relaxed));
        kept.files.insert(turn, handle.clone());
        let evicted = (kept.files.len() > self.limit).then(|| kept.files.pop_first());
        // Closing may take a while, and needs no lock.
        drop(kept);
        drop((replaced, evicted));
        handle
    }

    pub(crate) fn release(&self, slot: &Slot) {
        let mut kept = self.lock();
        let released = kept.files.remove(&slot.turn.load(Ordering::Relaxed));
        drop(kept);
        drop(released);
    }

    fn lock(&self) -> MutexGuard<'_, Queue> {
        self.kept.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Where a segment finds one of its handles, while that is open.
pub(crate) struct Slot {
    file: ArcSwapWeak<File>,
    /// Used only under the queue's lock.
    turn: AtomicU64,
}

impl Slot {
    pub(crate) fn empty() -> Self {
        Self { file: ArcSwapWeak::default(), turn: AtomicU64::new(0) }
    }

    pub(crate) fn get(&self) -> Option<Arc<File>> {
        self.file.load().upgrade()
    }
}
