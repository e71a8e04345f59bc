//! Whether a member may join or carry on, which is decided before anything changes.

use std::collections::BTreeSet;
use std::sync::Arc;

use spliceway_protocol::ErrorCode;
use spliceway_protocol::group::{GroupRecord, StoredMember};
use spliceway_replication::PartitionId;

use super::ConsumerGroup;
use super::member::{Member, Progress, about_bytes, regex_of, target_record};
use crate::access::Identity;
use crate::controller::Refusal;
use crate::group::step::Step;

pub struct Admission {
    pub(super) id: String,
    /// The static member whose place it takes.
    pub(super) replaces: Option<String>,
    pub(super) about: StoredMember,
    pub(super) identity: Option<Arc<Identity>>,
}

impl ConsumerGroup {
    pub fn holder_of(&self, instance: Option<&str>) -> Option<&str> {
        self.census.holder_of(instance?)
    }

    /// The member that has this id, and this instance id if one is given.
    pub(super) fn find(
        &self,
        step: &Step<'_>,
        id: &str,
        instance: Option<&str>,
    ) -> Result<&Member, Refusal> {
        let is_named = |member: &&Member| {
            instance.is_none() || member.about.instance_id.as_deref() == instance
        };
        self.members.get(id).filter(is_named).ok_or_else(|| {
            let unknown = |message| Refusal::new(ErrorCode::UNKNOWN_MEMBER_ID, message);
            match (instance, self.holder_of(instance)) {
                (None, _) => unknown(format!("Member {id} is not a member of group {}.", step.group_id)),
                (Some(instance), None) => unknown(format!("Instance id {instance} is unknown.")),
                (Some(instance), Some(holder)) => Refusal::new(
                    ErrorCode::FENCED_INSTANCE_ID,
                    format!("Static member {id} with instance id {instance} was fenced by member {holder}."),
                ),
            }
        })
    }

    /// Starts the admission of a member that joins, from what is known of it or of its instance.
    pub(super) fn admit_joining(
        &self,
        step: &Step<'_>,
        id: String,
        instance: Option<&str>,
    ) -> Result<Admission, Refusal> {
        let (holder, limit) = (self.holder_of(instance), step.config.max_consumer_members);
        let known = self.members.get(&id);
        if known.is_some() && holder.is_some_and(|holder| holder != id) {
            self.find(step, &id, instance)?;
        }
        let known = holder.map(|holder| &self.members[holder]).or(known);
        if known.is_none() && self.members.len() >= limit {
            let message =
                format!("The consumer group has reached its maximum capacity of {limit} members.");
            return Err(Refusal::new(ErrorCode::GROUP_MAX_SIZE_REACHED, message));
        }
        let about = known.map(|member| member.about.clone()).unwrap_or_default();
        Ok(Admission { id, replaces: holder.map(Into::into), about, identity: None })
    }

    /// Ends an admission, once it holds what the request says of the member.
    pub(super) fn check_size(
        &self,
        step: &Step<'_>,
        admission: &mut Admission,
    ) -> Result<(), Refusal> {
        let Admission { id, replaces, about, .. } = admission;
        about.subscribed_topic_names.sort_unstable();
        about.subscribed_topic_names.dedup();
        let old = self.members.get(replaces.as_ref().unwrap_or(id)).map(|member| &member.about);
        // Each member has three records, and the key of each holds both ids.
        let keys = 3 * step.group_id.len() * self.members.len();
        let old_bytes = old.map_or(0, |old| about_bytes(id, old));
        let mut new_bytes = about_bytes(id, about);
        if resubscribes(old, about) {
            // However short their names, other topics may bring more partitions.
            new_bytes = new_bytes.max(old_bytes + 1);
        }
        if step.has_room(self.bytes() + keys, old_bytes, new_bytes) {
            return Ok(());
        }
        let message = "The group has no room for the metadata of this member.";
        Err(Refusal::new(ErrorCode::GROUP_MAX_SIZE_REACHED, message))
    }

    /// Records the member, and moves it as far towards its target as `owned` allows. Also says
    /// whether its assignment changed.
    pub(super) fn enrol(
        &mut self,
        step: &mut Step<'_>,
        admission: Admission,
        owned: Option<&BTreeSet<PartitionId>>,
    ) -> (&mut Member, bool) {
        let Admission { id, replaces, about, identity } = admission;
        if let Some(old_id) = replaces {
            self.hand_over(step, &old_id, &id);
        }
        let (mut resubscribed, mut reassign) = (false, false);
        let old = self.members.get(&id).map(|member| &member.about);
        if old != Some(&about) {
            resubscribed = resubscribes(old, &about);
            let assignor = self.assignor(step.config);
            self.record(step, GroupRecord::Member(id.clone(), Some(about)));
            reassign = assignor != self.assignor(step.config);
        }
        self.note_identity(&id, identity);
        self.refresh_epoch(step, resubscribed || reassign);
        self.refresh_target(step);
        let was_reassigned = self.reconcile(step, &id, owned, resubscribed);
        let member = self.members.get_mut(&id).expect("the member was recorded");
        member.keep_alive(step);
        (member, was_reassigned)
    }

    /// A static member that returns keeps its partitions, and nobody else notices.
    fn hand_over(&mut self, step: &mut Step<'_>, old_id: &str, id: &str) {
        let old = &self.members[old_id];
        let records = [
            GroupRecord::Member(id.into(), Some(old.about.clone())),
            target_record(id, &old.target),
            Progress { epoch: 0, previous_epoch: 0, ..old.progress.clone() }.to_record(id),
        ];
        self.remove(step, old_id);
        records.into_iter().for_each(|record| self.record(step, record));
    }
}

fn resubscribes(old: Option<&StoredMember>, new: &StoredMember) -> bool {
    let old_names = old.map_or(&[][..], |old| &old.subscribed_topic_names);
    old_names != new.subscribed_topic_names || old.and_then(regex_of) != regex_of(new)
}
