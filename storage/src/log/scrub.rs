//! Checking a segment's every byte while its log is in use, and remembering what is damaged.

use std::collections::BTreeSet;
use std::sync::Arc;

use spliceway_protocol::Offset;
use spliceway_protocol::batch::Marker;

use super::Log;
use crate::compaction::{Abort, Pace};
use crate::data_dir::Checkpoint;
use crate::disk::{Access, File};
use crate::epochs::{self, Epochs};
use crate::inspect::IndexCheck;
use crate::producers::snapshot;
use crate::segment::{
    AbortCheck, FileKind, Flaw, Located, MAX_FLAWS, Segment, SegmentFiles, Step, Walk,
};
use crate::{Damage, Result, StorageError};

/// What a throttled check is charged for opening a segment's files.
const OPENING_COST_BYTES: u64 = 16 << 10;

/// Damaged files that the segments can replace.
#[derive(Default)]
pub(super) struct Stale {
    pub(super) files: BTreeSet<String>,
    /// The aborts from here on must be found again, from an earlier snapshot.
    pub(super) replay_from: Option<Offset>,
}

impl Stale {
    fn is_empty(&self) -> bool {
        self.files.is_empty()
    }
}

/// Reads one segment and the files beside it. It changes nothing, so any job may run meanwhile.
pub struct Check {
    segment: Segment,
    epochs: Epochs,
    has_gaps: bool,
    /// Its batches are on the device.
    is_synced: bool,
    /// So are its indexes, which no flush will add to.
    is_final: bool,
    has_snapshot: bool,
}

/// The outcome of a [`Check`], for [`Log::finish_check`].
pub struct Checked {
    files: Arc<SegmentFiles>,
    size: u64,
    flaws: Vec<Flaw>,
    stale: Stale,
}

impl Check {
    pub fn size(&self) -> u64 {
        self.segment.size
    }

    /// Where the check after this one starts.
    pub fn end(&self) -> Offset {
        self.segment.next_offset
    }

    /// Checks what readers get, at full speed.
    pub fn run(&self) -> Result<Checked> {
        self.run_with(Access::Read, u64::MAX)
    }

    /// Checks what the device holds, at a pace, and leaves the page cache as it is.
    pub fn scrub(&self, bytes_per_second: u64) -> Result<Checked> {
        self.run_with(
            if self.is_synced { Access::Uncached } else { Access::Read },
            bytes_per_second,
        )
    }

    fn run_with(&self, access: Access, bytes_per_second: u64) -> Result<Checked> {
        let (segment, files) = (&self.segment, &self.segment.files);
        let file = files.open(FileKind::Log, access)?;
        let mut pace = Pace::new(bytes_per_second, Abort::default());
        let mut stale = Stale::default();
        let mut companions = self.is_final.then(|| self.companions(&mut stale)).transpose()?;
        let mut epochs = EpochCheck::new(&self.epochs, segment.base());
        let mut flaws = Vec::new();

        let range = 0..segment.size.min(file.size()?);
        let mut walk = Walk::new(&file, range, segment.base(), segment.bounds(), true);
        pace.wait_for(OPENING_COST_BYTES);
        while let Some(step) = walk.next()? {
            match step {
                Step::Flaw(flaw) => {
                    epochs.next_offset = flaw.offsets.end;
                    flaws.push(flaw);
                }
                Step::Batch(batch) => {
                    epochs.observe(&file, &batch);
                    if let Some((indexes, aborts)) = &mut companions {
                        let header = &batch.header;
                        let body =
                            if header.is_control() { walk.scanner.body(&batch)? } else { &[] };
                        aborts.observe(header, Marker::parse(header, body));
                        indexes.observe(&batch);
                    }
                    pace.wait_for(batch.header.size() as u64);
                }
            }
            if files.is_retired() {
                return Err(StorageError::Retired);
            }
        }
        pace.finish();

        match epochs.finish() {
            Some(odd) => flaws.extend(odd),
            None => stale.files.extend([epochs::FILE_NAME.into()]),
        }
        flaws.sort_by_key(|flaw| flaw.offsets.start);
        // A repair writes the indexes anew.
        if let Some((indexes, aborts)) = companions.filter(|_| flaws.is_empty()) {
            self.judge(indexes, aborts, &mut stale);
        }
        Ok(Checked { files: files.clone(), size: segment.size, flaws, stale })
    }

    /// Reads the files beside the segment, and judges the snapshot.
    fn companions(&self, stale: &mut Stale) -> Result<(IndexCheck, AbortCheck)> {
        let (base, folder) = (self.segment.base(), &self.segment.files.dir.folder);
        let name = FileKind::Snapshot.name(base);
        let producers = match self.has_snapshot.then(|| snapshot::read_entries(folder, &name)) {
            Some(Err(StorageError::Damaged { .. } | StorageError::NewerFormat { .. })) => {
                stale.files.insert(name);
                None
            }
            read => read.transpose()?,
        };
        // Compaction may have taken the batches and markers of what a snapshot has as open.
        let open = producers.filter(|_| !self.has_gaps).map(|entries| {
            entries.iter().filter_map(|it| Some((it.id, it.transaction_start?))).collect()
        });
        Ok((IndexCheck::new(folder, base)?, AbortCheck::new(&self.segment, open)?))
    }

    fn judge(&self, indexes: IndexCheck, aborts: AbortCheck, stale: &mut Stale) {
        let (base, files) = (self.segment.base(), &self.segment.files);
        if files.is_distrusted() || indexes.finish(true).iter().any(|it| it.is_damage) {
            stale
                .files
                .extend([FileKind::OffsetIndex, FileKind::TimeIndex].map(|it| it.name(base)));
        }
        if !aborts.agrees() {
            stale.files.insert(FileKind::TransactionIndex.name(base));
            stale.replay_from = Some(base);
        }
    }
}

