//! The append path. One append is in flight, and the next gathers behind it.

use std::collections::LinkedList;
use std::io::{self, IoSlice};
use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use spliceway_protocol::ErrorCode;
use spliceway_protocol::batch::Batch;
use spliceway_storage::disk::{File, Patience};
use spliceway_storage::{Admission, Append, AppendError, NewSegment, Roll, StorageError};

use super::{Partition, RETRY_AFTER};
use crate::engine::{self, now_ms};
use crate::shard::{Ack, AppendResult, Cause, Refused, Sequence, Stored};

pub(super) struct Queued {
    batch: Batch,
    /// The records take the broker's time.
    stamp: bool,
    ack: Ack,
}

/// A list, so that thousands of queues that fill and empty in step hold no spare room.
pub(super) type Queue = LinkedList<Queued>;

/// The batches that have left the queue for one append, and their answers if it succeeds.
#[derive(Default)]
struct Group {
    answers: Vec<(Ack, Option<Sequence>, AppendResult)>,
    bytes: usize,
}

impl Partition {
    /// Queues a validated batch. It is written with all others that arrive in this turn.
    #[inline]
    pub fn append(self: &Rc<Self>, mut batch: Batch, stamp: bool, ack: Ack) {
        if !self.gate().admit(&self.shard, batch.header.size()) {
            let refused = Refused {
                cause: Some(Cause::DiskStalled),
                ..ErrorCode::KAFKA_STORAGE_ERROR.into()
            };
            self.shard.refusals.note(self.home.route.key, Sequence::of(&batch.header));
            return self.shard.acknowledge(ack, Err(refused));
        }
        if self.home.volume.is_stalled() {
            // A slice would hold on to its whole receive buffer, other volumes' batches included.
            batch.body = Bytes::copy_from_slice(&batch.body);
        }
        self.queue.borrow_mut().push_back(Queued { batch, stamp, ack });
        self.start(|partition| &partition.writer, Self::write_queue);
    }

    async fn write_queue(self: &Rc<Self>) {
        while !self.queue.borrow().is_empty() {
            let mut group = Group::default();
            let written = self.write_group(&mut group).await;
            if let Err(refused) = written {
                // Those behind a failed batch fail with it, or they would overtake its retry.
                for queued in self.queue.take() {
                    group.bytes += queued.batch.header.size();
                    group.answers.push((
                        queued.ack,
                        Sequence::of(&queued.batch.header),
                        Err(refused),
                    ));
                }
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

    /// Moves batches from the queue into an append. `None` if the log must roll first.
    fn stage(&self, group: &mut Group) -> Result<Option<Append>, ErrorCode> {
        self.check_leader()?;
        let too_few = self.check_min_isr().err();
        let (log, mut queue, now_ms) = (self.log()?, self.queue.borrow_mut(), now_ms());
        let mut append = log.begin_append(queue.len());
        group.answers.reserve(queue.len());
        while let Some(next) = queue.front_mut() {
            if next.stamp {
                next.batch.stamp(now_ms);
            }
            match log.admit(&append, &next.batch.header, now_ms) {
                Admission::Fits => {}
                Admission::NextAppend => break,
                Admission::NeedsRoll => return Ok(None),
            }
            let Queued { batch, stamp, ack } = queue.pop_front().expect("the queue has a front");
            group.bytes += batch.header.size();
            let sequence = Sequence::of(&batch.header);
            if let Some(refused) = too_few.filter(|_| ack.commit_within_ms.is_some()) {
                self.shard.refusals.note(self.home.route.key, sequence);
                group.answers.push((ack, sequence, Err(refused)));
                continue;
            }
            let in_order = self.shard.refusals.check(self.home.route.key, sequence, &log);
            let answer = match in_order.and_then(|()| log.stage(&mut append, batch)) {
                Ok(appended) => Ok(Stored {
                    base_offset: appended.base_offset,
                    next_offset: appended.next_offset,
                    append_time_ms: (stamp || appended.duplicate).then_some(appended.timestamp),
                    log_start: log.start(),
                }),
                Err(error) => Err(Refused {
                    code: error_code(error),
                    cause: Some(Cause::Batch(error)),
                    log_start: Some(log.start()),
                }),
            };
            group.answers.push((ack, sequence, answer));
        }
        Ok(Some(append))
    }

    fn check_min_isr(&self) -> Result<(), Refused> {
        let replica = self.replica();
        let state = replica.state();
        if state.has_min_isr() {
            return Ok(());
        }
        let cause = Cause::TooFewInSync { in_sync: state.isr.len() as u32, needed: state.min_isr };
        Err(Refused { cause: Some(cause), ..ErrorCode::NOT_ENOUGH_REPLICAS.into() })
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
            self.log()?.commit(append, now_ms());
            let records = (self.log()?.end() - start) as u64;
            self.traffic.note_written(bytes, records, !self.is_copying.get());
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

fn error_code(error: AppendError) -> ErrorCode {
    match error {
        AppendError::StaleEpoch { .. } => ErrorCode::INVALID_PRODUCER_EPOCH,
        AppendError::OutOfOrder { .. } => ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER,
        AppendError::LargerThanSegment { .. } => ErrorCode::RECORD_LIST_TOO_LARGE,
    }
}
