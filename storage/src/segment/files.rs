//! A segment's files, opened on demand by whichever thread needs them.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use spliceway_protocol::Offset;

use super::FileKind;
use super::index::Entry;
use crate::data_dir::PartitionDir;
use crate::disk::{Access, File, Mapping, Patience};
use crate::handles::Slot;
use crate::{Result, StorageError};

/// The start of an index file, mapped.
pub(crate) struct IndexMap {
    len: usize,
    mapping: Box<dyn Mapping>,
}

pub(crate) struct SegmentFiles {
    pub(crate) dir: Arc<PartitionDir>,
    pub(crate) base: Offset,
    log: Slot<File>,
    offset_map: Slot<IndexMap>,
    time_map: Slot<IndexMap>,
    /// Set before the names stop meaning this segment, so that nobody opens its successor.
    retired: AtomicBool,
    /// Set once an index has been caught lying.
    distrusted: AtomicBool,
}

impl SegmentFiles {
    pub(crate) fn new(dir: Arc<PartitionDir>, base: Offset) -> Arc<Self> {
        Arc::new(Self {
            dir,
            base,
            log: Slot::empty(),
            offset_map: Slot::empty(),
            time_map: Slot::empty(),
            retired: AtomicBool::new(false),
            distrusted: AtomicBool::new(false),
        })
    }

    /// Makes the files of an empty segment. The log comes last, since it is what makes a segment
    /// exist, and a failure must not leave one behind the log's back.
    pub(crate) fn create(dir: Arc<PartitionDir>, base: Offset) -> Result<Arc<Self>> {
        let files = Self::new(dir, base);
        files.open(FileKind::OffsetIndex, Access::Replace)?;
        files.open(FileKind::TimeIndex, Access::Replace)?;
        let log = files.open(FileKind::Log, Access::Replace)?;
        files.dir.handles().files.keep(&files.log, log);
        Ok(files)
    }

    pub(crate) fn open(&self, kind: FileKind, access: Access) -> Result<File> {
        let file = self.dir.folder.open(&kind.name(self.base), access);
        if self.is_retired() { Err(StorageError::Retired) } else { file }
    }

    #[inline]
    pub(crate) fn log(&self, patience: Patience) -> Result<Arc<File>> {
        match self.log.get() {
            Some(file) => Ok(file),
            None if patience == Patience::CacheOnly => Err(StorageError::NotCached),
            None => {
                let file = self
                    .dir
                    .handles()
                    .files
                    .keep(&self.log, self.open(FileKind::Log, Access::Update)?);
                if self.is_retired() {
                    self.close();
                }
                Ok(file)
            }
        }
    }

    /// Calls `search` with the first `entries` of an index file. `None` if the index is of no use.
    pub(super) fn search<E: Entry>(
        &self,
        entries: usize,
        patience: Patience,
        search: impl FnOnce(&[u8]) -> Option<E>,
    ) -> Result<Option<E>> {
        if self.distrusted.load(Ordering::Relaxed) {
            // The scan that takes the index's place is too long for an impatient caller.
            return self.distrust(E::KIND, patience).map(|()| None);
        }
        let len = entries * E::BYTES;
        let map = match self.map(E::KIND, len, patience) {
            Err(StorageError::Io { cause, .. })
                if matches!(
                    cause.kind(),
                    io::ErrorKind::NotFound | io::ErrorKind::UnexpectedEof
                ) =>
            {
                return self.distrust(E::KIND, patience).map(|()| None);
            }
            map => map?,
        };
        match map.mapping.bytes(patience) {
            Ok(bytes) => Ok(search(&bytes[..len])),
            Err(_) if patience == Patience::CacheOnly => Err(StorageError::NotCached),
            Err(cause) => Err(StorageError::io(
                "read",
                &self.dir.folder.path().join(E::KIND.name(self.base)),
                cause,
            )),
        }
    }

    fn map(&self, kind: FileKind, len: usize, patience: Patience) -> Result<Arc<IndexMap>> {
        let slot = if kind == FileKind::TimeIndex { &self.time_map } else { &self.offset_map };
        match slot.get() {
            Some(map) if map.len >= len => Ok(map),
            _ if patience == Patience::CacheOnly => Err(StorageError::NotCached),
            _ => {
                let mapping = self.open(kind, Access::Read)?.map(len)?;
                Ok(self.dir.handles().maps.keep(slot, IndexMap { len, mapping }))
            }
        }
    }

    /// Stops using the index files, and deletes the bad one so that the next start rebuilds it.
    pub(crate) fn distrust(&self, kind: FileKind, patience: Patience) -> Result<()> {
        if patience == Patience::CacheOnly {
            return Err(StorageError::NotCached);
        }
        if self.is_retired() || self.distrusted.swap(true, Ordering::Relaxed) {
            return Ok(());
        }
        let name = kind.name(self.base);
        let path = self.dir.folder.path().join(&name);
        tracing::warn!(
            "{} is damaged: lookups scan its segment until a restart rebuilds it",
            path.display()
        );
        self.dir.folder.remove(&name)
    }

    pub(crate) fn retire(&self) {
        self.retired.store(true, Ordering::SeqCst);
    }

    pub(crate) fn is_retired(&self) -> bool {
        self.retired.load(Ordering::SeqCst)
    }

    /// Lets go of the handles. Readers that hold them carry on.
    pub(crate) fn close(&self) {
        let handles = self.dir.handles();
        handles.files.release(&self.log);
        handles.maps.release(&self.offset_map);
        handles.maps.release(&self.time_map);
    }

    pub(crate) fn delete(&self) -> Result<()> {
        self.retire();
        self.close();
        [FileKind::Log, FileKind::OffsetIndex, FileKind::TimeIndex, FileKind::TransactionIndex]
            .into_iter()
            .try_for_each(|kind| self.dir.folder.remove(&kind.name(self.base)))
    }
}
