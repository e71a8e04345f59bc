//! JoinGroup: admitting new, returning and restarted members.

use std::time::Duration;

use bytes::Bytes;
use spliceway_protocol::ErrorCode;
use spliceway_protocol::group::CONSUMER_PROTOCOL_TYPE;
use spliceway_protocol::messages::{JoinGroupRequest, JoinGroupResponse, JoinedMember};

use super::member::Waiting;
use super::{ClassicGroup, Member, Phase, Profile, Seat, invitation_bytes};
use crate::group::limits::MAX_INVITATIONS;
use crate::group::step::{Step, millis};
use crate::group::{Caller, Ticket};

/// A client that gives up on its first join leaves a member behind, which no heartbeat would end.
const NEW_MEMBER_TIMEOUT: Duration = Duration::from_secs(300);

/// How much of a client id goes into a member id.
const MAX_ID_PREFIX: usize = 1024;

/// From this version a new member first asks for an id (KIP-394).
pub const ASKS_FOR_ID: i16 = 4;

/// From this version a restarted static leader is told that it leads (KIP-814).
const CAN_SKIP_ASSIGNMENT: i16 = 9;

impl ClassicGroup {
    pub fn join(
        &mut self,
        step: &mut Step<'_>,
        caller: &Caller,
        request: JoinGroupRequest,
        ticket: Ticket,
    ) {
        let id = request.member_id.clone();
        match self.admit(step, caller, request, ticket) {
            Ok(()) => {}
            Err(error @ ErrorCode::GROUP_MAX_SIZE_REACHED) => step.refuse_join(ticket, error, ""),
            Err(error) => step.refuse_join(ticket, error, &id),
        }
    }

    fn admit(
        &mut self,
        step: &mut Step<'_>,
        caller: &Caller,
        request: JoinGroupRequest,
        ticket: Ticket,
    ) -> Result<(), ErrorCode> {
        let instance = request.group_instance_id.as_deref();
        let (id, holder) =
            (&request.member_id, instance.and_then(|name| self.members.holder_of(name)));
        if !self.has_place_for(step, holder.or(self.members.seat_of(id))) {
            self.remove(step, std::slice::from_ref(id));
            return Err(ErrorCode::GROUP_MAX_SIZE_REACHED);
        }
        if !self.agrees_with(&request) {
            return Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
        }
        let is_invited = instance.is_none() && self.invitations.contains_key(id);
        let known =
            if id.is_empty() || is_invited { holder } else { Some(self.find(id, instance)?) };

        let (id, protocol_type) = (id.clone(), request.protocol_type.clone());
        let profile = Profile::new(caller, request);
        let old_bytes = known.map_or(0, |seat| self.members[seat].profile.bytes());
        if !step.has_room(self.bytes(), old_bytes, profile.bytes()) {
            return Err(ErrorCode::GROUP_MAX_SIZE_REACHED);
        }
        match known {
            Some(seat) if id.is_empty() => self.restart(step, caller, seat, profile, ticket),
            Some(seat) => self.rejoin(step, seat, profile, ticket),
            None if is_invited => self.add(step, id, protocol_type, profile, ticket),
            None if profile.instance_id.is_none() && caller.version >= ASKS_FOR_ID => {
                return self.invite(step, &profile, ticket);
            }
            None => {
                let id = new_id(step, &profile);
                self.add(step, id, protocol_type, profile, ticket);
            }
        }
        Ok(())
    }

    /// During a rebalance the places go to whoever joins first, so a group shrinks to a new limit.
    fn has_place_for(&self, step: &Step<'_>, member: Option<Seat>) -> bool {
        let limit = step.config.max_classic_members;
        match self.phase {
            _ if self.members.len() < limit => true,
            Phase::Gathering { .. } | Phase::Preparing { .. } => {
                member.is_some_and(|seat| self.members[seat].has_joined())
                    || self.members.joined() < limit
            }
            Phase::Empty | Phase::Completing | Phase::Stable => member.is_some(),
        }
    }

    fn agrees_with(&self, request: &JoinGroupRequest) -> bool {
        let same_type = if self.has_members() {
            request.protocol_type == self.protocol_type
        } else {
            !request.protocol_type.is_empty()
        };
        same_type && request.protocols.iter().any(|offer| self.members.all_offer(&offer.name))
    }

    fn invite(
        &mut self,
        step: &mut Step<'_>,
        profile: &Profile,
        ticket: Ticket,
    ) -> Result<(), ErrorCode> {
        let id = new_id(step, profile);
        if self.invitations.len() >= MAX_INVITATIONS
            || !step.has_room(self.bytes(), 0, invitation_bytes(&id))
        {
            return Err(ErrorCode::GROUP_MAX_SIZE_REACHED);
        }
        step.refuse_join(ticket, ErrorCode::MEMBER_ID_REQUIRED, &id);
        self.invitation_bytes += invitation_bytes(&id);
        self.invitations.insert(id, step.deadline_in(millis(profile.session_timeout_ms)));
        Ok(())
    }

