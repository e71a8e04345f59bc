//! A data directory: its lock, its partitions, their checkpoints, and a reserve of space.

mod checkpoints;
mod partition_dir;

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use spliceway_protocol::{BrokerId, Offset, Uuid};

pub(crate) use checkpoints::Checkpoint;
use checkpoints::Checkpoints;
pub use partition_dir::PartitionName;
pub(crate) use partition_dir::{PartitionDir, has_identity};

use crate::disk::{Access, File, Folder, Space};
use crate::error::IfFound;
use crate::{Handles, Log, LogConfig, Result, StorageError};

const LOCK_FILE: &str = ".lock";
const IDENTITY_FILE: &str = "meta.properties";
const IDENTITY_VERSION: i64 = 1;
const DELETED_SUFFIX: &str = "-delete";
const STRAY_SUFFIX: &str = "-stray";
const MAX_NAME_BYTES: usize = 255;

const RESERVE_FILE: &str = ".reserve";
/// Enough for the checkpoints of tens of thousands of partitions, and for a few new files.
const RESERVE_BYTES: u64 = 4 << 20;

/// Every method but `path` blocks.
pub struct DataDir {
    folder: Folder,
    handles: Arc<Handles>,
    checkpoints: Checkpoints,
    /// How much of the reserve is held.
    reserve: Mutex<u64>,
    /// False once a sync of the whole file system has failed.
    syncs_whole: Mutex<bool>,
    _lock: File,
}

