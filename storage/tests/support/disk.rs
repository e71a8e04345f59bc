//! A disk in memory that can be killed, lose power, fill up and fail.

use std::io;
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use fastrand::Rng;
use rustix::io::Errno;
use spliceway_storage::disk::{Access, Disk, DiskFile, Folder, Patience, Space};

use super::volatile::{DirNode, FileNode, Node};

const ROOT: usize = 0;
/// What a name costs, so that a full disk refuses new files.
const ENTRY_BYTES: u64 = 32;

/// A clone is the same disk. An "operation" is a call that changes or syncs something.
#[derive(Clone)]
pub struct SimDisk(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    files: Vec<FileNode>,
    dirs: Vec<DirNode>,
    /// Counts restarts. A file that an earlier process opened is of no use.
    process: u64,
    operations: u64,
    kill_at: Option<u64>,
    killed: bool,
    fail_at: Option<(u64, Errno)>,
    capacity: Option<u64>,
    bytes_read: u64,
    now_ms: i64,
}

impl Default for SimDisk {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(State { dirs: vec![DirNode::default()], ..State::default() })))
    }
}

impl SimDisk {
    pub fn folder(&self, path: impl AsRef<Path>) -> Folder {
        Folder::new(Arc::new(self.clone()), path.as_ref())
    }

    pub fn operations(&self) -> u64 {
        self.state().operations
    }

    /// Bytes read from files. Mappings do not count.
    pub fn bytes_read(&self) -> u64 {
        self.state().bytes_read
    }

    /// Lets `operations` more succeed. The process dies in the next, and every later call fails.
    pub fn kill_after(&self, operations: u64) {
        let mut state = self.state();
        state.kill_at = Some(state.operations + operations);
    }

    pub fn is_killed(&self) -> bool {
        self.state().killed
    }

    /// Lets `operations` more succeed, and fails the next one alone.
    pub fn fail_after(&self, operations: u64, errno: Errno) {
        let mut state = self.state();
        state.fail_at = Some((state.operations + operations, errno));
    }

    /// Starts a new process. All that the last one wrote is there, and no more durable than it was.
    pub fn restart(&self) {
        let mut state = self.state();
        (state.kill_at, state.killed, state.fail_at) = (None, false, None);
        state.process += 1;
        state.files.iter_mut().for_each(|file| file.locked = false);
    }

    /// Loses some of what was not synced, and starts a new process.
    pub fn lose_power(&self, rng: &mut Rng) {
        self.restart();
        let mut state = self.state();
        state.files.iter_mut().for_each(|file| file.lose_power(rng));
        state.dirs.iter_mut().for_each(|dir| dir.lose_power(rng));
    }

    /// Leaves that many bytes free, as another process might. `None` lifts the limit.
    pub fn set_free_bytes(&self, free: Option<u64>) {
        let mut state = self.state();
        state.capacity = free.map(|free| state.used(ROOT) + free);
    }

    /// The time that files get when they are written.
    pub fn set_time(&self, now_ms: i64) {
        self.state().now_ms = now_ms;
    }

    /// The entries of a directory, in order.
    pub fn names(&self, dir: &Path) -> Vec<String> {
        let state = self.state();
        state.dirs[state.dir(dir).unwrap()].entries.keys().cloned().collect()
    }

    /// The bytes of a file, or `None` if it is missing.
    pub fn content(&self, path: &Path) -> Option<Vec<u8>> {
        let state = self.state();
        Some(state.files[state.file(path).ok()?].bytes.clone())
    }

    /// Durably gives a file new bytes, as a failing device or an operator might.
    pub fn set_content(&self, path: &Path, bytes: &[u8]) {
        let file = self.open(path, Access::Replace).unwrap();
        file.write_at(bytes, 0).and_then(|()| file.sync()).unwrap();
        self.sync_dir(path.parent().unwrap()).unwrap();
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn alive(&self) -> io::Result<MutexGuard<'_, State>> {
        Some(self.state()).filter(|state| !state.killed).ok_or_else(killed)
    }

