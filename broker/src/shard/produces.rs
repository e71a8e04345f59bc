//! The Produce requests that this shard's connections have in flight, while their partitions
//! answer one by one.

use std::cell::RefCell;
use std::future::poll_fn;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use slab::Slab;
use spliceway_protocol::messages::{ProduceResponse, ProducedPartition, ProducedTopic};
use spliceway_protocol::{ErrorCode, Offset};
use spliceway_storage::AppendError;

use super::{Shard, ShardId};

/// Says which part of which response waits for an append.
#[derive(Debug, Clone, Copy)]
pub struct Ack {
    pub shard: ShardId,
    pub produce: ProduceId,
    pub topic: u32,
    pub partition: u32,
    /// With `acks=all`, how long the answer may wait for the ISR.
    pub commit_within_ms: Option<u32>,
}

#[derive(Debug, Clone, Copy)]
pub struct ProduceId(u32);

pub type AppendResult = Result<Stored, Refused>;

#[derive(Debug, Default, Clone, Copy)]
pub struct Stored {
    pub base_offset: Offset,
    pub next_offset: Offset,
    /// For topics whose records take the broker's time.
    pub append_time_ms: Option<i64>,
    pub log_start: Offset,
}

#[derive(Debug, Clone, Copy)]
pub struct Refused {
    pub code: ErrorCode,
    pub cause: Option<Cause>,
    pub log_start: Option<Offset>,
}

#[derive(Debug, Clone, Copy, thiserror::Error)]
pub enum Cause {
    #[error(transparent)]
    Batch(AppendError),
    #[error("an earlier batch of this producer was refused, and has to be sent again first")]
    BehindRefused,
    #[error("the disk of this partition is full")]
    DiskFull,
    #[error("the disk of this partition is not completing writes")]
    DiskStalled,
    #[error("the transaction's coordinator cannot confirm this write yet: {0}")]
    Unverified(ErrorCode),
    #[error("the partition is not part of an open transaction of this producer")]
    NotInTransaction,
    #[error("{in_sync} replica(s) are in sync, and min.insync.replicas asks for {needed}")]
    TooFewInSync { in_sync: u32, needed: u32 },
}

impl From<ErrorCode> for Refused {
    fn from(code: ErrorCode) -> Self {
        Self { code, cause: None, log_start: None }
    }
}

struct Produce {
    response: ProduceResponse,
    unanswered: usize,
    waiter: Option<Waker>,
    /// The connection is gone.
    abandoned: bool,
}

#[derive(Default)]
pub struct Produces(RefCell<Slab<Produce>>);

impl Produces {
    /// Starts to wait for `unanswered` parts of `response`. The id must be finished or abandoned.
    pub fn begin(&self, response: ProduceResponse, unanswered: usize) -> ProduceId {
        let produce = Produce { response, unanswered, waiter: None, abandoned: false };
        ProduceId(self.0.borrow_mut().insert(produce) as u32)
    }

    pub(super) fn complete(&self, ack: Ack, result: AppendResult) {
        let mut produces = self.0.borrow_mut();
        let produce = &mut produces[ack.produce.0 as usize];
        if !produce.abandoned {
            let topic = &mut produce.response.topics[ack.topic as usize];
            fill_in(&mut topic.partitions[ack.partition as usize], result);
        }
        produce.unanswered -= 1;
        if produce.unanswered == 0 {
            produce.waiter.take().into_iter().for_each(Waker::wake);
            if produce.abandoned {
                produces.remove(ack.produce.0 as usize);
            }
        }
    }

    pub fn poll_complete(&self, id: ProduceId, cx: &mut Context<'_>) -> Poll<()> {
        let produce = &mut self.0.borrow_mut()[id.0 as usize];
        if produce.unanswered == 0 {
            return Poll::Ready(());
        }
        produce.waiter.get_or_insert_with(|| cx.waker().clone());
        Poll::Pending
    }

    /// The response, once it is complete.
    pub fn try_finish(&self, id: ProduceId) -> Option<ProduceResponse> {
        let mut produces = self.0.borrow_mut();
        (produces[id.0 as usize].unanswered == 0).then(|| produces.remove(id.0 as usize).response)
    }

    pub fn abandon(&self, id: ProduceId) {
        if self.try_finish(id).is_none() {
            let produce = &mut self.0.borrow_mut()[id.0 as usize];
            (produce.abandoned, produce.response) = (true, ProduceResponse::default());
        }
    }
}

#[inline]
fn fill_in(part: &mut ProducedPartition, result: AppendResult) {
    match result {
        Ok(stored) => {
            part.base_offset = stored.base_offset.0;
            part.log_append_time_ms = stored.append_time_ms.unwrap_or(-1);
            part.log_start_offset = stored.log_start.0;
        }
        Err(refused) => {
            part.error_code = refused.code;
            part.error_message = refused.cause.map(|cause| cause.to_string());
            part.log_start_offset = Offset::to_wire(refused.log_start);
        }
    }
}

/// The answers to some appends of the broker's own, which it waits for as `acks=all` would.
pub struct Acks<'a> {
    shard: &'a Shard,
    id: Option<ProduceId>,
    timeout: Duration,
}

impl<'a> Acks<'a> {
    /// Each of the `count` must be answered.
    pub fn expect(shard: &'a Shard, count: usize, timeout: Duration) -> Self {
        let partitions = vec![ProducedPartition::default(); count];
        let topics = vec![ProducedTopic { partitions, ..<_>::default() }];
        let id = shard.produces.begin(ProduceResponse { topics, ..<_>::default() }, count);
        Self { shard, id: Some(id), timeout }
    }

    pub fn ack(&self, at: usize) -> Ack {
        Ack {
            shard: self.shard.id,
            produce: self.id.expect("the wait has not ended"),
            topic: 0,
            partition: at as u32,
            commit_within_ms: Some(self.timeout.as_millis() as u32),
        }
    }

    pub async fn errors(mut self) -> impl Iterator<Item = ErrorCode> + use<> {
        let (produces, id) = (&self.shard.produces, self.id.expect("the wait has not ended"));
        poll_fn(|cx| produces.poll_complete(id, cx)).await;
        self.id = None;
        let mut response = produces.try_finish(id).expect("it is complete");
        response.topics.remove(0).partitions.into_iter().map(|partition| partition.error_code)
    }
}

impl Drop for Acks<'_> {
    fn drop(&mut self) {
        self.id.inspect(|id| self.shard.produces.abandon(*id));
    }
}
