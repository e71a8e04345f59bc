//! One shard: a pinned thread, and the partitions and connections that only it touches.

mod gate;
mod housekeeping;
mod mail;
mod producers;
mod produces;
mod refusals;

use std::cell::{Cell, Ref, RefCell};
use std::io;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use spliceway_protocol::batch::Validator;
use spliceway_protocol::{ErrorCode, Uuid};
use spliceway_replication::PartitionId;
use tokio::sync::mpsc;

pub use gate::Gate;
use mail::Outbox;
pub use mail::{Deliveries, Mailbox, Message};
use producers::ProducerRoom;
pub use produces::{Ack, Acks, AppendResult, Cause, ProduceId, Produces, Refused, Stored};

use refusals::Refusals;
pub use refusals::{Sequence, Unrouted};

use crate::catalog::{Catalog, PartitionKey};
use crate::connection::{self, Connections, LastCopy, Promises, RequestMemory};
use crate::coordinator::Hosts;
use crate::engine::{self, Idling, Pipes, Reactor, Ring};
use crate::follower::Followers;
use crate::metrics::Meters;
use crate::node::Node;
use crate::partition::Partition;
use crate::{group, transaction};

/// Kernel workers for cold reads, beside those that the gates and the pipes account for.
const SPARE_WORKERS: usize = 32;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ShardId(pub usize);

pub struct Shard {
    pub id: ShardId,
    pub node: Arc<Node>,
    pub ring: Rc<Ring>,
    pub pipes: Pipes,
    pub memory: Rc<RequestMemory>,
    /// Followers have their own of both, or waiting clients would starve those they wait for.
    pub follower_pipes: Pipes,
    pub follower_memory: Rc<RequestMemory>,
    pub followers: Followers,
    pub connections: Connections,
    pub produces: Produces,
    pub promises: Promises,
    pub last_copy: LastCopy,
    pub refusals: Refusals,
    pub unrouted: Refusals<Unrouted>,
    pub meters: Meters,
    pub groups: Hosts<group::Coordinator>,
    pub transactions: Hosts<transaction::Coordinator>,
    pub couriers: transaction::Couriers,
    /// The regions, each with an open file, that connections are sending.
    pub regions_in_flight: Cell<usize>,
    pub validator: RefCell<Validator>,
    /// One for each volume.
    pub gates: Vec<Gate>,
    catalog: RefCell<Arc<Catalog>>,
    partitions: RefCell<HashMap<PartitionKey, Rc<Partition>>>,
    producer_room: ProducerRoom,
    outbox: Outbox,
    /// Of its partitions, since it last said so.
    work: Cell<u64>,
    stopping: Cell<bool>,
}

impl Shard {
    /// Starts the shard's thread, which reports once whether it runs.
    pub fn start(
        node: Arc<Node>,
        id: ShardId,
        core: usize,
        deliveries: Deliveries,
        started: mpsc::UnboundedSender<io::Result<()>>,
    ) -> io::Result<()> {
        let run = move || match Self::make_reactor(&node, core) {
            Ok(reactor) => {
                let shard = Self::new(node, id, reactor.ring.clone());
                shard.start_housekeeping();
                engine::spawn(connection::serve_diverted(shard.clone()));
                engine::spawn(async move { shard.receive_mail(deliveries).await });
                drop(started.send(Ok(())));
                reactor.run()
            }
            Err(error) => drop(started.send(Err(error))),
        };
        std::thread::Builder::new().name(format!("shard-{}", id.0)).spawn(run).map(drop)
    }

    fn make_reactor(node: &Node, core: usize) -> io::Result<Reactor> {
        let workers = node.volumes.len() * (gate::MAX_APPENDS + gate::MAX_SYNCS)
            + 2 * node.settings.io_pipes_per_shard
            + SPARE_WORKERS;
        let idling = Idling { nap: node.settings.io_nap, spin: node.settings.io_spin };
        Reactor::new(core, node.settings.io_ring_depth, workers as u32, idling)
    }

