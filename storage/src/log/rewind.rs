//! Taking the end off a log, or all of it, or only opening it again to rebuild damaged indexes.
//!
//! Readers may hold regions of the part that goes, and sockets may hold its pages. So no position
//! of a file is ever written twice: the segment is cut where it is, and the log goes on in a new
//! one. Such a reader meets the end of its file or zeros, and never other records.

use std::sync::Arc;

use spliceway_protocol::Offset;

use super::recovery::{Inventory, check_reachable, discard, take_inventory};
use super::{Log, Stale};
use crate::data_dir::{Checkpoint, PartitionDir};
use crate::disk::{Access, Patience};
use crate::segment::index::{Entry, OffsetEntry, TimeEntry};
use crate::segment::{FileKind, Flaw, Seek};
use crate::{LogConfig, Result};

/// Where a log is to end.
#[derive(Debug, Clone, Copy)]
enum Cut {
    /// The segment at `base` keeps `size` bytes.
    Within { base: Offset, size: u64, end: Offset },
    /// The log starts again, empty.
    Everything { start: Offset },
    /// It keeps all, up to `end`.
    Nothing { end: Offset },
}

/// Finds the place of a cut, and changes nothing.
pub struct CutLookup {
    offset: Offset,
    seek: Option<Seek>,
    /// The last record to keep is in this flaw.
    flaw: Option<Flaw>,
}

/// A place at which [`Log::rewind`] can cut the log that it was found in.
pub struct CutPoint(Cut);

impl CutPoint {
    /// Nothing is kept, and the next record gets `start`.
    pub fn restart_at(start: Offset) -> Self {
        Self(Cut::Everything { start })
    }
}

impl CutLookup {
    pub fn run(&self) -> Result<CutPoint> {
        let Some(seek) = &self.seek else { return Ok(CutPoint::restart_at(self.offset)) };
        let (base, file) = (seek.files.base, seek.files.log(Patience::Wait)?);
        if let Some(Flaw { positions, .. }) = &self.flaw {
            // What is left of it must stay a flaw. One byte of a batch does, after a restart too.
            let size = positions.end.min(positions.start + 1).min(file.size()?);
            return Ok(CutPoint(Cut::Within { base, size, end: self.offset }));
        }
        let last = seek.last_complete(&file)?;
        let (size, end) = last.map_or(seek.start, |last| (last.end(), last.header.next_offset()));
        Ok(CutPoint(Cut::Within { base, size, end }))
    }
}

/// Cuts the files of a log, and opens it again. After a shortage it may be run again.
pub struct Rewind {
    dir: Arc<PartitionDir>,
    config: Arc<LogConfig>,
    cut: Cut,
    /// A checkpoint vouches for records that go.
    lowers_checkpoints: bool,
    stale: Stale,
}

/// The checkpoints that speak of records, and so must never pass the end of the log.
const BELOW_THE_END: [Checkpoint; 3] =
    [Checkpoint::RecoveryPoint, Checkpoint::Cleaned, Checkpoint::Committed];

impl Log {
    /// The search for the cut that keeps just the batches that end before `offset`.
    pub fn find_cut(&self, offset: Offset) -> CutLookup {
        let segment = self.segments.iter().rfind(|segment| segment.base() <= offset);
        let segment = segment.filter(|_| offset > self.start);
        let flaw = segment.and_then(|segment| segment.flaw_from(offset + -1));
        let flaw = flaw.filter(|flaw| flaw.offsets.start < offset).cloned();
        CutLookup { offset, seek: segment.map(|segment| segment.seek(offset + -1)), flaw }
    }

    /// Closes the log, whose jobs must all have ended. Like [`Self::close`], this may block.
    pub fn rewind(mut self, CutPoint(cut): CutPoint) -> Rewind {
        let (dir, config) = (self.dir.clone(), self.config.clone());
        let stale = std::mem::take(&mut self.stale);
        self.close();
        let passes = |checkpoint| dir.checkpoint(checkpoint) > Some(cut.kept());
        Rewind {
            lowers_checkpoints: BELOW_THE_END.into_iter().any(passes),
            dir,
            config,
            cut,
            stale,
        }
    }

