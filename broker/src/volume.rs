//! A data directory, with the threads that wait for its disk. Each volume has its own, so a disk
//! that hangs holds up nobody else's work.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use rustix::thread::CpuSet;
use spliceway_storage::disk::{Folder, RealDisk};
use spliceway_storage::{DataDir, Handles, StorageError};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};

const LOOKUP_THREADS: usize = 8;
/// At least. There is one for each core, because recovery and appends run on them.
const FILE_THREADS: usize = 4;
const BACKGROUND_THREADS: usize = 2;

/// Threads for blocking jobs, started on demand and ended when idle. Jobs wait their turn in order.
pub struct Lane {
    /// Only its pool of blocking threads is used. Taken only by `drop`.
    runtime: Option<Runtime>,
    turns: Arc<Semaphore>,
}

/// The right to run jobs on a lane without queueing.
pub struct Turn<'a> {
    runtime: &'a Runtime,
    permit: OwnedSemaphorePermit,
}

impl Lane {
    pub fn new(name: &str, threads: usize, cores: CpuSet) -> io::Result<Self> {
        let runtime = Builder::new_current_thread()
            .thread_name(name)
            .max_blocking_threads(threads)
            // A thread inherits the single core of the shard that happens to start it.
            .on_thread_start(move || rustix::thread::sched_setaffinity(None, &cores).unwrap_or(()))
            .build()?;
        Ok(Self { runtime: Some(runtime), turns: Arc::new(Semaphore::new(threads)) })
    }

    pub async fn turn(&self) -> Turn<'_> {
        let permit =
            self.turns.clone().acquire_owned().await.expect("the semaphore is never closed");
        Turn { runtime: self.runtime.as_ref().expect("the lane is not dropped"), permit }
    }

    /// The job keeps its turn even if its caller gives up, or such jobs would pile up.
    pub async fn run<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> T {
        let Turn { runtime, permit } = self.turn().await;
        runtime.spawn_blocking(move || (job(), permit)).await.expect("a panic aborts the process").0
    }
}

impl Turn<'_> {
    pub async fn run<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> T {
        self.runtime.spawn_blocking(job).await.expect("a panic aborts the process")
    }
}

impl Drop for Lane {
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

pub struct Volume {
    /// This volume's place in `log.dirs`.
    pub index: usize,
    pub path: PathBuf,
    /// `None` if the directory could not be opened.
    dir: Option<Arc<DataDir>>,
    failed: AtomicBool,
    /// True while appends are in flight and none completes.
    stalled: AtomicBool,
    /// Notified when a checkpoint has changed, and should soon be saved.
    pub checkpoint_changed: Notify,
    /// Notified when a partition's files are ready to be deleted.
    pub partition_removed: Notify,
    /// Opens files to read, and searches what is not in memory.
    pub lookups: Lane,
    /// Appends, if the node has other volumes.
    pub appends: Lane,
    /// Creates, recovers, rolls and renames: the work that a client waits for.
    pub files: Lane,
    /// Syncs and deletes.
    pub background: Lane,
    /// Compacts one log at a time.
    pub cleaner: Lane,
    /// Checks one segment at a time, at a slow pace.
    pub scrubber: Lane,
    /// Writes damaged segments anew.
    pub repairs: Lane,
    pub scrubbed_bytes: AtomicU64,
    pub repairs_done: AtomicU64,
}

impl Volume {
    pub fn open_dir(path: &Path, handles: &Arc<Handles>) -> Result<Arc<DataDir>, StorageError> {
        let disk =
            RealDisk::new().map_err(|cause| StorageError::io("start a thread for", path, cause))?;
        DataDir::open(Folder::new(Arc::new(disk), path), handles.clone())
    }

    pub fn new(
        index: usize,
        path: PathBuf,
        dir: Option<Arc<DataDir>>,
        cores: CpuSet,
    ) -> io::Result<Self> {
        let file_threads = FILE_THREADS.max(cores.count() as usize);
        Ok(Self {
            index,
            path,
            failed: AtomicBool::new(dir.is_none()),
            dir,
            stalled: AtomicBool::new(false),
            checkpoint_changed: Notify::new(),
            partition_removed: Notify::new(),
            lookups: Lane::new("lookups", LOOKUP_THREADS, cores)?,
            appends: Lane::new("appends", file_threads, cores)?,
            files: Lane::new("files", file_threads, cores)?,
            background: Lane::new("background", BACKGROUND_THREADS, cores)?,
            cleaner: Lane::new("cleaner", 1, cores)?,
            scrubber: Lane::new("scrubber", 1, cores)?,
            repairs: Lane::new("repairs", 1, cores)?,
            scrubbed_bytes: AtomicU64::new(0),
            repairs_done: AtomicU64::new(0),
        })
    }

    /// The directory, unless it has failed.
    pub fn dir(&self) -> Option<Arc<DataDir>> {
        self.dir.clone().filter(|_| !self.has_failed())
    }

    #[inline]
    pub fn has_failed(&self) -> bool {
        self.failed.load(Ordering::Relaxed)
    }

    /// Takes the whole volume out of service if `error` is the device's, and not one file's.
    pub fn judge(&self, error: &StorageError) {
        if error.is_device_failure() {
            self.fail(error);
        }
    }

    pub fn fail(&self, error: &StorageError) {
        if !self.failed.swap(true, Ordering::Relaxed) {
            tracing::error!(
                "{} and its partitions are offline until the next start: {error}",
                self.path.display()
            );
        }
    }

    #[inline]
    pub fn is_stalled(&self) -> bool {
        self.stalled.load(Ordering::Relaxed)
    }

    pub fn set_stalled(&self, stalled: bool) {
        if self.stalled.swap(stalled, Ordering::Relaxed) != stalled && stalled {
            tracing::warn!("{} is not completing writes", self.path.display());
        }
    }

    /// Saves the checkpoints that have changed. Those that find no room are saved with the next.
    pub async fn save_checkpoints(&self) -> Result<(), StorageError> {
        let Some(dir) = self.dir() else {
            return Ok(());
        };
        self.background
            .run(move || dir.save_checkpoints())
            .await
            .inspect_err(|error| self.judge(error))
    }
}
