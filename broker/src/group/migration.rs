//! The events that can turn a classic group into a consumer group or back (KIP-848).
//!
//! A classic group is upgraded when its first member of the new protocol joins, and goes on serving
//! its classic members. It is downgraded when only classic members remain. An empty group simply
//! takes the kind of whoever joins it. Offsets are not touched.

use spliceway_protocol::ErrorCode;
use spliceway_protocol::group::{CONSUMER_PROTOCOL_TYPE, GroupRecord};
use spliceway_protocol::messages::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse, JoinGroupRequest,
};

use super::classic::ClassicGroup;
use super::consumer::{self, ConsumerGroup};
use super::membership::Membership;
use super::step::Step;
use super::{Caller, Ticket};
use crate::controller::Refusal;

impl Membership {
    pub fn join(
        &mut self,
        step: &mut Step<'_>,
        caller: &Caller,
        request: JoinGroupRequest,
        ticket: Ticket,
    ) {
        match self {
            Self::Classic(group) => group.join(step, caller, request, ticket),
            Self::Consumer(group) if group.has_members() => {
                let mut response = group.classic_join(step, caller, request);
                if !response.error_code.is_error()
                    && let Some(classic) = self.downgrade(step, false)
                {
                    response.protocol_name = classic.protocol().map(Into::into);
                }
                step.answer_join(ticket, response);
            }
            Self::Consumer(_) => {
                let mut classic = ClassicGroup::default();
                classic.join(step, caller, request, ticket);
                if !classic.is_blank() {
                    self.erase(step);
                    *self = Self::Classic(classic);
                }
            }
        }
    }

    pub fn consumer_heartbeat(
        &mut self,
        step: &mut Step<'_>,
        caller: &Caller,
        request: ConsumerGroupHeartbeatRequest,
    ) -> Result<ConsumerGroupHeartbeatResponse, Refusal> {
        match self {
            Self::Consumer(group) if request.member_epoch < consumer::JOINING => {
                if group.leave(step, &request)? {
                    self.remove_consumers(step, std::slice::from_ref(&request.member_id));
                }
                let (member_id, member_epoch) = (Some(request.member_id), request.member_epoch);
                Ok(ConsumerGroupHeartbeatResponse { member_id, member_epoch, ..<_>::default() })
            }
            Self::Consumer(group) => {
                let admission = group.admit(step, caller, &request)?;
                Ok(group.heartbeat(step, admission, &request))
            }
            Self::Classic(classic) => {
                let records = upgrade(classic, step)?;
                let mut group: ConsumerGroup = records.iter().cloned().collect();
                let admission = group.admit(step, caller, &request)?;
                self.erase(step);
                records.iter().for_each(|record| step.write(record));
                group.resume(step);
                let response = group.heartbeat(step, admission, &request);
                *self = Self::Consumer(group);
                Ok(response)
            }
        }
    }

    /// Does nothing to a classic group.
    pub fn remove_consumers(&mut self, step: &mut Step<'_>, ids: &[String]) {
        if let Self::Consumer(group) = self
            && !ids.is_empty()
        {
            ids.iter().for_each(|id| group.remove(step, id));
            self.downgrade(step, true);
            if let Self::Consumer(group) = self {
                group.note_departures(step);
            }
        }
    }

    /// The classic group that this has become, if it may and only classic members are left.
    fn downgrade(&mut self, step: &mut Step<'_>, some_left: bool) -> Option<&ClassicGroup> {
        let Self::Consumer(group) = self else { return None };
        let members = step.config.may_downgrade.then(|| group.classic_members(step))??;
        if members.is_empty() || members.len() > step.config.max_classic_members {
            return None;
        }
        let (generation, settled) = (group.epoch(), group.is_stable() && !some_left);
        self.erase(step);
        *self = Self::Classic(ClassicGroup::adopt(step, generation, members, settled));
        let Self::Classic(classic) = self else { unreachable!("it has just become one") };
        Some(classic)
    }
}

/// The records of a consumer group with the same members, each keeping what it holds.
fn upgrade(classic: &ClassicGroup, step: &Step<'_>) -> Result<Vec<GroupRecord>, Refusal> {
    if !classic.has_members() {
        return Ok(Vec::new());
    }
    let records = if !step.config.may_upgrade {
        Err("online upgrade is disabled.")
    } else if classic.protocol_type() != CONSUMER_PROTOCOL_TYPE {
        Err("the group does not use the consumer embedded protocol.")
    } else if classic.members().len() > step.config.max_consumer_members {
        Err("the group size exceeds the consumer group maximum size.")
    } else {
        consumer::records_of_classic(classic, step.topics)
    };
    records.map_err(|why| {
        let id = step.group_id;
        let message = format!("Cannot upgrade classic group {id} to consumer group because {why}");
        Refusal::new(ErrorCode::GROUP_ID_NOT_FOUND, message)
    })
}
