//! Which of the queued batches join an append, and what the others are told.

use std::collections::LinkedList;
use std::rc::Rc;

use spliceway_protocol::ErrorCode;
use spliceway_protocol::batch::{Batch, Marker};
use spliceway_storage::{Admission, Append, AppendError, Appended, Log};

use super::{Claim, Partition};
use crate::engine::now_ms;
use crate::shard::{Ack, AppendResult, Cause, Refused, Sequence, Stored};

pub struct Queued {
    pub batch: Batch,
    /// The records take the broker's time.
    pub stamp: bool,
    pub ack: Ack,
    pub origin: Origin,
}

pub enum Origin {
    Producer,
    Transaction(Box<Claim>),
    Marker {
        marker: Marker,
        raises_epoch: bool,
    },
    /// The partition's own, which has checked the batch.
    Coordinator,
}

impl Queued {
    #[inline]
    pub fn sequence(&self) -> Option<Sequence> {
        let is_a_producers = matches!(self.origin, Origin::Producer | Origin::Transaction(_));
        Sequence::of(&self.batch.header).filter(|_| is_a_producers)
    }
}

/// A list, so that thousands of queues that fill and empty in step hold no spare room.
pub(super) type Queue = LinkedList<Queued>;

/// The batches that have left the queue for one append, and their answers if it succeeds.
#[derive(Default)]
pub(super) struct Group {
    pub answers: Vec<(Ack, Option<Sequence>, AppendResult)>,
    pub bytes: usize,
}

impl Group {
    pub fn refuse_all(&mut self, queue: &mut Queue, refused: Refused) {
        for queued in std::mem::take(queue) {
            self.bytes += queued.batch.header.size();
            self.answers.push((queued.ack, queued.sequence(), Err(refused)));
        }
    }
}

impl Partition {
    /// Moves batches from the queue into an append. `None` if the log must roll first.
    pub(super) fn stage(self: &Rc<Self>, group: &mut Group) -> Result<Option<Append>, ErrorCode> {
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
            let queued = queue.pop_front().expect("the queue has a front");
            group.bytes += queued.batch.header.size();
            let Some(queued) = self.unless_unverified(queued, &log, &append) else { continue };
            let (ack, sequence) = (queued.ack, queued.sequence());
            let is_own = matches!(queued.origin, Origin::Coordinator);
            let answer = match too_few.filter(|_| ack.commit_within_ms.is_some()) {
                Some(refused) => {
                    self.shard.refusals.note(self.home.route.key, sequence);
                    Err(refused)
                }
                None => self.stage_one(&log, &mut append, queued),
            };
            group.answers.push((ack, sequence, answer));
            if let (true, Err(refused)) = (is_own, answer) {
                group.refuse_all(&mut queue, refused);
            }
        }
        Ok(Some(append))
    }

    #[inline]
    fn stage_one(&self, log: &Log, append: &mut Append, queued: Queued) -> AppendResult {
        let stamp = queued.stamp;
        // A transaction that is out of order is aborted, and so leaves no duplicates.
        let sequence = queued.sequence().filter(|_| matches!(queued.origin, Origin::Producer));
        let is_deferred =
            || sequence.is_some_and(|it| self.shard.refusals.defers(self.home.route.key, it));
        match self.place(log, append, queued) {
            Ok(appended) => Ok(Stored {
                base_offset: appended.base_offset,
                next_offset: appended.next_offset,
                append_time_ms: (stamp || appended.duplicate).then_some(appended.timestamp),
                log_start: log.start(),
            }),
            // Every client retries this code, and knows from it that nothing was stored.
            Err(AppendError::OutOfOrder { .. }) if is_deferred() => Err(Refused {
                cause: Some(Cause::BehindRefused),
                ..ErrorCode::NOT_ENOUGH_REPLICAS.into()
            }),
            Err(error) => Err(Refused {
                code: error_code(error),
                cause: Some(Cause::Batch(error)),
                log_start: Some(log.start()),
            }),
        }
    }

    #[inline]
    fn place(
        &self,
        log: &Log,
        append: &mut Append,
        queued: Queued,
    ) -> Result<Appended, AppendError> {
        let header = &queued.batch.header;
        let progress = || header.producer().and_then(|id| log.progress(Some(append), id));
        match queued.origin {
            // With an epoch for each transaction, a producer starts each at sequence 0.
            Origin::Transaction(claim)
                if claim.joins && header.base_sequence != 0 && progress().is_none() =>
            {
                Err(AppendError::OutOfOrder { sent: header.base_sequence, expected: 0 })
            }
            Origin::Producer | Origin::Transaction(_) => {
                self.shard.refusals.check(self.home.route.key, Sequence::of(header), progress)?;
                log.stage(append, queued.batch)
            }
            Origin::Marker { marker, raises_epoch } => {
                progress().unwrap_or_default().check_marker(
                    header.producer_epoch,
                    marker,
                    raises_epoch,
                )?;
                self.note_marker(header, raises_epoch);
                log.stage_own(append, queued.batch)
            }
            Origin::Coordinator => log.stage_own(append, queued.batch),
        }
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
}

pub fn error_code(error: AppendError) -> ErrorCode {
    match error {
        AppendError::StaleEpoch { .. } | AppendError::LateMarker { .. } => {
            ErrorCode::INVALID_PRODUCER_EPOCH
        }
        AppendError::OutOfOrder { .. } => ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER,
        AppendError::OutsideTransaction => ErrorCode::INVALID_TXN_STATE,
        AppendError::StaleCoordinator { .. } => ErrorCode::TRANSACTION_COORDINATOR_FENCED,
        AppendError::LargerThanSegment { .. } => ErrorCode::RECORD_LIST_TOO_LARGE,
    }
}
