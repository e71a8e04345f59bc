//! One shard's limits on what it has in flight to one volume.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};

use super::Shard;
use crate::engine;
use crate::volume::Volume;

/// Each holds an open file, and on ext4 a kernel worker.
pub const MAX_APPENDS: usize = 32;
pub const MAX_SYNCS: usize = 32;

/// A volume that completes no append for this long is stalled.
const STALL_AFTER: Duration = Duration::from_millis(250);

pub struct Gate {
    volume: Arc<Volume>,
    appends: Semaphore,
    syncs: Semaphore,
    /// Bytes that the volume's partitions have accepted and not yet written.
    backlog: Cell<usize>,
    completions: Cell<u64>,
    watched: Cell<bool>,
}

impl Gate {
    pub(super) fn new(volume: Arc<Volume>) -> Self {
        Self {
            volume,
            appends: Semaphore::new(MAX_APPENDS),
            syncs: Semaphore::new(MAX_SYNCS),
            backlog: Cell::new(0),
            completions: Cell::new(0),
            watched: Cell::new(false),
        }
    }

    pub async fn append_turn(&self) -> SemaphorePermit<'_> {
        self.appends.acquire().await.expect("the semaphore is never closed")
    }

    pub async fn sync_turn(&self) -> SemaphorePermit<'_> {
        self.syncs.acquire().await.expect("the semaphore is never closed")
    }

    /// Adds to the backlog. Refuses if the volume is stalled and has its share of request memory,
    /// which the other volumes need. With no other volume, reads simply pause at the limit.
    #[inline]
    pub fn admit(&self, shard: &Rc<Shard>, bytes: usize) -> bool {
        if self.volume.is_stalled()
            && self.backlog.get() > shard.memory.limit() / (4 * shard.node.mailboxes.len())
        {
            return false;
        }
        self.backlog.set(self.backlog.get() + bytes);
        if shard.node.volumes.len() > 1 && !self.watched.replace(true) {
            let (shard, index) = (shard.clone(), self.volume.index);
            engine::spawn(async move { shard.gates[index].watch(&shard).await });
        }
        true
    }

    pub fn release(&self, bytes: usize) {
        self.backlog.set(self.backlog.get() - bytes);
        self.completions.set(self.completions.get() + 1);
    }

    async fn watch(&self, shard: &Shard) {
        let mut was_stalled = false;
        while self.backlog.get() > 0 || was_stalled {
            let before = self.completions.get();
            engine::sleep(STALL_AFTER).await;
            let stalled = self.backlog.get() > 0 && self.completions.get() == before;
            if stalled != was_stalled {
                self.volume.set_stalled(stalled);
                shard
                    .node
                    .mailboxes
                    .iter()
                    .for_each(|mailbox| mailbox.tell(|shard| shard.allow_for_stalls()));
            }
            was_stalled = stalled;
        }
        self.watched.set(false);
    }
}

impl Shard {
    /// A stalled volume may be holding all request memory, so each one adds as much again.
    fn allow_for_stalls(&self) {
        self.memory.set_stalled_volumes(
            self.node.volumes.iter().filter(|volume| volume.is_stalled()).count(),
        );
    }
}
