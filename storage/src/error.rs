//! What can go wrong with a disk and with what is on it.

use std::io;
use std::path::{Path, PathBuf};

use rustix::io::Errno;
use spliceway_protocol::Offset;
use spliceway_protocol::batch::HeaderError;

pub type Result<T, E = StorageError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum StorageError {
    #[error("cannot {action} {}: {cause}", path.display())]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    #[error("{} is damaged at position {position}: {damage}", path.display())]
    Damaged { path: PathBuf, position: u64, damage: Damage },
    #[error("{} has format version {version}, which is newer than this release reads", path.display())]
    NewerFormat { path: PathBuf, version: i64 },
    #[error("{} is in use by another process: stop it, or choose another --data-dir", path.display())]
    InUse { path: PathBuf },
    #[error("{} belongs to {found}, and this is {expected}: choose another --data-dir", path.display())]
    Foreign { path: PathBuf, found: String, expected: String },
    /// Only with [`Patience::CacheOnly`](crate::disk::Patience): ask again where waiting is fine.
    #[error("the data is not in memory")]
    NotCached,
    /// The job's segment was deleted or replaced: ask the log for a new job.
    #[error("the segment is gone")]
    Retired,
}

/// Why bytes are not what their file should hold.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Damage {
    #[error("the file ends inside a batch")]
    Torn,
    #[error("the file ends inside an entry")]
    TornEntry,
    #[error(transparent)]
    Header(#[from] HeaderError),
    #[error("the data does not match its CRC")]
    Checksum,
    #[error("a batch of offsets {first} to {last} cannot follow offset {previous} in this segment")]
    Offsets { first: Offset, last: Offset, previous: Offset },
    #[error("the log ends at offset {end}, but was synced up to offset {synced}")]
    Missing { end: Offset, synced: Offset },
    #[error("offset {0} is beyond any that a log can reach")]
    Unreachable(Offset),
    #[error("{0}")]
    Content(String),
}

impl StorageError {
    pub fn io(action: &'static str, path: &Path, cause: io::Error) -> Self {
        Self::Io { action, path: path.to_owned(), cause }
    }

    fn errno(&self) -> Option<Errno> {
        match self {
            Self::Io { cause, .. } => Errno::from_io_error(cause),
            _ => None,
        }
    }

    pub fn is_disk_full(&self) -> bool {
        matches!(self.errno(), Some(Errno::NOSPC | Errno::DQUOT))
    }

    /// True if the operation lacked space, descriptors or memory, and may work later. A sync that
    /// failed never counts: the kernel forgets the pages that it failed to write, so a retry would lie.
    pub fn is_shortage(&self) -> bool {
        match self.errno() {
            Some(Errno::MFILE | Errno::NFILE) => true,
            Some(Errno::NOSPC | Errno::DQUOT | Errno::NOMEM) => {
                !matches!(self, Self::Io { action: "sync", .. })
            }
            _ => false,
        }
    }

    /// True if the fault is the device's or the file system's, so that other files share it.
    pub fn is_device_failure(&self) -> bool {
        matches!(
            self.errno(),
            Some(Errno::IO | Errno::ROFS | Errno::NXIO | Errno::NODEV | Errno::UCLEAN)
        )
    }

    pub(crate) fn is_not_found(&self) -> bool {
        matches!(self, Self::Io { cause, .. } if matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory))
    }
}

pub(crate) trait IfFound<T> {
    /// Turns a missing file into `None`.
    fn if_found(self) -> Result<Option<T>>;
}

impl<T> IfFound<T> for Result<T> {
    fn if_found(self) -> Result<Option<T>> {
        match self {
            Err(error) if error.is_not_found() => Ok(None),
            other => other.map(Some),
        }
    }
}
