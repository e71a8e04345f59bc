//! Rebuilds a coordinator from its partition.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use spliceway_protocol::batch::{Batch, Decompressor};
use spliceway_protocol::{Offset, Uuid};

use super::now;
use crate::group::Coordinator;
use crate::partition::Partition;

/// What is replayed at a time, between which the shard does its other work.
const SLICE_BYTES: usize = 256 << 10;

/// Waits until all that earlier leaders left in the log is committed, and replays it.
pub(super) async fn load(partition: &Partition) -> Result<Coordinator> {
    partition.all_committed().await;
    // A leader that was cut off may lead again in the same epoch, with more to commit.
    partition.check_leader()?;
    let (shard, started) = (partition.shard(), Instant::now());
    let seed = u128::from_be_bytes(Uuid::random().0) as u64;
    let image = || shard.catalog().image.clone();
    let mut coordinator = Coordinator::new(shard.node.groups.clone(), image(), seed);
    let mut decompressor = Decompressor::new(shard.node.settings.max_decompressed_batch_bytes);

    let start = partition.log()?.start();
    let (mut offset, mut damage) = (start, Vec::new());
    while let Some(mut slice) = partition.read_bytes(offset, SLICE_BYTES).await? {
        let from = offset;
        while let Some(batch) = Batch::split_from(&mut slice)? {
            offset = offset.max(batch.header.next_offset());
            if let Err(error) = replay(&mut coordinator, &batch, &mut decompressor) {
                damage.truncate(1);
                damage.push((batch.header.base_offset, error));
            }
        }
        ensure!(offset > from, "the batch at offset {from} is damaged");
    }
    report(partition, &damage);
    if offset > start {
        tracing::debug!("loaded the groups of {} in {:.1?}", partition.name, started.elapsed());
    }
    coordinator.resume(now(), image());
    Ok(coordinator)
}

fn replay(
    coordinator: &mut Coordinator,
    batch: &Batch,
    decompressor: &mut Decompressor,
) -> Result<()> {
    let header = &batch.header;
    ensure!(header.checksum(&batch.body) == header.crc, "its checksum is wrong");
    ensure!(!header.is_transactional(), "it belongs to a transaction");
    for record in decompressor.records(header, &batch.body)? {
        let record = record?;
        let key = Bytes::copy_from_slice(record.key.context("a record has no key")?);
        coordinator.replay(&key, record.value.map(Bytes::copy_from_slice).as_ref())?;
    }
    Ok(())
}

/// A batch that cannot be read costs its groups that one change. Refusing to load would cost every
/// group of the partition everything. The first and the last such batch are named.
fn report(partition: &Partition, damage: &[(Offset, anyhow::Error)]) {
    for (offset, error) in damage {
        tracing::error!("passed over the batch at offset {offset} of {}: {error}", partition.name);
    }
}