    /// The same without a cut, for when it [needs that](Self::needs_rebuild).
    pub fn rebuild(self) -> Rewind {
        let end = self.end();
        self.rewind(CutPoint(Cut::Nothing { end }))
    }
}

impl Cut {
    fn kept(self) -> Offset {
        match self {
            Self::Within { end, .. } | Self::Nothing { end } => end,
            Self::Everything { .. } => Offset(0),
        }
    }
}

impl Rewind {
    /// The cut is durable on return. A crash before that leaves more of the log, but no hole.
    pub fn run(&self, now_ms: i64) -> Result<Log> {
        let dir = &self.dir;
        if let Cut::Everything { start } = self.cut {
            check_reachable(dir, start)?;
        }
        if self.lowers_checkpoints {
            BELOW_THE_END.into_iter().for_each(|it| dir.lower_checkpoint(it, self.cut.kept()));
            dir.parent.save_checkpoints()?;
        }
        self.discard_stale()?;
        match self.cut {
            Cut::Nothing { .. } => {}
            Cut::Within { base, size, end } => {
                self.discard_after(Some(base), Some(end))?;
                dir.parent.with_reserve(|| self.cut_segment(base, size, end))?;
            }
            Cut::Everything { start } => {
                self.discard_after(None, None)?;
                dir.lower_checkpoint(Checkpoint::LogStart, start);
                dir.save_checkpoint(Checkpoint::LogStart, start)?;
            }
        }
        let mut log = Log::recover(dir.clone(), self.config.clone(), self.cut.kept(), now_ms)?;
        if let Some(roll) = log.begin_roll().filter(|_| !matches!(self.cut, Cut::Nothing { .. })) {
            log.finish_roll(roll.run_to_free_space()?, now_ms);
        }
        Ok(log)
    }

    /// The snapshots go first, since they vouch for the aborts before them.
    fn discard_stale(&self) -> Result<()> {
        if self.stale.replay_from.is_some() {
            self.discard_after(Some(Offset(i64::MAX)), self.stale.replay_from)?;
            self.dir.folder.sync()?;
        }
        self.stale.files.iter().try_for_each(|name| match FileKind::parse(name) {
            // Recovery would take a missing one for a sign that the aborts are gone as well.
            Some((FileKind::OffsetIndex, _)) => self.dir.folder.replace(name, &[], false),
            _ => self.dir.folder.remove(name),
        })
    }

    fn discard_after(&self, segment: Option<Offset>, snapshot: Option<Offset>) -> Result<()> {
        let Inventory { mut bases, snapshots, .. } = take_inventory(&self.dir)?;
        for offset in snapshots.into_iter().filter(|offset| Some(*offset) > snapshot) {
            self.dir.folder.discard(&FileKind::Snapshot.name(offset))?;
        }
        bases.retain(|base| Some(*base) > segment);
        if bases.is_empty() { Ok(()) } else { discard(&self.dir, &bases) }
    }

    fn cut_segment(&self, base: Offset, size: u64, end: Offset) -> Result<()> {
        let (folder, name) = (&self.dir.folder, FileKind::Log.name(base));
        self.cut_index::<OffsetEntry>(base, end)?;
        self.cut_index::<TimeEntry>(base, end)?;
        match size {
            0 => folder.replace(&name, &[], true),
            _ => folder.open(&name, Access::Update)?.cut(size),
        }
    }

    /// Writes a new file, because a lookup may be reading the old one.
    fn cut_index<E: Entry>(&self, base: Offset, end: Offset) -> Result<()> {
        let (folder, name) = (&self.dir.folder, E::KIND.name(base));
        let bytes = folder.read(&name)?.unwrap_or_default();
        let entries = bytes.chunks_exact(E::BYTES).map(E::decode);
        let kept = entries.take_while(|entry| i64::from(entry.offset()) < end - base).count();
        folder.replace(&name, &bytes[..kept * E::BYTES], false)
    }
}
