//! Runs a [`Coordinator`] for each partition of `__consumer_offsets` that this broker leads, and
//! brings requests to it.

use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use spliceway_protocol::batch::{Batch, Marker};
use spliceway_protocol::group::OFFSETS_TOPIC;
use spliceway_protocol::{ErrorCode, Producer, Uuid};
use spliceway_replication::{Image, TopicChange};
use tokio::sync::oneshot;

use super::{Coordinator, Reply, Survey};
use crate::catalog::PartitionKey;
use crate::coordinator::{Active, Hosts, Machine, Now, Position, Respond, Ticket};
use crate::engine;
use crate::partition::Partition;
use crate::settings::Settings;
use crate::shard::Shard;
use crate::transaction::Ending;

impl Machine for Coordinator {
    const TOPIC: &str = OFFSETS_TOPIC;
    const SUBJECT: &str = "groups";
    /// Consumers read on while they commit.
    const MAX_GATHERING: Duration = Duration::from_millis(15);
    type Reply = Reply;

    fn hosts(shard: &Shard) -> &Hosts<Self> {
        &shard.groups
    }

    fn commit_timeout(settings: &Settings) -> Duration {
        settings.offsets_commit_timeout
    }

    fn empty(partition: &Partition) -> Self {
        let (shard, seed) = (partition.shard(), u128::from_be_bytes(Uuid::random().0) as u64);
        Self::new(shard.node.groups.clone(), shard.catalog().image.clone(), seed)
    }

    fn replay(
        &mut self,
        transaction: Option<Producer>,
        key: &Bytes,
        value: Option<&Bytes>,
    ) -> anyhow::Result<()> {
        Ok(self.apply_record(transaction, key, value)?)
    }

    fn replay_marker(&mut self, producer: Producer, marker: Marker) {
        self.settle_transaction(producer.id, marker.committed);
    }

    fn loaded(&mut self, now: Now, shard: &Shard) {
        self.resume(now, shard.catalog().image.clone());
    }

    fn set_writable(&mut self, is_writable: bool) {
        self.is_writable = is_writable;
    }

    fn next_deadline(&self) -> Option<Instant> {
        self.timers.first().map(|timer| timer.0).into_iter().chain(self.next_expiry).min()
    }

    fn on_time(&mut self, now: Now) {
        self.fire_timers(now);
    }

    fn has_batches(&self) -> bool {
        !self.journal.is_empty()
    }

    fn take_batches(&mut self) -> Vec<(Batch, Position)> {
        self.journal.take()
    }

    fn take_replies(&mut self) -> Vec<(Position, Ticket, Reply)> {
        std::mem::take(&mut self.replies)
    }
}

impl Hosts<Coordinator> {
    pub fn follow_topics(&self, old: &Image, new: &Arc<Image>) {
        let hosts = self.all();
        if hosts.is_empty() {
            return;
        }
        let mut matters = !Arc::ptr_eq(old.acls(), new.acls());
        let mut removed = foldhash::HashSet::default();
        for change in new.changes_since(old) {
            if let TopicChange::Removed(topic) = change {
                removed.insert(topic.name.as_str());
            }
            matters |= !matches!(change, TopicChange::Updated { old, new }
                if old.partitions.len() == new.partitions.len());
        }
        for host in hosts.iter().filter(|_| matters) {
            _ = host.with(|active| active.machine.set_topics(Now::read(), new.clone(), &removed));
        }
    }

    /// Gives way after each coordinator.
    pub async fn survey(&self, max_bytes: usize) -> Survey {
        let mut survey = Survey::default();
        for host in self.all() {
            _ = host.with(|active| active.machine.survey(&mut survey, max_bytes));
            engine::yield_now().await;
        }
        survey
    }

    /// A marker goes through the coordinator, to take its place among the groups' records.
    pub fn end_transaction(&self, key: PartitionKey, ending: Ending, respond: Respond<()>) {
        let Some(host) = self.get(key) else { return respond(Err(ErrorCode::NOT_COORDINATOR)) };
        let logged =
            host.partition.log().ok().and_then(|log| log.progress(None, ending.producer.id));
        host.serve(respond, |active, respond| {
            match active.machine.end_transaction(Now::read(), ending, logged) {
                Ok(written) => active.hold(written, respond),
                Err(error) => respond(Err(error)),
            }
        });
    }
}

impl Shard {
    /// Starts `operation` on a group's coordinator at once. Its result comes when all that it may
    /// reveal about the group is committed.
    pub fn ask_coordinator<T, F>(
        self: &Rc<Self>,
        group_id: String,
        operation: F,
    ) -> impl Future<Output = Result<T, ErrorCode>> + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce(&mut Coordinator, Now, &str) -> Result<T, ErrorCode> + Send + 'static,
    {
        let (reply, answer) = oneshot::channel();
        self.tell_coordinator(group_id, operation, |_, result| drop(reply.send(result)));
        async { answer.await.unwrap_or(Err(ErrorCode::NOT_COORDINATOR)) }
    }

    /// The same without a task that waits: the result always goes to `then`, on this shard.
    pub fn tell_coordinator<T: Send + 'static>(
        self: &Rc<Self>,
        group_id: String,
        operation: impl FnOnce(&mut Coordinator, Now, &str) -> Result<T, ErrorCode> + Send + 'static,
        then: impl FnOnce(&Rc<Shard>, Result<T, ErrorCode>) + Send + 'static,
    ) {
        let asker = self.id;
        self.find_host::<Coordinator>(group_id, move |owner, group_id, host| {
            let owner = owner.clone();
            let respond = move |result| owner.run_on(asker, |shard| then(shard, result));
            let Some(host) = host else { return respond(Err(ErrorCode::NOT_COORDINATOR)) };
            host.serve(respond, |active, respond| {
                let result = operation(&mut active.machine, Now::read(), group_id);
                let written = active.machine.written(group_id);
                active.hold(written, Box::new(move |outcome| respond(outcome.and(result))));
            });
        });
    }

    /// The same for an operation that the coordinator answers by its ticket, when it can.
    pub fn wait_in_group<F>(
        self: &Rc<Self>,
        group_id: String,
        operation: F,
    ) -> impl Future<Output = Result<Reply, ErrorCode>> + use<F>
    where
        F: FnOnce(&mut Coordinator, Now, Ticket) + Send + 'static,
    {
        self.visit(group_id, |active: &mut Active<Coordinator>, _, respond| {
            let ticket = active.issue_ticket(respond);
            operation(&mut active.machine, Now::read(), ticket);
        })
    }
}
