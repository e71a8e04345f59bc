//! A group's members under either protocol, and the requests that they send.

use spliceway_protocol::ErrorCode;
use spliceway_protocol::group::GroupRecord;
use spliceway_protocol::messages::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse, HeartbeatRequest,
    JoinGroupRequest, LeavingMember, SyncGroupRequest,
};

use super::classic::ClassicGroup;
use super::consumer::{self, ConsumerGroup};
use super::limits::MAX_PROTOCOLS;
use super::step::{Step, millis};
use super::{Caller, Coordinator, Now, Ticket};
use crate::controller::Refusal;

pub(super) enum Membership {
    /// Also a group that only holds offsets, which has no protocol type.
    Classic(ClassicGroup),
    /// KIP-848. It may have classic members too, while it migrates.
    Consumer(ConsumerGroup),
}

impl Default for Membership {
    fn default() -> Self {
        Self::Classic(ClassicGroup::default())
    }
}

impl Membership {
    /// Compaction may have removed the tombstones between two kinds of group, so a value says
    /// which kind it is now, and a tombstone of the other kind means nothing.
    pub fn replay(&mut self, record: GroupRecord) {
        match (&mut *self, record) {
            (_, GroupRecord::Classic(Some(stored))) => *self = Self::Classic(stored.into()),
            (Self::Classic(_), GroupRecord::Classic(None))
            | (Self::Consumer(_), GroupRecord::Epoch(None)) => *self = Self::default(),
            (Self::Consumer(group), record) => group.apply(record),
            (Self::Classic(_), record) if record.is_tombstone() => {}
            (Self::Classic(_), record) => *self = Self::Consumer([record].into_iter().collect()),
        }
    }

    pub fn resume(&mut self, step: &mut Step<'_>) {
        match self {
            Self::Classic(group) => group.resume(step),
            Self::Consumer(group) => group.resume(step),
        }
    }

    pub fn on_time(&mut self, step: &mut Step<'_>) {
        match self {
            Self::Classic(group) => group.on_time(step),
            Self::Consumer(group) => {
                let overdue = group.overdue(step);
                self.remove_consumers(step, &overdue);
            }
        }
    }

    /// Writes the tombstones of all its records, and starts afresh.
    pub fn erase(&mut self, step: &mut Step<'_>) {
        match std::mem::take(self) {
            Self::Classic(group) => group.erase(step),
            Self::Consumer(group) => group.erase(step),
        }
    }

    pub fn is_blank(&self) -> bool {
        matches!(self, Self::Classic(group) if group.is_blank())
    }

    pub fn has_members(&self) -> bool {
        match self {
            Self::Classic(group) => group.has_members(),
            Self::Consumer(group) => group.has_members(),
        }
    }

    pub fn bytes(&self) -> usize {
        match self {
            Self::Classic(group) => group.bytes(),
            Self::Consumer(group) => group.bytes(),
        }
    }
}

impl Coordinator {
    pub fn join(&mut self, now: Now, caller: &Caller, mut request: JoinGroupRequest, to: Ticket) {
        let group_id = std::mem::take(&mut request.group_id);
        if request.rebalance_timeout_ms < 0 {
            request.rebalance_timeout_ms = request.session_timeout_ms;
        }
        self.step(now, &group_id, |group, step| {
            let session_timeout = millis(request.session_timeout_ms);
            let error = if !step.config.session_timeouts.contains(&session_timeout) {
                ErrorCode::INVALID_SESSION_TIMEOUT
            } else if !group.exists && !request.member_id.is_empty() {
                ErrorCode::UNKNOWN_MEMBER_ID
            } else if request.protocols.len() > MAX_PROTOCOLS {
                ErrorCode::INCONSISTENT_GROUP_PROTOCOL
            } else if request.group_instance_id.is_some() && step.journal.is_backlogged() {
                ErrorCode::COORDINATOR_LOAD_IN_PROGRESS
            } else {
                return group.membership.join(step, caller, request, to);
            };
            step.refuse_join(to, error, &request.member_id);
        });
    }

    pub fn sync(&mut self, now: Now, mut request: SyncGroupRequest, to: Ticket) {
        let group_id = std::mem::take(&mut request.group_id);
        self.step(now, &group_id, |group, step| {
            let outcome = match &mut group.membership {
                Membership::Classic(group) => group.sync(step, request, to),
                Membership::Consumer(group) => group.classic_sync(step, request, to),
            };
            outcome.unwrap_or_else(|error| step.refuse_sync(to, error));
        });
    }

    pub fn heartbeat(&mut self, now: Now, request: &HeartbeatRequest) -> Result<(), ErrorCode> {
        self.step(now, &request.group_id, |group, step| match &mut group.membership {
            Membership::Classic(group) => group.heartbeat(step, request),
            Membership::Consumer(group) => group.classic_heartbeat(step, request),
        })
    }

    pub fn leave(&mut self, now: Now, group_id: &str, leaving: &[LeavingMember]) -> Vec<ErrorCode> {
        self.step(now, group_id, |group, step| match &mut group.membership {
            Membership::Classic(classic) => classic.leave(step, leaving),
            Membership::Consumer(consumer) => {
                let (ids, errors) = find_leaving(
                    leaving,
                    |id| consumer.has_member(id),
                    |it| consumer.holder_of(Some(it)),
                );
                group.membership.remove_consumers(step, &ids);
                errors
            }
        })
    }

    /// The request must have passed [`super::check_heartbeat`].
    pub fn consumer_heartbeat(
        &mut self,
        now: Now,
        caller: &Caller,
        mut request: ConsumerGroupHeartbeatRequest,
    ) -> Result<ConsumerGroupHeartbeatResponse, Refusal> {
        let id = std::mem::take(&mut request.group_id);
        self.step(now, &id, |group, step| {
            let why = match (&group.membership, request.member_epoch) {
                (Membership::Consumer(_), _) | (_, consumer::JOINING) => {
                    return group.membership.consumer_heartbeat(step, caller, request);
                }
                _ if group.exists => format!("Group {id} is not a consumer group."),
                (_, ..0) => format!("Group {id} not found."),
                _ => format!("Consumer group {id} not found."),
            };
            Err(Refusal::new(ErrorCode::GROUP_ID_NOT_FOUND, why))
        })
    }
}

/// Judges a member id and instance id that name no member together, given which member holds that
/// instance id, if any does.
pub(super) fn stranger(holder: Option<impl Sized>) -> ErrorCode {
    holder.map_or(ErrorCode::UNKNOWN_MEMBER_ID, |_| ErrorCode::FENCED_INSTANCE_ID)
}

/// The ids of the members that a LeaveGroup names, and an error code for each name. An
/// administrator names a static member by its instance id alone.
pub(super) fn find_leaving<'a>(
    leaving: &'a [LeavingMember],
    is_known: impl Fn(&str) -> bool,
    holder_of: impl Fn(&str) -> Option<&'a str>,
) -> (Vec<String>, Vec<ErrorCode>) {
    let (mut ids, mut gone) = (Vec::new(), foldhash::HashSet::default());
    let mut remove = |named: &'a LeavingMember| {
        let id = match named.group_instance_id.as_deref().map(&holder_of) {
            None => named.member_id.as_str(),
            Some(Some(id)) if named.member_id.is_empty() || named.member_id == id => id,
            Some(holder) => return stranger(holder),
        };
        if !is_known(id) || !gone.insert(id) {
            return ErrorCode::UNKNOWN_MEMBER_ID;
        }
        ids.push(id.to_owned());
        ErrorCode::NONE
    };
    let errors = leaving.iter().map(&mut remove).collect();
    (ids, errors)
}
