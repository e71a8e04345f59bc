//! A producer's batch, with its compression. The first byte is a set of the options below.

use std::io::{Read, Write};

use bytes::Bytes;
use lz4_flex::frame::{BlockSize, FrameDecoder, FrameEncoder, FrameInfo};
use spliceway_protocol::batch::{
    Batch, BatchBuilder, BatchHeader, Codec, Compression, Decompressor, HEADER_BYTES, Headers,
    Marker, Record, Rules, TimestampType, Validator,
};
use spliceway_protocol::{ApiKey, Offset, Producer};

use super::tagged;

/// Its length and CRC are left as they are.
const UNSEALED: u8 = 1;
/// Its records are yet to be compressed, so that mutations reach them through any codec.
const TO_COMPRESS: u8 = 2;
const STRICT_TOPIC: u8 = 4;
const APPEND_TIME_TOPIC: u8 = 8;
/// The bits from here on choose the topic's codec.
const CODEC_SHIFT: u8 = 4;

const MAX_DECOMPRESSED_BYTES: usize = 256 << 10;
const NOW_MS: i64 = 1_700_000_000_000;

pub fn run(input: &[u8]) -> bool {
    let Some((&options, bytes)) = input.split_first() else { return false };
    let sent = sealed(bytes, options).unwrap_or_else(|| Bytes::copy_from_slice(bytes));
    if let Ok(Some(batch)) = Batch::split_from(&mut sent.clone()) {
        Marker::parse(&batch.header, &batch.body);
        if batch.header.codec() == Some(Codec::Lz4) {
            compare_lz4(&batch.body);
        }
    }
    let (rules, version) = (rules(options), *ApiKey::Produce.versions().end());
    let validated = Validator::new(MAX_DECOMPRESSED_BYTES).validate(sent, version, &rules, NOW_MS);
    validated.inspect(assert_sound).is_ok()
}

fn sealed(bytes: &[u8], options: u8) -> Option<Bytes> {
    let (header, body) = bytes.split_first_chunk().filter(|_| options & UNSEALED == 0)?;
    let header = BatchHeader::parse(header).ok()?;
    let codec = header.codec().filter(|_| options & TO_COMPRESS != 0).unwrap_or_default();
    let mut batch = Batch { header, body: Compression::from(codec).compress(body.into()).into() };
    batch.seal();
    Some(batch.to_bytes())
}

fn rules(options: u8) -> Rules {
    let is_strict = options & STRICT_TOPIC != 0;
    let tolerance_ms = if is_strict { 1000 } else { i64::MAX };
    let codec =
        usize::from(options >> CODEC_SHIFT).checked_sub(1).and_then(|it| Codec::ALL.get(it));
    Rules {
        max_batch_bytes: if is_strict { 1000 } else { usize::MAX },
        keys_required: is_strict,
        timestamp_type: match options & APPEND_TIME_TOPIC {
            0 => TimestampType::CreateTime,
            _ => TimestampType::LogAppendTime,
        },
        timestamp_before_max_ms: tolerance_ms,
        timestamp_after_max_ms: tolerance_ms,
        compression: codec.map(|&codec| codec.into()),
    }
}

/// What a consumer, and the log's indexes, rely on.
fn assert_sound(Batch { header, body }: &Batch) {
    assert_eq!((header.crc, header.size()), (header.checksum(body), HEADER_BYTES + body.len()));
    // Renumbering can make records longer.
    let mut decompressor = Decompressor::new(4 * MAX_DECOMPRESSED_BYTES);
    let (mut next, mut newest) = (Offset(0), -1);
    for record in decompressor.records(header, body).unwrap().map(Result::unwrap) {
        assert_eq!(record.offset, next);
        (next, newest) = (next + 1, newest.max(record.timestamp));
        record.headers.into_iter().for_each(drop);
    }
    assert_eq!((header.next_offset(), header.max_timestamp), (next, newest));
}

/// The library's reader of frames must agree with ours, whatever our buffer held before.
fn compare_lz4(frame: &[u8]) {
    let mut decompressor = Decompressor::new(MAX_DECOMPRESSED_BYTES);
    let earlier = Compression::from(Codec::Lz4).compress(vec![0xaa; 1000]);
    decompressor.decompress(Codec::Lz4, &earlier).unwrap();
    if let Ok(ours) = decompressor.decompress(Codec::Lz4, frame) {
        let mut theirs = Vec::new();
        FrameDecoder::new(frame).read_to_end(&mut theirs).unwrap();
        assert_eq!(ours, theirs);
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let plain = sample(Codec::None);
    let with_body = |codec, body: Vec<u8>| {
        let mut batch = Batch { header: plain.header, body: body.into() };
        batch.header.set_codec(codec);
        batch.to_bytes()
    };
    let mut seeds =
        vec![tagged(UNSEALED, plain.to_bytes()), tagged(STRICT_TOPIC, plain.to_bytes())];
    for codec in Codec::ALL {
        let recompressed = (codec as u8 + 1) << CODEC_SHIFT | APPEND_TIME_TOPIC;
        seeds.extend([0, recompressed].map(|it| tagged(it, sample(codec).to_bytes())));
        seeds.push(tagged(TO_COMPRESS, with_body(codec, plain.body.to_vec())));
        let twice =
            plain.body.chunks(60).map(|part| Compression::from(codec).compress(part.into()));
        if matches!(codec, Codec::Gzip | Codec::Zstd) {
            seeds.push(tagged(0, with_body(codec, twice.flatten().collect())));
        }
    }
    // What follows Java's header and a length is the raw block that librdkafka sends.
    seeds.push(tagged(0, with_body(Codec::Snappy, sample(Codec::Snappy).body[20..].into())));
    let checked = FrameInfo::new().block_checksums(true).content_checksum(true);
    let sized = FrameInfo::new().content_size(Some(plain.body.len() as u64));
    for frame in [checked, sized.block_size(BlockSize::Max4MB)] {
        let mut encoder = FrameEncoder::with_frame_info(frame, Vec::new());
        for block in plain.body.chunks(100) {
            encoder.write_all(block).and_then(|()| encoder.flush()).unwrap();
        }
        seeds.push(tagged(0, with_body(Codec::Lz4, encoder.finish().unwrap())));
    }
    seeds
}

fn sample(codec: Codec) -> Batch {
    let mut builder = BatchBuilder::new(BatchHeader::transactional(Producer::new(1, 2), 3));
    builder.add(NOW_MS, Some(b"key"), Some(&b"value".repeat(20))).add(NOW_MS - 9, Some(b""), None);
    let mut buffer = Vec::new();
    let headers = Headers::encode(&[(b"a", Some(b"b")), (b"c", None)], &mut buffer);
    let (key, value) = (Some(&b"k"[..]), Some(&b"v"[..]));
    builder.push(&Record { offset: Offset(2), timestamp: NOW_MS + 9, key, value, headers });
    builder.finish(codec)
}
