//! Consumer groups of KIP-848. The coordinator computes a target for each member, and each member
//! moves towards its own by heartbeats, without stopping the others.
//!
//! Every change but a deadline is a record, applied by the code that replays it.

mod admission;
mod census;
mod classic_members;
mod describe;
mod heartbeat;
mod member;
mod reconcile;
mod regexes;
mod target;

use std::collections::{BTreeMap, BTreeSet};

use spliceway_protocol::ErrorCode;
use spliceway_protocol::group::GroupRecord;
use spliceway_replication::PartitionId;

use census::{Census, RegexUser};
pub(super) use classic_members::records_of_classic;
pub(super) use heartbeat::JOINING;
pub use heartbeat::check_heartbeat;
use member::{Member, Progress, State, partitions_in};
pub use regexes::compile as compile_regex;

use super::Committer;
use super::counts::Sign;
use super::limits::ENTRY_BYTES;
use super::step::Step;

/// Epoch 0 is what a member joins with, so no member may be given it.
const FIRST_EPOCH: i32 = 1;

/// The first version of OffsetCommit whose errors a member of this protocol understands.
const COMMITS_WITH_EPOCH: i16 = 9;

pub(super) struct ConsumerGroup {
    /// Grows whenever the target should change.
    epoch: i32,
    metadata_hash: i64,
    /// The epoch for which the members' targets were computed, and when.
    target_epoch: i32,
    assigned_at: i64,
    members: BTreeMap<String, Member>,
    /// The topics that each regular expression matches, sorted.
    matches: BTreeMap<String, Vec<String>>,
    /// Whose rights the matches were last checked against, in order.
    matched_for: Vec<RegexUser>,
    match_bytes: usize,
    census: Census,
    /// The version of the topics that `matches` and `metadata_hash` were last checked against.
    topics_seen: Option<u64>,
}

impl FromIterator<GroupRecord> for ConsumerGroup {
    fn from_iter<I: IntoIterator<Item = GroupRecord>>(records: I) -> Self {
        let mut group = Self {
            epoch: FIRST_EPOCH,
            metadata_hash: 0,
            target_epoch: FIRST_EPOCH,
            assigned_at: 0,
            members: BTreeMap::new(),
            matches: BTreeMap::new(),
            matched_for: Vec::new(),
            match_bytes: 0,
            census: Census::default(),
            topics_seen: None,
        };
        records.into_iter().for_each(|record| group.apply(record));
        group
    }
}

impl ConsumerGroup {
    pub fn member_count(&self) -> usize {
        self.members.len()
    }

    pub fn has_members(&self) -> bool {
        !self.members.is_empty()
    }

    pub fn epoch(&self) -> i32 {
        self.epoch
    }

    /// For an empty group, when it became empty.
    pub fn assigned_at(&self) -> i64 {
        self.assigned_at
    }

    pub fn bytes(&self) -> usize {
        self.census.bytes + self.match_bytes
    }

    pub fn is_stable(&self) -> bool {
        self.epoch <= self.target_epoch
            && self.members.values().all(|member| member.progress.has_reached(self.target_epoch))
    }

    pub fn subscribed_topics(&self) -> BTreeSet<&String> {
        self.census.topics.keys().chain(self.matches.values().flatten()).collect()
    }

    pub fn has_member(&self, id: &str) -> bool {
        self.members.contains_key(id)
    }

    fn record(&mut self, step: &mut Step<'_>, record: GroupRecord) {
        step.write(&record);
        self.apply(record);
    }

    /// Takes the records of a member in any order, as compaction may leave them.
    pub fn apply(&mut self, record: GroupRecord) {
        match record {
            GroupRecord::Epoch(Some(value)) => {
                (self.epoch, self.metadata_hash) = (value.epoch, value.metadata_hash);
            }
            GroupRecord::TargetEpoch(Some(value)) => {
                (self.target_epoch, self.assigned_at) =
                    (value.assignment_epoch, value.assignment_timestamp);
            }
            GroupRecord::Member(id, Some(mut about)) => {
                about.subscribed_topic_names.sort_unstable();
                // The budget counts names, and a request may have repeated one very often.
                about.subscribed_topic_names.shrink_to_fit();
                self.update(id, true, |member| member.about = about);
            }
            GroupRecord::Member(id, None) => _ = self.take_member(&id),
            GroupRecord::Target(id, value) => self.update(id, value.is_some(), |member| {
                member.target = partitions_in(&value.unwrap_or_default().topic_partitions);
            }),
            GroupRecord::Progress(id, value) => self.update(id, value.is_some(), |member| {
                member.progress = value.map(Progress::from).unwrap_or_default();
            }),
            GroupRecord::Matches { regex, value } => {
                self.set_matches(regex, value.map(|value| value.topics))
            }
            GroupRecord::Epoch(None)
            | GroupRecord::TargetEpoch(None)
            | GroupRecord::Classic(_)
            | GroupRecord::Offset { .. } => {}
        }
    }

