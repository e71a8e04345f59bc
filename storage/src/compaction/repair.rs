//! Writing a damaged segment anew: its own intact batches, and between them those of another log.
//!
//! The copy is installed as a cleaned segment is, so a crash leaves the old one or the new, and no
//! intact batch is ever given up.

use std::collections::VecDeque;
use std::ops::Range;

use bytes::Bytes;
use spliceway_protocol::Offset;
use spliceway_protocol::batch::{Batch, BatchHeader};

use super::output::Output;
use super::{Abort, CleaningError, Replacement, swap};
use crate::data_dir::Checkpoint;
use crate::disk::Patience;
use crate::epochs::Epochs;
use crate::segment::{Aborted, Flaw, Scanner, Segment};

#[derive(Debug, thiserror::Error)]
pub enum RepairError {
    /// Nothing has changed, and another copy may do.
    #[error("its copy of offset {0} is missing, damaged or of another history")]
    Unfit(Offset),
    #[error(transparent)]
    Failed(#[from] CleaningError),
}

/// What a log asks of a repair.
pub(crate) struct RepairPlan {
    pub(crate) source: Segment,
    /// The base of the next segment.
    pub(crate) limit: Offset,
    pub(crate) log: Range<Offset>,
    pub(crate) epochs: Epochs,
    pub(crate) has_gaps: bool,
    pub(crate) index_interval: u32,
    pub(crate) recovery_point: Offset,
}

/// Like a pass of compaction, and never beside one.
pub struct Repair {
    plan: RepairPlan,
    abort: Abort,
    /// Those that are not filled yet. The first shrinks as it is.
    flaws: VecDeque<Flaw>,
    /// The bytes that have gone into the first.
    filled: u64,
    /// How much of the source has been copied or replaced.
    position: u64,
    /// Made once there is something to mend it with.
    output: Option<(Output, Vec<Aborted>)>,
    /// A batch has shown the list of epochs to be wrong.
    corrects_epochs: bool,
}

/// A mended segment, for [`Log::begin_install`](crate::Log::begin_install).
pub struct Repaired {
    pub replacement: Replacement,
    pub outcome: Mended,
}

/// For [`Log::finish_repair`](crate::Log::finish_repair), after the install.
pub struct Mended {
    pub(crate) base: Offset,
    pub(crate) corrects_epochs: bool,
}

impl Repair {
    pub(crate) fn new(plan: RepairPlan, abort: Abort) -> Self {
        let mut flaws = VecDeque::from(plan.source.flaws.clone());
        if let Some(last) = flaws.back_mut().filter(|it| it.offsets.end >= plan.source.next_offset)
        {
            // Damage may have misled recovery about where the segment ends.
            (last.offsets.end, last.positions.end) = (plan.limit, plan.source.size);
        }
        Self { plan, abort, flaws, filled: 0, position: 0, output: None, corrects_epochs: false }
    }

    /// The offset from which it needs another log's batches. `None` once it can finish.
    pub fn wanted(&self) -> Option<Offset> {
        let start = self.plan.log.start;
        let flaw = self.flaws.iter().find(|it| it.offsets.end > it.offsets.start.max(start))?;
        Some(flaw.offsets.start.max(start))
    }

    /// Takes what another log holds from [`Self::wanted`] on. A last batch may be cut short.
    pub fn supply(&mut self, bytes: Bytes) -> Result<(), RepairError> {
        let Some(wanted) = self.wanted() else { return Ok(()) };
        while self.flaws[0].offsets.end <= wanted {
            self.close_flaw()?;
        }
        let (batches, reached) = self.select(wanted, bytes).ok_or(RepairError::Unfit(wanted))?;
        self.copy_up_to(self.flaws[0].positions.start)?;
        for Batch { header, body } in batches {
            let listed = self.plan.epochs.at(header.base_offset.max(wanted));
            self.corrects_epochs |= listed != header.leader_epoch;
            self.filled += header.size() as u64;
            let (output, aborts) = self.output()?;
            push(output, aborts, &header, &body)?;
        }
        self.flaws[0].offsets.start = reached;
        if self.flaws[0].offsets.is_empty() {
            self.close_flaw()?;
        }
        Ok(())
    }

