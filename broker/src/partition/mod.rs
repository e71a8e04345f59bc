//! A partition on its shard: the log, and the tasks that take its jobs to the disk.

mod checking;
mod cleaner;
mod fitness;
mod flushing;
mod following;
mod healing;
mod leading;
mod moving;
mod own;
mod reading;
mod retention;
mod role;
mod staging;
mod verifying;
mod watch;
mod writing;

use std::cell::{Cell, RefCell, RefMut};
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use spliceway_protocol::{BrokerId, ErrorCode, Offset};
use spliceway_replication::{PartitionId, Replica};
use spliceway_storage::{Abort, Log, LogConfig, PartitionName, StorageError};
use tokio::sync::Mutex;

pub use checking::scrub;
pub use cleaner::clean_due;
use fitness::Fitness;
pub use flushing::{flush_dirty, flush_for_shutdown};
pub use following::Fetched;
use healing::Health;
use leading::Waiting;
pub use reading::Visible;
use staging::Queue;
pub use staging::{Origin, Queued, error_code};
pub use verifying::Claim;
use verifying::Verifications;
pub use watch::Watch;
use watch::Watchers;

use crate::catalog::Home;
use crate::engine;
use crate::metrics::Traffic;
use crate::settings::Throttled;
use crate::shard::{Gate, Shard};

/// The pause before work that lacked space or descriptors is tried again.
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// The least time between two complaints of one partition.
const COMPLAINT_INTERVAL: Duration = Duration::from_secs(30);

/// Every step borrows the log afresh through [`Self::log`], and so ends with an error code if the
/// partition was closed or went offline while the step before it waited.
///
/// The locks are only ever contended by tasks of this shard. Take them in the order of the fields,
/// and a turn on the background lane before `chores`.
pub struct Partition {
    pub id: PartitionId,
    pub name: PartitionName,
    pub home: Arc<Home>,
    shard: Rc<Shard>,
    traffic: Rc<Traffic>,
    /// Taken when the partition is closed, and while its end is cut off.
    log: RefCell<Option<Log>>,
    closing: Cell<bool>,
    /// While its log is on the way from another shard: until when readers wait for it.
    due: Cell<Option<Instant>>,
    /// It is about to move to another shard, which will do its background work.
    leaving: Cell<bool>,
    work: Cell<u64>,
    replica: RefCell<Replica>,
    throttled: Cell<Throttled>,
    queue: RefCell<Queue>,
    verifications: RefCell<Verifications>,
    waiting: RefCell<Waiting>,
    /// About how much of the log is past the high watermark.
    uncommitted_bytes: Cell<u64>,
    /// And how much is between the last stable offset and there.
    unstable_bytes: Cell<u64>,
    is_copying: Cell<bool>,
    health: Health,
    fitness: Fitness,
    /// Those who wait for the last stable offset, the high watermark, the end of the log, and
    /// followers' starts.
    stable_consumers: Watchers,
    consumers: Watchers,
    followers: Watchers,
    starts: Watchers,
    /// Stops the latest pass of compaction, or the latest repair.
    pass: Cell<Option<Abort>>,
    /// Held while a compaction or a repair copies segments.
    cleaning: Mutex<()>,
    /// Held for an append or a roll, and to take up a new role.
    appending: Arc<Mutex<()>>,
    /// Held for any other job that changes files.
    chores: Mutex<()>,
    writer: Duty,
    flusher: Duty,
    writeback: Duty,
    sync_timer: Duty,
    reaper: Duty,
    lag_roller: Duty,
    settler: Duty,
    releaser: Duty,
    trimmer: Duty,
    checker: Duty,
    healer: Duty,
    doubter: Duty,
    complained: Cell<Option<Instant>>,
}

/// Work that at most one task does at a time, and none while there is nothing to do.
#[derive(Default)]
struct Duty {
    running: Cell<bool>,
}

impl Partition {
    pub fn new(
        shard: Rc<Shard>,
        id: PartitionId,
        name: PartitionName,
        home: Arc<Home>,
        log: Option<Log>,
    ) -> Rc<Self> {
        let committed = log.as_ref().map(Log::committed).unwrap_or_default();
        let replica = Replica::new(id, shard.node.cluster.timing, committed);
        let traffic = shard.meters.traffic(id.topic, &shard.catalog());
        let partition = Rc::new(Self {
            id,
            name,
            home,
            shard,
            traffic,
            log: RefCell::new(log),
            closing: Cell::new(false),
            due: Cell::new(None),
            leaving: Cell::new(false),
            work: Cell::new(0),
            replica: RefCell::new(replica),
            throttled: Cell::default(),
            queue: RefCell::default(),
            verifications: RefCell::default(),
            waiting: RefCell::default(),
            uncommitted_bytes: Cell::new(0),
            unstable_bytes: Cell::new(0),
            is_copying: Cell::new(false),
            health: Health::default(),
            fitness: Fitness::default(),
            stable_consumers: Watchers::default(),
            consumers: Watchers::default(),
            followers: Watchers::default(),
            starts: Watchers::default(),
            pass: Cell::new(None),
            cleaning: Mutex::default(),
            appending: Arc::default(),
            chores: Mutex::default(),
            writer: Duty::default(),
            flusher: Duty::default(),
            writeback: Duty::default(),
            sync_timer: Duty::default(),
            reaper: Duty::default(),
            lag_roller: Duty::default(),
            settler: Duty::default(),
            releaser: Duty::default(),
            trimmer: Duty::default(),
            checker: Duty::default(),
            healer: Duty::default(),
            doubter: Duty::default(),
            complained: Cell::new(None),
        });
        partition.arm_sync_timer();
        partition.heal_known();
        partition
    }

