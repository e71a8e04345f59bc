//! Batches that are cut short, altered or built to take memory.

use fastrand::Rng;
use spliceway_protocol::ErrorCode;
use spliceway_protocol::batch::{
    Batch, BatchHeader, Codec, Compression, DecompressError, Decompressor, HEADER_BYTES, Rules,
};

use crate::{COMPRESSING, LIMIT, RULES, build, read, sample_records, validate, with_body};

const MUTATIONS_PER_CODEC: usize = 3_000;

/// A buffer that doubles past the limit while its old self is alive, and a decoder's own state.
const MEMORY_BUDGET: u64 = 4 * LIMIT as u64;

/// Where the bytes that the CRC covers start.
const ATTRIBUTES_AT: usize = 21;

fn small_batch(codec: Codec) -> Batch {
    build(BatchHeader::default(), &sample_records(&mut Rng::with_seed(1), 5, 20), codec)
}

fn mutate(bytes: &[u8], rng: &mut Rng) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for _ in 0..rng.usize(1..3) {
        let at = rng.usize(..bytes.len());
        match rng.u8(..4) {
            0 => bytes[at] = rng.u8(..),
            1 => bytes[at] ^= 1 << rng.u8(..8),
            2 => _ = bytes.remove(at),
            _ => _ = bytes.splice(at..=at, [0xfe, 0xff, 0xff, 0xff, 0x0f]),
        }
    }
    bytes
}

/// Alters the header, the compressed records or the records themselves, behind a true CRC.
fn sealed_mutant(codec: Codec, rng: &mut Rng) -> Batch {
    let batch = small_batch(codec);
    match rng.u8(..3) {
        0 => {
            let mut header = batch.header.to_bytes();
            header[rng.usize(ATTRIBUTES_AT..HEADER_BYTES)] = rng.u8(..);
            let mut batch = Batch { header: BatchHeader::parse(&header).unwrap(), ..batch };
            batch.seal();
            batch
        }
        1 => with_body(&batch, codec, mutate(&batch.body, rng)),
        _ => {
            let records = mutate(&small_batch(Codec::None).body, rng);
            with_body(&batch, codec, Compression::from(codec).compress(records))
        }
    }
}

#[test]
fn whatever_is_accepted_behind_a_true_crc_is_a_sound_batch() {
    let mut rng = Rng::with_seed(1);
    for codec in Codec::ALL {
        let mut accepted = 0;
        for _ in 0..MUTATIONS_PER_CODEC {
            let sent = sealed_mutant(codec, &mut rng).to_bytes();
            let rules = Rules { compression: rng.bool().then(|| Codec::None.into()), ..RULES };
            let mut result = None;
            let memory = allocation_counter::measure(|| result = validate(sent, &rules).ok());
            assert!(memory.bytes_max < MEMORY_BUDGET, "{codec} took {memory:?}");
            if let Some(batch) = result {
                let offsets = read(&batch).into_iter().map(|record| record.offset);
                assert!(offsets.eq(0..batch.header.next_offset().0));
                accepted += 1;
            }
        }
        assert!((1..MUTATIONS_PER_CODEC).contains(&accepted), "{codec}: {accepted} accepted");
    }
}

#[test]
fn a_batch_that_is_cut_short_or_has_a_flipped_bit_is_refused() {
    /// The broker assigns the leader epoch, so nothing protects it.
    const LEADER_EPOCH: std::ops::Range<usize> = 12..16;
    let intact = small_batch(Codec::None).to_bytes();
    for at in 0..intact.len() {
        assert!(validate(intact.slice(..at), &RULES).is_err(), "cut at {at}");
        assert_eq!(Batch::split_from(&mut intact.slice(..at)), Ok(None));
        for bit in 0..8 {
            let mut flipped = intact.to_vec();
            flipped[at] ^= 1 << bit;
            assert_eq!(validate(flipped.into(), &RULES).is_ok(), LEADER_EPOCH.contains(&at));
        }
    }
}

#[test]
fn compressed_records_that_are_cut_short_are_refused() {
    for codec in COMPRESSING {
        let batch = small_batch(codec);
        for cut in 0..batch.body.len() {
            let sent = with_body(&batch, codec, batch.body[..cut].to_vec());
            assert!(validate(sent.to_bytes(), &RULES).is_err(), "{codec} cut at {cut}");
        }
    }
}

#[test]
fn a_false_record_count_is_refused() {
    for record_count in [i32::MIN + 1, 0, 4, 6, i32::MAX] {
        let mut batch = small_batch(Codec::None);
        batch.header.record_count = record_count;
        batch.header.last_offset_delta = record_count - 1;
        batch.seal();
        assert_eq!(validate(batch.to_bytes(), &RULES).unwrap_err().code, ErrorCode::INVALID_RECORD);
    }
}

#[test]
fn the_limit_on_decompression_is_exact() {
    let mut decompressor = Decompressor::new(LIMIT);
    for codec in COMPRESSING {
        let mut size_of = |size| {
            let compressed = Compression::from(codec).compress(vec![0; size]);
            decompressor.decompress(codec, &compressed).map(<[u8]>::len)
        };
        assert_eq!(size_of(LIMIT + 1), Err(DecompressError::TooLarge(LIMIT)), "{codec}");
        assert_eq!(size_of(LIMIT), Ok(LIMIT), "{codec}");
    }
}

#[test]
fn a_bomb_is_refused_without_being_expanded() {
    let zeros = vec![0; 32 * LIMIT];
    let mut bombs = COMPRESSING.map(|c| (c, Compression::from(c).compress(zeros.clone()))).to_vec();
    bombs.push((Codec::Snappy, snap::raw::Encoder::new().compress_vec(&zeros).unwrap()));
    bombs.push((Codec::Zstd, zstd::stream::encode_all(&zeros[..], 1).unwrap()));
    for (codec, bomb) in bombs {
        let sent = with_body(&small_batch(codec), codec, bomb).to_bytes();
        let memory = allocation_counter::measure(|| {
            assert_eq!(validate(sent, &RULES).unwrap_err().code, ErrorCode::MESSAGE_TOO_LARGE);
        });
        assert!(memory.bytes_max < MEMORY_BUDGET, "{codec} took {memory:?}");
    }
}

#[test]
fn a_snappy_block_is_not_given_the_room_that_it_merely_claims() {
    let claims_4_gib = [0xff, 0xff, 0xff, 0xff, 0x0f, 0, 0];
    let memory = allocation_counter::measure(|| {
        assert!(Decompressor::new(usize::MAX).decompress(Codec::Snappy, &claims_4_gib).is_err());
    });
    assert!(memory.bytes_max < 1024, "{memory:?}");
}
