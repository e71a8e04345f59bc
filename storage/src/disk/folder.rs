//! Directories and files on a [`Disk`], whose errors say what failed and where.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use spliceway_protocol::batch::HEADER_BYTES;

use super::{Access, Disk, DiskFile, Patience, Space};
use crate::error::IfFound;
use crate::{Damage, Result, StorageError};

/// The largest file that is read whole: a snapshot, a checkpoint or an index.
const MAX_WHOLE_FILE_BYTES: u64 = 256 << 20;

fn named<T>(action: &'static str, path: &Path, result: io::Result<T>) -> Result<T> {
    result.map_err(|cause| match cause.kind() {
        io::ErrorKind::WouldBlock => StorageError::NotCached,
        _ => StorageError::io(action, path, cause),
    })
}

/// One directory, whose entries are known by name.
#[derive(Clone)]
pub struct Folder {
    disk: Arc<dyn Disk>,
    path: PathBuf,
}

impl Folder {
    pub fn new(disk: Arc<dyn Disk>, path: impl Into<PathBuf>) -> Self {
        Self { disk, path: path.into() }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn child(&self, name: &str) -> Self {
        Self::new(self.disk.clone(), self.path.join(name))
    }

    pub(crate) fn create(&self) -> Result<()> {
        named("create", &self.path, self.disk.create_dir_all(&self.path))
    }

    pub(crate) fn destroy(&self) -> Result<()> {
        named("delete", &self.path, self.disk.remove_dir_all(&self.path)).if_found().map(drop)
    }

    pub(crate) fn list(&self) -> Result<Vec<String>> {
        named("list", &self.path, self.disk.list(&self.path))
    }

    pub(crate) fn sync(&self) -> Result<()> {
        named("sync", &self.path, self.disk.sync_dir(&self.path))
    }

    /// Makes the directory's own name durable, as far up as this user may look.
    pub(crate) fn sync_ancestors(&self) {
        for ancestor in self.path.ancestors().skip(1) {
            let _unreadable = self.disk.sync_dir(&ancestor.join("."));
        }
    }

    pub(crate) fn sync_file_system(&self) -> Result<()> {
        named("sync", &self.path, self.disk.sync_everything(&self.path))
    }

    pub(crate) fn space(&self) -> Result<Space> {
        named("measure", &self.path, self.disk.space(&self.path))
    }

    pub(crate) fn open(&self, name: &str, access: Access) -> Result<File> {
        let path = self.path.join(name);
        Ok(File { inner: named("open", &path, self.disk.open(&path, access))?, path })
    }

    pub(crate) fn rename(&self, from: &str, to: &str) -> Result<()> {
        let from = self.path.join(from);
        named("rename", &from, self.disk.rename(&from, &self.path.join(to)))
    }

    /// Succeeds if the file is already gone.
    pub(crate) fn remove(&self, name: &str) -> Result<()> {
        let path = self.path.join(name);
        named("delete", &path, self.disk.remove_file(&path)).if_found().map(drop)
    }

    /// Deletes a file whose bytes must not come back, even if its name does after power loss.
    pub(crate) fn discard(&self, name: &str) -> Result<()> {
        self.open(name, Access::Replace)?.sync()?;
        self.remove(name)
    }

    pub(crate) fn contains(&self, name: &str) -> Result<bool> {
        Ok(self.open(name, Access::Read).if_found()?.is_some())
    }

    /// Succeeds if the file is missing.
    pub(crate) fn sync_file(&self, name: &str) -> Result<()> {
        self.open(name, Access::Read).if_found()?.map_or(Ok(()), |file| file.sync())
    }

    /// The whole of a small file, or `None` if it is missing.
    pub(crate) fn read(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let file = self.open(name, Access::Read).if_found()?;
        file.map(|file| file.read_range(0, file.size()?)).transpose()
    }

    /// Writes a small file in place, without syncing it.
    pub(crate) fn write(&self, name: &str, content: &[u8]) -> Result<File> {
        let file = self.open(name, Access::Replace)?;
        file.write_at(content, 0)?;
        Ok(file)
    }

    /// Replaces a small file so that a reader sees the old or the new one. With `durably`, so does
    /// a restart after power loss; without, it may find the file empty.
    pub(crate) fn replace(&self, name: &str, content: &[u8], durably: bool) -> Result<()> {
        let temporary = format!("{name}.tmp");
        let file = self.write(&temporary, content)?;
        if durably {
            file.sync()?;
        }
        self.rename(&temporary, name)?;
        if durably { self.sync() } else { Ok(()) }
    }
}

/// An open file. It stays readable after it is deleted or replaced.
pub struct File {
    inner: Box<dyn DiskFile>,
    path: PathBuf,
}

impl File {
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn read_at(&self, buffer: &mut [u8], position: u64, patience: Patience) -> Result<()> {
        match self.inner.read_at(buffer, position, patience) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                Err(self.damaged(position, Damage::Torn))
            }
            result => named("read", &self.path, result),
        }
    }

    /// True if reading these bytes, of which there is at least one, would not wait for the device.
    /// Pages that are being read count as cached, so the last, which tends to come last, is tried.
    pub fn is_cached(&self, position: u64, len: u64) -> bool {
        self.inner.descriptor().is_some_and(|file| super::page_cache::holds(file, position, len))
            && self.inner.read_at(&mut [0], position + len - 1, Patience::CacheOnly).is_ok()
    }

    pub(crate) fn read_range(&self, position: u64, len: u64) -> Result<Vec<u8>> {
        if len > MAX_WHOLE_FILE_BYTES {
            return Err(self
                .damaged(0, Damage::Content(format!("{len} bytes is too large for such a file"))));
        }
        let mut bytes = vec![0; len as usize];
        self.read_at(&mut bytes, position, Patience::Wait)?;
        Ok(bytes)
    }

    pub fn write_at(&self, bytes: &[u8], position: u64) -> Result<()> {
        named("write", &self.path, self.inner.write_at(bytes, position))
    }

    pub(crate) fn size(&self) -> Result<u64> {
        named("measure", &self.path, self.inner.size())
    }

    pub fn truncate(&self, size: u64) -> Result<()> {
        named("truncate", &self.path, self.inner.truncate(size))
    }

    /// Ends a segment at `size` for good. The first batch that goes is spoilt beforehand: if the
    /// process dies before the last sync, power loss can still undo the truncation.
    pub fn cut(&self, size: u64) -> Result<()> {
        let excess = self.size()?.saturating_sub(size).min(HEADER_BYTES as u64) as usize;
        if excess == 0 {
            return Ok(());
        }
        match self.write_at(&[0; HEADER_BYTES][..excess], size) {
            Err(error) if error.is_disk_full() => {}
            written => written.and_then(|()| self.sync())?,
        }
        self.truncate(size).and_then(|()| self.sync())
    }

    pub(crate) fn allocate(&self, size: u64) -> Result<()> {
        named("allocate", &self.path, self.inner.allocate(size))
    }

    pub fn sync(&self) -> Result<()> {
        named("sync", &self.path, self.inner.sync())
    }

    pub(crate) fn start_writeback(&self, position: u64, len: u64) -> Result<()> {
        named("write back", &self.path, self.inner.start_writeback(position, len))
    }

    pub(crate) fn modified_ms(&self) -> Result<i64> {
        named("measure", &self.path, self.inner.modified_ms())
    }

    pub(crate) fn set_modified_ms(&self, modified_ms: i64) -> Result<()> {
        named("set the time of", &self.path, self.inner.set_modified_ms(modified_ms))
    }

    pub(crate) fn try_lock(&self) -> Result<bool> {
        named("lock", &self.path, self.inner.try_lock())
    }

    pub(crate) fn damaged(&self, position: u64, damage: Damage) -> StorageError {
        StorageError::Damaged { path: self.path.clone(), position, damage }
    }
}

impl AsFd for File {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.inner.descriptor().expect("only files of a real disk go to the kernel")
    }
}
