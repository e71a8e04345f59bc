//! Kafka's `.snapshot` files: the producers of a log as of the offset in the file's name.
//!
//! Kafka writes one entry for each producer, its last batch, and so refuses a retry of an earlier
//! one after a restart. We write an entry for every remembered batch, oldest first. The format is
//! the same, and Kafka keeps the last entry of each producer.

use bytes::{Buf, BufMut};
use spliceway_protocol::{Offset, ProducerId};

use super::{Producer, Producers, Written};
use crate::disk::{File, Folder};
use crate::segment::FileKind;
use crate::{Damage, Result, StorageError};

const VERSION: i16 = 1;
const CRC_AT: usize = 2;
const CHECKED_FROM: usize = 6;
const HEADER_BYTES: usize = 10;
const ENTRY_BYTES: usize = 46;

pub(crate) fn encode(producers: &Producers) -> Vec<u8> {
    let count: usize = producers.by_id.values().map(|it| it.batches().len().max(1)).sum();
    let mut bytes = Vec::with_capacity(HEADER_BYTES + count * ENTRY_BYTES);
    bytes.put_i16(VERSION);
    bytes.put_u32(0);
    bytes.put_i32(count as i32);
    for (id, producer) in &producers.by_id {
        let none = (producer.count == 0).then(|| Written::none(Offset(-1), producer.seen_ms));
        for written in producer.batches().iter().rev().chain(&none) {
            bytes.put_i64(id.0);
            bytes.put_i16(producer.epoch);
            bytes.put_i32(written.last_sequence);
            bytes.put_i64(written.last_offset.0);
            bytes.put_i32(written.offset_delta);
            bytes.put_i64(written.timestamp);
            bytes.put_i32(producer.coordinator_epoch);
            bytes.put_i64(Offset::to_wire(producer.transaction_start));
        }
    }
    let crc = crc32c::crc32c(&bytes[CHECKED_FROM..]);
    bytes[CRC_AT..CHECKED_FROM].copy_from_slice(&crc.to_be_bytes());
    bytes
}

/// Does not sync the file, and leaves none if it fails.
pub(crate) fn write(folder: &Folder, offset: Offset, bytes: &[u8]) -> Result<File> {
    let name = FileKind::Snapshot.name(offset);
    folder.write(&name, bytes).or_else(|error| folder.remove(&name).and(Err(error)))
}

/// One entry of a snapshot.
pub(crate) struct Entry {
    pub(crate) id: ProducerId,
    pub(crate) epoch: i16,
    pub(crate) written: Written,
    coordinator_epoch: i32,
    pub(crate) transaction_start: Option<Offset>,
}

pub(crate) fn read_entries(folder: &Folder, name: &str) -> Result<Vec<Entry>> {
    let bytes = folder.read(name)?.unwrap_or_default();
    let path = folder.path().join(name);
    let damaged = |damage| Err(StorageError::Damaged { path: path.clone(), position: 0, damage });
    let Some((mut header, entries)) = bytes.split_at_checked(HEADER_BYTES) else {
        return damaged(Damage::Content("the file is shorter than its header".into()));
    };
    let (version, crc, count) = (header.get_i16(), header.get_u32(), header.get_u32());
    if crc != crc32c::crc32c(&bytes[CHECKED_FROM..]) {
        return damaged(Damage::Checksum);
    }
    if version > VERSION {
        return Err(StorageError::NewerFormat { path, version: version.into() });
    }
    if version != VERSION || entries.len() != count as usize * ENTRY_BYTES {
        return damaged(Damage::Content("the header does not describe the entries".into()));
    }
    Ok(entries.chunks_exact(ENTRY_BYTES).map(decode_entry).collect())
}

/// Where in its file an entry is.
pub(crate) fn place(entry: usize) -> u64 {
    (HEADER_BYTES + entry * ENTRY_BYTES) as u64
}

fn decode_entry(mut bytes: &[u8]) -> Entry {
    Entry {
        id: ProducerId(bytes.get_i64()),
        epoch: bytes.get_i16(),
        written: Written {
            last_sequence: bytes.get_i32(),
            last_offset: Offset(bytes.get_i64()),
            offset_delta: bytes.get_i32(),
            timestamp: bytes.get_i64(),
        },
        coordinator_epoch: bytes.get_i32(),
        transaction_start: Offset::from_wire(bytes.get_i64()),
    }
}

pub(crate) fn read(folder: &Folder, name: &str, now_ms: i64) -> Result<Producers> {
    let mut producers = Producers::default();
    for entry in read_entries(folder, name)? {
        let Entry { id, epoch, written, coordinator_epoch, transaction_start } = entry;
        let producer = producers.by_id.entry(id).or_insert_with(|| Producer::new(epoch));
        producer.remember(epoch, written, written.timestamp.min(now_ms));
        producer.coordinator_epoch = coordinator_epoch;
        producer.transaction_start = transaction_start;
    }
    for first in producers.by_id.values().filter_map(|producer| producer.transaction_start) {
        producers.transactions.begin(first);
    }
    Ok(producers)
}
