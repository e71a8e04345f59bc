//! A segment's files, opened on demand by whichever thread needs them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use spliceway_protocol::Offset;

use super::FileKind;
use super::index::{self, Around, Entry};
use crate::data_dir::PartitionDir;
use crate::disk::{Access, File, Patience};
use crate::error::IfFound;
use crate::handles::Slot;
use crate::{Result, StorageError};

pub(crate) struct SegmentFiles {
    pub(crate) dir: Arc<PartitionDir>,
    pub(crate) base: Offset,
    log: Slot,
    offsets: Slot,
    times: Slot,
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
            offsets: Slot::empty(),
            times: Slot::empty(),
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
        files.dir.handles().keep(&files.log, log);
        Ok(files)
    }

    pub(crate) fn open(&self, kind: FileKind, access: Access) -> Result<File> {
        let file = self.dir.folder.open(&kind.name(self.base), access);
        if self.is_retired() { Err(StorageError::Retired) } else { file }
    }

    #[inline]
    pub(crate) fn log(&self, patience: Patience) -> Result<Arc<File>> {
        self.log
            .get()
            .map_or_else(|| self.keep_open(&self.log, FileKind::Log, Access::Update, patience), Ok)
    }

    fn keep_open(
        &self,
        slot: &Slot,
        kind: FileKind,
        access: Access,
        patience: Patience,
    ) -> Result<Arc<File>> {
        if patience == Patience::CacheOnly {
            return Err(StorageError::NotCached);
        }
        let file = self.dir.handles().keep(slot, self.open(kind, access)?);
        if self.is_retired() {
            self.close();
        }
        Ok(file)
    }

    /// Searches the first `entries` of an index file. Finds none if the index is of no use.
    pub(super) fn search<E: Entry>(
        &self,
        entries: usize,
        likely: usize,
        patience: Patience,
        is_before: impl Fn(E) -> bool,
    ) -> Result<Around<E>> {
        let slot = if E::KIND == FileKind::TimeIndex { &self.times } else { &self.offsets };
        let open = || self.keep_open(slot, E::KIND, Access::Read, patience);
        let search = || {
            index::around(&*slot.get().map_or_else(open, Ok)?, entries, likely, patience, is_before)
        };
        match (!self.is_distrusted()).then(|| search().if_found()) {
            Some(Ok(Some(found))) => Ok(found),
            // The scan that takes the index's place is too long for an impatient caller.
            None | Some(Ok(None) | Err(StorageError::Damaged { .. })) => {
                self.distrust(E::KIND, patience).map(|()| (None, None))
            }
            Some(Err(error)) => Err(error),
        }
    }

    /// Stops using the index files, and deletes the bad one so that a scrub or a start rebuilds it.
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
            "{} is damaged: lookups scan its segment until it is rebuilt",
            path.display()
        );
        self.dir.folder.remove(&name)
    }

    pub(crate) fn is_distrusted(&self) -> bool {
        self.distrusted.load(Ordering::Relaxed)
    }

    pub(crate) fn retire(&self) {
        self.retired.store(true, Ordering::SeqCst);
    }

    pub(crate) fn is_retired(&self) -> bool {
        self.retired.load(Ordering::SeqCst)
    }

    /// Lets go of the handles. Readers that hold them carry on.
    pub(crate) fn close(&self) {
        [&self.log, &self.offsets, &self.times]
            .into_iter()
            .for_each(|it| self.dir.handles().release(it));
    }

    pub(crate) fn delete(&self) -> Result<()> {
        self.retire();
        self.close();
        [FileKind::Log, FileKind::OffsetIndex, FileKind::TimeIndex, FileKind::TransactionIndex]
            .into_iter()
            .try_for_each(|kind| self.dir.folder.remove(&kind.name(self.base)))
    }
}
