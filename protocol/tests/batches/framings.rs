//! The ways in which clients frame compressed records.

use std::io::Write;

use fastrand::Rng;
use lz4_flex::frame::{BlockMode, BlockSize, FrameEncoder, FrameInfo};
use spliceway_protocol::ErrorCode;
use spliceway_protocol::batch::{BatchHeader, Codec, Compression, Decompressor};

use crate::{LIMIT, RULES, build, read, sample_records, validate, with_body};

/// Validates a batch whose records `compress` has framed, and checks that they read back.
fn submit(codec: Codec, compress: impl Fn(&[u8]) -> Vec<u8>) -> Result<(), ErrorCode> {
    let records = sample_records(&mut Rng::with_seed(1), 40, 5_000);
    let plain = build(BatchHeader::default(), &records, Codec::None);
    let sent = with_body(&plain, codec, compress(&plain.body));
    let accepted = validate(sent.to_bytes(), &RULES).map_err(|rejection| rejection.code)?;
    assert!(accepted == sent && read(&accepted) == records);
    Ok(())
}

fn ours(codec: Codec, data: &[u8]) -> Vec<u8> {
    Compression::from(codec).compress(data.to_vec())
}

fn raw_snappy(data: &[u8]) -> Vec<u8> {
    snap::raw::Encoder::new().compress_vec(data).unwrap()
}

fn lz4(frame: FrameInfo, data: &[u8]) -> Vec<u8> {
    let mut encoder = FrameEncoder::with_frame_info(frame, Vec::new());
    encoder.write_all(data).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn snappy_may_be_one_raw_block() {
    assert_eq!(submit(Codec::Snappy, raw_snappy), Ok(()));
}

#[test]
fn snappy_may_be_xerial_blocks_of_any_size() {
    let xerial = |data: &[u8]| {
        let mut framed = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01".to_vec();
        for block in data.chunks(1000).map(raw_snappy) {
            framed.extend((block.len() as u32).to_be_bytes());
            framed.extend(block);
        }
        framed
    };
    assert_eq!(submit(Codec::Snappy, xerial), Ok(()));
}

#[test]
fn zstd_may_omit_its_content_size_and_we_state_it() {
    let stated_size = |frame: &[u8]| zstd::zstd_safe::get_frame_content_size(frame).unwrap();
    let streamed = |data: &[u8]| {
        let frame = zstd::stream::encode_all(data, 3).unwrap();
        assert_eq!(stated_size(&frame), None);
        frame
    };
    assert_eq!(submit(Codec::Zstd, streamed), Ok(()));
    assert_eq!(stated_size(&ours(Codec::Zstd, b"abc")), Some(3));
}

#[test]
fn gzip_and_zstd_may_be_several_frames() {
    for codec in [Codec::Gzip, Codec::Zstd] {
        let frames = |data: &[u8]| data.chunks(10_000).flat_map(|part| ours(codec, part)).collect();
        assert_eq!(submit(codec, frames), Ok(()));
    }
}

#[test]
fn lz4_may_carry_its_size_and_checksums() {
    let with_everything = |data: &[u8]| {
        let frame = FrameInfo::new().block_checksums(true).content_checksum(true);
        lz4(frame.content_size(Some(data.len() as u64)), data)
    };
    assert_eq!(submit(Codec::Lz4, with_everything), Ok(()));
}

/// Storing any of these would stop every Java consumer at that offset.
#[test]
fn lz4_that_java_cannot_read_is_refused() {
    let linked = |data: &[u8]| lz4(FrameInfo::new().block_mode(BlockMode::Linked), data);
    let legacy = |data: &[u8]| {
        let block = lz4_flex::block::compress(data);
        [&0x184c_2102_u32.to_le_bytes()[..], &(block.len() as u32).to_le_bytes(), &block].concat()
    };
    let endless = |data: &[u8]| ours(Codec::Lz4, data).strip_suffix(&[0; 4]).unwrap().to_vec();
    let results =
        [submit(Codec::Lz4, linked), submit(Codec::Lz4, legacy), submit(Codec::Lz4, endless)];
    assert_eq!(results, [Err(ErrorCode::INVALID_RECORD); 3]);
}

#[test]
fn lz4_blocks_of_any_size_and_ratio_are_read_into_one_buffer() {
    let (mut rng, mut decompressor) = (Rng::with_seed(1), Decompressor::new(LIMIT));
    for size in [BlockSize::Max64KB, BlockSize::Max256KB, BlockSize::Max1MB, BlockSize::Max4MB] {
        for (length, largest) in [(0, 0), (300_000, 0), (70_000, 255), (10, 1), (140_000, 3)] {
            let data: Vec<_> = (0..length).map(|_| rng.u8(..=largest)).collect();
            let frame = lz4(FrameInfo::new().block_size(size), &data);
            assert!(decompressor.decompress(Codec::Lz4, &frame).unwrap() == data);
        }
    }
}

#[test]
fn an_lz4_frame_with_checksums_has_no_bit_to_spare() {
    let data = b"abcdefgh".repeat(10);
    let options = FrameInfo::new().block_checksums(true).content_checksum(true);
    let frame = lz4(options.content_size(Some(data.len() as u64)), &data);
    for bit in 0..frame.len() * 8 {
        let mut flipped = frame.clone();
        flipped[bit / 8] ^= 1 << (bit % 8);
        assert!(Decompressor::new(LIMIT).decompress(Codec::Lz4, &flipped).is_err(), "bit {bit}");
    }
}

#[test]
fn only_the_last_lz4_block_may_be_empty() {
    const END: &[u8] = &[0; 4];
    const MORE: &[u8] = &[1, 0, 0, 0x80, b'x'];
    for empty in [&[0, 0, 0, 0x80][..], &[1, 0, 0, 0, 0]] {
        let ending_with = |tail: &[&[u8]]| {
            submit(Codec::Lz4, |data| {
                [ours(Codec::Lz4, data).strip_suffix(END).unwrap(), &tail.concat()].concat()
            })
        };
        assert_eq!(ending_with(&[empty, END]), Ok(()));
        assert_eq!(ending_with(&[empty, MORE, END]), Err(ErrorCode::INVALID_RECORD));
    }
}

#[test]
fn an_lz4_block_may_not_outgrow_its_frames_block_size() {
    let one_block = |data: &[u8]| {
        assert!(data.len() > 64 << 10);
        let (empty, block) = (ours(Codec::Lz4, &[]), lz4_flex::block::compress(data));
        let (header, end) = empty.split_at(empty.len() - 4);
        [header, &(block.len() as u32).to_le_bytes(), &block, end].concat()
    };
    assert_eq!(submit(Codec::Lz4, one_block), Err(ErrorCode::INVALID_RECORD));
}