    fn operate(&self) -> io::Result<MutexGuard<'_, State>> {
        let mut state = self.alive()?;
        state.operate().map(|()| state)
    }

    fn unlink(&self, path: &Path) -> io::Result<()> {
        let mut state = self.operate()?;
        state.find(path)?;
        state.link(path, None)
    }
}

fn killed() -> io::Error {
    io::Error::other("the process was killed")
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap().to_string_lossy().into()
}

impl State {
    fn operate(&mut self) -> io::Result<()> {
        let number = self.operations;
        self.operations += 1;
        self.killed = self.kill_at == Some(number);
        match self.fail_at {
            _ if self.killed => Err(killed()),
            Some((at, errno)) if at == number => Err(errno.into()),
            _ => Ok(()),
        }
    }

    fn find(&self, path: &Path) -> io::Result<Node> {
        let Some(parent) = path.parent() else {
            return Ok(Node::Dir(ROOT));
        };
        let node = self.dirs[self.dir(parent)?].entries.get(&name_of(path));
        Ok(*node.ok_or(Errno::NOENT)?)
    }

    fn dir(&self, path: &Path) -> io::Result<usize> {
        match self.find(path)? {
            Node::Dir(id) => Ok(id),
            Node::File(_) => Err(Errno::NOTDIR.into()),
        }
    }

    fn file(&self, path: &Path) -> io::Result<usize> {
        match self.find(path)? {
            Node::File(id) => Ok(id),
            Node::Dir(_) => Err(Errno::ISDIR.into()),
        }
    }

    fn link(&mut self, path: &Path, node: Option<Node>) -> io::Result<()> {
        let dir = self.dir(path.parent().unwrap())?;
        if node.is_some() && self.free() < ENTRY_BYTES {
            return Err(Errno::NOSPC.into());
        }
        self.dirs[dir].change(vec![(name_of(path), node)]);
        Ok(())
    }

    fn used(&self, dir: usize) -> u64 {
        let space = |node: &Node| match *node {
            Node::File(id) => ENTRY_BYTES + self.files[id].space(),
            Node::Dir(id) => ENTRY_BYTES + self.used(id),
        };
        self.dirs[dir].entries.values().map(space).sum()
    }

    fn free(&self) -> u64 {
        self.capacity.map_or(1 << 40, |capacity| capacity.saturating_sub(self.used(ROOT)))
    }
}

impl Disk for SimDisk {
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn DiskFile>> {
        let mut state = self.alive()?;
        let id = match (state.file(path), access) {
            (Ok(id), Access::Replace) => {
                state.operate()?;
                state.files[id].resize(0);
                id
            }
            (Err(_), Access::Create | Access::Replace) => {
                let (id, now_ms) = (state.files.len(), state.now_ms);
                state.operate()?;
                state.link(path, Some(Node::File(id)))?;
                state.files.push(FileNode::default());
                state.files[id].modified_ms = now_ms;
                id
            }
            (id, _) => id?,
        };
        let (disk, process) = (self.clone(), state.process);
        Ok(Box::new(SimFile { disk, id, process, access, holds_lock: AtomicBool::new(false) }))
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        self.alive()?.dir(dir)?;
        Ok(self.names(dir))
    }

    fn create_dir_all(&self, dir: &Path) -> io::Result<()> {
        if self.alive()?.dir(dir).is_ok() {
            return Ok(());
        }
        self.create_dir_all(dir.parent().unwrap())?;
        let mut state = self.operate()?;
        let id = state.dirs.len();
        state.dirs.push(DirNode::default());
        state.link(dir, Some(Node::Dir(id)))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        assert_eq!(from.parent(), to.parent(), "only renames within a directory are simulated");
        let mut state = self.operate()?;
        let (node, dir) = (state.find(from)?, state.dir(from.parent().unwrap())?);
        state.dirs[dir].change(vec![(name_of(from), None), (name_of(to), Some(node))]);
        Ok(())
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        self.unlink(path)
    }

