//! Taking a partition to another shard, with its role and its waiting producers.
//!
//! The new shard gets an empty partition first, whose batches queue. Then the catalog sends all
//! that follows there. The old shard writes what it still has, and hands over the rest. So every
//! connection's batches stay in order, and none is refused.

use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use spliceway_protocol::ErrorCode;
use spliceway_replication::{PartitionId, Replica};
use spliceway_storage::{Log, PartitionName};
use tokio::sync::oneshot;

use super::leading::Waiting;
use super::{Partition, Queued};
use crate::catalog::Home;
use crate::controller::topics::is_internal;
use crate::engine;
use crate::shard::{Sequence, Shard};

/// How long a read waits for its partition to arrive, since it may be for others too, and how long
/// a partition waits for transactions' coordinators before it leaves.
const PATIENCE: Duration = Duration::from_millis(250);

/// Between looks at whether the last batches are written.
const DRAIN_PAUSE: Duration = Duration::from_millis(1);

/// What a batch or a read costs its shard, as the bytes that take as long to append.
const REQUEST_WEIGHT: u64 = 2 << 10;

/// All that outlives a move.
pub struct Luggage {
    log: Option<Log>,
    is_offline: bool,
    replica: Replica,
    waiting: Waiting,
    refused: Vec<Sequence>,
    uncommitted_bytes: u64,
    unstable_bytes: u64,
    work: u64,
}

impl Partition {
    /// Counts work towards the next look at how evenly the shards are loaded.
    #[inline]
    pub(super) fn note_work(&self, requests: usize, bytes: u64) {
        let weight = requests as u64 * REQUEST_WEIGHT + bytes;
        self.work.update(|work| work + weight);
        self.shard.note_work(weight);
    }

    /// Its recent work, of which each call forgets half.
    pub fn weigh(&self) -> u64 {
        self.work.replace(self.work.get() / 2)
    }

    /// A coordinator would have to be loaded again, and writes would wait for a sync or a pass.
    pub fn is_movable(&self) -> bool {
        let Ok(syncs_appends) = self.log().map(|log| log.config().flush_messages.is_some()) else {
            return false;
        };
        let is_busy =
            [&self.flusher, &self.reaper, &self.checker].iter().any(|it| it.running.get())
                || self.cleaning.try_lock().is_err()
                || (self.chores.try_lock().is_err() && !syncs_appends);
        !is_busy && !self.is_damaged() && !is_internal(&self.name.topic)
    }

    /// Starts no more background work, if it can move.
    pub fn prepare_to_leave(&self) -> bool {
        self.leaving.set(self.is_movable());
        self.leaving.get()
    }

    /// A move is given up only when the broker stops, and the last sync must not pass it over.
    pub(super) fn is_leaving(&self) -> bool {
        self.leaving.get() && !self.shard.is_stopping()
    }

    /// Takes batches for a partition at once, and resolves when its `luggage` has come.
    pub fn expect(
        shard: &Rc<Shard>,
        (id, name): (PartitionId, PartitionName),
        home: Arc<Home>,
        luggage: oneshot::Receiver<Luggage>,
    ) -> impl Future<Output = ()> + use<> {
        let partition = Self::new(shard.clone(), id, name, home, None);
        let closed = partition.appending.clone().try_lock_owned().expect("nobody knows it yet");
        partition.due.set(Some(Instant::now() + PATIENCE));
        shard.adopt(partition.clone());
        async move {
            partition.unpack(luggage.await.expect("shards live as long as the process"));
            drop(closed);
        }
    }

    fn unpack(self: &Rc<Self>, luggage: Luggage) {
        let (shard, key) = (&self.shard, self.home.route.key);
        if luggage.is_offline {
            self.home.take_offline();
        }
        self.home.set_cut_off(luggage.replica.is_cut_off());
        self.log.replace(luggage.log);
        self.replica.replace(luggage.replica);
        self.waiting.replace(luggage.waiting);
        self.uncommitted_bytes.set(luggage.uncommitted_bytes);
        self.unstable_bytes.set(luggage.unstable_bytes);
        self.work.set(luggage.work);
        luggage.refused.into_iter().for_each(|batch| shard.refusals.note(key, Some(batch)));
        self.due.set(None);

        shard.adopt(self.clone());
        self.answer_waiting();
        if let Some(leader) = self.following() {
            shard.followers.follow(shard, leader, self.clone());
        }
        self.heal_known();
        self.schedule_flush();
        self.check_retention();
    }

    /// Waits a little for a partition that is on its way here.
    #[inline]
    pub async fn arrival(&self) -> Result<(), ErrorCode> {
        let Some(due) = self.due.get() else { return Ok(()) };
        let wait = async {
            tokio::select! {
                biased;
                _open = self.appending.lock() => {}
                () = engine::sleep(due.saturating_duration_since(Instant::now())) => {}
            }
        };
        Box::pin(wait).await;
        self.due.get().map_or(Ok(()), |_| Err(ErrorCode::NOT_LEADER_OR_FOLLOWER))
    }

    /// Leaves this shard, to which no more batches come, once it has written those that it has.
    pub async fn depart(&self) -> Luggage {
        let began = Instant::now();
        // Unlike a removal, a move lets every job end, so that the log agrees with its files.
        let _idle = loop {
            self.abort_cleaning();
            let idle = self.idle().await;
            let is_verifying = self.verifications.borrow().batches().next().is_some();
            if self.queue.borrow().is_empty() && (!is_verifying || began.elapsed() > PATIENCE) {
                break idle;
            }
            drop(idle);
            engine::sleep(DRAIN_PAUSE).await;
        };
        let (shard, key) = (&self.shard, self.home.route.key);
        let mut refused = shard.refusals.take_all(key);
        refused.extend(self.verifications.borrow().batches().filter_map(Queued::sequence));
        let blank = Replica::new(self.id, shard.node.cluster.timing, self.high_watermark());
        let luggage = Luggage {
            log: self.log.take(),
            is_offline: self.home.is_offline(),
            replica: self.replica.replace(blank),
            waiting: self.waiting.take(),
            refused,
            uncommitted_bytes: self.uncommitted_bytes.get(),
            unstable_bytes: self.unstable_bytes.get(),
            work: self.work.get(),
        };
        shard.disown(key);
        shard.meters.note_move();
        self.closing.set(true);
        self.wake_all();
        luggage
    }
}
