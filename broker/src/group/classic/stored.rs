//! A classic group as its record, and from it.

use spliceway_protocol::ErrorCode;
use spliceway_protocol::group::{
    CONSUMER_PROTOCOL_TYPE, GroupRecord, StoredClassicGroup, StoredClassicMember,
};
use spliceway_protocol::messages::JoinProtocol;

use super::{ClassicGroup, Member, Phase, Profile, Roster, Seat};
use crate::group::step::Step;

impl From<StoredClassicGroup> for ClassicGroup {
    fn from(stored: StoredClassicGroup) -> Self {
        let restore = |member: StoredClassicMember| {
            let name = stored.protocol.clone().unwrap_or_default();
            let profile = Profile {
                instance_id: member.group_instance_id,
                client_id: member.client_id,
                host: member.client_host,
                session_timeout_ms: member.session_timeout_ms,
                rebalance_timeout_ms: match member.rebalance_timeout_ms {
                    -1 => member.session_timeout_ms,
                    timeout => timeout,
                },
                protocols: vec![JoinProtocol { name, metadata: member.subscription }],
            };
            (member.member_id, Member::new(profile, member.assignment))
        };
        Self {
            phase: if stored.members.is_empty() { Phase::Empty } else { Phase::Stable },
            changed_at: stored.current_state_timestamp,
            generation: stored.generation,
            protocol_type: stored.protocol_type.clone(),
            protocol: stored.protocol.clone(),
            leader: stored.leader.clone(),
            members: stored.members.iter().cloned().map(restore).collect(),
            stored: Some(stored),
            ..Self::default()
        }
    }
}

impl ClassicGroup {
    /// Takes over the members of a consumer group. If they are not `settled`, the record names no
    /// leader, which tells whoever loads it that the rebalance is still owed.
    pub fn adopt(step: &mut Step<'_>, generation: i32, members: Roster, settled: bool) -> Self {
        let leader = members.iter().next().filter(|_| settled).map(|(id, _)| id.clone());
        let mut group = Self {
            generation,
            protocol_type: CONSUMER_PROTOCOL_TYPE.into(),
            leader,
            members,
            ..Self::default()
        };
        group.protocol = group.choose_protocol();
        group.enter(step, Phase::Stable);
        group.store(step);
        group.resume(step);
        group
    }

    pub fn resume(&mut self, step: &mut Step<'_>) {
        self.members.change_all(|_, member| member.keep_alive(step));
        let is_too_large = self.members.len() > step.config.max_classic_members;
        if self.has_members() && (self.leader.is_none() || is_too_large) {
            self.rebalance(step);
        }
    }

    /// Members that wait will join again, and find whatever has taken its place.
    pub fn erase(mut self, step: &mut Step<'_>) {
        self.members
            .change_all(|id, member| member.turn_away(step, ErrorCode::REBALANCE_IN_PROGRESS, id));
        if self.stored.is_some() {
            step.write(&GroupRecord::Classic(None));
        }
    }

    pub(super) fn store(&mut self, step: &mut Step<'_>) {
        let stored_member = |(id, member): (&String, &Member)| StoredClassicMember {
            member_id: id.clone(),
            group_instance_id: member.profile.instance_id.clone(),
            client_id: member.profile.client_id.clone(),
            client_host: member.profile.host.clone(),
            rebalance_timeout_ms: member.profile.rebalance_timeout_ms,
            session_timeout_ms: member.profile.session_timeout_ms,
            subscription: member.metadata(self.protocol()),
            assignment: member.assignment.clone(),
        };
        let stored = StoredClassicGroup {
            protocol_type: self.protocol_type.clone(),
            generation: self.generation,
            protocol: self.protocol.clone(),
            leader: self.leader.clone(),
            current_state_timestamp: self.changed_at,
            members: self.members.iter().map(stored_member).collect(),
        };
        self.write(step, stored);
    }

    /// Writes the last record again with a static member's new id. If the coordinator failed before
    /// the rebalance ends, the next would otherwise fence the live member in favour of the dead one.
    pub(super) fn store_new_id(&mut self, step: &mut Step<'_>, seat: Seat) {
        let (id, member) = (self.members.id(seat), &self.members[seat]);
        let instance = &member.profile.instance_id;
        let (Some(stored), Some(_)) = (&self.stored, instance) else { return };
        if let Some(at) = stored.members.iter().position(|old| old.group_instance_id == *instance) {
            let mut stored = stored.clone();
            stored.members[at].member_id = id.clone();
            stored.leader = None;
            self.write(step, stored);
        }
    }

    fn write(&mut self, step: &mut Step<'_>, stored: StoredClassicGroup) {
        let record = GroupRecord::Classic(Some(stored));
        step.write(&record);
        if let GroupRecord::Classic(stored) = record {
            self.stored = stored;
        }
    }
}