    /// The leading batches that belong in the first flaw, and the offset up to which they fill it.
    fn select(&self, wanted: Offset, mut bytes: Bytes) -> Option<(Vec<Batch>, Offset)> {
        let flaw = &self.flaws[0];
        let (mut batches, mut reached, mut skips) = (Vec::new(), wanted, false);
        while reached < flaw.offsets.end
            && let Ok(Some(batch)) = Batch::split_from(&mut bytes)
            && self.is_ours(&batch, wanted, flaw.offsets.end)
        {
            let (first, next) = (batch.header.base_offset, batch.header.next_offset());
            // Only the start of the log can lie inside a batch.
            let earliest = if batches.is_empty() { flaw.offsets.start } else { reached };
            if first < earliest || next <= reached.max(first) {
                return None;
            }
            skips |= first > reached;
            if first >= flaw.offsets.end {
                reached = flaw.offsets.end;
            } else if next <= flaw.offsets.end {
                reached = next;
                batches.push(batch);
            } else {
                return None;
            }
        }
        let size = self.filled + batches.iter().map(|it| it.header.size() as u64).sum::<u64>();
        let fits_exactly = size == flaw.positions.end - flaw.positions.start;
        (reached > wanted && (!skips || self.plan.has_gaps || fits_exactly))
            .then_some((batches, reached))
    }

    /// Each epoch has one leader. So a batch is part of this log's history if this log has that
    /// epoch at the batch's offset, or at a later one.
    fn is_ours(&self, Batch { header, body }: &Batch, wanted: Offset, flaw_end: Offset) -> bool {
        let first = header.base_offset.max(wanted);
        let has_its_epoch = |offset| {
            offset < self.plan.log.end
                && self.plan.epochs.at(offset).is_none_or(|it| Some(it) == header.leader_epoch)
        };
        header.checksum(body) == header.crc
            && (has_its_epoch(first) || has_its_epoch(first.max(flaw_end)))
    }

    pub fn finish(&mut self) -> Result<Repaired, CleaningError> {
        assert!(self.wanted().is_none(), "a repair drops only what is before the log's start");
        while !self.flaws.is_empty() {
            self.close_flaw()?;
        }
        self.copy_up_to(self.plan.source.size)?;
        let (output, _) = self.output.take().expect("copying makes the output");
        let outcome =
            Mended { base: self.plan.source.base(), corrects_epochs: self.corrects_epochs };
        Ok(Repaired { replacement: output.finish(&[&self.plan.source])?, outcome })
    }

    /// Deletes what it has written.
    pub fn abandon(self) -> crate::Result<()> {
        swap::discard(&self.plan.source.files.dir)
    }

    fn close_flaw(&mut self) -> Result<(), CleaningError> {
        let flaw = self.flaws.pop_front().expect("there is a flaw to close");
        self.copy_up_to(flaw.positions.start)?;
        (self.position, self.filled) = (flaw.positions.end, 0);
        Ok(())
    }

    fn copy_up_to(&mut self, end: u64) -> Result<(), CleaningError> {
        let (file, abort) = (self.plan.source.files.log(Patience::Wait)?, self.abort.clone());
        let (base, limit) = (self.plan.source.base(), self.plan.limit);
        let mut scanner = Scanner::new(&file, self.position..end, Patience::Wait);
        let (output, aborts) = self.output()?;
        while let Some(batch) = scanner.next()? {
            if abort.is_raised() {
                return Err(CleaningError::Aborted);
            }
            batch.check_offsets(&file, base, output.next_offset(), Some(limit))?;
            push(output, aborts, &batch.header, scanner.body(&batch)?)?;
        }
        self.position = end;
        Ok(())
    }

    fn output(&mut self) -> Result<&mut (Output, Vec<Aborted>), CleaningError> {
        let RepairPlan { source, index_interval, recovery_point, .. } = &self.plan;
        match &mut self.output {
            Some(output) => Ok(output),
            none => {
                // Above the recovery point on disk, recovery would end the log at a gap.
                source.files.dir.save_checkpoint(Checkpoint::RecoveryPoint, *recovery_point)?;
                swap::prepare(&source.files.dir)?;
                Ok(none.insert((Output::create(source, *index_interval)?, source.read_aborts()?)))
            }
        }
    }
}

fn push(
    output: &mut Output,
    aborts: &[Aborted],
    header: &BatchHeader,
    body: &[u8],
) -> Result<(), CleaningError> {
    if let Ok(at) = aborts.binary_search_by_key(&header.base_offset, |it| it.marker) {
        output.keep_abort(aborts[at]);
    }
    Ok(output.push(header, body)?)
}
