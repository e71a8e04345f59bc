//! Batches to write, and the records that come back.

use bytes::Bytes;
use spliceway_protocol::batch::{Batch, BatchBuilder, Codec, Decompressor, Record};

use super::now_ms;

const MAX_DECOMPRESSED_BYTES: usize = 256 << 20;

/// A record as a consumer sees it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Stored {
    pub offset: i64,
    pub timestamp: i64,
    pub key: Option<Bytes>,
    pub value: Option<Bytes>,
    pub headers: Vec<(Bytes, Option<Bytes>)>,
}

/// An uncompressed batch of these values, without keys, written now.
pub fn batch(values: impl IntoIterator<Item: AsRef<[u8]>>) -> Batch {
    let (mut builder, now) = (BatchBuilder::default(), now_ms());
    for value in values {
        builder.add(now, None, Some(value.as_ref()));
    }
    builder.finish(Codec::None)
}

/// Bytes that do not compress, and that are the same for the same seed.
pub fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

/// `batch` as an idempotent producer sends it.
pub fn idempotent(mut batch: Batch, producer_id: i64, epoch: i16, sequence: i32) -> Batch {
    batch.header.producer_id = producer_id;
    batch.header.producer_epoch = epoch;
    batch.header.base_sequence = sequence;
    batch.seal();
    batch
}

/// The whole batches in a Fetch response or a segment. Each must have a true CRC.
#[track_caller]
pub fn split(mut bytes: Bytes) -> Vec<Batch> {
    let mut batches = Vec::new();
    while let Some(batch) = Batch::split_from(&mut bytes).expect("a valid batch header") {
        let header = batch.header;
        assert_eq!(header.crc, header.checksum(&batch.body), "the CRC of {header:?}");
        batches.push(batch);
    }
    batches
}

#[track_caller]
pub fn records_of(batch: &Batch) -> Vec<Stored> {
    try_records_of(batch).expect("a well-formed batch")
}

pub fn try_records_of(batch: &Batch) -> Option<Vec<Stored>> {
    let own = Bytes::copy_from_slice;
    let stored = |record: Record<'_>| Stored {
        offset: record.offset.0,
        timestamp: record.timestamp_in(&batch.header),
        key: record.key.map(own),
        value: record.value.map(own),
        headers: record.headers.into_iter().map(|(k, v)| (own(k), v.map(own))).collect(),
    };
    let mut decompressor = Decompressor::new(MAX_DECOMPRESSED_BYTES);
    let records = decompressor.records(&batch.header, &batch.body).ok()?;
    records.map(|record| record.ok().map(stored)).collect()
}
