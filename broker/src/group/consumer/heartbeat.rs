//! ConsumerGroupHeartbeat, by which members join, report what they own, and leave.

use std::time::Duration;

use spliceway_protocol::ErrorCode;
use spliceway_protocol::messages::{
    ConsumerGroupHeartbeatRequest as Request, ConsumerGroupHeartbeatResponse, HeartbeatAssignment,
};

use super::ConsumerGroup;
use super::admission::Admission;
use super::member::{Holdings, Progress, State, partitions_in, regex_of, to_wire};
use crate::controller::Refusal;
use crate::group::step::Step;
use crate::group::{Caller, Config};

/// The member epochs that say what a member is doing.
pub const JOINING: i32 = 0;
const LEAVING: i32 = -1;
const LEAVING_FOR_A_WHILE: i32 = -2;

/// A member that waits for partitions is asked back this soon, so that they lie idle only briefly.
const WAITING_INTERVAL: Duration = Duration::from_millis(500);

/// From this version members choose their own ids (KIP-1082).
const BRINGS_OWN_ID: i16 = 1;

/// What can be judged without the group.
pub fn check_heartbeat(config: &Config, version: i16, request: &Request) -> Result<(), Refusal> {
    let is_blank = |text: &String| text.trim().is_empty();
    let needs_id = version >= BRINGS_OWN_ID || matches!(request.member_epoch, LEAVING | 1..);
    let fault = match request.member_epoch {
        _ if needs_id && is_blank(&request.member_id) => "MemberId can't be empty.",
        _ if is_blank(&request.group_id) => "GroupId can't be empty.",
        _ if request.instance_id.as_ref().is_some_and(is_blank) => "InstanceId can't be empty.",
        _ if request.rack_id.as_ref().is_some_and(is_blank) => "RackId can't be empty.",
        JOINING if request.rebalance_timeout_ms == -1 => {
            "RebalanceTimeoutMs must be provided in first request."
        }
        JOINING if !request.topic_partitions.as_ref().is_some_and(Vec::is_empty) => {
            "TopicPartitions must be empty when (re-)joining."
        }
        JOINING if !subscribes(request) => {
            "Either SubscribedTopicNames or SubscribedTopicRegex must be non-null when (re-)joining."
        }
        LEAVING_FOR_A_WHILE if request.instance_id.is_none() => "InstanceId can't be null.",
        ..LEAVING_FOR_A_WHILE => "MemberEpoch is invalid.",
        _ => return check_assignor(config, request.server_assignor.as_deref()),
    };
    Err(Refusal::invalid_request(fault))
}

fn check_assignor(config: &Config, name: Option<&str>) -> Result<(), Refusal> {
    let names = || config.assignors.iter().map(|assignor| assignor.name());
    let Some(name) = name.filter(|name| names().all(|known| known != *name)) else {
        return Ok(());
    };
    let known = names().collect::<Vec<_>>().join(", ");
    let message = format!("ServerAssignor {name} is not supported. Supported assignors: {known}.");
    Err(Refusal::new(ErrorCode::UNSUPPORTED_ASSIGNOR, message))
}

fn subscribes(request: &Request) -> bool {
    request.subscribed_topic_names.is_some() || request.subscribed_topic_regex.is_some()
}

impl ConsumerGroup {
    pub fn admit(
        &self,
        step: &mut Step<'_>,
        caller: &Caller,
        request: &Request,
    ) -> Result<Admission, Refusal> {
        let (id, instance) = (&request.member_id, request.instance_id.as_deref());
        let mut admission = if request.member_epoch == JOINING {
            let id = if id.is_empty() { step.random_id().to_string() } else { id.clone() };
            let admission = self.admit_joining(step, id, instance)?;
            self.check_released(&admission, instance.unwrap_or_default())?;
            admission
        } else {
            let member = self.find(step, id, instance)?;
            check_epoch(&member.progress, request)?;
            Admission {
                id: id.clone(),
                replaces: None,
                about: member.about.clone(),
                identity: None,
            }
        };
        admission.identity.clone_from(&caller.identity);
        let about = &mut admission.about;
        let updates = [
            (&mut about.instance_id, &request.instance_id),
            (&mut about.rack_id, &request.rack_id),
            (&mut about.server_assignor, &request.server_assignor),
            (&mut about.subscribed_topic_regex, &request.subscribed_topic_regex),
        ];
        for (field, update) in updates.into_iter().filter(|(_, update)| update.is_some()) {
            field.clone_from(update);
        }
        if let Some(names) = &request.subscribed_topic_names {
            about.subscribed_topic_names.clone_from(names);
        }
        if request.rebalance_timeout_ms != -1 {
            about.rebalance_timeout_ms = request.rebalance_timeout_ms;
        }
        about.client_id.clone_from(&caller.client_id);
        about.client_host.clone_from(&caller.host);
        about.classic = None;
        regex_of(about).map_or(Ok(()), |regex| self.check_regex(regex))?;
        self.check_size(step, &mut admission)?;
        Ok(admission)
    }

