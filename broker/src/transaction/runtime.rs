//! Runs a [`Coordinator`] for each partition of `__transaction_state` that this broker leads, and
//! brings requests to it.

use std::mem;
use std::rc::Rc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use spliceway_protocol::batch::Batch;
use spliceway_protocol::group::partition_of;
use spliceway_protocol::messages::{DescribedTransaction, TxnAddition, TxnTopic};
use spliceway_protocol::transaction::{TRANSACTIONS_TOPIC, TransactionRecord};
use spliceway_protocol::{BrokerId, ErrorCode, Producer, ProducerId};

use super::coordinator::{Errand, Reply};
use super::{Coordinator, Request};
use crate::coordinator::{Active, Host, Hosts, Machine, Now, Position, Ticket};
use crate::engine;
use crate::partition::Partition;
use crate::settings::Settings;
use crate::shard::Shard;

/// How long a record or a marker waits to be replicated.
pub(super) const COMMIT_TIMEOUT: Duration = Duration::from_secs(5);

/// The pause while a coordinator cannot record that a transaction is complete.
const RETRY_AFTER: Duration = Duration::from_millis(100);

impl Machine for Coordinator {
    const TOPIC: &str = TRANSACTIONS_TOPIC;
    const SUBJECT: &str = "transactions";
    /// A producer stands still for each step.
    const MAX_GATHERING: Duration = Duration::from_millis(5);
    type Reply = Reply;

    fn hosts(shard: &Shard) -> &Hosts<Self> {
        &shard.transactions
    }

    fn commit_timeout(_: &Settings) -> Duration {
        COMMIT_TIMEOUT
    }

    fn empty(partition: &Partition) -> Self {
        Self::new(partition.shard().node.transactions.clone(), partition.leader_epoch().0)
    }

    fn replay(
        &mut self,
        _: Option<Producer>,
        key: &Bytes,
        value: Option<&Bytes>,
    ) -> anyhow::Result<()> {
        TransactionRecord::decode(key, value)?.into_iter().for_each(|record| self.apply(record));
        Ok(())
    }

    fn loaded(&mut self, now: Now, _: &Shard) {
        self.resume(now);
    }

    fn set_writable(&mut self, is_writable: bool) {
        self.is_writable = is_writable;
    }

    fn next_deadline(&self) -> Option<Instant> {
        self.first_deadline()
    }

    fn on_time(&mut self, now: Now) {
        self.fire_timers(now);
    }

    fn has_batches(&self) -> bool {
        self.owes_records()
    }

    fn take_batches(&mut self) -> Vec<(Batch, Position)> {
        self.take_records()
    }

    fn take_replies(&mut self) -> Vec<(Position, Ticket, Reply)> {
        mem::take(&mut self.replies)
    }

    fn follow_up(active: &mut Active<Self>, host: &Rc<Host<Self>>) {
        for (decided, Errand { id, ending, topics }) in mem::take(&mut active.machine.errands) {
            let host = host.clone();
            active.spawn_after(decided, async move {
                host.partition.shard().deliver_markers(ending, topics).await;
                let complete =
                    |active: &mut Active<Self>| active.machine.complete(Now::read(), &id);
                while host.with(complete) != Ok(true) {
                    engine::sleep(RETRY_AFTER).await;
                }
            });
        }
    }
}

impl Shard {
    /// Starts `request` at once, if this broker coordinates `id`. The result comes when all that it
    /// reveals is committed, and names the producer that is to go on.
    pub fn transact(
        self: &Rc<Self>,
        id: String,
        request: Request,
    ) -> impl Future<Output = Result<Producer, ErrorCode>> + use<> {
        let may_need_id = matches!(request, Request::Init { .. } | Request::End { .. });
        let again = may_need_id.then(|| (self.clone(), id.clone(), request.clone()));
        let reply = (!id.is_empty()).then(|| self.submit(id, request, None));
        async move {
            if let Some(producer) = reply.ok_or(ErrorCode::INVALID_REQUEST)?.await?? {
                return Ok(producer);
            }
            let (shard, id, request) = again.expect("only they change a producer");
            let new_id = Box::pin(shard.node.controller.next_producer_id()).await;
            let new_id = new_id.map_err(|_| ErrorCode::COORDINATOR_LOAD_IN_PROGRESS)?;
            Ok(shard.submit(id, request, Some(new_id)).await??.expect("it has its id"))
        }
    }

    fn submit(
        self: &Rc<Self>,
        id: String,
        request: Request,
        new_id: Option<ProducerId>,
    ) -> impl Future<Output = Result<Reply, ErrorCode>> + use<> {
        self.visit(id, move |active: &mut Active<Coordinator>, id, respond| {
            let ticket = active.issue_ticket(respond);
            active.machine.handle(Now::read(), id, ticket, request, new_id);
        })
    }

    pub fn describe_transaction(
        self: &Rc<Self>,
        id: String,
    ) -> impl Future<Output = Result<DescribedTransaction, ErrorCode>> + use<> {
        self.visit(id, |active: &mut Active<Coordinator>, id, respond| {
            let (described, written) = (active.machine.describe(id), active.machine.written(id));
            active.hold(written, Box::new(move |outcome| respond(outcome.and(described))));
        })
    }

    /// Has the coordinator of `id`, on whichever broker, confirm that the producer's transaction
    /// includes a partition. With `joins` it adds the partition if need be.
    pub async fn enlist(
        self: &Rc<Self>,
        id: String,
        producer: Producer,
        joins: bool,
        (name, index): (String, i32),
    ) -> Result<(), ErrorCode> {
        let topics = vec![TxnTopic { name, partitions: vec![index] }];
        let coordinator = self.coordinator_of(&id).ok_or(ErrorCode::COORDINATOR_NOT_AVAILABLE)?;
        if coordinator == self.node.id {
            let request = if joins {
                Request::Add { producer, topics }
            } else {
                Request::Verify { producer, topics }
            };
            return self.transact(id, request).await.map(drop);
        }
        let addition = TxnAddition {
            transactional_id: id,
            producer_id: producer.id.0,
            producer_epoch: producer.epoch,
            verify_only: !joins,
            topics,
        };
        match self.couriers.additions.send(self, coordinator, addition).await[..] {
            [ErrorCode::NONE] => Ok(()),
            [error] => Err(error),
            _ => Err(ErrorCode::NETWORK_EXCEPTION),
        }
    }

    fn coordinator_of(&self, id: &str) -> Option<BrokerId> {
        let catalog = self.catalog();
        let partitions = &catalog.image.topic(TRANSACTIONS_TOPIC)?.partitions;
        partitions[partition_of(id, partitions.len())].leader
    }
}
