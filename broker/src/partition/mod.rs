//! A partition on its shard: the log, and the tasks that take its jobs to the disk.

mod cleaner;
mod flushing;
mod reading;
mod retention;
mod watch;
mod writing;

use std::cell::{Cell, RefCell, RefMut};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use spliceway_protocol::{ErrorCode, LeaderEpoch};
use spliceway_storage::{Abort, Log, LogConfig, LogPosition, PartitionName, StorageError};
use tokio::sync::Mutex;

pub use cleaner::clean_due;
pub use flushing::{flush_dirty, flush_for_shutdown};
pub use watch::Watch;
use watch::Watchers;
use writing::Queue;

use crate::catalog::Home;
use crate::engine;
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
    pub name: PartitionName,
    pub home: Arc<Home>,
    shard: Rc<Shard>,
    /// Taken when the partition is closed.
    log: RefCell<Option<Log>>,
    closing: Cell<bool>,
    leader_epoch: LeaderEpoch,
    /// What readers may see: written, and synced if the topic asks for that.
    high_watermark: Cell<LogPosition>,
    queue: RefCell<Queue>,
    watchers: Watchers,
    /// Stops the latest pass of compaction.
    pass: Cell<Option<Abort>>,
    /// Held while a compaction copies segments.
    cleaning: Mutex<()>,
    /// Held for an append or a roll.
    appending: Mutex<()>,
    /// Held for any other job that changes files.
    chores: Mutex<()>,
    writer: Duty,
    flusher: Duty,
    writeback: Duty,
    sync_timer: Duty,
    reaper: Duty,
    lag_roller: Duty,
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
        name: PartitionName,
        home: Arc<Home>,
        leader_epoch: LeaderEpoch,
        mut log: Log,
    ) -> Rc<Self> {
        log.begin_epoch(leader_epoch);
        let partition = Rc::new(Self {
            name,
            home,
            shard,
            high_watermark: Cell::new(log.end()),
            log: RefCell::new(Some(log)),
            closing: Cell::new(false),
            leader_epoch,
            queue: RefCell::default(),
            watchers: Watchers::default(),
            pass: Cell::new(None),
            cleaning: Mutex::default(),
            appending: Mutex::default(),
            chores: Mutex::default(),
            writer: Duty::default(),
            flusher: Duty::default(),
            writeback: Duty::default(),
            sync_timer: Duty::default(),
            reaper: Duty::default(),
            lag_roller: Duty::default(),
            complained: Cell::new(None),
        });
        partition.arm_sync_timer();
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

    pub fn high_watermark(&self) -> LogPosition {
        self.high_watermark.get()
    }

    pub fn leader_epoch(&self) -> LeaderEpoch {
        self.leader_epoch
    }

    /// Fences a request that assumes another leadership (KIP-320).
    pub fn check_epoch(&self, assumed: i32) -> Result<(), ErrorCode> {
        match assumed {
            -1 => Ok(()),
            epoch if epoch < self.leader_epoch.0 => Err(ErrorCode::FENCED_LEADER_EPOCH),
            epoch if epoch > self.leader_epoch.0 => Err(ErrorCode::UNKNOWN_LEADER_EPOCH),
            _ => Ok(()),
        }
    }

    pub fn set_config(self: &Rc<Self>, config: Arc<LogConfig>) {
        let retention =
            |config: &LogConfig| (config.delete, config.retention_ms, config.retention_bytes);
        let Ok(mut log) = self.log() else { return };
        let retention_changed = retention(log.config()) != retention(&config);
        if !config.compact {
            self.abort_cleaning();
        }
        log.set_config(config);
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
        self.watchers.wake_all();
        let _idle =
            (self.cleaning.lock().await, self.appending.lock().await, self.chores.lock().await);
        self.log.take()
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

    /// Handles the failure of a lookup. The rest of the log may well be readable.
    fn read_failed(&self, error: &StorageError) -> ErrorCode {
        self.complain(error);
        self.home.volume.judge(error);
        ErrorCode::KAFKA_STORAGE_ERROR
    }

    fn take_offline(&self, error: &StorageError) -> ErrorCode {
        if self.home.take_offline() {
            tracing::error!("{} is offline until the next start: {error}", self.name);
        }
        self.home.volume.judge(error);
        self.watchers.wake_all();
        ErrorCode::KAFKA_STORAGE_ERROR
    }

    fn complain(&self, error: &StorageError) {
        if self.complained.get().is_none_or(|last| last.elapsed() > COMPLAINT_INTERVAL) {
            self.complained.set(Some(Instant::now()));
            tracing::warn!("{}: {error}", self.name);
        }
    }
}