    fn update(&mut self, id: String, may_create: bool, change: impl FnOnce(&mut Member)) {
        let Some(mut member) = self.take_member(&id).or_else(|| may_create.then(Member::default))
        else {
            return;
        };
        change(&mut member);
        self.census.count(Sign::Plus, &id, &member);
        self.members.insert(id, member);
    }

    fn take_member(&mut self, id: &str) -> Option<Member> {
        let member = self.members.remove(id)?;
        self.census.count(Sign::Minus, id, &member);
        Some(member)
    }

    fn set_matches(&mut self, regex: String, topics: Option<Vec<String>>) {
        let weigh = |topics: &Vec<String>| ENTRY_BYTES + regex.len() + member::name_bytes(topics);
        self.match_bytes -= self.matches.remove(&regex).as_ref().map_or(0, weigh);
        if let Some(mut topics) = topics {
            self.match_bytes += weigh(&topics);
            topics.sort_unstable();
            self.matches.insert(regex, topics);
        }
    }

    /// The caller must go on to [`Self::note_departures`], or erase the group.
    pub fn remove(&mut self, step: &mut Step<'_>, id: &str) {
        for record in member::tombstones(id) {
            self.record(step, record);
        }
    }

    /// In the order in which Kafka can replay them.
    pub fn erase(self, step: &mut Step<'_>) {
        let members = self.members.keys().flat_map(|id| member::tombstones(id));
        let matches =
            self.matches.into_keys().map(|regex| GroupRecord::Matches { regex, value: None });
        let group = [GroupRecord::TargetEpoch(None), GroupRecord::Epoch(None)];
        members.chain(matches).chain(group).for_each(|record| step.write(&record));
    }

    pub fn resume(&mut self, step: &mut Step<'_>) {
        for member in self.members.values_mut() {
            member.keep_alive(step);
            if member.progress.state == State::Revoking && !member.is_classic() {
                member.expect_action(step);
            }
        }
    }

    /// The members whose time is up.
    pub fn overdue(&self, step: &mut Step<'_>) -> Vec<String> {
        let overdue = self.members.iter().filter(|(_, member)| {
            step.is_due(member.session_deadline) || step.is_due(member.action_deadline)
        });
        overdue.map(|(id, _)| id.clone()).collect()
    }

    /// True for a member of the new protocol whose request is too old to carry its epoch.
    pub fn needs_epoch(&self, from: &Committer) -> bool {
        from.version < COMMITS_WITH_EPOCH
            && self.members.get(&from.member_id).is_some_and(|it| !it.is_classic())
    }

    /// A commit that crossed a change of epoch is good for what the member held by then (KIP-1251).
    pub fn check_commit(
        &self,
        from: &Committer,
        mut partitions: impl Iterator<Item = PartitionId>,
    ) -> Result<(), ErrorCode> {
        let member = self.members.get(&from.member_id).ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?;
        let progress = &member.progress;
        let held_then = |partition| {
            progress.held_since(partition).is_some_and(|since| since <= from.generation)
        };
        let is_valid = from.generation == progress.epoch
            || (from.generation < progress.epoch && partitions.all(held_then));
        is_valid.then_some(()).ok_or(member.stale_epoch_error())
    }

    pub fn check_fetch(&self, member_id: Option<&str>, epoch: i32) -> Result<(), ErrorCode> {
        if member_id.is_none() && epoch < 0 {
            return Ok(());
        }
        let member = member_id.and_then(|id| self.members.get(id));
        let member = member.ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?;
        (epoch == member.progress.epoch).then_some(()).ok_or(member.stale_epoch_error())
    }
}
