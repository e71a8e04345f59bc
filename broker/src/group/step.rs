//! What one event may see, and the effects that it may have, while it changes one group.

use std::sync::Arc;
use std::time::{Duration, Instant};

use spliceway_protocol::group::GroupRecord;
use spliceway_protocol::messages::{JoinGroupResponse, SyncGroupResponse};
use spliceway_protocol::{ErrorCode, Uuid};

use super::Config;
use super::limits::MAX_MEMBERSHIP_BYTES;
use super::topics::Topics;
use crate::access::Identity;
use crate::coordinator::{Journal, Now, Ticket};

/// Who sent a request, and at which version.
#[derive(Debug, Clone)]
pub struct Caller {
    pub version: i16,
    pub client_id: String,
    pub host: String,
    /// `None` without an authoriser.
    pub identity: Option<Arc<Identity>>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Reply {
    Join(JoinGroupResponse),
    Sync(SyncGroupResponse),
}

pub(super) struct Step<'a> {
    pub group_id: &'a str,
    pub now: Now,
    pub config: &'a Config,
    pub topics: &'a dyn Topics,
    /// Changes whenever a topic is created, removed or given more partitions.
    pub topics_version: u64,
    pub journal: &'a mut Journal,
    pub rng: &'a mut fastrand::Rng,
    pub replies: Vec<(Ticket, Reply)>,
    pub wake_at: Option<Instant>,
}

impl Step<'_> {
    pub fn write(&mut self, record: &GroupRecord) {
        self.journal.write(self.now.epoch_ms, |key, value| {
            record.encode_key(self.group_id, key);
            record.encode_value(value);
        });
    }

    pub fn answer_join(&mut self, ticket: Ticket, response: JoinGroupResponse) {
        self.replies.push((ticket, Reply::Join(response)));
    }

    pub fn refuse_join(&mut self, ticket: Ticket, error_code: ErrorCode, member_id: &str) {
        let member_id = member_id.into();
        self.answer_join(ticket, JoinGroupResponse { error_code, member_id, ..<_>::default() });
    }

    pub fn answer_sync(&mut self, ticket: Ticket, response: SyncGroupResponse) {
        self.replies.push((ticket, Reply::Sync(response)));
    }

    pub fn refuse_sync(&mut self, ticket: Ticket, error_code: ErrorCode) {
        self.answer_sync(ticket, SyncGroupResponse { error_code, ..<_>::default() });
    }

    /// A deadline, by which the group will be woken. A group has one timer, for its first deadline.
    /// Putting a deadline off costs nothing: the group wakes early, and asks again.
    pub fn deadline_in(&mut self, timeout: Duration) -> Instant {
        let deadline = self.now.instant + timeout;
        self.wake_by(deadline);
        deadline
    }

    pub fn wake_by(&mut self, deadline: Instant) {
        self.wake_at = Some(self.wake_at.map_or(deadline, |first| first.min(deadline)));
    }

    /// Whether a deadline has come. If not, the group will be woken for it.
    pub fn is_due(&mut self, deadline: Option<Instant>) -> bool {
        match deadline {
            Some(deadline) if deadline <= self.now.instant => return true,
            Some(deadline) => self.wake_by(deadline),
            None => {}
        }
        false
    }

    pub fn random_id(&mut self) -> Uuid {
        Uuid(self.rng.u128(..).to_be_bytes())
    }

    /// Whether members that take `bytes` together may replace `old` of them with `new`.
    pub fn has_room(&self, bytes: usize, old: usize, new: usize) -> bool {
        let growth = new.saturating_sub(old);
        let fits = growth == 0 || bytes + growth <= MAX_MEMBERSHIP_BYTES;
        fits && self.config.budget.has_room(growth)
    }
}

/// A timeout from a request or a record.
pub(super) fn millis(timeout_ms: i32) -> Duration {
    Duration::from_millis(timeout_ms.max(0) as u64)
}