    fn new(node: Arc<Node>, id: ShardId, ring: Rc<Ring>) -> Rc<Self> {
        let (settings, shards) = (&node.settings, node.mailboxes.len());
        let pipes =
            || Pipes::new(ring.clone(), settings.io_pipes_per_shard, settings.io_pipe_bytes);
        Rc::new(Self {
            id,
            pipes: pipes(),
            follower_pipes: pipes(),
            ring,
            memory: RequestMemory::new(settings, shards),
            follower_memory: RequestMemory::new(settings, shards),
            followers: Followers::default(),
            connections: Connections::default(),
            produces: Produces::default(),
            promises: Promises::default(),
            last_copy: LastCopy::default(),
            refusals: Refusals::default(),
            unrouted: Refusals::default(),
            meters: Meters::default(),
            groups: Hosts::default(),
            transactions: Hosts::default(),
            couriers: transaction::Couriers::default(),
            regions_in_flight: Cell::new(0),
            validator: RefCell::new(Validator::new(settings.max_decompressed_batch_bytes)),
            gates: node.volumes.iter().cloned().map(Gate::new).collect(),
            catalog: RefCell::default(),
            partitions: RefCell::default(),
            producer_room: ProducerRoom::new(settings, shards),
            outbox: Outbox::new(shards),
            work: Cell::new(0),
            stopping: Cell::new(false),
            node,
        })
    }

    /// Not to be held across an `await`.
    pub fn catalog(&self) -> Ref<'_, Arc<Catalog>> {
        self.catalog.borrow()
    }

    /// Takes a new catalog, in which the topics `changed` differ from the last.
    pub fn set_catalog(self: &Rc<Self>, catalog: Arc<Catalog>, changed: &[Uuid]) {
        let old = self.catalog.replace(catalog.clone());
        self.groups.follow_topics(&old.image, &catalog.image);
        for local in changed.iter().filter_map(|id| catalog.by_id(*id).ok()) {
            for (index, home) in (0..).zip(&local.homes) {
                let Some(home) = home else { continue };
                match self.partition(home.route.key) {
                    // One that is leaving for another shard still writes, so it must know its role.
                    Ok(partition) => partition.refresh(),
                    Err(_) if home.route.shard == self.id => {
                        self.followers.expect(self, PartitionId { topic: local.topic.id, index })
                    }
                    Err(_) => {}
                }
            }
        }
    }

    #[inline]
    pub fn partition(&self, key: PartitionKey) -> Result<Rc<Partition>, ErrorCode> {
        self.partitions.borrow().get(&key).cloned().ok_or(ErrorCode::NOT_LEADER_OR_FOLLOWER)
    }

    pub fn partitions(&self) -> Vec<Rc<Partition>> {
        self.partitions.borrow().values().cloned().collect()
    }

    pub fn adopt(&self, partition: Rc<Partition>) {
        self.partitions.borrow_mut().insert(partition.home.route.key, partition.clone());
        partition.refresh();
        let producers = partition.log().map_or(0, |log| log.producer_count());
        self.note_new_producers(producers);
        self.groups.adopt(&partition);
        self.transactions.adopt(&partition);
    }

    pub fn disown(&self, key: PartitionKey) -> Option<Rc<Partition>> {
        self.groups.disown(key);
        self.transactions.disown(key);
        self.partitions.borrow_mut().remove(&key)
    }

    #[inline]
    pub fn acknowledge(self: &Rc<Self>, ack: Ack, result: AppendResult) {
        self.post(ack.shard, Message::Appended { ack, result });
    }

    #[inline]
    pub fn note_work(&self, weight: u64) {
        self.work.update(|work| work + weight);
        if self.node.settings.shard_balance_bytes.is_some_and(|due| self.work.get() >= due) {
            self.work.set(0);
            self.node.work_done.notify_one();
        }
    }

    /// How many files its readers may keep open, beside those that the logs keep.
    pub fn spare_files(&self) -> usize {
        self.node.max_open_files / self.node.mailboxes.len()
    }

    /// True once the broker has been asked to stop.
    pub fn is_stopping(&self) -> bool {
        self.stopping.get()
    }

    /// Starts no more requests, and waits a little for those that have started to be answered.
    pub async fn stop_serving(&self) {
        self.stopping.set(true);
        self.connections.close_all().await;
    }
}
