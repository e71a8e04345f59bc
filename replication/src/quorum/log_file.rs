//! The file of the metadata log. Everything here blocks.
//!
//! [Frames](super::frame) are written in place, into space that was allocated beforehand, so that
//! a full disk can still record the removal that frees it. The file is kept small by replacing it
//! with one that starts from a snapshot.

use std::fs::{self, File, Permissions, TryLockError};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{FallocateFlags, fallocate};
use rustix::io::Errno;

use super::OpenError;
use super::frame::{self, Unreadable};
use super::types::{Item, MemberId};

pub(super) const FILE_NAME: &str = "quorum.log";
pub(super) const DRAFT_NAME: &str = "quorum.log.new";

/// The allocated space that is kept ahead of the last frame: enough for 10,000 single removals.
pub(super) const RESERVE_BYTES: u64 = 1 << 20;

/// How much more than it needs the file takes when it grows.
const GROWTH_BYTES: u64 = 256 << 10;

/// Frames that are worth a snapshot, unless the last snapshot was larger than them.
const SNAPSHOT_AFTER_BYTES: u64 = 1 << 20;

/// The log holds the credentials of users.
const OWNER_ONLY: u32 = 0o600;

/// The log's directory, locked against other processes.
pub(super) struct Directory {
    path: PathBuf,
    handle: File,
}

impl Directory {
    pub fn lock(path: &Path) -> Result<Self, OpenError> {
        let failed = |cause| OpenError::Io { path: path.to_owned(), cause };
        create_durably(path).map_err(failed)?;
        let handle = File::open(path).map_err(failed)?;
        handle.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => OpenError::InUse { path: path.to_owned() },
            TryLockError::Error(cause) => failed(cause),
        })?;
        let directory = Self { path: path.to_owned(), handle };
        directory.discard_draft();
        Ok(directory)
    }

    pub fn log_path(&self) -> PathBuf {
        self.path.join(FILE_NAME)
    }

    /// Puts a synced file of `bytes` and `room` in the log's place, or changes nothing. The new
    /// name is durable once the directory is synced.
    fn replace_log(&self, bytes: &[u8], room: u64) -> io::Result<Extent> {
        let draft = self.path.join(DRAFT_NAME);
        let write = || {
            let end = bytes.len() as u64;
            let file = File::options()
                .write(true)
                .create(true)
                .truncate(true)
                .mode(OWNER_ONLY)
                .open(&draft)?;
            let mut extent = Extent { file, end, capacity: 0 };
            extent.allocate(room)?;
            extent.file.write_all_at(bytes, 0)?;
            extent.file.sync_data()?;
            fs::rename(&draft, self.log_path())?;
            Ok(extent)
        };
        write().inspect_err(|_| self.discard_draft())
    }

    /// A draft that cannot be removed only wastes space, until the next one overwrites it.
    fn discard_draft(&self) {
        _ = fs::remove_file(self.path.join(DRAFT_NAME));
    }
}

fn create_durably(path: &Path) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let missing = path.ancestors().take_while(|ancestor| !ancestor.exists()).count();
    fs::create_dir_all(&path)?;
    path.ancestors().skip(1).take(missing).try_for_each(|parent| File::open(parent)?.sync_all())
}

/// A file that holds frames up to `end`, and allocated zeros up to `capacity`.
struct Extent {
    file: File,
    end: u64,
    capacity: u64,
}

impl Extent {
    fn room(&self) -> u64 {
        self.capacity.saturating_sub(self.end)
    }

    /// Makes sure of `room` bytes after the last frame.
    fn allocate(&mut self, room: u64) -> io::Result<()> {
        if self.room() >= room {
            return Ok(());
        }
        let capacity = self.end + room + GROWTH_BYTES;
        let missing = capacity - self.capacity;
        match fallocate(&self.file, FallocateFlags::empty(), self.capacity, missing) {
            Err(Errno::OPNOTSUPP) => self.write_zeros(self.capacity, missing as usize)?,
            result => result?,
        }
        self.capacity = capacity;
        Ok(())
    }

    fn write_zeros(&self, position: u64, length: usize) -> io::Result<()> {
        self.file.write_all_at(&vec![0; length], position)
    }
}

pub(super) struct LogFile {
    directory: Directory,
    member: MemberId,
    extent: Extent,
    /// The size of the write that room was last made for, which a replacement must also fit.
    promised: u64,
    /// The `end` from which a snapshot is due.
    snapshot_at: u64,
}

impl LogFile {
    pub fn create(directory: Directory, member: MemberId, items: &[Item]) -> io::Result<Self> {
        let extent = directory.replace_log(&frame::encode_file(member, items)?, RESERVE_BYTES)?;
        directory.handle.sync_all()?;
        let snapshot_at = next_snapshot(extent.end);
        Ok(Self { directory, member, extent, promised: 0, snapshot_at })
    }

