//! Bringing the producers, the aborts and the epochs of a log up to its end, from its batches.

use spliceway_protocol::Offset;
use spliceway_protocol::batch::Marker;

use super::Log;
use crate::disk::{File, Patience};
use crate::segment::{Flaw, Segment, Step, Walk};
use crate::{Result, StorageError};

impl Log {
    /// Each goes on from where it stands.
    pub(super) fn replay(
        &mut self,
        producers_from: Offset,
        epochs_from: Offset,
        now_ms: i64,
    ) -> Result<()> {
        let from = producers_from.min(epochs_from);
        let synced = self.durability.recovery_point;
        // No CRC covers an epoch. One that two batches have passed is not taken back by a third.
        let mut passed = [self.epochs.at(epochs_from + -1); 2];
        for segment in self.segments.iter_mut().filter(|it| !it.is_empty() && it.next_offset > from)
        {
            let file = segment.files.log(Patience::Wait)?;
            let mut walk = walk_from(segment, &file, from, synced)?;
            while let Some(step) = walk.next()? {
                let batch = match step {
                    Step::Batch(batch) => batch,
                    Step::Flaw(flaw) => {
                        self.durability.lacks_batches |= flaw.offsets.end > producers_from;
                        add_flaw(segment, flaw);
                        continue;
                    }
                };
                let header = batch.header;
                if header.base_offset >= producers_from {
                    let body = if header.is_control() { walk.scanner.body(&batch)? } else { &[] };
                    let (marker, seen_ms) =
                        (Marker::parse(&header, body), header.max_timestamp.min(now_ms));
                    let aborted = self.producers.observe(&header, marker, seen_ms);
                    aborted.into_iter().for_each(|aborted| segment.aborts.push(aborted));
                }
                if let Some(epoch) =
                    header.leader_epoch.filter(|_| header.base_offset >= epochs_from)
                {
                    if Some(epoch) >= passed[0].min(passed[1]) {
                        self.epochs.assign(epoch, header.base_offset);
                    }
                    passed = [passed[1], Some(epoch)];
                }
            }
            // So that a long replay does not gather in memory.
            self.producers.forget_ended_before(segment.base().min(synced));
            let aborts = segment.aborts.unwritten();
            match aborts.run(&segment.files) {
                Err(error) if error.is_disk_full() => {}
                written => written.map(|()| segment.aborts.wrote(&aborts, false))?,
            }
        }
        Ok(())
    }
}

/// Starts at `from`, or at the start of the segment if it is damaged.
fn walk_from<'a>(
    segment: &Segment,
    file: &'a File,
    from: Offset,
    synced: Offset,
) -> Result<Walk<'a>> {
    let found = match segment.seek(from).run(file, Patience::Wait) {
        Err(StorageError::Damaged { .. }) => None,
        found => found?.0.filter(|_| segment.flaws.is_empty()),
    };
    let (position, offset) = found.map_or((0, segment.base()), |batch| {
        (batch.position, batch.header.base_offset.min(from).max(segment.base()))
    });
    // Loading the segment has checked all that was not synced.
    let checks_crcs = offset < synced || !segment.flaws.is_empty();
    Ok(Walk::new(file, position..segment.size, offset, segment.bounds(), checks_crcs))
}

fn add_flaw(segment: &mut Segment, flaw: Flaw) {
    let at = segment.flaws.partition_point(|it| it.offsets.end <= flaw.offsets.start);
    let is_known = |known: &Flaw| known.offsets.start < flaw.offsets.end;
    if !segment.flaws.get(at).is_some_and(is_known) && !segment.flaws.contains(&flaw) {
        segment.flaws.insert(at, flaw);
    }
}