    fn add(
        &mut self,
        step: &mut Step<'_>,
        id: String,
        protocol_type: String,
        profile: Profile,
        ticket: Ticket,
    ) {
        self.withdraw_invitation(&id);
        self.protocol_type = protocol_type;
        let member = Member {
            deadline: Some(step.deadline_in(NEW_MEMBER_TIMEOUT)),
            waiting: Some(Waiting::Join(ticket)),
            is_new: true,
            ..Member::new(profile, Bytes::new())
        };
        let seat = self.members.add(id, member);
        self.store_new_id(step, seat);
        if let Phase::Gathering { grew, .. } = &mut self.phase {
            *grew = true;
        }
        self.rebalance(step);
    }

    /// A member that only lost its answer gets it again. A leader joins a stable group because
    /// the topics have changed, which its metadata does not show.
    fn rejoin(&mut self, step: &mut Step<'_>, seat: Seat, profile: Profile, ticket: Ticket) {
        let (id, member) = (self.members.id(seat), &self.members[seat]);
        let is_unchanged = member.profile.protocols == profile.protocols;
        let leads = self.leader.as_ref() == Some(id);
        match self.phase {
            Phase::Completing | Phase::Stable
                if is_unchanged && (!leads || self.phase == Phase::Completing) =>
            {
                step.answer_join(ticket, self.join_response(id));
                self.members[seat].keep_alive(step);
            }
            _ => {
                self.members.change(seat, |id, member| {
                    member.profile =
                        Profile { instance_id: member.profile.instance_id.take(), ..profile };
                    member.wait(step, Waiting::Join(ticket), id);
                });
                self.rebalance(step);
            }
        }
    }

    /// A static member that has restarted takes its old place under a new id (KIP-345). That
    /// needs no rebalance, unless it has come back to read other topics.
    fn restart(
        &mut self,
        step: &mut Step<'_>,
        caller: &Caller,
        seat: Seat,
        profile: Profile,
        ticket: Ticket,
    ) {
        let id = new_id(step, &profile);
        let Some(old_id) = self.members.rename(seat, id.clone()) else {
            return step.refuse_join(ticket, ErrorCode::UNKNOWN_MEMBER_ID, "");
        };
        let old_topics = self.members[seat].topics(self.protocol());
        self.members.change(seat, |_, member| {
            member.turn_away(step, ErrorCode::FENCED_INSTANCE_ID, &old_id);
            member.profile = profile;
            member.keep_alive(step);
        });
        let resubscribed = self.protocol_type == CONSUMER_PROTOCOL_TYPE
            && old_topics != self.members[seat].topics(self.protocol());
        let led = self.leader.take_if(|leader| *leader == old_id).is_some();
        if led {
            self.leader = Some(id.clone());
        }
        if self.phase != Phase::Stable || resubscribed || self.choose_protocol() != self.protocol {
            self.store_new_id(step, seat);
            self.members.change(seat, |_, member| member.waiting = Some(Waiting::Join(ticket)));
            return self.rebalance(step);
        }
        self.store(step);
        let mut response = self.join_response(&id);
        if led && caller.version >= CAN_SKIP_ASSIGNMENT {
            response.skip_assignment = true;
        } else if led {
            // It must not think that it leads, or it would make an assignment that nobody gets.
            (response.leader, response.members) = (old_id, Vec::new());
        }
        step.answer_join(ticket, response);
    }

    pub(super) fn join_response(&self, id: &str) -> JoinGroupResponse {
        let introduce = |(id, member): (&String, &Member)| JoinedMember {
            member_id: id.clone(),
            group_instance_id: member.profile.instance_id.clone(),
            metadata: member.metadata(self.protocol()),
        };
        let leads = self.leader.as_deref() == Some(id);
        JoinGroupResponse {
            generation_id: self.generation,
            protocol_type: Some(self.protocol_type.clone()),
            protocol_name: self.protocol.clone(),
            leader: self.leader.clone().unwrap_or_default(),
            member_id: id.into(),
            members: if leads { self.members.iter().map(introduce).collect() } else { Vec::new() },
            ..<_>::default()
        }
    }
}

/// The instance id or client id, and a UUID as Java writes one.
fn new_id(step: &mut Step<'_>, profile: &Profile) -> String {
    let name = profile.instance_id.as_ref().unwrap_or(&profile.client_id);
    let name = &name[..name.floor_char_boundary(MAX_ID_PREFIX)];
    let hex = format!("{:032x}", u128::from_be_bytes(step.random_id().0));
    format!("{name}-{}-{}-{}-{}-{}", &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..])
}
