//! Compares compacted replicas, record by record.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::{Result, ensure};
use spliceway_protocol::batch::{Decompressor, Marker};
use spliceway_protocol::{Offset, ProducerId};

use super::Replica;

const MAX_DECOMPRESSED_BYTES: usize = 128 << 20;

#[derive(Debug, PartialEq, Eq)]
struct Entry {
    /// The producer whose transaction it belongs to, or ends.
    transactor: Option<ProducerId>,
    content: Content,
}

#[derive(Debug, PartialEq, Eq)]
enum Content {
    Record { key: Vec<u8>, value: Option<Vec<u8>> },
    Marker(Marker),
}

type Entries = BTreeMap<Offset, Entry>;

pub(super) fn compare(replicas: &[Replica], committed: Offset) -> Result<u64> {
    let held = replicas.iter().map(entries).collect::<Result<Vec<_>>>()?;
    let mut all = BTreeMap::new();
    for (replica, entries) in replicas.iter().zip(&held) {
        for (&offset, entry) in entries {
            let first = *all.entry(offset).or_insert(entry);
            ensure!(
                offset >= committed || first == entry,
                "at offset {offset}, node {} has {entry:?}, and another {first:?}",
                replica.node
            );
        }
    }
    let removable = removable(&all);
    for (replica, entries) in replicas.iter().zip(&held) {
        // What this replica still has that a tombstone, or a marker, is there to settle.
        let (mut keys, mut transactors) = (HashSet::new(), HashSet::new());
        for (offset, entry) in all.range(replica.start.min(committed)..committed) {
            let is_held = entries.contains_key(offset);
            let is_needed = match &entry.content {
                Content::Marker(_) => transactors.remove(&entry.transactor),
                Content::Record { key, value } => {
                    let settles = value.is_some() || keys.contains(key);
                    if is_held {
                        keys.insert(key);
                        transactors.insert(entry.transactor);
                    }
                    settles && !removable.contains(offset)
                }
            };
            ensure!(is_held || !is_needed, "node {} lacks {entry:?} at {offset}", replica.node);
        }
    }
    Ok(all.range(..committed).count() as u64)
}

fn entries(replica: &Replica) -> Result<Entries> {
    let (mut entries, mut decompressor) =
        (Entries::new(), Decompressor::new(MAX_DECOMPRESSED_BYTES));
    for batch in &replica.batches {
        let transactor = batch.header.transactor().map(|producer| producer.id);
        let marker = Marker::parse(&batch.header, &batch.body);
        for record in decompressor.records(&batch.header, &batch.body)? {
            let record = record?;
            let (key, value) = (record.key.unwrap_or_default().into(), record.value.map(Vec::from));
            let content = marker.map_or(Content::Record { key, value }, Content::Marker);
            entries.insert(record.offset, Entry { transactor, content });
        }
    }
    Ok(entries)
}

/// The records that were aborted, or that a later and committed one has replaced.
fn removable(all: &BTreeMap<Offset, &Entry>) -> HashSet<Offset> {
    let (mut removable, mut replaced) = (HashSet::new(), HashSet::new());
    let mut outcomes = HashMap::new();
    for (&offset, entry) in all.iter().rev() {
        match &entry.content {
            Content::Marker(marker) => _ = outcomes.insert(entry.transactor, marker.committed),
            Content::Record { key, .. } => {
                // `None` while its transaction is open.
                let is_committed = match entry.transactor {
                    None => Some(true),
                    transactor => outcomes.get(&transactor).copied(),
                };
                if replaced.contains(key) || is_committed == Some(false) {
                    removable.insert(offset);
                } else if is_committed == Some(true) {
                    replaced.insert(key);
                }
            }
        }
    }
    removable
}
