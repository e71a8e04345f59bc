//! Members of the classic protocol in a consumer group. None of them leads: the coordinator asks a
//! member to join again whenever it has a step to take, and its generation is its member epoch.

use std::collections::BTreeSet;

use bytes::Bytes;
use spliceway_protocol::ErrorCode;
use spliceway_protocol::group::{
    CONSUMER_PROTOCOL_TYPE, ClassicTerms, GroupRecord, MemberAssignment, NamedPartitions,
    StoredEpoch, StoredMember, StoredTargetEpoch, Subscription,
};
use spliceway_protocol::messages::{
    HeartbeatRequest, JoinGroupRequest, JoinGroupResponse, SyncGroupRequest, SyncGroupResponse,
};
use spliceway_replication::PartitionId;

use super::ConsumerGroup;
use super::admission::Admission;
use super::describe::named;
use super::member::{Member, Progress, State, target_record};
use crate::group::classic::{self, ASKS_FOR_ID, ClassicGroup, Profile, Roster};
use crate::group::step::Step;
use crate::group::topics::Topics;
use crate::group::{Caller, Ticket};

impl ConsumerGroup {
    pub fn classic_join(
        &mut self,
        step: &mut Step<'_>,
        caller: &Caller,
        request: JoinGroupRequest,
    ) -> JoinGroupResponse {
        let refused = |error_code| JoinGroupResponse { error_code, ..<_>::default() };
        let must_ask_for_id = request.member_id.is_empty()
            && request.group_instance_id.is_none()
            && caller.version >= ASKS_FOR_ID;
        let protocol_name = request.protocols.first().map(|protocol| protocol.name.clone());
        let (admission, owned) = match self.admit_classic(step, caller, request) {
            Ok(admitted) => admitted,
            Err(error) => return refused(error),
        };
        let member_id = admission.id.clone();
        if must_ask_for_id {
            return JoinGroupResponse { member_id, ..refused(ErrorCode::MEMBER_ID_REQUIRED) };
        }
        let (member, _) = self.enrol(step, admission, Some(&owned));
        member.action_deadline = None;
        member.expect_action(step);
        JoinGroupResponse {
            generation_id: member.progress.epoch,
            protocol_type: Some(CONSUMER_PROTOCOL_TYPE.into()),
            protocol_name,
            member_id,
            ..<_>::default()
        }
    }

    /// Also gives the partitions that the member still owns.
    fn admit_classic(
        &self,
        step: &mut Step<'_>,
        caller: &Caller,
        request: JoinGroupRequest,
    ) -> Result<(Admission, BTreeSet<PartitionId>), ErrorCode> {
        let subscription = self.read_subscription(step, &request);
        let subscription = subscription.ok_or(ErrorCode::INCONSISTENT_GROUP_PROTOCOL)?;
        let (id, instance) = (&request.member_id, request.group_instance_id.as_deref());
        let admission = if id.is_empty() {
            let id = step.random_id().to_string();
            self.admit_joining(step, id, instance)
        } else if instance.is_some() {
            let about = self.find(step, id, instance).map(|member| member.about.clone());
            about.map(|about| Admission { id: id.clone(), replaces: None, about, identity: None })
        } else {
            self.admit_joining(step, id.clone(), None)
        };
        let mut admission = admission.map_err(|refusal| refusal.code)?;
        let owned = resolve(&subscription.owned_partitions, step.topics);
        let mut profile = Profile::new(caller, request);
        profile.instance_id = profile.instance_id.or(admission.about.instance_id);
        admission.about = about(profile, subscription);
        self.check_size(step, &mut admission).map_err(|refusal| refusal.code)?;
        Ok((admission, owned))
    }

