//! What only a follower does: making its log a copy of the leader's.

use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use spliceway_protocol::{ErrorCode, Offset};
use spliceway_replication::{Correction, LogView, Mismatch, Question, Replica};
use spliceway_storage::{Copies, CopyError, CopyStep, CutPoint, Log, Rewind, Roll, StorageError};

use super::{Partition, RETRY_AFTER};
use crate::engine::{self, now_ms};

/// What a leader has for a follower whose log agrees with its own.
pub struct Fetched {
    pub records: Bytes,
    pub high_watermark: Offset,
    pub log_start: Offset,
}

impl Partition {
    /// What to ask the leader, and where the log starts. `None` while an answer is being taken in.
    pub fn question(&self) -> Option<(Question, Offset)> {
        let ask = |log: LogView<'_>| Some((self.replica().question(log)?, log.start));
        self.view(ask).ok().flatten().filter(|_| !self.is_copying.get())
    }

    /// An answer is dropped if the epoch or the log has changed since its question.
    fn check_question(&self, asked: Question) -> Result<(), ErrorCode> {
        let stands = self.view(|log| self.replica().question(log))? == Some(asked);
        (stands && !self.shard.is_stopping()).then_some(()).ok_or(ErrorCode::FENCED_LEADER_EPOCH)
    }

    /// Takes in an answer that brings no records, which needs no wait.
    pub fn note_answer(self: &Rc<Self>, asked: Question, fetched: &Fetched) {
        if self.check_question(asked).is_ok() {
            self.copied(fetched);
        }
    }

    /// Takes in any answer. The next question waits from this call until the result has resolved.
    pub fn take_answer(
        self: &Rc<Self>,
        asked: Question,
        answer: Result<Fetched, Mismatch>,
    ) -> impl Future<Output = Result<(), ErrorCode>> + use<> {
        let partition = self.clone();
        let is_free = !partition.is_copying.replace(true);
        async move {
            if !is_free {
                return Err(ErrorCode::FENCED_LEADER_EPOCH);
            }
            let result = match answer {
                Ok(fetched) => partition.copy(asked, fetched).await,
                Err(mismatch) => Box::pin(partition.correct(asked, mismatch)).await,
            };
            partition.is_copying.set(false);
            partition.schedule_flush();
            result
        }
    }

    async fn copy(self: &Rc<Self>, mut asked: Question, fetched: Fetched) -> Result<(), ErrorCode> {
        let mut copies = Copies::new(fetched.records.clone(), asked.epoch);
        if !self.log()?.config().compact && self.health.trusts_gaps.get() != Some(asked.epoch) {
            copies.refuse_gaps();
        }
        let is_empty = self.view(|log| log.start == log.end)?;
        // The leader's log starts inside this batch.
        if let Some(first) =
            copies.first_offset().filter(|it| is_empty && *it < asked.position.offset)
        {
            Box::pin(self.rewind(asked, Correction::Restart(first))).await?;
            asked.position = self.view(|log| log.position())?;
        }
        let _appending = self.appending.lock().await;
        self.check_question(asked)?;
        let turn = self.gate().append_turn().await;
        loop {
            let step = self.log()?.stage_copies(&mut copies, now_ms());
            let done = match step.map_err(|error| self.refuse_copy(asked, &error))? {
                CopyStep::Write(append) => self.write(append).await,
                CopyStep::Roll(roll) => self.run_roll(roll, Roll::run).await,
                CopyStep::Done => break,
            };
            done.map_err(|refused| refused.code)?;
        }
        drop(turn);
        if self.log()?.needs_data_sync() || self.replica().syncs_copies() {
            self.sync_data().await?;
        }
        self.copied(&fetched);
        Ok(())
    }

    fn refuse_copy(&self, asked: Question, error: &CopyError) -> ErrorCode {
        // A topic that was once compacted has gaps too, as the leader's answer will say.
        let is_gap = matches!(error, CopyError::Gap { .. });
        if !is_gap {
            self.complain(&format_args!("refusing what broker {} sent: {error}", asked.leader));
        }
        self.cast_doubt(asked.leader, asked.position.offset, is_gap.then_some(asked.epoch));
        ErrorCode::CORRUPT_MESSAGE
    }

    fn copied(self: &Rc<Self>, fetched: &Fetched) {
        self.update(|replica, _, log| replica.on_copied(fetched.high_watermark, log));
        let start = fetched.log_start.min(self.high_watermark());
        if self.log().is_ok_and(|log| log.start() < start) {
            // In the background, since it waits for syncs. The next answer repeats the call.
            self.start(|it| &it.trimmer, async move |it| _ = it.raise_start(start).await);
        }
    }

    async fn correct(
        self: &Rc<Self>,
        asked: Question,
        mismatch: Mismatch,
    ) -> Result<(), ErrorCode> {
        let correction = self.view(|log| Replica::correction(mismatch, log))?;
        self.rewind(asked, correction).await?;
        let (name, end, leader) = (&self.name, self.log()?.end(), asked.leader);
        let was = asked.position.offset;
        tracing::info!("{name} now ends at offset {end}, not {was}, to agree with broker {leader}");
        Ok(())
    }

    async fn rewind(
        self: &Rc<Self>,
        asked: Question,
        correction: Correction,
    ) -> Result<(), ErrorCode> {
        self.check_question(asked)?;
        self.abort_cleaning();
        let _idle = self.idle().await;
        self.check_question(asked)?;
        // A full disk would hold up the move for as long as it lasts. Its new shard asks again.
        if self.is_leaving() {
            return Err(ErrorCode::FENCED_LEADER_EPOCH);
        }
        let files = &self.home.volume.files;
        let point = match correction {
            Correction::Restart(start) => CutPoint::restart_at(start),
            Correction::Truncate(offset) => {
                let lookup = self.log()?.find_cut(offset);
                files.run(move || lookup.run()).await.map_err(|error| match error {
                    StorageError::Damaged { .. } => self.read_failed(&error, offset + -1..=offset),
                    _ => self.write_failed(&error),
                })?
            }
        };
        self.check_question(asked)?;
        self.reopen(move |log| log.rewind(point)).await
    }

    /// Closes the log with `plan`, and opens what that leaves. The caller keeps it idle.
    pub(super) async fn reopen(
        self: &Rc<Self>,
        plan: impl FnOnce(Log) -> Rewind + Send + 'static,
    ) -> Result<(), ErrorCode> {
        let log = self.log.take().expect("the log is in service");
        // Recovery reads too little to find them all again.
        let flaws: Vec<_> = log.flaws().map(|flaw| flaw.offsets.start).collect();
        let log = self.run_rewind(self.home.volume.files.run(move || plan(log)).await).await?;
        self.log.replace(Some(log));
        self.uncommitted_bytes.set(0);
        self.unstable_bytes.set(0);
        self.update(|replica, _, log| replica.on_corrected(log));
        // Its settings may have changed meanwhile.
        self.refresh();
        flaws.into_iter().for_each(|offset| self.suspect(offset..=offset));
        self.heal_known();
        Ok(())
    }

    async fn run_rewind(&self, rewind: Rewind) -> Result<Log, ErrorCode> {
        let rewind = Arc::new(rewind);
        loop {
            let attempt = rewind.clone();
            match self.home.volume.files.run(move || attempt.run(now_ms())).await {
                Ok(log) => return Ok(log),
                Err(error) => self.write_failed(&error),
            };
            if self.home.is_offline() || self.closing.get() || self.shard.is_stopping() {
                return Err(ErrorCode::KAFKA_STORAGE_ERROR);
            }
            engine::sleep(RETRY_AFTER).await;
        }
    }
}
