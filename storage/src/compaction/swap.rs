//! Putting a cleaned segment in the place of its sources, by Kafka's steps, so that either broker
//! can recover from a crash of the other. The directory is synced after each.
//!
//! 1. The new files are written and synced as `.cleaned`.
//! 2. They are renamed to `.swap`. While a `.cleaned` file remains, recovery discards them all.
//! 3. The sources are deleted. While the `.log.swap` remains, recovery does that again, to every
//!    segment that starts within its offsets.
//! 4. The log gets its final name.
//! 5. So do the indexes, which step 3 would have taken for a source's.

use std::io;
use std::sync::Arc;

use spliceway_protocol::Offset;

use crate::data_dir::PartitionDir;
use crate::disk::{Access, File, Patience};
use crate::segment::{FileKind, MAX_SPAN, Scanner, Segment, SegmentFiles};
use crate::{Damage, Result, StorageError};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    Cleaned,
    Swap,
    /// Kafka renames files to this some time before it deletes them.
    Deleted,
}

impl Stage {
    fn suffix(self) -> &'static str {
        match self {
            Self::Cleaned => ".cleaned",
            Self::Swap => ".swap",
            Self::Deleted => ".deleted",
        }
    }

    pub(super) fn name(self, kind: FileKind, base: Offset) -> String {
        kind.name(base) + self.suffix()
    }

    /// The files among `names` that are at this stage.
    fn files(self, names: &[String]) -> Vec<(FileKind, Offset)> {
        names.iter().filter_map(|name| FileKind::parse(name.strip_suffix(self.suffix())?)).collect()
    }

    fn remove(self, dir: &PartitionDir, files: &[(FileKind, Offset)]) -> Result<()> {
        files.iter().try_for_each(|&(kind, base)| dir.folder.remove(&self.name(kind, base)))?;
        if files.is_empty() { Ok(()) } else { dir.folder.sync() }
    }
}

/// A cleaned segment after step 1. If it is dropped, its files go with the next pass or start.
pub struct Replacement {
    pub(crate) segment: Box<Segment>,
    pub(crate) sources: Vec<Arc<SegmentFiles>>,
    pub(crate) drops_markers: bool,
    pub(super) kinds: Vec<FileKind>,
    /// Large sources stay open, so that the install does not wait for their blocks to be freed.
    pub(super) _held: Vec<Arc<File>>,
}

impl Replacement {
    /// A job that deletes the files instead.
    pub fn discard(self) -> Install {
        Install { replacement: self, wanted: false, snapshots: Vec::new() }
    }
}

/// Takes a replacement through the remaining steps.
pub struct Install {
    pub(crate) replacement: Replacement,
    pub(crate) wanted: bool,
    /// The snapshots that the new segment outdates.
    pub(crate) snapshots: Vec<Offset>,
}

/// The outcome of an [`Install`], for [`Log::finish_install`](crate::Log::finish_install).
pub struct Installed(pub(crate) Install);

impl Install {
    /// `None` if the replacement was discarded, and the log is as it was. So it is after an error
    /// that [`is_shortage`](StorageError::is_shortage). After any other, the log must be
    /// closed, and opening it again settles the swap.
    pub fn run(self) -> Result<Option<Installed>> {
        let Replacement { segment, sources, kinds, .. } = &self.replacement;
        let (dir, base) = (&*segment.files.dir, segment.base());
        if !self.wanted {
            return discard(dir).map(|()| None);
        }
        for &kind in kinds {
            let (from, to) = (Stage::Cleaned.name(kind, base), Stage::Swap.name(kind, base));
            match rename(dir, &from, &to) {
                Err(error) if error.is_shortage() => return discard(dir).and(Err(error)),
                renamed => renamed?,
            }
        }
        let files: Vec<_> = kinds.iter().map(|&kind| (kind, base)).collect();
        let remove_snapshot = |&offset| dir.folder.remove(&FileKind::Snapshot.name(offset));
        complete(dir, sources, &files)
            .and_then(|()| self.snapshots.iter().try_for_each(remove_snapshot))
            .map_err(|error| never_a_shortage(dir, error))?;
        dir.parent.restore_reserve();
        Ok(Some(Installed(self)))
    }
}

