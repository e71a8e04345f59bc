//! The kernel's file system.

use std::fs;
use std::io::{self, IoSliceMut};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::sync::mpsc::{self, SyncSender};
use std::time::{Duration, UNIX_EPOCH};

use rustix::fs::{FallocateFlags, OFlags};
use rustix::io::{Errno, ReadWriteFlags};

use super::{Access, Disk, DiskFile, Patience, Space, page_cache};

/// Files that wait to be closed. Beyond that, whoever drops a file closes it.
const MAX_PENDING_CLOSES: usize = 64;

/// What direct I/O asks of positions, lengths and memory, on all but the rarest devices.
const DIRECT_ALIGNMENT: usize = 4096;

pub struct RealDisk {
    closer: SyncSender<fs::File>,
}

impl RealDisk {
    /// Starts a thread that closes this disk's segment files. The last close of a deleted file
    /// frees its blocks, and the last user of a file may be a shard.
    pub fn new() -> io::Result<Self> {
        let (closer, files) = mpsc::sync_channel(MAX_PENDING_CLOSES);
        std::thread::Builder::new()
            .name("closer".into())
            .spawn(|| files.into_iter().for_each(drop))?;
        Ok(Self { closer })
    }
}

impl Disk for RealDisk {
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn DiskFile>> {
        let file = fs::File::options()
            .read(true)
            .write(!matches!(access, Access::Read | Access::Uncached))
            .create(matches!(access, Access::Create | Access::Replace))
            .truncate(access == Access::Replace)
            .open(path)?;
        let is_segment = path.extension().is_some_and(|extension| extension == "log");
        let closer = is_segment.then(|| self.closer.clone());
        let is_direct =
            access == Access::Uncached && rustix::fs::fcntl_setfl(&file, OFlags::DIRECT).is_ok();
        Ok(Box::new(RealFile { file: Some(file), closer, is_direct }))
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        fs::read_dir(dir)?
            .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
            .collect()
    }

    fn create_dir_all(&self, dir: &Path) -> io::Result<()> {
        fs::create_dir_all(dir)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn remove_dir_all(&self, dir: &Path) -> io::Result<()> {
        fs::remove_dir_all(dir)
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        fs::File::open(dir)?.sync_all()
    }

    fn sync_everything(&self, dir: &Path) -> io::Result<()> {
        Ok(rustix::fs::syncfs(fs::File::open(dir)?)?)
    }

    fn space(&self, dir: &Path) -> io::Result<Space> {
        let stats = rustix::fs::statvfs(dir)?;
        Ok(Space {
            total_bytes: stats.f_blocks.saturating_mul(stats.f_frsize),
            usable_bytes: stats.f_bavail.saturating_mul(stats.f_frsize),
        })
    }
}

struct RealFile {
    /// Taken only by `drop`.
    file: Option<fs::File>,
    closer: Option<SyncSender<fs::File>>,
    is_direct: bool,
}

impl RealFile {
    fn file(&self) -> &fs::File {
        self.file.as_ref().expect("the file is open until it is dropped")
    }

    /// Reads the whole blocks around what is wanted.
    fn read_direct(&self, buffer: &mut [u8], position: u64) -> io::Result<()> {
        let lead = position as usize % DIRECT_ALIGNMENT;
        let (start, needed) = (position - lead as u64, lead + buffer.len());
        let len = needed.next_multiple_of(DIRECT_ALIGNMENT);
        let mut memory = vec![0; len + DIRECT_ALIGNMENT];
        let padding = memory.as_ptr().addr().wrapping_neg() % DIRECT_ALIGNMENT;
        let blocks = &mut memory[padding..][..len];
        match rustix::io::retry_on_intr(|| rustix::io::pread(self.file(), &mut *blocks, start)) {
            Ok(read) if read >= needed => buffer.copy_from_slice(&blocks[lead..needed]),
            // The file ends early, or the device has larger blocks. A plain read tells which.
            Ok(_) | Err(Errno::INVAL) => {
                rustix::fs::fcntl_setfl(self.file(), OFlags::empty())?;
                self.file().read_exact_at(buffer, position)?;
            }
            Err(errno) => return Err(errno.into()),
        }
        Ok(())
    }
}

impl Drop for RealFile {
    fn drop(&mut self) {
        if let (Some(closer), Some(file)) = (&self.closer, self.file.take()) {
            let _closed_here = closer.try_send(file);
        }
    }
}

impl DiskFile for RealFile {
    fn read_at(&self, buffer: &mut [u8], position: u64, patience: Patience) -> io::Result<()> {
        if self.is_direct {
            return self.read_direct(buffer, position);
        }
        if patience == Patience::Wait {
            return self.file().read_exact_at(buffer, position);
        }
        let wanted = buffer.len();
        let buffers = &mut [IoSliceMut::new(buffer)];
        match rustix::io::preadv2(self.file(), buffers, position, ReadWriteFlags::NOWAIT) {
            Ok(read) if read == wanted => Ok(()),
            // Some file systems cannot tell what is cached.
            Ok(_) | Err(Errno::OPNOTSUPP | Errno::INTR) => Err(io::ErrorKind::WouldBlock.into()),
            Err(errno) => Err(errno.into()),
        }
    }

    fn write_at(&self, bytes: &[u8], position: u64) -> io::Result<()> {
        self.file().write_all_at(bytes, position)
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.file().metadata()?.len())
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.file().set_len(size)
    }

    fn allocate(&self, size: u64) -> io::Result<()> {
        match rustix::fs::fallocate(self.file(), FallocateFlags::empty(), 0, size) {
            Err(Errno::OPNOTSUPP) => self.write_at(&vec![0; size as usize], 0),
            result => Ok(result?),
        }
    }

    fn sync(&self) -> io::Result<()> {
        self.file().sync_data()
    }

    fn start_writeback(&self, position: u64, len: u64) -> io::Result<()> {
        page_cache::start_writeback(self.file(), position, len)
    }

    fn modified_ms(&self) -> io::Result<i64> {
        let metadata = self.file().metadata()?;
        Ok(metadata.mtime().saturating_mul(1000).saturating_add(metadata.mtime_nsec() / 1_000_000))
    }

    fn set_modified_ms(&self, modified_ms: i64) -> io::Result<()> {
        self.file().set_modified(UNIX_EPOCH + Duration::from_millis(modified_ms.max(0) as u64))
    }

    fn try_lock(&self) -> io::Result<bool> {
        match self.file().try_lock() {
            Ok(()) => Ok(true),
            Err(fs::TryLockError::WouldBlock) => Ok(false),
            Err(fs::TryLockError::Error(error)) => Err(error),
        }
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        Some(self.file().as_fd())
    }
}
