//! Batches that no correct client writes. Each goes to a partition of its own, so that one wrongly
//! accepted batch does not shift the offsets of the rest.

use bytes::{BufMut, Bytes};
use spliceway_protocol::batch::{
    Batch, BatchBuilder, BatchHeader, Codec, Compression, Headers, Record,
};
use spliceway_protocol::{ErrorCode, LeaderEpoch, Offset};

use super::{batch, time, timed, with};
use crate::harness::records::idempotent;
use crate::harness::{Broker, requests};
use crate::session::Session;

scenarios![framing, headers, records, numbering, compression];

const LENGTH_AT: usize = 8;
const MAGIC_AT: usize = 16;
const CRC_AT: usize = 17;

fn try_each(s: &mut Session<'_>, cases: Vec<(String, Bytes)>) {
    let topic = s.topic("t", cases.len() as i32, &[]);
    for (partition, (step, bytes)) in (0..).zip(cases) {
        s.ask(&step, &requests::produce(&topic, partition, bytes));
        s.ask(format!("{step}, read back"), &requests::fetch(&topic, &[(partition, 0)]));
    }
}

fn sealed(mut batch: Batch) -> Bytes {
    batch.seal();
    batch.to_bytes()
}

/// A message of format 0 or 1, with a false CRC: its format is reason enough to refuse it.
fn legacy(magic: u8) -> Vec<u8> {
    let timestamp: &[u8] = if magic == 1 { &[0; 8] } else { &[] };
    let message = [&[0, 0, 0, 0, magic, 0], timestamp, b"\xff\xff\xff\xff\0\0\0\x01v"].concat();
    [&[0; 8][..], &(message.len() as u32).to_be_bytes(), &message].concat()
}

fn framing(s: &mut Session<'_>) {
    let good = batch(2).to_bytes().to_vec();
    let length = (good.len() - LENGTH_AT - 4) as i32;
    let claiming = |length: i32| with(good.clone(), |b| (&mut b[LENGTH_AT..]).put_i32(length));
    let cases = [
        ("no bytes", Vec::new()),
        ("five bytes", good[..5].into()),
        ("half a header", good[..30].into()),
        ("a byte short", good[..good.len() - 1].into()),
        ("a false CRC", with(good.clone(), |b| b[CRC_AT] ^= 1)),
        ("a flipped bit", with(good.clone(), |b| *b.last_mut().unwrap() ^= 1)),
        ("a length one too large", claiming(length + 1)),
        ("a length one too small", claiming(length - 1)),
        ("a length within the header", claiming(20)[..32].into()),
        ("a length of zero", claiming(0)),
        ("a negative length", claiming(-1)),
        ("the largest length", claiming(i32::MAX)),
        ("two batches", good.repeat(2)),
        ("three trailing bytes", [&good[..], b"end"].concat()),
        ("trailing zeros", [&good[..], &[0; 40]].concat()),
        ("half a second batch", [&good[..], &good[..40]].concat()),
        ("format 0", legacy(0)),
        ("format 1", legacy(1)),
        ("format 3", with(good.clone(), |b| b[MAGIC_AT] = 3)),
        ("format -1", with(good.clone(), |b| b[MAGIC_AT] = 0xff)),
    ];
    try_each(s, cases.map(|(step, bytes)| (step.into(), bytes.into())).into());
}

/// Not a scenario, because Kafka never answers this request.
#[test]
fn null_records_are_refused() {
    let broker = Broker::start();
    let mut connection = broker.connect();
    let topic = connection.create_topic("t", 1, &[]);
    let mut request = requests::produce(&topic, 0, Bytes::new());
    request.topics[0].partitions[0].records = None;
    let answer = connection.ask(&request).topics.remove(0).partitions.remove(0);
    assert_eq!(answer.error_code, ErrorCode::INVALID_RECORD);
}

fn headers(s: &mut Session<'_>) {
    type Change = fn(&mut BatchHeader);
    let changes: [(&str, Change); 17] = [
        ("a base offset", |h| h.base_offset = Offset(5)),
        ("a negative base offset", |h| h.base_offset = Offset(-1)),
        ("a leader epoch", |h| h.leader_epoch = Some(LeaderEpoch(7))),
        ("a last offset too large", |h| h.last_offset_delta += 1),
        ("a last offset too small", |h| h.last_offset_delta -= 1),
        ("a count too large", |h| (h.record_count, h.last_offset_delta) = (3, 2)),
        ("a count too small", |h| (h.record_count, h.last_offset_delta) = (1, 0)),
        ("a count of zero", |h| (h.record_count, h.last_offset_delta) = (0, -1)),
        ("a negative count", |h| (h.record_count, h.last_offset_delta) = (-1, -2)),
        ("the largest count", |h| (h.record_count, h.last_offset_delta) = (i32::MAX, i32::MAX - 1)),
        ("the transactional flag", |h| h.attributes |= 0x10),
        ("the control flag", |h| h.attributes |= 0x20),
        ("the delete horizon flag", |h| h.attributes |= 0x40),
        ("an unknown flag", |h| h.attributes |= 0x100),
        ("a producer without a sequence", |h| (h.producer_id, h.producer_epoch) = (7, 0)),
        ("a producer without an epoch", |h| (h.producer_id, h.base_sequence) = (7, 0)),
        ("a sequence without a producer", |h| h.base_sequence = 3),
    ];
    let mut cases = Vec::new();
    for codec in [Codec::None, Codec::Gzip] {
        for (step, change) in changes {
            let batch = with(timed([time(0), time(1)], codec), |b| change(&mut b.header));
            cases.push((format!("{step}, {codec}"), sealed(batch)));
        }
    }
    let transactional = with(idempotent(batch(1), 7, 0, 0), |b| b.header.attributes |= 0x10);
    cases.push(("a transaction without an id".into(), sealed(transactional)));
    cases.push(("no records".into(), sealed(BatchBuilder::default().finish(Codec::None))));
    try_each(s, cases);
}

