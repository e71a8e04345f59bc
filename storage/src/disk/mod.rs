//! The narrow interface to the file system, which tests replace with one that crashes.

mod folder;
mod page_cache;
mod real;

use std::io;
use std::os::fd::BorrowedFd;
use std::path::Path;

pub use folder::{File, Folder};
pub use real::RealDisk;

/// Whether a read may wait for the device.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Patience {
    /// Fail with `WouldBlock` instead. Safe on a shard.
    CacheOnly,
    Wait,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    /// Read from the device, and put nothing into the page cache, where the file system can.
    Uncached,
    /// Read and write a file that exists.
    Update,
    /// The same, creating it if it is missing.
    Create,
    /// The same, emptying it if it exists.
    Replace,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Space {
    pub total_bytes: u64,
    pub usable_bytes: u64,
}

/// A change to a directory is durable after `sync_dir`, and one to a file after its `sync`.
pub trait Disk: Send + Sync {
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn DiskFile>>;
    fn list(&self, dir: &Path) -> io::Result<Vec<String>>;
    fn create_dir_all(&self, dir: &Path) -> io::Result<()>;
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn remove_file(&self, path: &Path) -> io::Result<()>;
    fn remove_dir_all(&self, dir: &Path) -> io::Result<()>;
    fn sync_dir(&self, dir: &Path) -> io::Result<()>;
    /// Makes everything on the file system of `dir` durable.
    fn sync_everything(&self, dir: &Path) -> io::Result<()>;
    fn space(&self, dir: &Path) -> io::Result<Space>;
}

pub trait DiskFile: Send + Sync {
    /// Fills `buffer`, or fails with `UnexpectedEof`.
    fn read_at(&self, buffer: &mut [u8], position: u64, patience: Patience) -> io::Result<()>;
    fn write_at(&self, bytes: &[u8], position: u64) -> io::Result<()>;
    fn size(&self) -> io::Result<u64>;
    fn truncate(&self, size: u64) -> io::Result<()>;
    /// Takes blocks for the first `size` bytes.
    fn allocate(&self, size: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    /// Starts writing a range to the device. Promises nothing.
    fn start_writeback(&self, position: u64, len: u64) -> io::Result<()>;
    fn modified_ms(&self) -> io::Result<i64>;
    fn set_modified_ms(&self, modified_ms: i64) -> io::Result<()>;
    /// Takes an exclusive lock until the file is closed. False if another process has it.
    fn try_lock(&self) -> io::Result<bool>;
    /// For appends and splices through a ring. `None` if the kernel does not know this file.
    fn descriptor(&self) -> Option<BorrowedFd<'_>>;
}
