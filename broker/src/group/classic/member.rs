//! One member of a classic group.

use std::collections::BTreeSet;
use std::time::Instant;

use bytes::Bytes;
use spliceway_protocol::ErrorCode;
use spliceway_protocol::group::Subscription;
use spliceway_protocol::messages::{JoinGroupRequest, JoinProtocol};

use crate::group::limits::{ENTRY_BYTES, MEMBER_BYTES};
use crate::group::step::{Step, millis};
use crate::group::{Caller, Ticket};

/// What a member says of itself when it joins.
#[derive(Clone)]
pub struct Profile {
    pub instance_id: Option<String>,
    pub client_id: String,
    pub host: String,
    pub session_timeout_ms: i32,
    pub rebalance_timeout_ms: i32,
    pub protocols: Vec<JoinProtocol>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Waiting {
    Join(Ticket),
    Sync(Ticket),
}

pub struct Member {
    pub profile: Profile,
    /// The last that it was given. A cooperative member keeps it through a rebalance.
    pub assignment: Bytes,
    pub(super) deadline: Option<Instant>,
    /// A member sends no heartbeats while a request of its waits.
    pub(super) waiting: Option<Waiting>,
    /// True until it has been in a generation.
    pub(super) is_new: bool,
    pub(super) owes_sync: bool,
}

impl Profile {
    pub fn new(caller: &Caller, request: JoinGroupRequest) -> Self {
        Self {
            instance_id: request.group_instance_id,
            client_id: caller.client_id.clone(),
            host: caller.host.clone(),
            session_timeout_ms: request.session_timeout_ms,
            rebalance_timeout_ms: request.rebalance_timeout_ms,
            protocols: request.protocols,
        }
    }

    pub(super) fn bytes(&self) -> usize {
        let instance = self.instance_id.as_ref().map_or(0, String::len);
        let names = instance + self.client_id.len() + self.host.len();
        MEMBER_BYTES + names + protocol_bytes(&self.protocols)
    }
}

impl Member {
    pub fn new(profile: Profile, assignment: Bytes) -> Self {
        Self { profile, assignment, deadline: None, waiting: None, is_new: false, owes_sync: false }
    }

    /// Its metadata for a protocol, or else for the one that it prefers.
    pub fn metadata(&self, protocol: Option<&str>) -> Bytes {
        let protocols = &self.profile.protocols;
        let named = protocols.iter().find(|offer| Some(offer.name.as_str()) == protocol);
        named.or(protocols.first()).map(|offer| offer.metadata.clone()).unwrap_or_default()
    }

    /// What it reads, if that metadata is a consumer's.
    pub(super) fn topics(&self, protocol: Option<&str>) -> Option<BTreeSet<String>> {
        Subscription::topics_in(&self.metadata(protocol)).ok().map(BTreeSet::from_iter)
    }

    pub(super) fn bytes(&self) -> usize {
        self.profile.bytes() + self.assignment.len()
    }

    pub(super) fn has_joined(&self) -> bool {
        matches!(self.waiting, Some(Waiting::Join(_)))
    }

    pub(super) fn keep_alive(&mut self, step: &mut Step<'_>) {
        self.deadline = Some(step.deadline_in(millis(self.profile.session_timeout_ms)));
    }

    /// Ends its waiting request, if it has one.
    pub(super) fn turn_away(&mut self, step: &mut Step<'_>, error: ErrorCode, id: &str) {
        match self.waiting.take() {
            Some(Waiting::Join(ticket)) => step.refuse_join(ticket, error, id),
            Some(Waiting::Sync(ticket)) => step.refuse_sync(ticket, error),
            None => {}
        }
    }

    /// A client that has given up on one request may send the next on a new connection.
    pub(super) fn wait(&mut self, step: &mut Step<'_>, waiting: Waiting, id: &str) {
        self.turn_away(step, ErrorCode::REBALANCE_IN_PROGRESS, id);
        self.waiting = Some(waiting);
    }
}

/// Each once, however often it is offered.
pub fn protocol_names(protocols: &[JoinProtocol]) -> impl Iterator<Item = &str> {
    BTreeSet::from_iter(protocols.iter().map(|offer| offer.name.as_str())).into_iter()
}

pub fn protocol_bytes(protocols: &[JoinProtocol]) -> usize {
    protocols.iter().map(|offer| ENTRY_BYTES + offer.name.len() + offer.metadata.len()).sum()
}
