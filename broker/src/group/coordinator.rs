//! The groups of one partition of `__consumer_offsets`, and their timers.

use std::collections::BTreeSet;
use std::mem;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use foldhash::{HashMap, HashSet};
use spliceway_protocol::group::GroupRecord;
use spliceway_protocol::wire::DecodeError;
use spliceway_protocol::{ErrorCode, Producer};

use super::limits::GROUP_BYTES;
use super::membership::Membership;
use super::offsets::Offsets;
use super::step::Step;
use super::topics::Topics;
use super::transactions::Transactions;
use super::{Config, Reply};
use crate::coordinator::{Journal, Now, Position, Ticket};

#[derive(Default)]
pub(super) struct Group {
    pub membership: Membership,
    pub offsets: Offsets,
    /// False for the blank that stands in for an unknown group, and for one that is being deleted.
    pub exists: bool,
    pub written: Position,
    wake_at: Option<Instant>,
    /// What the budget holds for it.
    charged: usize,
}

impl Group {
    fn is_blank(&self) -> bool {
        self.offsets.is_empty() && self.membership.is_blank()
    }

    /// Settles whether the group exists and what it costs, after a change.
    pub fn account(&mut self, id: &str, config: &Config) {
        self.exists |= !self.is_blank();
        let bytes = GROUP_BYTES + id.len() + self.membership.bytes() + self.offsets.bytes();
        let bytes = if self.exists { bytes } else { 0 };
        config.budget.resize(mem::replace(&mut self.charged, bytes), bytes);
    }
}

/// An answer about a group may leave only when the log has committed up to [`Self::written`].
pub struct Coordinator {
    pub(super) config: Arc<Config>,
    pub(super) topics: Arc<dyn Topics>,
    pub(super) groups: HashMap<Box<str>, Group>,
    pub(super) transactions: Transactions,
    pub(super) is_writable: bool,
    topics_version: u64,
    pub(super) timers: BTreeSet<(Instant, Box<str>)>,
    pub(super) next_expiry: Option<Instant>,
    pub(super) journal: Journal,
    last_deletion: Position,
    pub(super) replies: Vec<(Position, Ticket, Reply)>,
    rng: fastrand::Rng,
}

impl Coordinator {
    /// Starts empty. Replay the log, and then [`Self::resume`].
    pub fn new(config: Arc<Config>, topics: Arc<dyn Topics>, seed: u64) -> Self {
        Self {
            config,
            topics,
            groups: HashMap::default(),
            transactions: Transactions::new(seed),
            is_writable: true,
            topics_version: 0,
            timers: BTreeSet::new(),
            next_expiry: None,
            journal: Journal::default(),
            last_deletion: Position::default(),
            replies: Vec::new(),
            rng: fastrand::Rng::with_seed(seed),
        }
    }

    pub(super) fn apply_record(
        &mut self,
        transaction: Option<Producer>,
        key: &Bytes,
        value: Option<&Bytes>,
    ) -> Result<(), DecodeError> {
        let Some((id, record)) = GroupRecord::decode(key, value)? else {
            return Ok(());
        };
        let group = self.groups.entry(id.as_str().into()).or_default();
        match record {
            GroupRecord::Offset { topic, partition, value } => match (transaction, value) {
                (Some(producer), Some(value)) => {
                    self.transactions.include(producer, &id);
                    group.offsets.apply_pending(producer.id, topic, partition, value);
                }
                (_, value) => group.offsets.apply(topic, partition, value),
            },
            record => group.membership.replay(record),
        }
        group.exists = false;
        group.account(&id, &self.config);
        if !group.exists {
            self.groups.remove(id.as_str());
        }
        Ok(())
    }

    /// Gives every member a fresh session, so that a new coordinator forces no rebalance.
    pub fn resume(&mut self, now: Now, topics: Arc<dyn Topics>) {
        self.for_each_group(now, |_| true, |group, step| group.membership.resume(step));
        self.set_topics(now, topics, &HashSet::default());
        self.for_each_group(now, |_| true, |group, step| group.offsets.forget_removed_topics(step));
    }

