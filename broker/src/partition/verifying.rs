//! Holding back the first batch of a transaction until its coordinator confirms that the
//! transaction includes this partition (KIP-890). Otherwise a late batch would open a transaction
//! that no marker ever ends.

use std::rc::Rc;
use std::sync::Arc;

use spliceway_protocol::batch::BatchHeader;
use spliceway_protocol::{ErrorCode, LeaderEpoch, Producer};
use spliceway_storage::{Append, Log};

use super::{Origin, Partition, Queued};
use crate::engine;
use crate::shard::{Cause, Refused};
use crate::transaction::{Standing, Waiting, is_final};

/// A producer's word that a batch is part of its transaction.
pub struct Claim {
    transactional_id: Arc<str>,
    /// The write itself adds the partition to the transaction.
    pub(super) joins: bool,
    /// The leadership in which the coordinator confirmed it.
    verified_in: Option<LeaderEpoch>,
}

impl Claim {
    pub fn new(transactional_id: Arc<str>, joins: bool) -> Box<Self> {
        Box::new(Self { transactional_id, joins, verified_in: None })
    }
}

pub(super) type Verifications = Waiting<Queued>;

impl Partition {
    /// Keeps a batch that must wait for its coordinator, or behind one that does.
    #[inline]
    pub(super) fn unless_unverified(
        self: &Rc<Self>,
        queued: Queued,
        log: &Log,
        append: &Append,
    ) -> Option<Queued> {
        let (Origin::Transaction(claim), Some(producer)) =
            (&queued.origin, queued.batch.header.transactor())
        else {
            return Some(queued);
        };
        let (mut verifications, epoch) = (self.verifications.borrow_mut(), self.leader_epoch());
        let progress = log.progress(Some(append), producer.id);
        match verifications.standing(producer, progress, claim.verified_in == Some(epoch)) {
            Standing::Clear => return Some(queued),
            Standing::Behind => {}
            Standing::Unverified => {
                let (partition, id, joins) =
                    (self.clone(), claim.transactional_id.to_string(), claim.joins);
                engine::spawn(async move {
                    let (topic, index) = (partition.name.topic.clone(), partition.name.index);
                    let outcome = partition.shard.enlist(id, producer, joins, (topic, index)).await;
                    partition.resume(producer, outcome.map(|()| epoch));
                });
            }
        }
        verifications.hold(producer.id, queued);
        None
    }

    pub(super) fn note_marker(&self, marker: &BatchHeader, raises_epoch: bool) {
        marker
            .producer()
            .inspect(|id| self.verifications.borrow_mut().note_marker(*id, raises_epoch));
    }

    /// Puts the batches that waited ahead of the queue, where no marker can come between the
    /// coordinator's answer and them.
    fn resume(self: &Rc<Self>, producer: Producer, outcome: Result<LeaderEpoch, ErrorCode>) {
        let (mut waiting, still_holds) = self.verifications.borrow_mut().release(producer.id);
        match (outcome, &mut waiting[0].origin) {
            (Ok(epoch), Origin::Transaction(claim)) if still_holds => {
                claim.verified_in = Some(epoch)
            }
            (Ok(_), _) => {}
            (Err(error), _) => {
                let refused =
                    waiting.extract_if(.., |it| it.batch.header.producer_epoch == producer.epoch);
                refused.for_each(|queued| self.turn_away(&queued, refusal(error)));
            }
        }
        let mut queue: super::Queue =
            waiting.into_iter().filter_map(|queued| self.admit(queued)).collect();
        queue.append(&mut self.queue.borrow_mut());
        self.queue.replace(queue);
        self.start_writing();
    }
}

fn refusal(error: ErrorCode) -> Refused {
    let (code, cause) = match error {
        ErrorCode::PRODUCER_FENCED => (ErrorCode::INVALID_PRODUCER_EPOCH, None),
        ErrorCode::TRANSACTION_ABORTABLE => (error, Some(Cause::NotInTransaction)),
        _ if is_final(error) => (error, None),
        // Every producer retries this one.
        passing => (ErrorCode::NOT_ENOUGH_REPLICAS, Some(Cause::Unverified(passing))),
    };
    Refused { cause, ..code.into() }
}