    /// The log, if it is in service. Not to be held across an `await`.
    #[inline]
    pub fn log(&self) -> Result<RefMut<'_, Log>, ErrorCode> {
        if self.home.is_offline() {
            return Err(ErrorCode::KAFKA_STORAGE_ERROR);
        }
        let log = RefMut::filter_map(self.log.borrow_mut(), Option::as_mut).ok();
        log.filter(|_| !self.closing.get()).ok_or(ErrorCode::NOT_LEADER_OR_FOLLOWER)
    }

    pub fn shard(&self) -> &Rc<Shard> {
        &self.shard
    }

    /// The broker that this replica should be fetching from.
    pub fn following(&self) -> Option<BrokerId> {
        self.replica().following().filter(|_| !self.closing.get() && !self.home.is_offline())
    }

    fn set_config(self: &Rc<Self>, config: &Arc<LogConfig>) {
        let retention =
            |config: &LogConfig| (config.delete, config.retention_ms, config.retention_bytes);
        let Ok(mut log) = self.log() else { return };
        if log.config() == &**config {
            return;
        }
        let retention_changed = retention(log.config()) != retention(config);
        if !config.compact {
            self.abort_cleaning();
        }
        log.set_config(config.clone());
        drop(log);
        self.arm_sync_timer();
        if retention_changed {
            self.check_retention();
        }
    }

    /// Ends all work on the log, and gives it up.
    pub async fn close(&self) -> Option<Log> {
        self.closing.set(true);
        self.abort_cleaning();
        self.wake_all();
        let _idle = self.idle().await;
        self.log.take()
    }

    /// No job changes the log's files until the result is dropped.
    async fn idle(&self) -> impl Sized {
        (self.cleaning.lock().await, self.appending.lock().await, self.chores.lock().await)
    }

    /// Has everyone who waits for this partition look at it again.
    fn wake_all(&self) {
        self.answer_waiting();
        self.shard.groups.notice(self.home.route.key);
        self.shard.transactions.notice(self.home.route.key);
        [&self.stable_consumers, &self.consumers, &self.followers, &self.starts]
            .into_iter()
            .for_each(Watchers::wake_all);
    }

    fn gate(&self) -> &Gate {
        &self.shard.gates[self.home.volume.index]
    }

    /// Starts `work`, unless a task is already doing that duty.
    #[inline]
    fn start(
        self: &Rc<Self>,
        duty: fn(&Self) -> &Duty,
        work: impl AsyncFnOnce(&Rc<Self>) + 'static,
    ) {
        if !duty(self).running.replace(true) {
            let partition = self.clone();
            engine::spawn(async move {
                work(&partition).await;
                duty(&partition).running.set(false);
            });
        }
    }

    /// Handles the failure of a job that changes files. A shortage passes; anything else leaves
    /// the files in an unknown state, and takes the log out of service.
    fn write_failed(&self, error: &StorageError) -> ErrorCode {
        if error.is_shortage() {
            self.complain(error);
            ErrorCode::KAFKA_STORAGE_ERROR
        } else {
            self.take_offline(error)
        }
    }

    /// Handles the failure of a lookup among `offsets`. The rest of the log may well be readable.
    fn read_failed(&self, error: &StorageError, offsets: RangeInclusive<Offset>) -> ErrorCode {
        if matches!(error, StorageError::Damaged { .. }) && self.flaw_at(*offsets.start()).is_none()
        {
            self.suspect(offsets);
        }
        self.complain(error);
        self.home.volume.judge(error);
        ErrorCode::KAFKA_STORAGE_ERROR
    }

    fn take_offline(&self, error: &StorageError) -> ErrorCode {
        if self.home.take_offline() {
            tracing::error!("{} is offline until the next start: {error}", self.name);
        }
        self.home.volume.judge(error);
        self.wake_all();
        ErrorCode::KAFKA_STORAGE_ERROR
    }

    fn complain(&self, error: &dyn Display) {
        if self.complained.get().is_none_or(|last| last.elapsed() > COMPLAINT_INTERVAL) {
            self.complained.set(Some(Instant::now()));
            tracing::warn!("{}: {error}", self.name);
        }
    }
}
