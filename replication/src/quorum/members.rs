//! Who is in the quorum. Every broker is a member and gets the log, and some of them vote.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use openraft::{BasicNode, ChangeMembers};
use spliceway_protocol::BrokerId;
use tokio::time::timeout;

use super::messages::{Applicant, Contact, Request, Status};
use super::types::MemberId;
use super::{MemberError, PATIENCE, ProposeError, Quorum};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MemberChange {
    Promote(MemberId),
    /// Takes its vote away. It stays a member while it is a registered broker.
    Demote(MemberId),
    /// Drops a member, unless it votes.
    Forget(BrokerId),
}

/// The quorum as its leader sees it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Description {
    pub leader: BrokerId,
    pub term: u64,
    /// How many entries are committed and applied.
    pub applied: u64,
    pub members: Vec<MemberStatus>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct MemberStatus {
    pub id: MemberId,
    pub address: String,
    pub is_voter: bool,
    /// How many it is known to have.
    pub entries: Option<u64>,
    /// When it last answered, by the wall clock.
    pub answered_ms: Option<i64>,
}

type Changed = Result<Result<(), MemberError>, ProposeError>;

impl Quorum {
    fn members(&self) -> impl Iterator<Item = (Contact, bool)> + use<> {
        let stored = self.raft.metrics().borrow().membership_config.clone();
        let members = stored.nodes().map(|(&member, node)| {
            let is_voter = stored.voter_ids().any(|voter| voter == member);
            (Contact { member, address: node.addr.clone() }, is_voter)
        });
        members.collect::<Vec<_>>().into_iter()
    }

    pub(super) fn voters(&self) -> Vec<Contact> {
        self.members().filter_map(|(contact, is_voter)| is_voter.then_some(contact)).collect()
    }

    pub(super) fn is_voter(&self) -> bool {
        self.voters().iter().any(|voter| voter.member == self.member())
    }

    pub(super) fn contact_of(&self, node: BrokerId) -> Option<Contact> {
        self.members().map(|(contact, _)| contact).find(|contact| contact.member.node == node)
    }

    pub(super) fn leader_contact(&self) -> Option<Contact> {
        let metrics = self.raft.metrics();
        let metrics = metrics.borrow();
        let member = metrics.current_leader?;
        let address = metrics.membership_config.membership().get_node(&member)?.addr.clone();
        Some(Contact { member, address })
    }

    pub(super) fn description(&self) -> Description {
        let metrics = self.raft.metrics().borrow().clone();
        let members = self.members().map(|(Contact { member: id, address }, is_voter)| {
            let matched = metrics.replication.as_ref().and_then(|all| *all.get(&id)?);
            let answered = self.network.answered().get(&id).copied();
            let answered = if id == self.member() { Some(SystemTime::now()) } else { answered };
            let answered = answered.and_then(|at| at.duration_since(SystemTime::UNIX_EPOCH).ok());
            let answered_ms = answered.map(|since| since.as_millis() as i64);
            MemberStatus {
                id,
                address,
                is_voter,
                entries: matched.map(|id| id.index + 1),
                answered_ms,
            }
        });
        Description {
            leader: self.node_id(),
            term: metrics.current_term,
            applied: metrics.last_applied.map_or(0, |id| id.index + 1),
            members: members.collect(),
        }
    }

    /// Lets a node in, in the place of any member with its node id and another disk.
    pub(super) async fn admit(&self, Applicant { contact, wants_vote }: Applicant) -> Changed {
        let _turn = self.changing.lock().await;
        let member = contact.member;
        let is_former =
            |(it, _): &(Contact, _)| it.member.node == member.node && it.member != member;
        let formers: Vec<_> = self.members().filter(is_former).collect();
        for (former, _) in &formers {
            if self.call::<Status>(former, Request::Status, PATIENCE / 4).await.is_ok() {
                return Ok(Err(MemberError::IdInUse(former.address.clone())));
            }
        }
        if !self.members().any(|(known, _)| known == contact) {
            let node = BTreeMap::from([(member, BasicNode::new(contact.address))]);
            self.change(ChangeMembers::SetNodes(node), true).await?;
        }
        if wants_vote || formers.iter().any(|(_, is_voter)| *is_voter) {
            let mut voters = self.next_voters();
            voters.retain(|voter| voter.node != member.node);
            self.promote(member, voters).await?;
        }
        self.forget(|it| it.node == member.node && it != member).await.map(Ok)
    }

