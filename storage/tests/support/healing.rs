//! Checks an [`Owner`]'s log, and repairs it from others.

use std::ops::Range;

use bytes::Bytes;
use spliceway_protocol::Offset;
use spliceway_storage::disk::Patience;
use spliceway_storage::{Abort, CleaningError, RepairError, Repaired, Result};

use super::Owner;

impl Owner {
    /// Checks every segment, and returns the offsets of all known flaws.
    pub fn scrub(&mut self) -> Result<Vec<Range<i64>>> {
        let mut offset = Offset(0);
        while let Some(check) = self.log.begin_check(offset) {
            offset = check.end();
            self.log.finish_check(check.run()?);
        }
        Ok(self.flaws())
    }

    pub fn flaws(&self) -> Vec<Range<i64>> {
        self.log.flaws().map(|flaw| flaw.offsets.start.0..flaw.offsets.end.0).collect()
    }

    /// What a fetch of a few batches gets.
    fn lend(&self, offset: Offset) -> Bytes {
        let is_held = (self.log.start()..self.end()).contains(&offset);
        let region = is_held.then(|| self.locate(offset).ok().flatten()).flatten();
        region.map_or(Bytes::new(), |region| {
            let mut bytes = vec![0; region.len.min(region.first_batch_bytes + 250)];
            region.file.read_at(&mut bytes, region.position, Patience::Wait).unwrap();
            bytes.into()
        })
    }

    /// Repairs the flaws that are known.
    pub fn repair_from(&mut self, lender: &Self) -> Result<(), RepairError> {
        let failed = |error| RepairError::from(CleaningError::from(error));
        if self.log.needs_roll_to_repair() {
            self.roll().map_err(failed)?;
        }
        self.flush().map_err(failed)?;
        while let Some((mut repair, _)) = self.log.begin_repair(Offset(0), Abort::default()) {
            while let Some(offset) = repair.wanted() {
                repair.supply(lender.lend(offset))?;
            }
            let Repaired { replacement, outcome } = repair.finish()?;
            let installed = self.log.begin_install(replacement).run().map_err(failed)?;
            self.log.finish_install(installed.unwrap());
            self.log.finish_repair(outcome);
        }
        Ok(())
    }

    /// Rebuilds what needs it.
    pub fn rebuilt(self) -> Self {
        match self.log.needs_rebuild() {
            true => Self { log: self.log.rebuild().run(self.now_ms).unwrap(), ..self },
            false => self,
        }
    }
}
