//! Whether the replicas of a partition hold the same records, as far as their files tell.
//!
//! Each replica deletes and compacts by itself, so the files are not the same. What one has and
//! another lacks must be something that the other was free to remove.

mod compacted;
mod files;
#[cfg(test)]
mod tests;

use anyhow::{Result, bail, ensure};
use spliceway_protocol::Offset;
use spliceway_protocol::batch::Batch;

pub use files::{Replica, Segment, segments_in};

/// What a topic's settings let a replica remove.
#[derive(Debug, Clone, Copy)]
pub struct Cleanup {
    pub expires: bool,
    pub compacts: bool,
}

/// Fails with the first difference below `committed`. Returns how many records it has compared.
pub fn compare(replicas: &[Replica], committed: Offset, cleanup: Cleanup) -> Result<u64> {
    for replica in replicas {
        let (node, start, end) = (replica.node, replica.start, replica.end());
        ensure!(cleanup.expires || start == Offset(0), "node {node} starts at {start}");
        ensure!(end >= committed, "node {node} ends at {end}, and {committed} is committed");
        check_offsets(replica, cleanup)?;
    }
    if cleanup.compacts {
        return compacted::compare(replicas, committed);
    }
    let Some(longest) = replicas.iter().min_by_key(|replica| replica.start) else { return Ok(0) };
    for replica in replicas {
        let (ours, theirs) = (replica.between(replica.start, committed), longest.node);
        // The headers hold CRCs, which have been checked.
        let mut pairs = ours.iter().zip(longest.between(replica.start, committed));
        if let Some((Batch { header, .. }, other)) = pairs.find(|(a, b)| a.header != b.header) {
            bail!("node {} has {header:?}, and node {theirs} {:?}", replica.node, other.header);
        }
    }
    let batches = longest.between(longest.start, committed);
    Ok(batches.iter().map(|batch| batch.header.record_count as u64).sum())
}

fn check_offsets(replica: &Replica, cleanup: Cleanup) -> Result<()> {
    let mut next = replica.start;
    for Batch { header, .. } in &replica.batches {
        let (node, found) = (replica.node, header.base_offset);
        let follows = found == next || (cleanup.compacts && found > next);
        ensure!(follows, "node {node} has offset {found} where {next} is due");
        next = header.next_offset();
    }
    Ok(())
}
