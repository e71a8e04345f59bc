//! Looking for damage: everywhere at a slow pace, and at once where there is cause to.

use std::ops::RangeInclusive;
use std::rc::Rc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use spliceway_protocol::{ErrorCode, Offset};
use spliceway_storage::{Checked, Flaw, StorageError};

use super::{Partition, RETRY_AFTER};
use crate::engine;
use crate::shard::Shard;
use crate::volume::Volume;

pub(super) const EVERYWHERE: RangeInclusive<Offset> = Offset(0)..=Offset(i64::MAX);

/// Scrubs a shard's logs on one volume. Their order differs with each start, so that a broker which
/// never runs for a whole round neglects none.
pub async fn scrub(shard: &Shard, volume: &Volume) {
    let here = shard.partitions().into_iter().filter(|it| it.home.volume.index == volume.index);
    let keys: Vec<_> = here.map(|partition| partition.home.route.key).collect();
    for partition in keys.into_iter().filter_map(|key| shard.partition(key).ok()) {
        let _out_of_service = partition.scrub().await;
    }
}

impl Partition {
    async fn scrub(self: &Rc<Self>) -> Result<(), ErrorCode> {
        let (volume, settings) = (&self.home.volume, &self.shard.node.settings);
        // A log that grows faster than it is scrubbed must not keep the others waiting for ever.
        let (mut offset, end) = self.view(|log| (log.start, log.end))?;
        while offset < end && !self.shard.is_stopping() {
            let turn = volume.scrubber.turn().await;
            let Some(check) = self.log()?.begin_check(offset) else { break };
            let (size, rate) = (check.size(), settings.log_scrub_io_max_bytes_per_second);
            offset = check.end().max(offset + 1);
            self.take_in(turn.run(move || check.scrub(rate)).await)?;
            volume.scrubbed_bytes.fetch_add(size, Ordering::Relaxed);
        }
        Ok(())
    }

    /// Checks the segments that hold `offsets`, now.
    pub(super) async fn check(
        self: &Rc<Self>,
        offsets: RangeInclusive<Offset>,
    ) -> Result<(), ErrorCode> {
        let (mut offset, last) = (*offsets.start(), (self.log()?.end() + -1).min(*offsets.end()));
        while offset <= last {
            let Some(check) = self.log()?.begin_check(offset) else { break };
            offset = check.end().max(offset + 1);
            self.take_in(self.home.volume.lookups.run(move || check.run()).await)?;
        }
        Ok(())
    }

    /// For a replica that has refused what it read here from `offset` on. Fails if it was right to.
    pub async fn vouch_for(self: &Rc<Self>, offset: Offset) -> Result<(), ErrorCode> {
        if self.flaw_at(offset).is_none() {
            self.check(offset..=offset).await?;
        }
        let is_flawed = self.log()?.flaws().any(|flaw| flaw.offsets.end > offset);
        if is_flawed { Err(ErrorCode::CORRUPT_MESSAGE) } else { Ok(()) }
    }

    /// The known damage that `offset` is in.
    pub fn flaw_at(&self, offset: Offset) -> Option<Flaw> {
        self.log().ok()?.flaws().find(|flaw| flaw.offsets.contains(&offset)).cloned()
    }

    /// Has `offsets` checked soon, in the background.
    pub(super) fn suspect(&self, offsets: RangeInclusive<Offset>) {
        let Ok(partition) = self.shard.partition(self.home.route.key) else { return };
        let (first, last) = offsets.into_inner();
        let (known_first, known_last) = self.health.suspect.get().unwrap_or((first, last));
        self.health.suspect.set(Some((first.min(known_first), last.max(known_last))));
        partition.start(
            |partition| &partition.checker,
            async |partition| {
                while let Some((first, last)) = partition.health.suspect.take() {
                    let began = Instant::now();
                    let _out_of_service = partition.check(first..=last).await;
                    // Readers that keep meeting the same fault must not keep the disk busy.
                    engine::sleep(RETRY_AFTER.max(4 * began.elapsed())).await;
                }
            },
        );
    }

    fn take_in(self: &Rc<Self>, checked: Result<Checked, StorageError>) -> Result<(), ErrorCode> {
        match checked {
            Ok(checked) => {
                let new = self.log()?.finish_check(checked);
                self.heal(&new);
            }
            Err(StorageError::Retired) => {}
            Err(error) => self.complain(&format_args!("cannot check it: {error}")),
        }
        Ok(())
    }
}
