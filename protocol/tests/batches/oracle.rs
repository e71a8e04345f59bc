//! Each side reads the batches that the other writes.

use bytes::{Bytes, BytesMut};
use fastrand::Rng;
use kafka_protocol::protocol::StrBytes;
use kafka_protocol::records::{
    self as theirs, Compression, RecordBatchDecoder, RecordBatchEncoder, RecordEncodeOptions,
};
use spliceway_protocol::LeaderEpoch;
use spliceway_protocol::batch::{Batch, BatchHeader, Codec, Rules, TimestampType};

use crate::{NOW_MS, Owned, RULES, build, read, sample_records, validate};

const CODECS: [(Codec, Compression); 5] = [
    (Codec::None, Compression::None),
    (Codec::Gzip, Compression::Gzip),
    (Codec::Snappy, Compression::Snappy),
    (Codec::Lz4, Compression::Lz4),
    (Codec::Zstd, Compression::Zstd),
];

fn header() -> BatchHeader {
    BatchHeader {
        leader_epoch: Some(LeaderEpoch(3)),
        producer_id: 4,
        producer_epoch: 5,
        base_sequence: 6,
        ..BatchHeader::default()
    }
}

/// The record as the oracle sees it in a batch with our [`header`].
fn their_record(record: &Owned) -> theirs::Record {
    let Owned { offset, timestamp, key, value, headers } = record.clone();
    theirs::Record {
        transactional: false,
        control: false,
        delete_horizon: false,
        partition_leader_epoch: 3,
        producer_id: 4,
        producer_epoch: 5,
        sequence: 6 + offset as i32,
        timestamp_type: theirs::TimestampType::Creation,
        offset,
        timestamp,
        key,
        value,
        headers: headers.into_iter().map(|(k, v)| (StrBytes::from_utf8(k).unwrap(), v)).collect(),
    }
}

/// The largest spans several blocks of snappy and lz4.
fn samples() -> [Vec<Owned>; 3] {
    let mut rng = Rng::with_seed(1);
    [(1, 10), (200, 300), (8, 70_000)].map(|(n, longest)| sample_records(&mut rng, n, longest))
}

fn their_batch(records: &[Owned], compression: Compression) -> Bytes {
    let records: Vec<_> = records.iter().map(their_record).collect();
    let mut bytes = BytesMut::new();
    let options = RecordEncodeOptions { version: 2, compression };
    RecordBatchEncoder::encode(&mut bytes, &records, &options).unwrap();
    bytes.freeze()
}

fn assert_oracle_reads(batch: &Batch, compression: Compression, records: &[Owned]) {
    let set = RecordBatchDecoder::decode(&mut batch.to_bytes()).unwrap();
    assert_eq!(set.compression, compression);
    assert!(set.records.into_iter().eq(records.iter().map(their_record)), "{compression:?}");
}

#[test]
fn the_oracle_reads_our_batches() {
    for records in samples() {
        for (codec, compression) in CODECS {
            let batch = build(header(), &records, codec);
            assert!(read(&batch) == records, "{codec}");
            assert_oracle_reads(&batch, compression, &records);
        }
    }
}

#[test]
fn the_oracles_batches_are_read_and_accepted_as_they_came() {
    for records in samples() {
        for (codec, compression) in CODECS {
            let sent = their_batch(&records, compression);
            let batch = validate(sent.clone(), &RULES).unwrap();
            assert!(batch.to_bytes() == sent && read(&batch) == records, "{codec}");
            assert_eq!(Batch::split_from(&mut sent.clone()), Ok(Some(batch)));
        }
    }
}

#[test]
fn a_topics_codec_replaces_the_producers() {
    let [_, records, _] = samples();
    for (_, sent) in CODECS {
        for (codec, stored) in CODECS {
            let rules = Rules { compression: Some(codec.into()), ..RULES };
            let batch = validate(their_batch(&records, sent), &rules).unwrap();
            assert_oracle_reads(&batch, stored, &records);
        }
    }
}

#[test]
fn a_stamped_batch_is_intact_and_carries_the_brokers_time() {
    let [records, ..] = samples();
    let mut batch = build(header(), &records, Codec::Lz4);
    batch.stamp(NOW_MS);
    assert_eq!(batch.header.timestamp_type(), TimestampType::LogAppendTime);
    assert_eq!(batch.header.max_timestamp, NOW_MS);
    let set = RecordBatchDecoder::decode(&mut batch.to_bytes()).unwrap();
    assert_eq!(set.records[0].timestamp_type, theirs::TimestampType::LogAppend);
}