impl DataDir {
    /// Creates the directory if it is missing, and locks it.
    pub fn open(folder: Folder, handles: Arc<Handles>) -> Result<Arc<Self>> {
        if !folder.contains(LOCK_FILE)? {
            folder.create()?;
            folder.sync_ancestors();
        }
        let lock = folder.open(LOCK_FILE, Access::Create)?;
        if !lock.try_lock()? {
            return Err(StorageError::InUse { path: folder.path().into() });
        }
        // A killed process may have renamed a checkpoint or a partition, and we will rely on that.
        folder.sync()?;
        let checkpoints = Checkpoints::read(&folder, &partitions_in(&folder)?)?;
        let dir = Self {
            folder,
            handles,
            checkpoints,
            reserve: Mutex::new(0),
            syncs_whole: Mutex::new(true),
            _lock: lock,
        };
        dir.restore_reserve();
        Ok(Arc::new(dir))
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn space(&self) -> Result<Space> {
        self.folder.space()
    }

    /// Marks the directory as this node's, or refuses one that is another's. `member` is the node's
    /// directory id in the quorum, which `kafka-metadata-quorum add-controller` looks for here.
    pub fn claim(&self, cluster: Uuid, node: BrokerId, member: Option<Uuid>) -> Result<()> {
        let bytes = self.folder.read(IDENTITY_FILE)?.unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        let field = |key| text.lines().find_map(|line| line.strip_prefix(key)).map(str::trim);
        let version = field("version=").and_then(|version| version.parse().ok());
        if let Some(version) = version.filter(|&version| version > IDENTITY_VERSION) {
            return Err(StorageError::NewerFormat {
                path: self.path().join(IDENTITY_FILE),
                version,
            });
        }
        if let (Some(found_node), Some(found_cluster)) = (field("node.id="), field("cluster.id=")) {
            let found = format!("node {found_node} of cluster {found_cluster}");
            let expected = format!("node {node} of cluster {cluster}");
            if found != expected {
                return Err(StorageError::Foreign { path: self.path().into(), found, expected });
            }
            if field("directory.id=").and_then(|id| id.parse().ok()) == member {
                return Ok(());
            }
        }
        let mut text =
            format!("version={IDENTITY_VERSION}\nnode.id={node}\ncluster.id={cluster}\n");
        text.extend(member.map(|id| format!("directory.id={id}\n")));
        self.with_reserve(|| self.folder.replace(IDENTITY_FILE, text.as_bytes(), false))
    }

    /// The partitions that have a directory here, in order.
    pub fn partitions(&self) -> Result<Vec<PartitionName>> {
        partitions_in(&self.folder)
    }

    /// The topic that a partition's directory belongs to, if it says.
    pub fn topic_id(self: &Arc<Self>, name: &PartitionName) -> Result<Option<Uuid>> {
        PartitionDir::new(self, name).topic_id()
    }

    /// Opens and recovers a partition's log, or creates it. A directory of that name must not be
    /// another topic's.
    pub fn open_log(
        self: &Arc<Self>,
        name: &PartitionName,
        topic: Uuid,
        config: Arc<LogConfig>,
        now_ms: i64,
    ) -> Result<Log> {
        let dir = PartitionDir::new(self, name);
        if self.checkpoints.lists(name) && !has_identity(&dir.folder)? {
            self.checkpoints.forget(name);
        }
        // The offsets of an earlier directory of this name must never be taken for this one's.
        if self.checkpoints.is_forgotten(name) {
            self.save_checkpoints()?;
        }
        match dir.topic_id()? {
            Some(found) if found != topic => {
                let (found, expected) = (format!("topic {found}"), format!("topic {topic}"));
                return Err(StorageError::Foreign {
                    path: dir.folder.path().into(),
                    found,
                    expected,
                });
            }
            Some(_) => {}
            None => {
                dir.folder.create()?;
                dir.write_topic_id(topic)?;
            }
        }
        Log::recover(Arc::new(dir), config, Offset(0), now_ms)
    }

    /// Frees the name of a deleted partition, whose log must be closed. [`Self::purge`] then
    /// deletes its files.
    pub fn remove(&self, name: &PartitionName) -> Result<()> {
        self.rename_away(name, DELETED_SUFFIX).map(drop)
    }

    /// Keeps a directory that no topic accounts for, under a name that is never opened.
    pub fn set_aside(&self, name: &PartitionName) -> Result<()> {
        let new_name = self.rename_away(name, STRAY_SUFFIX)?;
        tracing::warn!(
            "{name} in {} belongs to no known topic: renamed to {new_name}",
            self.path().display()
        );
        Ok(())
    }

    fn rename_away(&self, name: &PartitionName, suffix: &str) -> Result<String> {
        let unique = u128::from_be_bytes(Uuid::random().0);
        let ending = format!("-{}.{unique:032x}{suffix}", name.index);
        let topic = &name.topic[..name.topic.floor_char_boundary(MAX_NAME_BYTES - ending.len())];
        let new_name = format!("{topic}{ending}");
        self.with_reserve(|| self.folder.rename(&name.to_string(), &new_name)).if_found()?;
        self.checkpoints.forget(name);
        Ok(new_name)
    }

    /// Deletes the files of removed partitions.
    pub fn purge(&self) -> Result<()> {
        for name in self.folder.list()?.iter().filter(|name| is_removed_partition(name)) {
            // Or power loss could give a half-deleted directory its old name back.
            self.folder.sync()?;
            self.folder.child(name).destroy()?;
        }
        self.restore_reserve();
        Ok(())
    }

    pub fn save_checkpoints(&self) -> Result<()> {
        self.with_reserve(|| self.checkpoints.save(&self.folder))
    }

    /// True if all that was written is now durable. The kernel reports a failed write to one such
    /// sync only, and names no file, so from then on each log must sync its own to find out.
    pub(crate) fn sync_everything(&self) -> bool {
        let mut works = self.syncs_whole.lock().unwrap_or_else(PoisonError::into_inner);
        *works = *works && self.folder.sync_file_system().is_ok();
        *works
    }

    /// Runs a step that freeing space depends on. If the disk is full, gives it the reserve.
    pub(crate) fn with_reserve<T>(&self, step: impl Fn() -> Result<T>) -> Result<T> {
        match step() {
            Err(error) if error.is_disk_full() && error.is_shortage() => {
                let mut held = self.reserve.lock().unwrap_or_else(PoisonError::into_inner);
                self.folder.open(RESERVE_FILE, Access::Replace)?;
                *held = 0;
                let result = step();
                drop(held);
                self.restore_reserve();
                result
            }
            result => result,
        }
    }

    /// Takes back as much of the reserve as the disk has, before appends use it up.
    pub(crate) fn restore_reserve(&self) {
        let mut held = self.reserve.lock().unwrap_or_else(PoisonError::into_inner);
        if *held < RESERVE_BYTES
            && let Ok(file) = self.folder.open(RESERVE_FILE, Access::Create)
        {
            let mut sizes = (1..=8).rev().map(|eighths| RESERVE_BYTES / 8 * eighths);
            *held = sizes.find(|&size| file.allocate(size).is_ok()).unwrap_or(0);
        }
    }
}

pub(crate) fn is_data_dir(folder: &Folder) -> Result<bool> {
    Ok(folder.contains(LOCK_FILE)? || !partitions_in(folder)?.is_empty())
}

pub(crate) fn partitions_in(folder: &Folder) -> Result<Vec<PartitionName>> {
    let mut names: Vec<_> =
        folder.list()?.iter().filter_map(|name| PartitionName::parse(name)).collect();
    names.sort_unstable();
    Ok(names)
}

fn is_removed_partition(name: &str) -> bool {
    let parts = name.strip_suffix(DELETED_SUFFIX).and_then(|name| name.rsplit_once('.'));
    parts.is_some_and(|(partition, unique)| {
        unique.len() == 32 && PartitionName::parse(partition).is_some()
    })
}
