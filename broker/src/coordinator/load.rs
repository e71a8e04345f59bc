//! Rebuilds a machine from its partition.

use std::rc::Rc;
use std::time::Instant;

use anyhow::{Context, Result, anyhow, ensure};
use bytes::Bytes;
use spliceway_protocol::Offset;
use spliceway_protocol::batch::{Batch, Decompressor, Marker};

use super::{Machine, Now};
use crate::partition::Partition;

/// What is replayed at a time, between which the shard does its other work.
const SLICE_BYTES: usize = 256 << 10;

/// Waits until all that earlier leaders left in the log is committed, and replays it.
pub(super) async fn load<M: Machine>(partition: &Rc<Partition>) -> Result<M> {
    partition.await_repairs().await?;
    partition.all_committed().await;
    // A leader that was cut off may lead again in the same epoch, with more to commit.
    partition.check_leader()?;
    let (shard, started) = (partition.shard(), Instant::now());
    let mut machine = M::empty(partition);
    let mut decompressor = Decompressor::new(shard.node.settings.max_decompressed_batch_bytes);

    let start = partition.log()?.start();
    let (mut offset, mut damage) = (start, Vec::new());
    loop {
        while let Some(flaw) = partition.flaw_at(offset) {
            damage.truncate(1);
            damage.push((offset, anyhow!("{flaw}")));
            offset = flaw.offsets.end;
        }
        let Some(mut slice) = partition.read_bytes(offset, SLICE_BYTES).await? else { break };
        let from = offset;
        while let Some(batch) = Batch::split_from(&mut slice)? {
            // It was intact a moment ago. The next attempt has it repaired first.
            let is_intact = batch.header.checksum(&batch.body) == batch.header.crc;
            ensure!(is_intact, "the batch at offset {offset} does not match its CRC");
            offset = offset.max(batch.header.next_offset());
            if let Err(error) = replay(&mut machine, &batch, &mut decompressor) {
                damage.truncate(1);
                damage.push((batch.header.base_offset, error));
            }
        }
        ensure!(offset > from, "the batch at offset {from} is damaged");
    }
    report(partition, &damage);
    if offset > start {
        tracing::debug!(
            "loaded the {} of {} in {:.1?}",
            M::SUBJECT,
            partition.name,
            started.elapsed()
        );
    }
    machine.loaded(Now::read(), shard);
    Ok(machine)
}

fn replay(
    machine: &mut impl Machine,
    batch: &Batch,
    decompressor: &mut Decompressor,
) -> Result<()> {
    let header = &batch.header;
    if header.is_control() {
        let ending = header.transactor().zip(Marker::parse(header, &batch.body));
        ending.into_iter().for_each(|(producer, marker)| machine.replay_marker(producer, marker));
        return Ok(());
    }
    for record in decompressor.records(header, &batch.body)? {
        let record = record?;
        let key = Bytes::copy_from_slice(record.key.context("a record has no key")?);
        machine.replay(
            header.transactor(),
            &key,
            record.value.map(Bytes::copy_from_slice).as_ref(),
        )?;
    }
    Ok(())
}

/// A batch that cannot be read or repaired costs that one change. Refusing to load would cost everything that
/// the partition holds. The first and the last such batch are named.
fn report(partition: &Partition, damage: &[(Offset, anyhow::Error)]) {
    for (offset, error) in damage {
        tracing::error!("passed over the batch at offset {offset} of {}: {error}", partition.name);
    }
}
