//! Requests that are cut short, altered or built to take memory.

use bytes::Bytes;
use fastrand::Rng;

use super::{Check, Sample, check_every_api, request_frame};
use crate::Request;
use crate::frame::decode_request;
use crate::messages::{
    CreatableTopic, CreateTopicsRequest, DeleteTopicsRequest, DescribeProducersRequest,
    MetadataRequest, TxnTopic,
};
use crate::wire::{DecodeError, MAX_ELEMENTS};

const SAMPLES_PER_VERSION: usize = 4;
const MUTATIONS_PER_SAMPLE: usize = 200;

/// The most that decoding a frame of a few kilobytes may hold at once.
const SMALL_FRAME_BUDGET: u64 = 1 << 20;

/// The extremes of each kind of length.
const FALSE_LENGTHS: [&[u8]; 6] = [
    &[0x7f, 0xff],
    &[0x7f, 0xff, 0xff, 0xff],
    &[0x80, 0, 0, 0],
    &[0xff, 0xff, 0xff, 0xff, 0x07],
    &[0xff, 0xff, 0xff, 0xff, 0x0f],
    &[0xff; 6],
];

fn mutate(frame: &[u8], rng: &mut Rng) -> Bytes {
    let mut frame = frame.to_vec();
    for _ in 0..rng.usize(1..4) {
        let at = rng.usize(..frame.len());
        let length = FALSE_LENGTHS[rng.usize(..FALSE_LENGTHS.len())];
        match rng.u8(..3) {
            0 => frame[at] = rng.u8(..),
            1 => _ = frame.splice(at..=at, length.iter().copied()),
            _ => frame[at..].iter_mut().zip(length).for_each(|(byte, new)| *byte = *new),
        }
    }
    frame.into()
}

struct SurvivesMutation(Rng);

impl Check for SurvivesMutation {
    fn api<Ours: Request + Sample, Theirs>(&mut self) {
        for version in Ours::KEY.versions().flat_map(|version| [version; SAMPLES_PER_VERSION]) {
            let frame = request_frame(&Ours::sample(&mut self.0), version);
            for cut in 0..frame.len() {
                assert!(decode_request::<Ours>(&frame.slice(..cut)).is_err(), "{frame:?} at {cut}");
            }
            for _ in 0..MUTATIONS_PER_SAMPLE {
                let mutant = mutate(&frame, &mut self.0);
                let memory = allocation_counter::measure(|| _ = decode_request::<Ours>(&mutant));
                assert!(memory.bytes_max < SMALL_FRAME_BUDGET, "{mutant:?} took {memory:?}");
            }
        }
    }
}

#[test]
fn altered_requests_neither_panic_nor_take_much_memory() {
    check_every_api(SurvivesMutation(Rng::with_seed(1)));
}

#[test]
fn a_count_beyond_the_frame_is_a_false_length() {
    let mut frame = request_frame(&MetadataRequest::default(), 1).to_vec();
    frame.splice(frame.len() - 4.., i32::MAX.to_be_bytes());
    let expected = DecodeError::FalseLength { claimed: i32::MAX as usize, remaining: 0 };
    assert_eq!(decode_request::<MetadataRequest>(&frame.into()), Err(expected));
}

#[test]
fn elements_are_limited_in_one_array_and_across_arrays() {
    let names = |count| {
        let topic_names = vec![String::new(); count];
        let frame = request_frame(&DeleteTopicsRequest { topic_names, ..<_>::default() }, 5);
        decode_request::<DeleteTopicsRequest>(&frame).map(|request| request.topic_names.len())
    };
    assert_eq!(names(MAX_ELEMENTS), Ok(MAX_ELEMENTS));
    assert_eq!(names(MAX_ELEMENTS + 1), Err(DecodeError::TooManyElements));

    let topic =
        CreatableTopic { configs: vec![<_>::default(); MAX_ELEMENTS / 2], ..<_>::default() };
    let frame = request_frame(&CreateTopicsRequest { topics: vec![topic; 2], ..<_>::default() }, 7);
    assert_eq!(decode_request::<CreateTopicsRequest>(&frame), Err(DecodeError::TooManyElements));
}

#[test]
fn a_long_name_leaves_room_for_fewer_partitions() {
    let describe = |name_bytes, partitions| {
        let topic = TxnTopic { name: "n".repeat(name_bytes), partitions: vec![0; partitions] };
        let frame = request_frame(&DescribeProducersRequest { topics: vec![topic] }, 0);
        decode_request::<DescribeProducersRequest>(&frame).map(drop)
    };
    assert_eq!(describe(249, MAX_ELEMENTS - 1), Ok(()));
    assert_eq!(describe(32_000, 3000), Ok(()));
    assert_eq!(describe(32_000, 4000), Err(DecodeError::TooManyElements));
}