    pub(super) async fn apply_change(&self, change: MemberChange) -> Changed {
        let _turn = self.changing.lock().await;
        let mut voters = self.next_voters();
        let is_member = |id| self.members().any(|(contact, _)| contact.member == id);
        match change {
            MemberChange::Promote(id) if voters.iter().any(|voter| voter.node == id.node) => {
                Ok(Err(MemberError::AlreadyAVoter))
            }
            MemberChange::Promote(id) if !is_member(id) => Ok(Err(MemberError::NotAMember)),
            MemberChange::Promote(id) => self.promote(id, voters).await.map(Ok),
            MemberChange::Demote(id) if !voters.contains(&id) => Ok(Err(MemberError::NotAVoter)),
            MemberChange::Demote(_) if voters.len() == 1 => Ok(Err(MemberError::LastVoter)),
            MemberChange::Demote(id) => {
                voters.remove(&id);
                let stays = self.image().broker(id.node).is_some();
                self.change(ChangeMembers::ReplaceAllVoters(voters), stays).await.map(Ok)
            }
            MemberChange::Forget(node) => self.forget(|it| it.node == node).await.map(Ok),
        }
    }

    /// The sets of voters. There are two during a change, or if one was interrupted.
    fn voter_sets(&self) -> Vec<BTreeSet<MemberId>> {
        self.raft.metrics().borrow().membership_config.membership().get_joint_config().clone()
    }

    fn next_voters(&self) -> BTreeSet<MemberId> {
        self.voter_sets().pop().unwrap_or_default()
    }

    /// Waits until `member` has the log, so that the quorum never depends on one that is behind.
    async fn promote(
        &self,
        member: MemberId,
        mut voters: BTreeSet<MemberId>,
    ) -> Result<(), ProposeError> {
        voters.insert(member);
        if self.voter_sets() == [voters.clone()] {
            return Ok(());
        }
        let mut metrics = self.raft.metrics();
        let last = metrics.borrow().last_applied;
        let has_log = metrics.wait_for(|now| {
            now.replication.as_ref().and_then(|all| all.get(&member)).is_some_and(|it| *it >= last)
        });
        timeout(PATIENCE / 2, has_log).await.map(drop).map_err(|_| ProposeError::Undecided)?;
        self.change(ChangeMembers::ReplaceAllVoters(voters), false).await?;
        tracing::info!("node {} is now a voter", member.node);
        Ok(())
    }

    async fn forget(&self, is_gone: impl Fn(MemberId) -> bool) -> Result<(), ProposeError> {
        let learners = self.members().filter(|(_, is_voter)| !is_voter).map(|(it, _)| it.member);
        let gone: BTreeSet<_> = learners.filter(|member| is_gone(*member)).collect();
        if gone.is_empty() {
            Ok(())
        } else {
            self.change(ChangeMembers::RemoveNodes(gone), false).await
        }
    }

    async fn change(
        &self,
        change: ChangeMembers<MemberId, BasicNode>,
        retain: bool,
    ) -> Result<(), ProposeError> {
        let changed = timeout(PATIENCE / 2, self.raft.change_membership(change, retain)).await;
        let log_id = changed.ok().and_then(Result::ok).ok_or(ProposeError::Undecided)?.log_id;
        // The next change is worked out from the metrics.
        _ = self.raft.metrics().wait_for(|now| now.last_applied >= Some(log_id)).await;
        Ok(())
    }
}