    fn remove_dir_all(&self, dir: &Path) -> io::Result<()> {
        self.list(dir)?.iter().try_for_each(|name| self.unlink(&dir.join(name)))?;
        self.unlink(dir)
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        let mut state = self.operate()?;
        let id = state.dir(dir)?;
        state.dirs[id].sync();
        Ok(())
    }

    fn sync_everything(&self, _: &Path) -> io::Result<()> {
        let mut state = self.operate()?;
        state.files.iter_mut().for_each(FileNode::sync);
        state.dirs.iter_mut().for_each(DirNode::sync);
        Ok(())
    }

    fn space(&self, _: &Path) -> io::Result<Space> {
        let state = self.alive()?;
        Ok(Space { total_bytes: state.used(ROOT) + state.free(), usable_bytes: state.free() })
    }
}

struct SimFile {
    disk: SimDisk,
    id: usize,
    process: u64,
    access: Access,
    holds_lock: AtomicBool,
}

impl SimFile {
    fn alive(&self) -> io::Result<MutexGuard<'_, State>> {
        Some(self.disk.alive()?).filter(|state| state.process == self.process).ok_or_else(killed)
    }

    fn writable(&self) -> io::Result<MutexGuard<'_, State>> {
        assert_ne!(self.access, Access::Read, "the file was opened for reading");
        self.alive()
    }

    fn copy(&self, position: u64, len: usize) -> io::Result<Vec<u8>> {
        let state = self.alive()?;
        let bytes = state.files[self.id].bytes.get(position as usize..position as usize + len);
        Ok(bytes.ok_or(io::ErrorKind::UnexpectedEof)?.to_vec())
    }
}

impl Drop for SimFile {
    fn drop(&mut self) {
        if let (true, Ok(mut state)) = (self.holds_lock.load(Ordering::Relaxed), self.alive()) {
            state.files[self.id].locked = false;
        }
    }
}

impl DiskFile for SimFile {
    fn read_at(&self, buffer: &mut [u8], position: u64, _: Patience) -> io::Result<()> {
        buffer.copy_from_slice(&self.copy(position, buffer.len())?);
        self.alive()?.bytes_read += buffer.len() as u64;
        Ok(())
    }

    /// A write that fails leaves some of its bytes.
    fn write_at(&self, bytes: &[u8], position: u64) -> io::Result<()> {
        let mut state = self.writable()?;
        let room = (state.files[self.id].space() + state.free()).saturating_sub(position) as usize;
        let (len, result) = match state.operate() {
            Err(error) => (room.min(bytes.len() / 2), Err(error)),
            Ok(()) if room < bytes.len() => (room, Err(Errno::NOSPC.into())),
            Ok(()) => (bytes.len(), Ok(())),
        };
        if len > 0 {
            state.files[self.id].write(position as usize, &bytes[..len]);
            state.files[self.id].modified_ms = state.now_ms;
        }
        result
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.alive()?.files[self.id].space())
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        let mut state = self.writable()?;
        state.operate().map(|()| state.files[self.id].resize(size as usize))
    }

    fn allocate(&self, size: u64) -> io::Result<()> {
        let mut state = self.writable()?;
        state.operate()?;
        if size > state.files[self.id].space() + state.free() {
            return Err(Errno::NOSPC.into());
        }
        state.files[self.id].allocated = state.files[self.id].allocated.max(size);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.alive()?;
        state.operate().map(|()| state.files[self.id].sync())
    }

    fn start_writeback(&self, _: u64, _: u64) -> io::Result<()> {
        self.alive().map(drop)
    }

    fn modified_ms(&self) -> io::Result<i64> {
        Ok(self.alive()?.files[self.id].modified_ms)
    }

    fn set_modified_ms(&self, modified_ms: i64) -> io::Result<()> {
        self.writable().map(|mut state| state.files[self.id].modified_ms = modified_ms)
    }

    fn try_lock(&self) -> io::Result<bool> {
        let taken = !std::mem::replace(&mut self.alive()?.files[self.id].locked, true);
        self.holds_lock.fetch_or(taken, Ordering::Relaxed);
        Ok(taken)
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        None
    }
}
