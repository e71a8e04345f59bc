//! Record batches: against `kafka-protocol`, in the framings of other clients, and when hostile.

mod framings;
mod hostile;
mod oracle;

use bytes::Bytes;
use fastrand::Rng;
use spliceway_protocol::batch::{
    Batch, BatchBuilder, BatchHeader, Codec, Decompressor, Headers, Record, Rejection, Rules,
    TimestampType, Validator,
};
use spliceway_protocol::{ApiKey, Offset};

const NOW_MS: i64 = 1_700_000_000_000;

/// The most that a batch may decompress to.
const LIMIT: usize = 1 << 20;

const COMPRESSING: [Codec; 4] = [Codec::Gzip, Codec::Snappy, Codec::Lz4, Codec::Zstd];

const RULES: Rules = Rules {
    max_batch_bytes: usize::MAX,
    keys_required: false,
    timestamp_type: TimestampType::CreateTime,
    timestamp_before_max_ms: i64::MAX,
    timestamp_after_max_ms: i64::MAX,
    compression: None,
};

/// A record that owns its bytes.
#[derive(Debug, Clone, PartialEq)]
struct Owned {
    offset: i64,
    timestamp: i64,
    key: Option<Bytes>,
    value: Option<Bytes>,
    headers: Vec<(Bytes, Option<Bytes>)>,
}

/// Records from offset 0, with null, empty and long fields and timestamps in no order.
fn sample_records(rng: &mut Rng, count: i64, longest: usize) -> Vec<Owned> {
    let field = |rng: &mut Rng| {
        let length = [None, Some(0), Some(rng.usize(..100)), Some(longest)][rng.usize(..4)]?;
        Some((0..length).map(|_| rng.u8(..4)).collect())
    };
    let record = |offset| Owned {
        offset,
        timestamp: NOW_MS + rng.i64(-100_000..100_000),
        key: field(rng),
        value: field(rng),
        headers: (0..rng.u8(..3)).map(|n| (format!("h{n}").into(), field(rng))).collect(),
    };
    (0..count).map(record).collect()
}

fn build(header: BatchHeader, records: &[Owned], codec: Codec) -> Batch {
    let (mut builder, mut buffer) = (BatchBuilder::new(header), Vec::new());
    for record in records {
        let pairs: Vec<_> = record.headers.iter().map(|(k, v)| (&k[..], v.as_deref())).collect();
        builder.push(&Record {
            offset: Offset(record.offset),
            timestamp: record.timestamp,
            key: record.key.as_deref(),
            value: record.value.as_deref(),
            headers: Headers::encode(&pairs, &mut buffer),
        });
    }
    builder.finish(codec)
}

fn read(batch: &Batch) -> Vec<Owned> {
    assert_eq!(batch.header.checksum(&batch.body), batch.header.crc);
    let own = Bytes::copy_from_slice;
    let owned = |record: Record<'_>| Owned {
        offset: record.offset.0,
        timestamp: record.timestamp,
        key: record.key.map(own),
        value: record.value.map(own),
        headers: record.headers.into_iter().map(|(k, v)| (own(k), v.map(own))).collect(),
    };
    let mut decompressor = Decompressor::new(LIMIT);
    let records = decompressor.records(&batch.header, &batch.body).unwrap();
    records.map(Result::unwrap).map(owned).collect()
}

/// The batch with another body, and a CRC that vouches for it.
fn with_body(batch: &Batch, codec: Codec, body: Vec<u8>) -> Batch {
    let mut batch = Batch { header: batch.header, body: body.into() };
    batch.header.set_codec(codec);
    batch.seal();
    batch
}

fn validate(bytes: Bytes, rules: &Rules) -> Result<Batch, Rejection> {
    Validator::new(LIMIT).validate(bytes, *ApiKey::Produce.versions().end(), rules, NOW_MS)
}