/// A batch that declares one record, around `body`.
fn holding(body: Vec<u8>, codec: Codec) -> Bytes {
    sealed(with(timed([time(0)], codec), |batch| batch.body = body.into()))
}

fn records(s: &mut Session<'_>) {
    // Length, attributes, timestamp, offset, key, value and headers, in zigzag: 1 is -1 and 2 is 1.
    let bodies: [(&str, &[u8]); 14] = [
        ("a well-formed record", b"\x0e\0\0\0\x01\x02v\0"),
        ("attributes", b"\x0e\x55\0\0\x01\x02v\0"),
        ("a padded number", b"\x10\0\x80\0\0\x01\x02v\0"),
        ("a length too large", b"\x10\0\0\0\x01\x02v\0"),
        ("a length too small", b"\x0c\0\0\0\x01\x02v\0"),
        ("a negative length", b"\x01\0\0\0\x01\x02v\0"),
        ("an endless number", b"\xff\xff\xff\xff\xff\xff\xff\xff"),
        ("a key beyond the record", b"\x0e\0\0\0\x7e\x02v\0"),
        ("a key length of -2", b"\x0e\0\0\0\x03\x02v\0"),
        ("a negative header count", b"\x0e\0\0\0\x01\x02v\x01"),
        ("a missing header", b"\x0e\0\0\0\x01\x02v\x02"),
        ("a header without a key", b"\x12\0\0\0\x01\x02v\x02\x01\x01"),
        ("a header key that is not UTF-8", b"\x14\0\0\0\x01\x02v\x02\x02\xff\x01"),
        ("bytes after the last record", b"\x0e\0\0\0\x01\x02v\0\0"),
    ];
    let mut cases = Vec::new();
    for codec in [Codec::None, Codec::Gzip] {
        for (step, body) in bodies {
            let body = Compression::from(codec).compress(body.into());
            cases.push((format!("{step}, {codec}"), holding(body, codec)));
        }
    }
    try_each(s, cases);
}

fn misnumbered() -> Vec<(String, Bytes)> {
    let mut cases = Vec::new();
    for codec in [Codec::None, Codec::Zstd] {
        for offsets in [[0, 0, 0], [2, 1, 0], [0, 5, 2], [-1, 1, 2]] {
            let mut builder = BatchBuilder::default();
            for offset in offsets.map(Offset) {
                let (key, value, headers) = (None, Some(&b"v"[..]), Headers::default());
                builder.push(&Record { offset, timestamp: time(0), key, value, headers });
            }
            let batch = with(builder.finish(codec), |b| b.header.last_offset_delta = 2);
            cases.push((format!("{codec} numbered {offsets:?}"), sealed(batch)));
        }
    }
    cases
}

fn numbering(s: &mut Session<'_>) {
    try_each(s, misnumbered());
}

/// The intended difference, which Kafka's answers cannot vouch for.
#[test]
fn misnumbered_records_are_renumbered() {
    let broker = Broker::start();
    let mut connection = broker.connect();
    let topic = connection.create_topic("t", 1, &[]);
    for (_, bytes) in misnumbered() {
        connection.ask(&requests::produce(&topic, 0, bytes));
    }
    let offsets: Vec<_> = connection.fetch_all(&topic, 0).iter().map(|r| r.offset).collect();
    assert_eq!(offsets, Vec::from_iter(0..3 * misnumbered().len() as i64));
}

fn compression(s: &mut Session<'_>) {
    let plain = timed([time(0)], Codec::None);
    let mut cases = Vec::new();
    for codec in &Codec::ALL[1..] {
        let good = timed([time(0)], *codec).body.to_vec();
        for (step, body) in [
            ("empty", Vec::new()),
            ("not compressed", plain.body.to_vec()),
            ("cut in half", good[..good.len() / 2].into()),
            ("with a damaged start", with(good.clone(), |body| body[1] ^= 0xff)),
        ] {
            cases.push((format!("{codec} that is {step}"), holding(body, *codec)));
        }
    }
    // One literal, without the framing of snappy-java. librdkafka writes this form.
    let length = plain.body.len() as u8;
    let raw_snappy = [&[length, (length - 1) << 2][..], &plain.body].concat();
    cases.push(("raw snappy".into(), holding(raw_snappy, Codec::Snappy)));
    for id in 5..8 {
        let unknown = with(plain.clone(), |batch| batch.header.attributes |= id);
        cases.push((format!("codec {id}"), sealed(unknown)));
    }
    try_each(s, cases);
}
