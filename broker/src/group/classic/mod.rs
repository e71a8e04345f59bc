//! The classic protocol: members join, one of them assigns, and all sync to get their share.
//!
//! The group is written as one record whenever it gets an assignment or becomes empty. What happens
//! between is not: after a failover, members of an unfinished rebalance join again.

mod join;
mod member;
mod rebalance;
mod roster;
mod stored;
mod sync;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use bytes::Bytes;
use spliceway_protocol::ErrorCode;
use spliceway_protocol::group::{CONSUMER_PROTOCOL_TYPE, StoredClassicGroup};
use spliceway_protocol::messages::{DescribedGroup, DescribedGroupMember, HeartbeatRequest};

pub(super) use join::ASKS_FOR_ID;
pub(super) use member::{Member, Profile, protocol_bytes, protocol_names};
pub(super) use roster::Roster;
use roster::Seat;

use super::Committer;
use super::limits::ENTRY_BYTES;
use super::membership::stranger;
use super::step::Step;

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
enum Phase {
    #[default]
    Empty,
    /// The first rebalance, which waits for more members as long as they keep coming.
    Gathering {
        until: Instant,
        at_most: Instant,
        grew: bool,
    },
    /// Waits for all members to join again.
    Preparing {
        until: Instant,
    },
    /// Waits for the leader's assignment.
    Completing,
    Stable,
}

#[derive(Default)]
pub(super) struct ClassicGroup {
    phase: Phase,
    /// When the phase began.
    changed_at: i64,
    generation: i32,
    protocol_type: String,
    protocol: Option<String>,
    leader: Option<String>,
    members: Roster,
    /// Member ids that were handed out, with the time by which each must be used (KIP-394).
    invitations: BTreeMap<String, Instant>,
    invitation_bytes: usize,
    /// When the members that have not synced in this generation are removed.
    sync_deadline: Option<Instant>,
    /// The last record, whose bytes the members mostly share.
    stored: Option<StoredClassicGroup>,
}

impl ClassicGroup {
    pub fn is_blank(&self) -> bool {
        self.protocol_type.is_empty() && self.stored.is_none() && !self.has_invitations()
    }

    pub fn has_members(&self) -> bool {
        !self.members.is_empty()
    }

    pub fn has_invitations(&self) -> bool {
        !self.invitations.is_empty()
    }

    pub fn is_rebalancing(&self) -> bool {
        !matches!(self.phase, Phase::Empty | Phase::Stable)
    }

    pub fn members(&self) -> &Roster {
        &self.members
    }

    pub fn generation(&self) -> i32 {
        self.generation
    }

    pub fn protocol_type(&self) -> &str {
        &self.protocol_type
    }

    pub fn protocol(&self) -> Option<&str> {
        self.protocol.as_deref()
    }

    pub fn changed_at(&self) -> i64 {
        self.changed_at
    }

    pub fn bytes(&self) -> usize {
        self.protocol_type.len() + self.members.bytes() + self.invitation_bytes
    }

    pub fn state(&self) -> &'static str {
        match self.phase {
            Phase::Empty => "Empty",
            Phase::Gathering { .. } | Phase::Preparing { .. } => "PreparingRebalance",
            Phase::Completing => "CompletingRebalance",
            Phase::Stable => "Stable",
        }
    }

    /// `None` if the members' metadata does not say.
    pub fn subscribed_topics(&self) -> Option<BTreeSet<String>> {
        let mut topics = BTreeSet::new();
        for member in self.members.values() {
            (self.protocol_type == CONSUMER_PROTOCOL_TYPE).then_some(())?;
            topics.extend(member.topics(self.protocol())?);
        }
        Some(topics)
    }

    pub fn describe(&self) -> DescribedGroup {
        let is_stable = self.phase == Phase::Stable;
        let describe = |(id, member): (&String, &Member)| DescribedGroupMember {
            member_id: id.clone(),
            group_instance_id: member.profile.instance_id.clone(),
            client_id: member.profile.client_id.clone(),
            client_host: member.profile.host.clone(),
            member_metadata: if is_stable {
                member.metadata(self.protocol())
            } else {
                Bytes::new()
            },
            member_assignment: member.assignment.clone(),
        };
        DescribedGroup {
            group_state: self.state().into(),
            protocol_type: self.protocol_type.clone(),
            protocol_data: self.protocol.clone().filter(|_| is_stable).unwrap_or_default(),
            members: self.members.iter().map(describe).collect(),
            ..<_>::default()
        }
    }

    pub fn heartbeat(
        &mut self,
        step: &mut Step<'_>,
        request: &HeartbeatRequest,
    ) -> Result<(), ErrorCode> {
        let instance = request.group_instance_id.as_deref();
        self.current_member(&request.member_id, instance, request.generation_id)?.keep_alive(step);
        match self.phase {
            Phase::Completing | Phase::Stable => Ok(()),
            _ => Err(ErrorCode::REBALANCE_IN_PROGRESS),
        }
    }

    /// A commit counts as a heartbeat.
    pub fn check_commit(&mut self, step: &mut Step<'_>, from: &Committer) -> Result<(), ErrorCode> {
        let phase = self.phase;
        let member =
            self.current_member(&from.member_id, from.instance_id.as_deref(), from.generation)?;
        if phase == Phase::Completing {
            return Err(ErrorCode::REBALANCE_IN_PROGRESS);
        }
        member.keep_alive(step);
        Ok(())
    }

    fn find(&self, id: &str, instance: Option<&str>) -> Result<Seat, ErrorCode> {
        let is_named = |seat: &Seat| {
            instance.is_none() || self.members[*seat].profile.instance_id.as_deref() == instance
        };
        let seat = self.members.seat_of(id).filter(is_named);
        seat.ok_or_else(|| stranger(instance.and_then(|name| self.members.holder_of(name))))
    }

    pub(super) fn current_member(
        &mut self,
        id: &str,
        instance: Option<&str>,
        generation: i32,
    ) -> Result<&mut Member, ErrorCode> {
        let seat = self.find(id, instance)?;
        let is_current = generation == self.generation;
        is_current.then(|| &mut self.members[seat]).ok_or(ErrorCode::ILLEGAL_GENERATION)
    }

    fn enter(&mut self, step: &Step<'_>, phase: Phase) {
        (self.phase, self.changed_at) = (phase, step.now.epoch_ms);
    }

    fn withdraw_invitation(&mut self, id: &str) {
        self.invitation_bytes -= self.invitations.remove(id).map_or(0, |_| invitation_bytes(id));
    }
}

fn invitation_bytes(id: &str) -> usize {
    ENTRY_BYTES + id.len()
}
