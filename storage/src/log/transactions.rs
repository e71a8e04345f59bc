//! What a log knows of transactions, and how recovery finds the aborted ones.

use std::collections::BTreeSet;
use std::sync::Arc;

use spliceway_protocol::{Offset, ProducerId};

use super::{Append, Log};
use crate::disk::Patience;
use crate::producers::{ActiveProducer, Progress};
use crate::segment::aborts::Rest;
use crate::segment::index::IndexWrite;
use crate::segment::{Aborts, FileKind, Scanner, Segment, SegmentFiles};
use crate::{Result, StorageError};

/// What the transaction indexes that are not durable lack, if anything.
#[derive(Default)]
pub(super) struct AbortWrites(Vec<(Arc<SegmentFiles>, IndexWrite)>);

impl AbortWrites {
    pub(super) fn write(&self) -> Result<()> {
        self.0.iter().try_for_each(|(files, write)| write.run(files))
    }

    /// Comes before a snapshot is written, since recovery rebuilds only the aborts after one.
    pub(super) fn sync(&self) -> Result<()> {
        self.write()?;
        for (files, write) in &self.0 {
            files.dir.folder.sync_file(&write.kind.name(files.base))?;
        }
        self.0.first().map_or(Ok(()), |(files, _)| files.dir.folder.sync())
    }
}

impl Log {
    /// Every transaction that began before this offset has its marker below `high_watermark`.
    #[inline]
    pub fn last_stable(&self, high_watermark: Offset) -> Offset {
        self.producers.last_stable(high_watermark).max(self.start).min(high_watermark)
    }

    /// Promises that [`Self::last_stable`] will not be asked about a lower one.
    #[inline]
    pub fn note_high_watermark(&mut self, high_watermark: Offset) {
        self.producers.forget_ended_before(high_watermark);
    }

    /// How far a producer will have come once `append` is committed.
    #[inline]
    pub fn progress(&self, append: Option<&Append>, id: ProducerId) -> Option<Progress> {
        append.and_then(|append| append.progress(id)).or_else(|| self.producers.progress(id))
    }

    pub fn producers(&self) -> impl Iterator<Item = ActiveProducer> {
        self.producers.describe()
    }

    #[inline]
    pub fn producer_count(&self) -> usize {
        self.producers.count()
    }

    /// When each producer without an open transaction last wrote.
    pub fn producers_last_seen(&self) -> impl Iterator<Item = i64> {
        self.producers.last_seen()
    }

    pub(super) fn unsynced_aborts(&self) -> AbortWrites {
        let unsynced = self.segments.iter().filter(|segment| !segment.aborts.is_synced());
        AbortWrites(unsynced.map(|it| (it.files.clone(), it.aborts.unwritten())).collect())
    }

    pub(super) fn wrote_aborts(&mut self, writes: &AbortWrites, are_synced: bool) {
        for (files, write) in &writes.0 {
            self.flushed_segment(files.base).aborts.wrote(write, are_synced);
        }
    }
}

/// The bases of the segments that had each of these indexes before recovery.
pub(super) struct IndexFiles {
    pub(super) aborts: BTreeSet<Offset>,
    pub(super) offsets: BTreeSet<Offset>,
}

/// Gives the segments their aborts before `snapshot`, and takes later ones off the files. Changes
/// nothing, and says no, if an index may have lost entries before it.
pub(super) fn load_aborts(
    segments: &mut [Segment],
    found: &IndexFiles,
    snapshot: Offset,
) -> Result<bool> {
    let mut too_long = Vec::new();
    for segment in segments {
        let base = segment.base();
        let rest;
        if found.aborts.contains(&base) {
            (segment.aborts, rest) =
                Aborts::read(&segment.files, snapshot.min(segment.next_offset))?;
        } else if !found.offsets.contains(&base) && base < snapshot && has_markers(segment)? {
            // Whoever deleted the one index has probably deleted them all.
            return Ok(false);
        } else {
            continue;
        }
        if rest == Rest::Damage && base < snapshot {
            let path = segment.files.dir.folder.path().join(FileKind::TransactionIndex.name(base));
            tracing::warn!("{} is damaged; rebuilding it from an earlier snapshot", path.display());
            return Ok(false);
        }
        too_long.extend((rest != Rest::Nothing).then_some(&*segment));
    }
    // A later snapshot that was deleted must not come back, and vouch for what is trimmed here.
    too_long.first().map_or(Ok(()), |segment| segment.files.dir.folder.sync())?;
    too_long.iter().try_for_each(|segment| segment.aborts.trim_file(&segment.files))?;
    Ok(true)
}

fn has_markers(segment: &Segment) -> Result<bool> {
    let file = segment.files.log(Patience::Wait)?;
    let mut scanner = Scanner::new(&file, 0..segment.size, Patience::Wait);
    loop {
        match scanner.next() {
            Ok(Some(batch)) if !batch.header.is_control() => {}
            // The damage may hide one, and a replay that met it could do no better.
            Err(StorageError::Damaged { .. }) => return Ok(false),
            found => return Ok(found?.is_some()),
        }
    }
}
