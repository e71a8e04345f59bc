//! The directory of one partition.

use std::fmt;
use std::sync::Arc;

use spliceway_protocol::{Offset, Uuid};

use super::{Checkpoint, DataDir};
use crate::disk::Folder;
use crate::{Handles, LogConfig, Result, StorageError};

const METADATA_FILE: &str = "partition.metadata";
const METADATA_VERSION: i64 = 0;

/// Displays as the name of the partition's directory.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PartitionName {
    pub topic: String,
    pub index: i32,
}

impl PartitionName {
    pub(crate) fn parse(dir_name: &str) -> Option<Self> {
        let (topic, index) = dir_name.rsplit_once('-')?;
        let name = Self { topic: topic.into(), index: index.parse().ok()? };
        (!topic.is_empty() && name.to_string() == dir_name).then_some(name)
    }
}

impl fmt::Display for PartitionName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.topic, self.index)
    }
}

/// A partition's identity is durable before a checkpoint lists it. A directory that is listed and
/// has none was therefore copied here, in place of ours.
pub(crate) fn has_identity(partition: &Folder) -> Result<bool> {
    partition.contains(METADATA_FILE)
}

pub(crate) struct PartitionDir {
    pub(crate) parent: Arc<DataDir>,
    pub(crate) name: PartitionName,
    pub(crate) folder: Folder,
}

impl PartitionDir {
    pub(super) fn new(parent: &Arc<DataDir>, name: &PartitionName) -> Self {
        Self {
            parent: parent.clone(),
            name: name.clone(),
            folder: parent.folder.child(&name.to_string()),
        }
    }

    pub(crate) fn handles(&self) -> &Handles {
        &self.parent.handles
    }

    pub(crate) fn checkpoint(&self, checkpoint: Checkpoint) -> Option<Offset> {
        self.parent.checkpoints.get(checkpoint, &self.name)
    }

    /// True if the log is compacted, or is known to have been.
    pub(crate) fn may_have_gaps(&self, config: &LogConfig) -> bool {
        config.compact || self.checkpoint(Checkpoint::Cleaned).is_some()
    }

    /// Durable after the next [`DataDir::save_checkpoints`].
    pub(crate) fn raise_checkpoint(&self, checkpoint: Checkpoint, offset: Offset) {
        self.parent.checkpoints.raise(checkpoint, &self.name, offset);
    }

    /// Durable after the next [`DataDir::save_checkpoints`].
    pub(crate) fn lower_checkpoint(&self, checkpoint: Checkpoint, offset: Offset) {
        self.parent.checkpoints.lower(checkpoint, &self.name, offset);
    }

    /// Raises a checkpoint durably.
    pub(crate) fn save_checkpoint(&self, checkpoint: Checkpoint, offset: Offset) -> Result<()> {
        if self.checkpoint(checkpoint).is_none() {
            self.sync_identity()?;
        }
        self.raise_checkpoint(checkpoint, offset);
        self.parent.save_checkpoints()
    }

    /// `None` if the file is missing or unreadable, as power loss can leave it in a new partition.
    pub(super) fn topic_id(&self) -> Result<Option<Uuid>> {
        let bytes = self.folder.read(METADATA_FILE)?.unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        let field = |key| text.lines().find_map(|line| line.strip_prefix(key)).map(str::trim);
        match field("version:").and_then(|version| version.parse().ok()) {
            Some(version) if version > METADATA_VERSION => Err(StorageError::NewerFormat {
                path: self.folder.path().join(METADATA_FILE),
                version,
            }),
            _ => Ok(field("topic_id:").and_then(|id| id.parse().ok())),
        }
    }

    pub(super) fn write_topic_id(&self, id: Uuid) -> Result<()> {
        let text = format!("version: {METADATA_VERSION}\ntopic_id: {id}");
        self.folder.write(METADATA_FILE, text.as_bytes()).map(drop)
    }

    /// Makes the directory, its entries and its topic id durable. Creating it did not.
    pub(crate) fn sync_identity(&self) -> Result<()> {
        self.folder.sync_file(METADATA_FILE)?;
        self.folder.sync()?;
        self.parent.folder.sync()
    }
}