    /// `None` unless it is a consumer that shares a protocol with the other classic members, which
    /// a downgrade will need.
    fn read_subscription(
        &self,
        step: &Step<'_>,
        request: &JoinGroupRequest,
    ) -> Option<Subscription> {
        let is_shared = |name: &str| self.census.protocols.of(name) == self.census.classic_members;
        let may_join = (step.config.may_upgrade || step.config.may_downgrade)
            && request.protocol_type == CONSUMER_PROTOCOL_TYPE
            && request.protocols.iter().any(|offer| is_shared(&offer.name));
        Subscription::from_bytes(&request.protocols.first().filter(|_| may_join)?.metadata).ok()
    }

    /// On an error, the ticket is the caller's to answer.
    pub fn classic_sync(
        &mut self,
        step: &mut Step<'_>,
        request: SyncGroupRequest,
        ticket: Ticket,
    ) -> Result<(), ErrorCode> {
        let (id, instance) = (&request.member_id, request.group_instance_id.as_deref());
        let target_epoch = self.target_epoch;
        let member = self.current_classic(step, id, instance, request.generation_id)?;
        let protocols = member.about.classic.iter().flat_map(|terms| &terms.protocols);
        let is_offered = |name: &String| protocols.clone().any(|offer| offer.name == *name);
        if request.protocol_type.as_ref().is_some_and(|name| name != CONSUMER_PROTOCOL_TYPE)
            || !request.protocol_name.as_ref().is_none_or(is_offered)
        {
            return Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
        }
        member.keep_alive(step);
        if member.progress.epoch < target_epoch && member.progress.state != State::Revoking {
            member.expect_action(step);
            return Err(ErrorCode::REBALANCE_IN_PROGRESS);
        }
        member.action_deadline = None;
        let response = SyncGroupResponse {
            protocol_type: request.protocol_type,
            protocol_name: request.protocol_name,
            assignment: encode_assignment(member, step.topics),
            ..<_>::default()
        };
        step.answer_sync(ticket, response);
        Ok(())
    }

    pub fn classic_heartbeat(
        &mut self,
        step: &mut Step<'_>,
        request: &HeartbeatRequest,
    ) -> Result<(), ErrorCode> {
        let (id, instance) = (&request.member_id, request.group_instance_id.as_deref());
        self.current_classic(step, id, instance, request.generation_id)?.keep_alive(step);
        self.refresh_epoch(step, false);
        self.refresh_target(step);
        let member = &self.members[id];
        let can_move = match member.progress.state {
            _ if member.progress.epoch < self.target_epoch => true,
            State::Stable => false,
            State::Revoking => true,
            State::Waiting => !self.is_blocked(member),
        };
        if can_move {
            self.members.get_mut(id).expect("the member was found").expect_action(step);
            return Err(ErrorCode::REBALANCE_IN_PROGRESS);
        }
        Ok(())
    }

    fn current_classic(
        &mut self,
        step: &Step<'_>,
        id: &str,
        instance: Option<&str>,
        generation: i32,
    ) -> Result<&mut Member, ErrorCode> {
        self.find(step, id, instance).map_err(|refusal| refusal.code)?;
        let member = self.members.get_mut(id).filter(|member| member.is_classic());
        let member = member.ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?;
        (member.progress.epoch == generation).then_some(member).ok_or(ErrorCode::ILLEGAL_GENERATION)
    }

    /// The members as a classic group would hold them, if all are classic.
    pub fn classic_members(&self, step: &Step<'_>) -> Option<Roster> {
        let convert = |(id, member): (&String, &Member)| {
            let (about, terms) = (&member.about, member.about.classic.as_ref()?);
            let profile = Profile {
                instance_id: about.instance_id.clone(),
                client_id: about.client_id.clone(),
                host: about.client_host.clone(),
                session_timeout_ms: terms.session_timeout_ms,
                rebalance_timeout_ms: about.rebalance_timeout_ms,
                protocols: terms.protocols.clone(),
            };
            Some((
                id.clone(),
                classic::Member::new(profile, encode_assignment(member, step.topics)),
            ))
        };
        (self.census.classic_members == self.members.len()).then_some(())?;
        self.members.iter().map(convert).collect()
    }
}

