//! The owner's side of a fetch: what one partition has for it.

use std::sync::Arc;

use spliceway_protocol::{ErrorCode, LeaderEpoch, Offset};
use spliceway_storage::Region;

use crate::partition::{Partition, Watch};

/// What a client wants of one partition.
#[derive(Debug, Clone, Copy)]
pub(super) struct Wanted {
    pub(super) offset: Offset,
    pub(super) max_bytes: usize,
    pub(super) current_leader_epoch: i32,
    pub(super) last_fetched_epoch: Option<LeaderEpoch>,
}

pub(super) struct Found {
    pub(super) high_watermark: Offset,
    pub(super) log_start: Offset,
    pub(super) region: Option<Region>,
    /// Where the reader's history parts from the log's (KIP-595).
    pub(super) diverges_at: Option<(LeaderEpoch, Offset)>,
    /// The bytes that count towards `min_bytes`: all of them, if waiting is pointless.
    pub(super) available: u64,
}

/// What one response may still take.
#[derive(Clone, Copy)]
pub(super) struct Allowance {
    pub(super) bytes: usize,
    pub(super) files: usize,
    /// Until the first batch, which is sent whatever its size so that the reader gets on (KIP-74).
    pub(super) is_untouched: bool,
}

impl Allowance {
    fn is_spent(&self) -> bool {
        self.files == 0 || (self.bytes == 0 && !self.is_untouched)
    }

    /// Cuts a region down to what fits. Like Kafka's, it may end inside a batch, but not inside
    /// its first.
    pub(super) fn take(&mut self, mut region: Region, max_bytes: usize) -> Option<Region> {
        let limit = self.bytes.min(max_bytes);
        if self.is_spent() || (region.first_batch_bytes > limit && !self.is_untouched) {
            return None;
        }
        region.len = region.len.min(limit.max(region.first_batch_bytes));
        *self = Self {
            bytes: self.bytes.saturating_sub(region.len),
            files: self.files - 1,
            is_untouched: false,
        };
        Some(region)
    }
}

/// Reads the partitions that one shard has for one fetch, in order. It knows nothing of the other
/// shards, so the connection applies the allowance again to all that they return.
#[derive(Clone)]
pub(super) struct Reader {
    pub(super) allowance: Allowance,
    /// Told of what there is, and left with the partition if that is not enough.
    pub(super) watch: Option<Arc<Watch>>,
}

impl Reader {
    pub(super) async fn read(
        &mut self,
        partition: &Partition,
        wanted: Wanted,
    ) -> Result<Found, ErrorCode> {
        // Watching starts first, so that no append is missed while a lookup waits for the disk.
        if let Some(watch) = self.watch.as_ref().filter(|watch| watch.is_waiting()) {
            partition.watch(watch);
        }
        let result = self.find(partition, wanted).await;
        if let Some(watch) = &self.watch {
            watch.offer(result.as_ref().map_or(u64::MAX, |found| found.available));
        }
        result
    }

    async fn find(&mut self, partition: &Partition, wanted: Wanted) -> Result<Found, ErrorCode> {
        partition.check_epoch(wanted.current_leader_epoch)?;
        let diverges_at = divergence(partition, wanted)?;
        let readable = partition.log()?.start()..partition.high_watermark().offset;
        let must_skip = self.allowance.is_spent() && readable.contains(&wanted.offset);
        let (region, available) = if diverges_at.is_some() || must_skip {
            (None, u64::MAX)
        } else {
            let region = partition.read(wanted.offset).await?;
            let available = region.as_ref().map_or(0, |region| match region.reaches_limit {
                true => region.len.min(wanted.max_bytes.max(region.first_batch_bytes)) as u64,
                false => u64::MAX,
            });
            (region.and_then(|region| self.allowance.take(region, wanted.max_bytes)), available)
        };
        let (high_watermark, log_start) =
            (partition.high_watermark().offset, partition.log()?.start());
        Ok(Found { high_watermark, log_start, region, diverges_at, available })
    }
}

fn divergence(
    partition: &Partition,
    wanted: Wanted,
) -> Result<Option<(LeaderEpoch, Offset)>, ErrorCode> {
    let Some(last_fetched) = wanted.last_fetched_epoch else {
        return Ok(None);
    };
    let log = partition.log()?;
    let ends = log.end_of_epoch(last_fetched).filter(|_| wanted.offset >= log.start());
    let (epoch, end) = ends.ok_or(ErrorCode::OFFSET_OUT_OF_RANGE)?;
    Ok((epoch < last_fetched || end < wanted.offset).then_some((epoch, end)))
}