    /// Reads an existing log, and erases its torn tail.
    pub fn open(directory: Directory) -> Result<(Self, Vec<Item>), OpenError> {
        let path = directory.log_path();
        let failed = |cause| OpenError::Io { path: path.clone(), cause };
        let mut file = File::options().read(true).write(true).open(&path).map_err(failed)?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).map_err(failed)?;
        let contents = frame::decode_file(&bytes).map_err(|error| unreadable(&path, error))?;

        if contents.version < frame::FORMAT_VERSION {
            upgrade(&file, contents.member).map_err(failed)?;
        }
        let extent = Extent { file, end: contents.end as u64, capacity: bytes.len() as u64 };
        if contents.torn > 0 {
            tracing::warn!("dropping an unfinished write at byte {} of {path:?}", extent.end);
            extent.write_zeros(extent.end, contents.torn).map_err(failed)?;
        }
        // A copy of the file may be sparse. XFS refuses this on a full disk even if it is not.
        _ = fallocate(&extent.file, FallocateFlags::empty(), extent.end, extent.room());
        // A killed process may have left its last write or rename in the page cache alone.
        extent.file.sync_data().and_then(|()| directory.handle.sync_all()).map_err(failed)?;

        let snapshot_at = next_snapshot(contents.first_end as u64);
        let log = Self { directory, member: contents.member, extent, promised: 0, snapshot_at };
        Ok((log, contents.items))
    }

    pub fn member(&self) -> MemberId {
        self.member
    }

    /// Tops up the reserve if the disk allows, and says whether `bytes` can be written with at
    /// least `floor` bytes left.
    pub fn make_room(&mut self, bytes: u64, floor: u64) -> bool {
        let grown = self.extent.allocate(bytes + RESERVE_BYTES);
        let fits = self.extent.room() >= bytes + floor;
        if let (Err(error), false) = (grown, fits) {
            tracing::warn!("cannot extend {:?}: {error}", self.directory.log_path());
        }
        self.promised = if fits { bytes } else { 0 };
        fits
    }

    /// Makes `items` durable, all or none of them.
    pub fn append(&mut self, items: &[Item]) -> io::Result<()> {
        let frame = frame::encode_frame(self.member, self.extent.end, items)?;
        self.extent.allocate(frame.len() as u64)?;
        self.extent.file.write_all_at(&frame, self.extent.end)?;
        self.extent.file.sync_data()?;
        self.extent.end += frame.len() as u64;
        self.promised = 0;
        Ok(())
    }

    /// Whether the frames have outgrown the last snapshot. It says so once, and again only after
    /// further growth, so that a full disk is not tried at every write.
    pub fn take_snapshot_due(&mut self) -> bool {
        let due = self.extent.end >= self.snapshot_at;
        if due {
            self.snapshot_at = self.extent.end + SNAPSHOT_AFTER_BYTES;
        }
        due
    }

    /// Replaces the file with one that holds only `items`, which must amount to the same state.
    /// If that cannot be written, the longer file stays and serves as well.
    pub fn compact(&mut self, items: &[Item]) -> io::Result<()> {
        let room = self.promised + RESERVE_BYTES;
        let bytes = frame::encode_file(self.member, items);
        match bytes.and_then(|bytes| self.directory.replace_log(&bytes, room)) {
            Ok(extent) => {
                self.snapshot_at = next_snapshot(extent.end);
                self.extent = extent;
                self.directory.handle.sync_all()
            }
            Err(error) => {
                tracing::warn!("cannot compact {:?} for now: {error}", self.directory.log_path());
                Ok(())
            }
        }
    }
}

/// Older items stay readable, so only the header changes, within one sector. An older release then
/// refuses the file by its version, and does not take newer items for damage.
fn upgrade(file: &File, member: MemberId) -> io::Result<()> {
    if let Err(error) = file.set_permissions(Permissions::from_mode(OWNER_ONLY)) {
        tracing::warn!("cannot hide {FILE_NAME} from other users: {error}");
    }
    file.write_all_at(&frame::encode_header(member), 0)
}

fn next_snapshot(first_end: u64) -> u64 {
    first_end + first_end.max(SNAPSHOT_AFTER_BYTES)
}

fn unreadable(path: &Path, error: Unreadable) -> OpenError {
    let path = path.to_owned();
    match error {
        Unreadable::Newer { version } => OpenError::NewerFormat { path, found: version },
        Unreadable::Damaged { position, reason } => {
            OpenError::Damaged { path, position: position as u64, reason }
        }
    }
}
