//! What a broker asks of other nodes. Any thread may await these, with or without tokio.

use std::io;
use std::time::Duration;

use spliceway_protocol::tls::Secured;
use tokio::time::{Instant, sleep, timeout};

use super::codec::Stored;
use super::messages::{Contact, Greeting, Purpose, Request, Status};
use super::transport::CallError;
use super::{
    Committed, Description, MemberChange, MemberError, MemberId, PATIENCE, ProposeError, Quorum,
};
use crate::{Heartbeat, Record, Registration};

const RETRY_AFTER: Duration = Duration::from_millis(10);

impl Quorum {
    /// Commits `records` as one entry with one sync, and returns after their image is published.
    /// Dropping the future does not withdraw the proposal.
    pub async fn propose(&self, records: Vec<Record>) -> Result<Committed, ProposeError> {
        if self.is_alone() {
            return self.commit(records.into()).await;
        }
        let (quorum, records) = (self.clone(), std::sync::Arc::<[Record]>::from(records));
        self.on_runtime(async move {
            let committed: Committed =
                quorum.ask_leader(|| Request::Propose(records.clone())).await?;
            // It is committed, whether or not this node gets to hear of it.
            let _behind = quorum.reach(committed.version).await;
            Ok(committed)
        })
        .await
    }

    /// Waits until the image has everything that was committed before the call.
    pub async fn catch_up(&self) -> Result<(), ProposeError> {
        if self.is_alone() {
            return Ok(());
        }
        let quorum = self.clone();
        self.on_runtime(async move {
            quorum.reach(quorum.ask_leader(|| Request::ReadVersion).await?).await
        })
        .await
    }

    pub async fn describe(&self) -> Result<Description, ProposeError> {
        let quorum = self.clone();
        self.on_runtime(async move { quorum.ask_leader(|| Request::Describe).await }).await
    }

    pub async fn change_members(
        &self,
        change: MemberChange,
    ) -> Result<Result<(), MemberError>, ProposeError> {
        let quorum = self.clone();
        self.on_runtime(async move { quorum.ask_leader(|| Request::Change(change)).await }).await
    }

    /// Returns at once. The next heartbeat makes up for one that is lost.
    pub fn send_heartbeat(&self, heartbeat: Heartbeat, patience: Duration) {
        let (quorum, Some(leader)) = (self.clone(), self.leader_contact()) else { return };
        self.runtime.spawn(async move {
            let _lost = quorum.call::<()>(&leader, Request::Heartbeat(heartbeat), patience).await;
        });
    }

    /// True if the process that made `registration` has certainly ended.
    pub async fn has_ended(&self, registration: &Registration, patience: Duration) -> bool {
        let (quorum, contact) = (self.clone(), contact(registration));
        let ask =
            async move { Ok(quorum.call::<Status>(&contact, Request::Status, patience).await) };
        match self.on_runtime(ask).await {
            Ok(Ok(status)) => status.process != registration.process,
            Ok(Err(error)) => matches!(error, CallError::Absent(_)),
            Err(_) => false,
        }
    }

    /// A connection on which `shard` of this broker may fetch from `leader`.
    pub async fn dial_leader(
        &self,
        leader: &Registration,
        shard: usize,
    ) -> io::Result<Secured<std::net::TcpStream>> {
        let purpose = Purpose::Replication { follower: self.node_id(), shard: shard as u32 };
        let Contact { member, address } = contact(leader);
        let greeting = Greeting { to: member.into(), purpose };
        let dialer = self.network.dialer.clone();
        let connect = async move {
            dialer.dial(&address, &greeting).await.map_err(io::Error::other)?.into_std()
        };
        self.runtime.spawn(connect).await?
    }

    async fn on_runtime<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T, ProposeError>> + Send + 'static,
    ) -> Result<T, ProposeError> {
        self.runtime.spawn(work).await.unwrap_or(Err(ProposeError::Stopped))
    }

    async fn reach(&self, version: u64) -> Result<(), ProposeError> {
        let mut images = self.images();
        let reached = timeout(PATIENCE, images.wait_for(|image| image.version() >= version)).await;
        reached.map_err(|_| ProposeError::NoLeader)?.map(drop).map_err(|_| ProposeError::Stopped)
    }

    /// Asks again, through an election, unless a change may have been made.
    async fn ask_leader<T: Stored>(
        &self,
        request: impl Fn() -> Request,
    ) -> Result<T, ProposeError> {
        let only_reads = matches!(request(), Request::ReadVersion | Request::Describe);
        let deadline = Instant::now() + PATIENCE;
        let mut metrics = self.raft.metrics();
        while Instant::now() < deadline && !self.is_down() {
            if let Some(leader) = self.leader_contact() {
                let is_deposed = async {
                    _ = metrics
                        .wait_for(|now| now.current_leader.is_some_and(|it| it != leader.member))
                        .await;
                };
                let answer = tokio::select! {
                    biased;
                    answer = self.call(&leader, request(), PATIENCE) => answer,
                    () = is_deposed => Err(CallError::Unanswered(io::ErrorKind::Interrupted.into())),
                };
                match answer {
                    Ok(answer) => return Ok(answer),
                    Err(CallError::Unanswered(_)) if !only_reads => {
                        return Err(ProposeError::Undecided);
                    }
                    Err(CallError::Refused(error)) if error != ProposeError::NoLeader => {
                        return Err(error);
                    }
                    Err(_) => {}
                }
            }
            sleep(RETRY_AFTER).await;
        }
        Err(ProposeError::NoLeader)
    }

    pub(super) async fn call<T: Stored>(
        &self,
        to: &Contact,
        request: Request,
        patience: Duration,
    ) -> Result<T, CallError> {
        if to.member != self.member() {
            return self
                .network
                .dialer
                .call(to.member.into(), &to.address, &request, patience)
                .await;
        }
        let answer = timeout(patience, self.answer_here(request)).await;
        let answer = answer.map_err(|late| CallError::Unanswered(late.into()))?;
        Ok(Result::<T, ProposeError>::take(&mut &answer[..]).expect("our own answers decode")?)
    }

    /// Boxed, because answering may take calls in turn.
    fn answer_here(
        &self,
        request: Request,
    ) -> std::pin::Pin<Box<dyn Future<Output = Vec<u8>> + Send + '_>> {
        Box::pin(self.answer(request))
    }
}

fn contact(registration: &Registration) -> Contact {
    let member = MemberId { node: registration.id, directory: registration.directory };
    Contact { member, address: registration.cluster_address.clone() }
}
