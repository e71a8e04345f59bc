//! What only a leader does: answering producers as records commit, and watching its followers.

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use spliceway_protocol::{BrokerId, ErrorCode, Offset};
use spliceway_replication::{FollowerFetch, Moment, Resignation};

use super::{Partition, Watch};
use crate::shard::{Ack, Stored};

/// Caps a request's own timeout, and so what clients that have left can have waiting.
const MAX_WAIT: Duration = Duration::from_secs(120);

/// A batch that is written, and whose producer waits for the ISR to have it.
pub(super) struct Uncommitted {
    ack: Ack,
    stored: Stored,
    deadline: Moment,
}

/// In the order of their offsets, but for retries, which then wait a little longer than they must.
pub(super) type Waiting = VecDeque<Uncommitted>;

impl Partition {
    /// Fails unless this broker leads the partition, as far as it can tell.
    #[inline]
    pub fn check_leader(&self) -> Result<(), ErrorCode> {
        drop(self.log()?);
        let replica = self.replica.borrow();
        let leads = replica.is_leader() && !replica.is_cut_off();
        leads.then_some(()).ok_or(ErrorCode::NOT_LEADER_OR_FOLLOWER)
    }

    /// Answers for a batch that this leadership has written: now, or when it is committed.
    #[inline]
    pub(super) fn acknowledge(&self, ack: Ack, stored: Stored) {
        match ack.commit_within_ms.filter(|_| stored.next_offset > self.high_watermark()) {
            None => self.shard.acknowledge(ack, Ok(stored)),
            Some(ms) => {
                let deadline = self.now() + Duration::from_millis(ms.into()).min(MAX_WAIT);
                self.waiting.borrow_mut().push_back(Uncommitted { ack, stored, deadline });
            }
        }
    }

    /// Answers the producers whose records are committed, or can no longer be by this leader.
    pub(super) fn answer_waiting(&self) {
        let (mut waiting, high_watermark) = (self.waiting.borrow_mut(), self.high_watermark());
        if waiting.is_empty() {
            return;
        }
        let failure = self.check_leader().err().or_else(|| {
            while let Some(first) =
                waiting.front().filter(|it| it.stored.next_offset <= high_watermark)
            {
                self.shard.acknowledge(first.ack, Ok(first.stored));
                waiting.pop_front();
            }
            (!self.replica().state().has_min_isr())
                .then_some(ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND)
        });
        if let Some(code) = failure {
            let failed = std::mem::take(&mut *waiting).into_iter();
            failed.for_each(|it| self.shard.acknowledge(it.ack, Err(code.into())));
        }
    }

    pub fn on_follower_fetch(self: &Rc<Self>, fetch: FollowerFetch) {
        let moves_start = self.replica().start_of(fetch.follower.id) != Some(fetch.log_start);
        self.update(|replica, now, _| replica.on_follower_fetch(now, fetch));
        if moves_start {
            self.starts.wake_all();
        }
    }

    /// Does whatever has become due. `heard` says when each broker last fetched from this one.
    pub fn tick(
        self: &Rc<Self>,
        now: Moment,
        heard: impl Fn(BrokerId) -> Moment,
    ) -> Option<Resignation> {
        if !self.is_replicated() {
            return None;
        }
        self.judge_fitness(now);
        let wants_sync = self.update(|replica, now, log| {
            replica.on_tick(now, log, heard);
            replica.wants_sync(log)
        });
        if wants_sync == Some(true) {
            self.start(|it| &it.releaser, async |it| _ = it.flush_fully().await);
        }
        self.answer_waiting();
        let mut waiting = self.waiting.borrow_mut();
        waiting.retain(|it| {
            if it.deadline <= now {
                self.shard.acknowledge(it.ack, Err(ErrorCode::REQUEST_TIMED_OUT.into()));
            }
            it.deadline > now
        });
        if waiting.is_empty() {
            waiting.shrink_to_fit();
        }
        self.starts.wake_all();
        self.replica().resignation()
    }

    /// Producers queue until the result is dropped.
    pub async fn hold_writes(&self) -> impl Sized {
        self.appending.lock().await
    }

    /// Waits until all that is written is committed, or this leadership has ended.
    pub async fn all_committed(&self) {
        while self.check_leader().is_ok()
            && self.log().is_ok_and(|log| log.end() > self.high_watermark())
        {
            let watch = Watch::new(1);
            self.consumers.add(&watch);
            watch.ended().await;
        }
    }

    /// Waits until the log of every live replica starts at `offset` or later, and says where.
    pub async fn low_watermark(&self, offset: Offset) -> Result<Offset, ErrorCode> {
        loop {
            self.check_leader()?;
            let (start, image) = (self.log()?.start(), self.shard.catalog().image.clone());
            let low = self.replica().low_watermark(start, |id| image.is_active(id));
            if let Some(low) = low.filter(|low| *low >= offset) {
                return Ok(low);
            }
            let watch = Watch::new(1);
            self.starts.add(&watch);
            watch.ended().await;
        }
    }
}
