//! When a voter stands for election.
//!
//! openraft 0.9 has no pre-vote or handover, and its heartbeats wait behind its syncs. So its own
//! timers are off. Members ask their leader whether it still leads, and one that gets no such
//! answer stands only if a majority would vote for it: a node that was cut off disturbs nobody.

use std::sync::MutexGuard;
use std::time::Duration;

use openraft::ServerState;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::messages::{Contact, Request, Status};
use super::transport::CallError;
use super::types::LogId;
use super::{LOYALTY_MS, Quorum};

/// Questions to the leader in one election timeout.
const CHECKS: u32 = 5;

/// For each of the two steps of a handover.
const HANDOVER_PATIENCE: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(super) struct Liveness {
    /// When a leader or a candidate last showed signs of life.
    heard: Option<Instant>,
    /// As the leader: its term, and when a majority last answered.
    acknowledged: Option<(u64, Instant)>,
    is_down: bool,
}

impl Quorum {
    fn liveness(&self) -> MutexGuard<'_, Liveness> {
        self.liveness.lock().expect("nothing panics while it holds the liveness")
    }

    /// The term in which this node leads, while a majority answers it.
    pub fn leadership(&self) -> Option<u64> {
        let Some(timeout) = self.election_timeout else { return Some(0) };
        let (term, at) = self.liveness().acknowledged?;
        (at.elapsed() < 2 * timeout).then_some(term)
    }

    /// True if so many voters have no process that nothing can be decided anywhere.
    pub fn is_down(&self) -> bool {
        self.liveness().is_down
    }

    fn has_leader(&self) -> bool {
        let is_recent = |at: Instant| self.election_timeout.is_some_and(|it| at.elapsed() < it);
        let heard = self.liveness().heard;
        heard.is_some_and(is_recent) || self.leadership().is_some()
    }

    pub(super) fn would_vote_for(&self, last: Option<LogId>) -> bool {
        !self.has_leader() && last >= self.store.state().last_log_id()
    }

    pub(super) async fn follow_metrics(self) {
        let mut metrics = self.raft.metrics();
        let mut vote = metrics.borrow().vote;
        while metrics.changed().await.is_ok() {
            let (now, latest, mut liveness) = (Instant::now(), metrics.borrow(), self.liveness());
            if std::mem::replace(&mut vote, latest.vote) != latest.vote {
                liveness.heard = Some(now);
            }
            let age = latest.millis_since_quorum_ack.filter(|_| latest.state.is_leader());
            let at = age.and_then(|age| now.checked_sub(Duration::from_millis(age)));
            liveness.acknowledged = at.map(|at| (latest.current_term, at));
        }
    }

    pub(super) async fn keep_a_leader(self, election_timeout: Duration) {
        let interval = election_timeout / CHECKS;
        loop {
            let state = self.raft.metrics().borrow().state;
            if state == ServerState::Leader {
                let _stopping = self.raft.trigger().heartbeat().await;
                if !self.is_voter() {
                    self.hand_over().await;
                }
            } else {
                self.check_leader(election_timeout / 2).await;
            }
            if self.has_leader() {
                self.liveness().is_down = false;
            } else if self.canvass(interval).await && !self.has_leader() {
                let _stopping = self.raft.trigger().elect().await;
            }
            // Voters that missed their leader at the same moment should not stand at the same.
            sleep(interval.mul_f64(0.5 + fastrand::f64())).await;
        }
    }

    async fn check_leader(&self, patience: Duration) {
        let Some(leader) = self.leader_contact() else { return };
        let answer =
            timeout(patience, self.call::<Status>(&leader, Request::Status, patience)).await;
        if self.leader_contact() == Some(leader) {
            match answer {
                Ok(Ok(Status { leads: true, .. })) => self.liveness().heard = Some(Instant::now()),
                Ok(Err(CallError::Absent(_))) => self.liveness().heard = None,
                _ => {}
            }
        }
    }

    /// Whether this node could win an election.
    async fn canvass(&self, patience: Duration) -> bool {
        let (last, voters) = (self.store.state().last_log_id(), self.voters());
        let majority = voters.len() / 2 + 1;
        let (mut possible, mut granted, mut asking) = (voters.len(), 0, JoinSet::new());
        for voter in voters {
            let quorum = self.clone();
            asking
                .spawn(async move { quorum.call(&voter, Request::PreVote(last), patience).await });
        }
        while granted < majority
            && let Ok(Some(Ok(answer))) = timeout(patience, asking.join_next()).await
        {
            granted += usize::from(matches!(answer, Ok(true)));
            possible -= usize::from(matches!(answer, Err(CallError::Absent(_))));
        }
        self.liveness().is_down = possible < majority;
        granted >= majority && self.is_voter()
    }

    /// If this node leads, has a voter with the whole log take over.
    pub async fn hand_over(&self) {
        let mut metrics = self.raft.metrics();
        let others: Vec<Contact> =
            self.voters().into_iter().filter(|voter| voter.member != self.member()).collect();
        if others.is_empty() || !metrics.borrow().state.is_leader() {
            return;
        }
        let mut heir = None;
        let is_found = metrics.wait_for(|now| {
            let matched =
                |it: &Contact| Some(now.replication.as_ref()?.get(&it.member)?.as_ref()?.index);
            let whole = others.iter().filter(|voter| matched(voter) == now.last_log_index);
            heir = whole.max_by_key(|voter| self.network.answered().get(&voter.member).copied());
            heir.is_some()
        });
        drop(timeout(HANDOVER_PATIENCE, is_found).await);
        let Some(heir) = heir else { return };
        sleep(Duration::from_millis(LOYALTY_MS)).await;
        if self.call::<()>(heir, Request::Campaign, HANDOVER_PATIENCE).await.is_ok() {
            let is_done = metrics.wait_for(|now| now.current_leader == Some(heir.member));
            drop(timeout(HANDOVER_PATIENCE, is_done).await);
        }
    }
}