/// After step 2 there is no way back, so no error may pass for harmless.
fn never_a_shortage(dir: &PartitionDir, error: StorageError) -> StorageError {
    if !error.is_shortage() {
        return error;
    }
    StorageError::io("swap segments in", dir.folder.path(), io::Error::other(error))
}

fn rename(dir: &PartitionDir, from: &str, to: &str) -> Result<()> {
    dir.parent.with_reserve(|| dir.folder.rename(from, to))
}

/// Steps 3 to 5.
fn complete(
    dir: &PartitionDir,
    sources: &[Arc<SegmentFiles>],
    swapped: &[(FileKind, Offset)],
) -> Result<()> {
    dir.folder.sync()?;
    sources.iter().try_for_each(|source| source.delete())?;
    dir.folder.sync()?;
    for logs in [true, false] {
        for &(kind, base) in swapped.iter().filter(|&&(kind, _)| (kind == FileKind::Log) == logs) {
            rename(dir, &Stage::Swap.name(kind, base), &kind.name(base))?;
        }
        dir.folder.sync()?;
    }
    Ok(())
}

/// Comes before step 1. A `.cleaned` file that an earlier attempt left, or one that reached the
/// disk before an earlier swap's last steps, would make recovery discard a swap that it must finish.
pub(super) fn prepare(dir: &PartitionDir) -> Result<()> {
    discard(dir)?;
    dir.folder.sync()
}

/// Deletes the files of a replacement that has not completed step 2.
pub(super) fn discard(dir: &PartitionDir) -> Result<()> {
    discard_among(dir, &dir.folder.list()?).map(drop)
}

/// Returns the `.swap` files that remain. Kafka can split a segment into several, and renames
/// those from the last to the first.
fn discard_among(dir: &PartitionDir, names: &[String]) -> Result<Vec<(FileKind, Offset)>> {
    let cleaned = Stage::Cleaned.files(names);
    let first_cleaned = cleaned.iter().map(|&(_, base)| base).min();
    let (whole, partial): (Vec<_>, Vec<_>) = Stage::Swap
        .files(names)
        .into_iter()
        .partition(|&(_, base)| first_cleaned.is_none_or(|first| base < first));
    Stage::Swap.remove(dir, &partial)?;
    Stage::Cleaned.remove(dir, &cleaned)?;
    Ok(whole)
}

/// Finishes or discards whatever swap a stop interrupted.
pub(crate) fn recover(dir: &Arc<PartitionDir>) -> Result<()> {
    let names = dir.folder.list()?;
    Stage::Deleted.remove(dir, &Stage::Deleted.files(&names))?;
    let swapped = discard_among(dir, &names)?;
    if swapped.is_empty() {
        return Ok(());
    }
    let mut sources = Vec::new();
    for &(_, base) in swapped.iter().filter(|&&(kind, _)| kind == FileKind::Log) {
        let covered = base..=last_offset_of_swap(dir, base)?;
        let bases = names.iter().filter_map(|name| Some(FileKind::parse(name)?.1));
        let bases = bases.filter(|base| covered.contains(base));
        sources.extend(bases.map(|base| SegmentFiles::new(dir.clone(), base)));
    }
    tracing::info!("{}: finishing an interrupted compaction", dir.name);
    complete(dir, &sources, &swapped)
}

/// Segments are deleted on this file's word, so all of it is checked first.
fn last_offset_of_swap(dir: &PartitionDir, base: Offset) -> Result<Offset> {
    let file = dir.folder.open(&Stage::Swap.name(FileKind::Log, base), Access::Read)?;
    let mut scanner = Scanner::new(&file, 0..file.size()?, Patience::Wait);
    let mut previous = base + -1;
    while let Some(batch) = scanner.next()? {
        let (first, last) = (batch.header.base_offset, batch.header.last_offset());
        if first <= previous || last < first || last - base > MAX_SPAN {
            return Err(file.damaged(batch.position, Damage::Offsets { first, last, previous }));
        }
        scanner.check_crc(&batch)?;
        previous = last;
    }
    Ok(previous.max(base))
}
