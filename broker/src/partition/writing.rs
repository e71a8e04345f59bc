//! The append path. One append is in flight, and the next gathers behind it.

use std::io::{self, IoSlice};
use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use spliceway_protocol::ErrorCode;
use spliceway_storage::disk::{File, Patience};
use spliceway_storage::{Append, NewSegment, Roll, StorageError};

use super::staging::Group;
use super::{Partition, Queued, RETRY_AFTER};
use crate::engine::{self, now_ms};
use crate::shard::{Cause, Refused};

impl Partition {
    /// Queues a validated batch. It is written with all others that arrive in this turn.
    #[inline]
    pub fn append(self: &Rc<Self>, queued: Queued) {
        if let Some(queued) = self.admit(queued) {
            self.queue.borrow_mut().push_back(queued);
            self.start_writing();
        }
    }

    /// Counts a batch for the queue, unless its disk has stalled and has too many already.
    #[inline]
    pub(super) fn admit(&self, mut queued: Queued) -> Option<Queued> {
        if !self.gate().admit(&self.shard, queued.batch.header.size()) {
            let cause = Some(Cause::DiskStalled);
            self.turn_away(&queued, Refused { cause, ..ErrorCode::KAFKA_STORAGE_ERROR.into() });
            return None;
        }
        if self.home.volume.is_stalled() {
            // A slice would hold on to its whole receive buffer, other volumes' batches included.
            queued.batch.body = Bytes::copy_from_slice(&queued.batch.body);
        }
        Some(queued)
    }

    pub(super) fn turn_away(&self, queued: &Queued, refused: Refused) {
        self.shard.refusals.note(self.home.route.key, queued.sequence());
        self.shard.acknowledge(queued.ack, Err(refused));
    }

    #[inline]
    pub(super) fn start_writing(self: &Rc<Self>) {
        self.start(|partition| &partition.writer, Self::write_queue);
    }

    async fn write_queue(self: &Rc<Self>) {
        while !self.queue.borrow().is_empty() {
            let mut group = Group::default();
            let written = self.write_group(&mut group).await;
            if let Err(refused) = written {
                // Those behind a failed batch fail with it, or they would overtake its retry.
                group.refuse_all(&mut self.queue.borrow_mut(), refused);
            }
            self.gate().release(group.bytes);
            for (ack, sequence, answer) in group.answers {
                if written.is_err() {
                    self.shard.refusals.note(self.home.route.key, sequence);
                }
                match written.and(answer) {
                    Ok(stored) => self.acknowledge(ack, stored),
                    refused => self.shard.acknowledge(ack, refused),
                }
            }
            self.schedule_flush();
        }
    }

    /// Writes as much of the queue as one append takes, and shows it to readers.
    async fn write_group(self: &Rc<Self>, group: &mut Group) -> Result<(), Refused> {
        let began = engine::wave_start();
        let _appending = self.appending.lock().await;
        self.settle();
        let turn = self.gate().append_turn().await;
        let append = loop {
            match self.stage(group)? {
                Some(append) => break append,
                None => self.roll(Roll::run).await?,
            }
        };
        if !append.is_empty() {
            self.write(append).await?;
        }
        drop(turn);
        // A shortage is waited out: the batches are in the log, and only this can commit them.
        while self.log()?.needs_data_sync()
            && let Err(code) = self.sync_data().await
        {
            if self.check_leader().is_err() || self.shard.is_stopping() {
                return Err(code.into());
            }
            engine::sleep(RETRY_AFTER).await;
        }
        self.traffic.note_append(began);
        self.update(|replica, now, log| replica.on_append(now, log.end));
        // If leadership has passed meanwhile, the next leader will not have these batches.
        Ok(self.check_leader()?)
    }

    /// Writes an append and makes it part of the log, which followers can then read.
    pub(super) async fn write(&self, mut append: Append) -> Result<(), Refused> {
        let (file, position) = (self.active_file().await?, append.position());
        let (target, chunks) = (file.clone(), append.take_chunks());
        // The ring's workers line up writes by a small hash of the inode, so a frozen volume would
        // hold up the files of the others that share a bucket with one of its own.
        let written = if self.shard.node.volumes.len() > 1 {
            self.home.volume.appends.run(move || write_all(&target, position, &chunks)).await
        } else {
            self.shard.ring.write_all(target, position, chunks).await
        };
        let Err(cause) = written else {
            let (bytes, start) = (append.size(), self.log()?.end());
            self.note_work(append.batches(), bytes);
            let known = self.log()?.producer_count();
            self.log()?.commit(append, now_ms());
            let new_producers = self.log()?.producer_count().saturating_sub(known);
            self.shard.note_new_producers(new_producers);
            let records = (self.log()?.end() - start) as u64;
            self.traffic.note_written(bytes, records, !self.is_copying.get());
            self.shard.meters.note_written(bytes);
            self.uncommitted_bytes.update(|all| all + bytes);
            self.followers.offer(bytes);
            return Ok(());
        };
        let error = StorageError::io("append to", file.path(), cause);
        // Part of it may have been written. No reader has been shown that part.
        if let Err(error) = self.home.volume.files.run(move || file.cut(position)).await {
            self.take_offline(&error);
        }
        Err(self.refuse(&error))
    }

    async fn active_file(&self) -> Result<Arc<File>, Refused> {
        let open = self.log()?.active_file();
        let file = match open(Patience::CacheOnly) {
            Err(StorageError::NotCached) => {
                self.home.volume.files.run(move || open(Patience::Wait)).await
            }
            file => file,
        };
        file.map_err(|error| self.refuse(&error))
    }

    /// Starts a new segment, unless the active one is empty. The caller holds `appending`.
    pub(super) async fn roll(
        &self,
        run: fn(&Roll) -> Result<NewSegment, StorageError>,
    ) -> Result<(), Refused> {
        let roll = self.log()?.begin_roll();
        match roll {
            Some(roll) => self.run_roll(roll, run).await,
            None => Ok(()),
        }
    }

    pub(super) async fn run_roll(
        &self,
        roll: Roll,
        run: fn(&Roll) -> Result<NewSegment, StorageError>,
    ) -> Result<(), Refused> {
        let segment = self
            .home
            .volume
            .files
            .run(move || run(&roll))
            .await
            .map_err(|error| self.refuse(&error))?;
        self.log()?.finish_roll(segment, now_ms());
        Ok(())
    }

    fn refuse(&self, error: &StorageError) -> Refused {
        if error.is_disk_full() {
            self.note_disk_full();
        }
        Refused {
            cause: error.is_disk_full().then_some(Cause::DiskFull),
            ..self.write_failed(error).into()
        }
    }
}

/// Blocks until all of `chunks` is written.
fn write_all(file: &File, mut position: u64, chunks: &[Bytes]) -> io::Result<()> {
    let mut slices: Vec<_> = chunks.iter().map(|chunk| IoSlice::new(chunk)).collect();
    let mut left = &mut slices[..];
    while !left.is_empty() {
        let written = rustix::io::retry_on_intr(|| rustix::io::pwritev(file, left, position))?;
        if written == 0 {
            return Err(io::ErrorKind::WriteZero.into());
        }
        position += written as u64;
        IoSlice::advance_slices(&mut left, written);
    }
    Ok(())
}
