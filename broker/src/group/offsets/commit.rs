//! Committing offsets: who may, and what is written.

use spliceway_protocol::group::StoredOffset;
use spliceway_protocol::{ErrorCode, Producer, Uuid};
use spliceway_replication::PartitionId;

use super::{Offsets, TOPIC_BYTES, weight};
use crate::group::coordinator::Group;
use crate::group::membership::Membership;
use crate::group::step::Step;
use crate::group::{Coordinator, Now};

/// What a record takes in a batch, beside its strings.
const RECORD_OVERHEAD: usize = 60;

/// From this version a commit to an unknown group is told so.
const KNOWS_GROUP_ID_NOT_FOUND: i16 = 9;

#[derive(Clone)]
pub struct Commit {
    pub committer: Committer,
    /// Old clients may choose their own retention.
    pub retention_ms: Option<i64>,
    pub offsets: Vec<NewOffset>,
}

#[derive(Clone)]
pub struct Committer {
    pub version: i16,
    pub member_id: String,
    pub instance_id: Option<String>,
    /// Or the member epoch. Negative from a client that is no member.
    pub generation: i32,
}

/// An offset of a partition that exists.
#[derive(Clone)]
pub struct NewOffset {
    pub topic: String,
    pub topic_id: Uuid,
    pub partition: i32,
    pub offset: i64,
    pub leader_epoch: i32,
    pub metadata: String,
}

impl Coordinator {
    /// An error code for each offset, or one for them all.
    pub fn commit(
        &mut self,
        now: Now,
        group_id: &str,
        commit: Commit,
    ) -> Result<Vec<ErrorCode>, ErrorCode> {
        self.store_offsets(now, group_id, commit, None)
    }

    pub(in crate::group) fn store_offsets(
        &mut self,
        now: Now,
        group_id: &str,
        commit: Commit,
        transaction: Option<Producer>,
    ) -> Result<Vec<ErrorCode>, ErrorCode> {
        self.check_writable()?;
        self.step(now, group_id, |group, step| {
            let Commit { committer, retention_ms, mut offsets } = commit;
            let errors: Vec<_> = offsets.iter().map(|offset| offset.check(step)).collect();
            let mut verdicts = errors.iter();
            offsets.retain(|_| verdicts.next() == Some(&ErrorCode::NONE));
            match transaction {
                Some(_) => group.check_transactor(&committer, &offsets)?,
                None => group.check_committer(step, &committer, &offsets)?,
            }
            group.offsets.check_size(step, &offsets, transaction.is_some())?;
            transaction.inspect(|producer| step.journal.enter_transaction(*producer));
            for offset in offsets {
                let (topic, partition, value) = offset.into_stored(now, retention_ms);
                group.offsets.set(step, topic, partition, Some(value), transaction.map(|it| it.id));
            }
            transaction.inspect(|_| step.journal.seal());
            Ok(errors)
        })
    }
}

impl Group {
    fn check_committer(
        &mut self,
        step: &mut Step<'_>,
        committer: &Committer,
        offsets: &[NewOffset],
    ) -> Result<(), ErrorCode> {
        match &mut self.membership {
            membership if committer.generation < 0 && !membership.has_members() => Ok(()),
            _ if !self.exists && committer.version >= KNOWS_GROUP_ID_NOT_FOUND => {
                Err(ErrorCode::GROUP_ID_NOT_FOUND)
            }
            _ if !self.exists => Err(ErrorCode::ILLEGAL_GENERATION),
            Membership::Classic(group) => group.check_commit(step, committer),
            Membership::Consumer(group) if group.needs_epoch(committer) => {
                Err(ErrorCode::UNSUPPORTED_VERSION)
            }
            Membership::Consumer(group) => {
                group.check_commit(committer, offsets.iter().map(NewOffset::id))
            }
        }
    }

    /// A producer need not name a member, and its commit is no heartbeat.
    fn check_transactor(
        &mut self,
        committer: &Committer,
        offsets: &[NewOffset],
    ) -> Result<(), ErrorCode> {
        let Committer { member_id, instance_id, generation, .. } = committer;
        let is_anonymous = member_id.is_empty() && instance_id.is_none();
        let outcome = match &mut self.membership {
            membership if *generation < 0 && (is_anonymous || !membership.has_members()) => Ok(()),
            _ if !self.exists => Err(ErrorCode::ILLEGAL_GENERATION),
            Membership::Classic(group) => {
                group.current_member(member_id, instance_id.as_deref(), *generation).map(drop)
            }
            Membership::Consumer(group) => {
                group.check_commit(committer, offsets.iter().map(NewOffset::id))
            }
        };
        // Producers do not know the other code.
        outcome.map_err(|error| match error {
            ErrorCode::STALE_MEMBER_EPOCH => ErrorCode::ILLEGAL_GENERATION,
            error => error,
        })
    }
}

impl Offsets {
    fn check_size(
        &self,
        step: &Step<'_>,
        offsets: &[NewOffset],
        are_pending: bool,
    ) -> Result<(), ErrorCode> {
        let (mut batch_bytes, mut growth) = (0, 0);
        for new in offsets {
            let strings = new.topic.len() + new.metadata.len();
            batch_bytes += RECORD_OVERHEAD + step.group_id.len() + strings;
            growth += match self.get(&new.topic, new.partition).filter(|_| !are_pending) {
                Some(old) => new.metadata.len().saturating_sub(old.metadata.len()),
                None => TOPIC_BYTES + weight(&StoredOffset::default()) + strings,
            };
        }
        let fits =
            batch_bytes <= step.config.max_commit_bytes && step.config.budget.has_room(growth);
        fits.then_some(()).ok_or(ErrorCode::INVALID_COMMIT_OFFSET_SIZE)
    }
}

impl NewOffset {
    fn id(&self) -> PartitionId {
        PartitionId { topic: self.topic_id, index: self.partition }
    }

    fn check(&self, step: &Step<'_>) -> ErrorCode {
        // Kafka counts the characters of a Java string.
        let limit = step.config.max_offset_metadata;
        if self.metadata.len() > limit && self.metadata.encode_utf16().count() > limit {
            ErrorCode::OFFSET_METADATA_TOO_LARGE
        } else if step.topics.was_removed(self.topic_id) {
            ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
        } else {
            ErrorCode::NONE
        }
    }

    fn into_stored(self, now: Now, retention_ms: Option<i64>) -> (String, i32, StoredOffset) {
        let mut value = StoredOffset {
            offset: self.offset,
            metadata: self.metadata,
            commit_timestamp: now.epoch_ms,
            ..StoredOffset::default()
        };
        // No version of the record holds an expiry beside the other two.
        match retention_ms {
            Some(ms) => value.expire_timestamp = now.epoch_ms.saturating_add(ms).max(0),
            None => {
                (value.leader_epoch, value.topic_id) = (self.leader_epoch.max(-1), self.topic_id)
            }
        }
        (self.topic, self.partition, value)
    }
}
