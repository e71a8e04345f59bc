//! Syncs: those that a topic asks for, and those in the background that keep recovery short.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use spliceway_protocol::ErrorCode;
use spliceway_storage::{Flush, Log, StorageError};

use super::{Partition, RETRY_AFTER};
use crate::engine::{self, now_ms};
use crate::shard::Shard;
use crate::volume::Volume;

/// A long wait for `flush.ms` looks at the setting again this often, in case it was lowered.
const MAX_TIMER_MS: i64 = 5_000;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Depth {
    Indexes,
    Full,
}

impl Partition {
    /// Makes all that is written durable. One sync covers every batch of an append, and every
    /// batch that arrives meanwhile shares the next.
    pub(super) async fn sync_data(&self) -> Result<(), ErrorCode> {
        // The kernel reports a failed write to only one of two syncs that overlap.
        let _chores = self.chores.lock().await;
        let _turn = self.gate().sync_turn().await;
        let sync = Arc::new(self.log()?.begin_data_sync(now_ms()));
        let result = match sync.sole_file() {
            Some(file) => {
                let synced = self.shard.ring.sync_data(file.clone()).await;
                synced.map_err(|cause| StorageError::io("sync", file.path(), cause))
            }
            None => {
                let sync = sync.clone();
                self.home.volume.files.run(move || sync.run()).await
            }
        };
        result.map_err(|error| self.write_failed(&error))?;
        self.log()?.finish_data_sync(&sync);
        Ok(())
    }

    pub(super) fn arm_sync_timer(self: &Rc<Self>) {
        let deadline_ms = |partition: &Self| partition.log().ok()?.data_sync_deadline_ms();
        if deadline_ms(self).is_none() {
            return;
        }
        self.start(
            |partition| &partition.sync_timer,
            async move |partition| {
                while let Some(deadline_ms) = deadline_ms(partition) {
                    match deadline_ms.saturating_sub(now_ms()) {
                        ..=0 if partition.sync_data().await.is_ok() => {}
                        ..=0 => engine::sleep(RETRY_AFTER).await,
                        wait_ms => {
                            engine::sleep(Duration::from_millis(wait_ms.min(MAX_TIMER_MS) as u64))
                                .await
                        }
                    }
                }
            },
        );
    }

    /// Starts whatever background work the last append or roll has made due.
    pub(super) fn schedule_flush(self: &Rc<Self>) {
        self.arm_sync_timer();
        self.start_writeback();
        if self.flush_due().is_some() {
            self.start(
                |partition| &partition.flusher,
                async |partition| {
                    while let Some(depth) = partition.flush_due() {
                        if partition.flush(depth).await.is_err() {
                            engine::sleep(RETRY_AFTER).await;
                        }
                    }
                },
            );
        }
    }

    fn flush_due(&self) -> Option<Depth> {
        let log = self.log().ok().filter(|_| !self.is_leaving())?;
        if log.needs_full_flush(self.shard.node.settings.log_sync_bytes) {
            return Some(Depth::Full);
        }
        log.needs_index_flush().then_some(Depth::Indexes)
    }

    fn start_writeback(self: &Rc<Self>) {
        let bytes = self.shard.node.settings.log_writeback_bytes;
        if bytes == 0 || self.writeback.running.get() {
            return;
        }
        if let Some(writeback) = self.log().ok().and_then(|mut log| log.take_writeback(bytes)) {
            self.start(
                |partition| &partition.writeback,
                async |partition| {
                    // It promises nothing, and the next sync reports any write that fails.
                    let _ignored =
                        partition.home.volume.background.run(move || writeback.run()).await;
                },
            );
        }
    }

    async fn flush(&self, depth: Depth) -> Result<(), ErrorCode> {
        let volume = &self.home.volume;
        // The turn comes first, so that acknowledgements never wait for other partitions' syncs.
        let turn = volume.background.turn().await;
        let _chores = self.chores.lock().await;
        let flush = match depth {
            Depth::Indexes => self.log()?.begin_index_flush(),
            Depth::Full => self.log()?.begin_full_flush(now_ms()),
        };
        let (result, flush) = turn.run(move || (flush.run(), flush)).await;
        self.finish_flush(flush, result)
    }

    /// Advances the recovery point to the end of the log.
    pub(super) async fn flush_fully(&self) -> Result<(), ErrorCode> {
        self.flush(Depth::Full).await
    }

    fn finish_flush(
        &self,
        flush: Flush,
        result: Result<(), StorageError>,
    ) -> Result<(), ErrorCode> {
        result.map_err(|error| self.write_failed(&error))?;
        self.log()?.finish_flush(flush);
        self.home.volume.checkpoint_changed.notify_one();
        Ok(())
    }
}

fn dirty_partitions(shard: &Shard, volume: &Volume) -> Vec<Rc<Partition>> {
    let mut partitions = shard.partitions();
    partitions.retain(|partition| partition.home.volume.index == volume.index);
    partitions.retain(|partition| partition.log().is_ok_and(|log| log.is_dirty()));
    partitions
}

/// Advances the recovery points of a shard's partitions on one volume.
pub async fn flush_dirty(shard: &Shard, volume: &Volume) {
    let syncs_itself = |log: &Log| log.config().flush_messages.or(log.config().flush_ms).is_some();
    let (alone, together): (Vec<_>, Vec<_>) = dirty_partitions(shard, volume)
        .into_iter()
        .partition(|partition| partition.log().is_ok_and(|log| syncs_itself(&log)));
    flush_together(volume, &together).await;
    // Their acknowledgements would wait for the whole group.
    for partition in alone {
        let _reported = partition.flush_fully().await;
    }
    note_committed(shard, volume);
}

/// A restarted leader serves this much before it has heard from its followers.
fn note_committed(shard: &Shard, volume: &Volume) {
    let here = shard.partitions().into_iter().filter(|it| it.home.volume.index == volume.index);
    for partition in here.filter(|partition| partition.is_replicated()) {
        partition.log().iter().for_each(|log| log.note_committed(partition.high_watermark()));
        volume.checkpoint_changed.notify_one();
    }
}

/// Flushes a shard's partitions on one volume, once the appends in flight have ended. Returns how
/// many the next start will have to scan after all.
pub async fn flush_for_shutdown(shard: &Shard, volume: &Volume) -> usize {
    for partition in
        shard.partitions().iter().filter(|partition| partition.home.volume.index == volume.index)
    {
        partition.abort_cleaning();
        drop(partition.cleaning.lock().await);
        drop(partition.appending.lock().await);
    }
    flush_together(volume, &dirty_partitions(shard, volume)).await;
    note_committed(shard, volume);
    dirty_partitions(shard, volume).len()
}

async fn flush_together(volume: &Volume, partitions: &[Rc<Partition>]) {
    if partitions.is_empty() {
        return;
    }
    let turn = volume.background.turn().await;
    let (mut locked, mut flushes) = (Vec::new(), Vec::new());
    for partition in partitions {
        let chores = partition.chores.lock().await;
        if let Some(log) = partition.log().ok().filter(|_| !partition.is_leaving()) {
            flushes.push(log.begin_full_flush(now_ms()));
            locked.push((partition, chores));
        }
    }
    let (results, flushes) = turn.run(move || (Flush::run_all(&flushes), flushes)).await;
    for (((partition, _chores), flush), result) in locked.into_iter().zip(flushes).zip(results) {
        let _reported = partition.finish_flush(flush, result);
    }
}
