//! The memory that a shard's connections may hold for requests.
//!
//! There are two budgets. One is for whole frames, and drains by itself as they are handled and
//! appended. The other is for large frames that are still arriving, which drains only if clients
//! go on sending. Keeping them apart means that stalled senders never hold up a small request.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use bytes::Bytes;
use tokio::sync::Notify;

use crate::settings::Settings;

/// Enough to gather large appends for a few hundred partitions. The rest can wait in the sockets.
const DEFAULT_QUEUED_BYTES: usize = 6 << 20;
/// Larger, because a distant client holds its part for as long as its frame takes to arrive.
const DEFAULT_PARTIAL_BYTES: usize = 32 << 20;

/// Released by whichever shard is last to need a buffer.
#[derive(Default)]
struct Queued {
    bytes: AtomicUsize,
    awaited: AtomicBool,
    released: Notify,
}

struct Charged {
    buffer: Vec<u8>,
    queued: Arc<Queued>,
}

impl AsRef<[u8]> for Charged {
    fn as_ref(&self) -> &[u8] {
        &self.buffer
    }
}

impl Drop for Charged {
    fn drop(&mut self) {
        let queued = &self.queued;
        queued.bytes.fetch_sub(self.buffer.capacity(), Ordering::SeqCst);
        if queued.awaited.load(Ordering::SeqCst) && queued.awaited.swap(false, Ordering::SeqCst) {
            queued.released.notify_waiters();
        }
    }
}

pub struct RequestMemory {
    limit: usize,
    stalled_volumes: Cell<usize>,
    queued: Arc<Queued>,
    partial_limit: usize,
    reserved: Cell<usize>,
    /// One frame at a time may pass the limit. Otherwise, unfinished frames that fill the budget
    /// would wait for each other forever.
    overdrawn: Cell<bool>,
    reservation_ended: Notify,
    waiting: Cell<usize>,
    chunk_bytes: usize,
    /// The buffer that reads go into, unless they continue a large frame.
    chunk: RefCell<Vec<u8>>,
}

impl RequestMemory {
    /// The share of one of `shards`.
    pub fn new(settings: &Settings, shards: usize) -> Rc<Self> {
        let share = |total: usize| (total / shards).max(1);
        Rc::new(Self {
            limit: settings.queued_max_request_bytes.map_or(DEFAULT_QUEUED_BYTES, share),
            stalled_volumes: Cell::new(0),
            queued: Arc::default(),
            partial_limit: settings.partial_max_request_bytes.map_or(DEFAULT_PARTIAL_BYTES, share),
            reserved: Cell::new(0),
            overdrawn: Cell::new(false),
            reservation_ended: Notify::new(),
            waiting: Cell::new(0),
            chunk_bytes: settings.io_receive_chunk_bytes,
            chunk: RefCell::default(),
        })
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    pub fn set_stalled_volumes(&self, count: usize) {
        self.stalled_volumes.set(count);
        self.queued.released.notify_waiters();
    }

    pub(super) fn chunk_bytes(&self) -> usize {
        self.chunk_bytes
    }

    /// An empty buffer for one read. Give it back if it is not kept.
    pub(super) fn take_chunk(&self) -> Vec<u8> {
        let mut chunk = self.chunk.take();
        chunk.clear();
        chunk.reserve_exact(self.chunk_bytes);
        chunk
    }

    pub(super) fn return_chunk(&self, chunk: Vec<u8>) {
        self.chunk.replace(chunk);
    }

    /// Counts a buffer, until the last slice of it is dropped.
    pub fn charge(&self, buffer: Vec<u8>) -> Bytes {
        self.queued.bytes.fetch_add(buffer.capacity(), Ordering::SeqCst);
        Bytes::from_owner(Charged { buffer, queued: self.queued.clone() })
    }

    /// False while reads must pause.
    #[inline]
    pub(super) fn has_room(&self) -> bool {
        self.queued.bytes.load(Ordering::SeqCst)
            < self.limit.saturating_mul(1 + self.stalled_volumes.get())
    }

    pub(super) async fn room(&self) {
        while !self.has_room() {
            let released = self.queued.released.notified();
            self.queued.awaited.store(true, Ordering::SeqCst);
            if !self.has_room() {
                released.await;
            }
        }
    }

    /// True while a frame waits for others to finish.
    pub(super) fn is_contended(&self) -> bool {
        self.waiting.get() > 0
    }
}

/// The memory of one unfinished frame.
pub(super) struct Reservation {
    memory: Rc<RequestMemory>,
    bytes: usize,
    overdraws: bool,
}

impl Reservation {
    pub(super) fn new(memory: Rc<RequestMemory>) -> Self {
        Self { memory, bytes: 0, overdraws: false }
    }

    pub(super) fn is_held(&self) -> bool {
        self.bytes > 0
    }

    pub(super) fn try_grow_to(&mut self, bytes: usize) -> bool {
        let memory = &self.memory;
        let reserved = memory.reserved.get() + bytes.saturating_sub(self.bytes);
        if bytes > self.bytes && reserved > memory.partial_limit && !self.overdraws {
            if memory.overdrawn.replace(true) {
                return false;
            }
            self.overdraws = true;
        }
        memory.reserved.set(reserved);
        self.bytes = self.bytes.max(bytes);
        true
    }

    pub(super) async fn grow_to(&mut self, bytes: usize) {
        struct Waiting<'a>(&'a Cell<usize>);
        impl Drop for Waiting<'_> {
            fn drop(&mut self) {
                self.0.set(self.0.get() - 1);
            }
        }

        let memory = self.memory.clone();
        memory.waiting.set(memory.waiting.get() + 1);
        let _waiting = Waiting(&memory.waiting);
        while !self.try_grow_to(bytes) {
            memory.reservation_ended.notified().await;
        }
    }

    pub(super) fn release(&mut self) {
        if self.is_held() {
            let memory = &self.memory;
            memory.reserved.set(memory.reserved.get() - std::mem::take(&mut self.bytes));
            memory.overdrawn.set(memory.overdrawn.get() & !std::mem::take(&mut self.overdraws));
            if memory.is_contended() {
                memory.reservation_ended.notify_waiters();
            }
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.release();
    }
}