    /// To be called when a topic was created, removed or given more partitions.
    pub fn set_topics(&mut self, now: Now, topics: Arc<dyn Topics>, removed: &HashSet<&str>) {
        self.topics = topics;
        self.topics_version += 1;
        if !removed.is_empty() {
            let is_affected = |group: &Group| group.offsets.has_topic_among(removed);
            self.for_each_group(now, is_affected, |group, step| {
                group.offsets.forget_removed_topics(step)
            });
        }
    }

    pub(super) fn fire_timers(&mut self, now: Now) {
        while self.timers.first().is_some_and(|timer| timer.0 <= now.instant) {
            let (_, id) = self.timers.pop_first().expect("the first timer is due");
            self.groups.get_mut(&id).expect("only groups have timers").wake_at = None;
            self.step(now, &id, |group, step| group.membership.on_time(step));
        }
        if self.next_expiry.take_if(|deadline| *deadline <= now.instant).is_some() {
            if self.is_writable {
                self.for_each_group(now, |_| true, Group::expire);
            }
            self.groups.shrink_to(2 * self.groups.len());
            let next = now.instant + self.config.retention_check_interval;
            self.next_expiry = (!self.groups.is_empty()).then_some(next);
        }
    }

    /// How far the log must have committed before anything is said about this group.
    pub fn written(&self, group_id: &str) -> Position {
        self.groups.get(group_id).map_or(self.last_deletion, |group| group.written)
    }

    /// A failed append costs a reload, so requests that would only write are refused beforehand.
    pub(super) fn check_writable(&self) -> Result<(), ErrorCode> {
        self.is_writable.then_some(()).ok_or(ErrorCode::COORDINATOR_NOT_AVAILABLE)
    }

    /// Lets `change` work on one group. An unknown group is kept only if it gains some state.
    pub(super) fn step<T>(
        &mut self,
        now: Now,
        group_id: &str,
        change: impl FnOnce(&mut Group, &mut Step<'_>) -> T,
    ) -> T {
        let mut blank = None;
        let group = match self.groups.get_mut(group_id) {
            Some(group) => group,
            None => blank.insert(Group { written: self.last_deletion, ..Group::default() }),
        };
        let start = self.journal.end();
        let mut step = Step {
            group_id,
            now,
            config: &self.config,
            topics: &*self.topics,
            topics_version: self.topics_version,
            journal: &mut self.journal,
            rng: &mut self.rng,
            replies: Vec::new(),
            wake_at: group.wake_at,
        };
        let result = change(group, &mut step);
        let Step { replies, wake_at, .. } = step;

        if self.journal.end() != start {
            group.written = self.journal.end();
            self.journal.allow_break();
        }
        group.account(group_id, &self.config);
        let (written, exists) = (group.written, group.exists);
        let wake_at = wake_at.filter(|_| exists);
        let was_to_wake_at = mem::replace(&mut group.wake_at, wake_at);
        self.move_timer(group_id, was_to_wake_at, wake_at);
        self.replies.extend(replies.into_iter().map(|(ticket, reply)| (written, ticket, reply)));
        if exists {
            self.groups.extend(blank.map(|group| (group_id.into(), group)));
            self.next_expiry
                .get_or_insert_with(|| now.instant + self.config.retention_check_interval);
        } else if blank.is_none() {
            self.groups.remove(group_id);
            self.last_deletion = self.last_deletion.max(written);
        }
        result
    }

    fn move_timer(&mut self, group_id: &str, from: Option<Instant>, to: Option<Instant>) {
        if from != to {
            if let Some(from) = from {
                self.timers.remove(&(from, group_id.into()));
            }
            self.timers.extend(to.map(|to| (to, group_id.into())));
        }
    }

    /// In the order of their ids, so that the same events always give the same log.
    fn for_each_group(
        &mut self,
        now: Now,
        is_affected: impl Fn(&Group) -> bool,
        change: impl Fn(&mut Group, &mut Step<'_>),
    ) {
        let affected = self.groups.iter().filter(|(_, group)| is_affected(group));
        let mut ids: Vec<_> = affected.map(|(id, _)| id.clone()).collect();
        ids.sort_unstable();
        for id in ids {
            self.step(now, &id, &change);
        }
    }
}

impl Drop for Coordinator {
    fn drop(&mut self) {
        self.config.budget.resize(self.groups.values().map(|group| group.charged).sum(), 0);
    }
}
