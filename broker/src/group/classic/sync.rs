//! SyncGroup: the leader hands in the assignment, and each member collects its share.

use bytes::Bytes;
use foldhash::HashMap;
use spliceway_protocol::ErrorCode;
use spliceway_protocol::messages::{SyncAssignment, SyncGroupRequest, SyncGroupResponse};

use super::member::Waiting;
use super::{ClassicGroup, Phase};
use crate::group::Ticket;
use crate::group::step::Step;

impl ClassicGroup {
    /// On an error, the ticket is the caller's to answer.
    pub fn sync(
        &mut self,
        step: &mut Step<'_>,
        request: SyncGroupRequest,
        ticket: Ticket,
    ) -> Result<(), ErrorCode> {
        let id = &request.member_id;
        self.current_member(id, request.group_instance_id.as_deref(), request.generation_id)?;
        let other_type = request.protocol_type.is_some_and(|name| name != self.protocol_type);
        let other_name = request.protocol_name.is_some() && request.protocol_name != self.protocol;
        if other_type || other_name {
            return Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
        }
        match self.phase {
            Phase::Completing if self.leader.as_ref() == Some(id) => {
                self.assign(step, request.assignments)?;
            }
            Phase::Completing | Phase::Stable => {}
            _ => return Err(ErrorCode::REBALANCE_IN_PROGRESS),
        }
        let seat = self.find(id, None)?;
        let member = &mut self.members[seat];
        member.owes_sync = false;
        if self.phase == Phase::Completing {
            member.wait(step, Waiting::Sync(ticket), id);
        } else {
            member.keep_alive(step);
            let assignment = member.assignment.clone();
            step.answer_sync(ticket, self.sync_response(assignment));
        }
        Ok(())
    }

    fn assign(
        &mut self,
        step: &mut Step<'_>,
        shares: Vec<SyncAssignment>,
    ) -> Result<(), ErrorCode> {
        let shares =
            shares.into_iter().filter(|share| self.members.seat_of(&share.member_id).is_some());
        let mut shares: HashMap<_, _> =
            shares.map(|share| (share.member_id, share.assignment)).collect();
        let old = self.members.values().map(|member| member.assignment.len()).sum();
        if !step.has_room(self.bytes(), old, shares.values().map(Bytes::len).sum()) {
            // SyncGroup has no better code, and this is Kafka's for a record that is too large.
            return Err(ErrorCode::UNKNOWN_SERVER_ERROR);
        }
        let blank = self.sync_response(Bytes::new());
        self.members.change_all(|id, member| {
            member.assignment = shares.remove(id).unwrap_or_default();
            if let Some(Waiting::Sync(ticket)) = member.waiting.take() {
                member.keep_alive(step);
                let assignment = member.assignment.clone();
                step.answer_sync(ticket, SyncGroupResponse { assignment, ..blank.clone() });
            }
        });
        self.enter(step, Phase::Stable);
        self.store(step);
        Ok(())
    }

    fn sync_response(&self, assignment: Bytes) -> SyncGroupResponse {
        SyncGroupResponse {
            protocol_type: Some(self.protocol_type.clone()),
            protocol_name: self.protocol.clone(),
            assignment,
            ..<_>::default()
        }
    }
}