/// The records that make a classic group's members those of a consumer group, or why there are none.
pub fn records_of_classic(
    group: &ClassicGroup,
    topics: &dyn Topics,
) -> Result<Vec<GroupRecord>, &'static str> {
    const MALFORMED: &str = "the embedded consumer protocol is malformed.";
    let epoch = group.generation();
    // The hash matches no topics, so the group goes on to a new epoch whatever state it was in.
    let mut records = vec![
        GroupRecord::Epoch(Some(StoredEpoch { epoch, metadata_hash: -1 })),
        GroupRecord::TargetEpoch(Some(StoredTargetEpoch {
            assignment_epoch: epoch,
            ..<_>::default()
        })),
    ];
    for (id, member) in group.members().iter() {
        let subscription = Subscription::from_bytes(&member.metadata(group.protocol()));
        let subscription = subscription.or(Err(MALFORMED))?;
        let assignment = MemberAssignment::from_bytes(&member.assignment).or(Err(MALFORMED))?;
        if assignment.user_data.is_some_and(|data| !data.is_empty()) {
            return Err(
                "an unsupported custom assignor is in use. Please refer to the documentation \
                        or switch to a default assignor before re-attempting the upgrade.",
            );
        }
        // A cooperative member may not yet have let go of what its last assignment took from it.
        let target = resolve(&assignment.assigned_partitions, topics);
        let owned = resolve(&subscription.owned_partitions, topics);
        let progress = Progress {
            epoch,
            previous_epoch: epoch,
            state: if owned.is_subset(&target) { State::Stable } else { State::Revoking },
            assigned: target.iter().map(|partition| (*partition, epoch)).collect(),
            revoking: owned.difference(&target).map(|partition| (*partition, epoch)).collect(),
        };
        records.extend([
            GroupRecord::Member(id.clone(), Some(about(member.profile.clone(), subscription))),
            target_record(id, &target),
            progress.to_record(id),
        ]);
    }
    Ok(records)
}

fn about(profile: Profile, mut subscription: Subscription) -> StoredMember {
    subscription.topics.sort_unstable();
    subscription.topics.dedup();
    let Profile { session_timeout_ms, protocols, .. } = profile;
    StoredMember {
        instance_id: profile.instance_id,
        rack_id: subscription.rack_id.filter(|rack| !rack.is_empty()),
        client_id: profile.client_id,
        client_host: profile.host,
        subscribed_topic_names: subscription.topics,
        rebalance_timeout_ms: profile.rebalance_timeout_ms,
        classic: Some(ClassicTerms { session_timeout_ms, protocols }),
        ..StoredMember::default()
    }
}

/// Leaves out partitions that do not exist.
fn resolve(named: &[NamedPartitions], topics: &dyn Topics) -> BTreeSet<PartitionId> {
    let known = named.iter().filter_map(|named| Some((topics.shape(&named.topic)?, named)));
    let partitions = known.flat_map(|(shape, named)| {
        let indexes =
            named.partitions.iter().filter(move |index| (0..shape.partitions).contains(index));
        indexes.map(move |&index| PartitionId { topic: shape.id, index })
    });
    partitions.collect()
}

fn encode_assignment(member: &Member, topics: &dyn Topics) -> Bytes {
    let assigned = named(member.progress.assigned.keys(), topics).topic_partitions.into_iter();
    let assigned = assigned
        .map(|topic| NamedPartitions { topic: topic.topic_name, partitions: topic.partitions });
    let first = member.about.classic.as_ref().and_then(|terms| terms.protocols.first());
    let version = first.map_or(0, |protocol| Subscription::version_of(&protocol.metadata));
    MemberAssignment { assigned_partitions: assigned.collect(), user_data: None }.to_bytes(version)
}