/// Compares the leader epochs of batches, which no CRC covers, with the log's list of them.
struct EpochCheck<'a> {
    epochs: &'a Epochs,
    next_offset: Offset,
    odd: Vec<Flaw>,
    /// The epoch of the previous batch, if that differed from the list.
    previous: Option<i32>,
    is_list_wrong: bool,
}

impl<'a> EpochCheck<'a> {
    fn new(epochs: &'a Epochs, next_offset: Offset) -> Self {
        Self { epochs, next_offset, odd: Vec::new(), previous: None, is_list_wrong: false }
    }

    fn observe(&mut self, file: &File, batch: &Located) {
        let header = &batch.header;
        let offsets =
            std::mem::replace(&mut self.next_offset, header.next_offset())..self.next_offset;
        let listed =
            self.epochs.at(header.base_offset).filter(|it| Some(*it) != header.leader_epoch);
        let found = header.leader_epoch.map_or(-1, |epoch| epoch.0);
        let repeats = std::mem::replace(&mut self.previous, listed.map(|_| found)) == Some(found);
        match listed {
            None => {}
            // Damage does not strike two batches alike. Old ones of Kafka's have no epoch at all.
            Some(_) if repeats => {
                self.odd.pop_if(|flaw| flaw.positions.end == batch.position);
                self.is_list_wrong |= header.leader_epoch.is_some();
            }
            Some(_) if self.odd.len() == MAX_FLAWS => {}
            Some(listed) => self.odd.push(Flaw {
                offsets,
                positions: batch.position..batch.end(),
                path: file.path().into(),
                damage: Damage::Content(format!("a batch of leader epoch {listed} says {found}")),
            }),
        }
    }

    /// The batches that are wrong, or `None` if the list is.
    fn finish(self) -> Option<Vec<Flaw>> {
        (!self.is_list_wrong).then_some(self.odd)
    }
}

impl Log {
    /// The check of the segment that holds `offset`, or of the first after it.
    pub fn begin_check(&self, offset: Offset) -> Option<Check> {
        let segment = self.segments_from(offset.max(self.start)).next()?;
        let is_closed = segment.base() < self.active().base();
        Some(Check {
            segment: segment.clone(),
            epochs: self.epochs.clone(),
            has_gaps: self.dir.may_have_gaps(&self.config),
            is_synced: segment.next_offset <= self.synced(),
            is_final: is_closed && self.is_flushed(segment),
            has_snapshot: self.durability.snapshots.contains(&segment.base()),
        })
    }

    /// From now on, reads stop short of the flaws. Returns those that were not known.
    pub fn finish_check(
        &mut self,
        Checked { files, size, mut flaws, stale }: Checked,
    ) -> Vec<Flaw> {
        let segment = self.segments.iter_mut().find(|it| Arc::ptr_eq(&it.files, &files));
        let Some(segment) = segment else { return Vec::new() };
        let is_known = |flaw: &Flaw| segment.flaws.iter().any(|it| it.offsets == flaw.offsets);
        let new = flaws.iter().filter(|flaw| !is_known(flaw)).cloned().collect();
        // A later check may have ended first.
        flaws.extend(
            segment.flaws.drain(..).filter(|it| size < segment.size && it.positions.start >= size),
        );
        segment.flaws = flaws;
        if !segment.flaws.is_empty() {
            self.recent.clear();
        }
        // Compaction deletes snapshots, which may have been just as the check read one.
        let snapshot = FileKind::Snapshot.name(files.base);
        let has_snapshot = self.durability.snapshots.contains(&files.base);
        for name in stale.files.into_iter().filter(|name| has_snapshot || *name != snapshot) {
            let path = self.dir.folder.path().join(&name);
            if self.stale.files.insert(name) {
                tracing::warn!("{} is damaged, and will be rebuilt", path.display());
            }
        }
        self.stale.replay_from = self.stale.replay_from.into_iter().chain(stale.replay_from).min();
        new
    }

    /// Lets readers pass over what is simply missing between two segments, and returns that. It may
    /// be the work of Kafka's compaction, in a topic that is no longer compacted.
    pub fn accept_gaps(&mut self) -> Vec<Flaw> {
        let (closed, mut gaps) = (self.segments.len() - 1, Vec::new());
        for segment in &mut self.segments[..closed] {
            if let Some(gap) = segment.flaws.pop_if(|flaw| flaw.positions.is_empty()) {
                (segment.size, segment.next_offset) = (gap.positions.start, gap.offsets.start);
                // From now on it counts as a log that has been compacted.
                self.dir.raise_checkpoint(Checkpoint::Cleaned, Offset(0));
                gaps.push(gap);
            }
        }
        gaps
    }

    /// The damage that is known, oldest first.
    pub fn flaws(&self) -> impl Iterator<Item = &Flaw> {
        self.segments.iter().flat_map(|segment| &segment.flaws)
    }

    pub fn has_flaws(&self) -> bool {
        self.flaws().next().is_some()
    }

    /// True if [`Self::rebuild`] has something to do, and intact segments to do it from.
    pub fn needs_rebuild(&self) -> bool {
        (self.durability.lacks_batches || !self.stale.is_empty()) && !self.has_flaws()
    }

    /// True if the files of a closed segment are complete and durable.
    pub(super) fn is_flushed(&self, segment: &Segment) -> bool {
        segment.next_offset <= self.recovery_point()
            && segment.offsets.tail().is_empty()
            && segment.times.tail().is_empty()
            && segment.aborts.is_synced()
    }
}
