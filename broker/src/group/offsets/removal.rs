//! Offsets go when they expire (KIP-211) or are deleted (KIP-496), but never while the group reads
//! their topic.

use std::collections::BTreeSet;

use spliceway_protocol::ErrorCode;
use spliceway_protocol::group::CONSUMER_PROTOCOL_TYPE;

use crate::group::coordinator::Group;
use crate::group::membership::Membership;
use crate::group::step::Step;
use crate::group::{Coordinator, Now};

impl Membership {
    /// The topics that the members read. `None` if there is no telling.
    fn topics_in_use(&self) -> Option<BTreeSet<String>> {
        match self {
            Self::Classic(group) => group.subscribed_topics(),
            Self::Consumer(group) => Some(group.subscribed_topics().into_iter().cloned().collect()),
        }
    }

    /// When the last member left, if the group has had members and has none now.
    fn emptied_at(&self) -> Option<i64> {
        match self {
            _ if self.has_members() => None,
            Self::Classic(group) => Some(group.changed_at()),
            Self::Consumer(group) => Some(group.assigned_at()),
        }
    }
}

impl Group {
    /// Removes the offsets that have expired, and then the group if nothing is left of it.
    pub fn expire(&mut self, step: &mut Step<'_>) {
        let is_rebalancing =
            matches!(&self.membership, Membership::Classic(group) if group.is_rebalancing());
        let Some(in_use) = self.membership.topics_in_use().filter(|_| !is_rebalancing) else {
            return;
        };
        let emptied_at = self.membership.emptied_at().unwrap_or(i64::MIN);
        let (now, retention) = (step.now.epoch_ms, step.config.retention.as_millis() as i64);
        self.offsets.remove_where(step, |topic, offset, is_pending| {
            let expiry = match offset.expire_timestamp {
                -1 => offset.commit_timestamp.max(emptied_at).saturating_add(retention),
                chosen => chosen,
            };
            expiry <= now && !is_pending && !in_use.contains(topic)
        });
        let awaits_someone =
            matches!(&self.membership, Membership::Classic(group) if group.has_invitations());
        if self.offsets.is_empty() && !self.membership.has_members() && !awaits_someone {
            self.delete(step);
        }
    }
}

impl Coordinator {
    /// An error code for each partition, or one for them all.
    pub fn delete_offsets(
        &mut self,
        now: Now,
        group_id: &str,
        partitions: Vec<(String, i32)>,
    ) -> Result<Vec<ErrorCode>, ErrorCode> {
        self.check_writable()?;
        self.step(now, group_id, |group, step| {
            match &group.membership {
                _ if !group.exists => return Err(ErrorCode::GROUP_ID_NOT_FOUND),
                Membership::Classic(classic)
                    if classic.has_members()
                        && classic.protocol_type() != CONSUMER_PROTOCOL_TYPE =>
                {
                    return Err(ErrorCode::NON_EMPTY_GROUP);
                }
                _ => {}
            }
            let in_use = group.membership.topics_in_use();
            let delete = |(topic, partition): (String, i32)| {
                if in_use.as_ref().is_none_or(|in_use| in_use.contains(&topic)) {
                    return ErrorCode::GROUP_SUBSCRIBED_TO_TOPIC;
                }
                if group.offsets.get(&topic, partition).is_some()
                    || group.offsets.is_pending(&topic, partition)
                {
                    group.offsets.set(step, topic, partition, None, None);
                    step.journal.allow_break();
                }
                ErrorCode::NONE
            };
            Ok(partitions.into_iter().map(delete).collect())
        })
    }
}