    /// An instance id is free once its holder has left. The holder itself may join again, as it
    /// must if it was fenced or missed its first answer.
    fn check_released(&self, admission: &Admission, instance: &str) -> Result<(), Refusal> {
        let id = &admission.id;
        let Some(holder) = admission.replaces.as_ref().filter(|holder| *holder != id) else {
            return Ok(());
        };
        let member = &self.members[holder];
        if member.is_classic() || member.progress.epoch == LEAVING_FOR_A_WHILE {
            return Ok(());
        }
        let message = format!(
            "Static member {id} with instance id {instance} cannot join the group because the \
             instance id is owned by {holder} member."
        );
        Err(Refusal::new(ErrorCode::UNRELEASED_INSTANCE_ID, message))
    }

    pub fn heartbeat(
        &mut self,
        step: &mut Step<'_>,
        admission: Admission,
        request: &Request,
    ) -> ConsumerGroupHeartbeatResponse {
        let id = admission.id.clone();
        let owned = request.topic_partitions.as_deref().map(partitions_in);
        // A member sends every field after an error, when it may have missed its assignment.
        let is_full = request.rebalance_timeout_ms != -1 && subscribes(request) && owned.is_some();
        let (member, was_reassigned) = self.enrol(step, admission, owned.as_ref());
        if member.progress.state != State::Revoking || was_reassigned {
            member.action_deadline = None;
        }
        if member.progress.state == State::Revoking {
            member.expect_action(step);
        }

        let progress = &self.members[&id].progress;
        let mut interval = step.config.consumer_heartbeat_interval;
        if progress.state == State::Waiting || self.epoch > self.target_epoch {
            interval = interval.min(WAITING_INTERVAL);
        }
        let assignment =
            || HeartbeatAssignment { topic_partitions: to_wire(progress.assigned.keys()) };
        ConsumerGroupHeartbeatResponse {
            member_epoch: progress.epoch,
            heartbeat_interval_ms: interval.as_millis() as i32,
            assignment: (is_full || was_reassigned).then(assignment),
            member_id: Some(id),
            ..<_>::default()
        }
    }

    /// True if the member is to be removed. A static one keeps its partitions for a session.
    pub fn leave(&mut self, step: &mut Step<'_>, request: &Request) -> Result<bool, Refusal> {
        let id = &request.member_id;
        let progress = &self.find(step, id, request.instance_id.as_deref())?.progress;
        if request.member_epoch == LEAVING {
            return Ok(true);
        }
        let away = Progress {
            epoch: LEAVING_FOR_A_WHILE,
            assigned: progress.assigned.keys().map(|partition| (*partition, 0)).collect(),
            revoking: Holdings::new(),
            ..*progress
        };
        self.record(step, away.to_record(id));
        self.members.get_mut(id).expect("the member was found").action_deadline = None;
        Ok(false)
    }
}

/// A member that missed one answer may go on, if it owns nothing that it has since lost.
fn check_epoch(progress: &Progress, request: &Request) -> Result<(), Refusal> {
    let (claimed, known) = (request.member_epoch, progress.epoch);
    let owns_no_more = || {
        let owned = request.topic_partitions.as_deref().map(partitions_in);
        owned.is_some_and(|owned| {
            owned.iter().all(|partition| progress.assigned.contains_key(partition))
        })
    };
    if claimed == known || (claimed < known && claimed == progress.previous_epoch && owns_no_more())
    {
        return Ok(());
    }
    let relation = if claimed > known { "greater" } else { "smaller" };
    let message = format!(
        "The consumer group member has a {relation} member epoch ({claimed}) than the one known by \
         the group coordinator ({known}). The member must abandon all its partitions and rejoin."
    );
    Err(Refusal::new(ErrorCode::FENCED_MEMBER_EPOCH, message))
}
