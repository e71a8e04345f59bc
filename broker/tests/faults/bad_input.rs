//! Bad requests get an error or a closed connection, store nothing and disturb nobody.

use std::io::Write;
use std::net::Shutdown;

use spliceway_protocol::batch::{BatchBuilder, Codec};
use spliceway_protocol::frame::{self, LENGTH_BYTES};
use spliceway_protocol::messages::*;
use spliceway_protocol::{ErrorCode, Request};

use crate::harness::{Broker, Topic, now_ms, records, requests};
use crate::raw::{beside_good_clients, encode, fix_length, read_until_closed};

const MUTATIONS: usize = 3000;

fn framed(body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32).to_be_bytes(), body].concat()
}

/// A version 0 or 1 header without a client id, and `body`.
fn request(api: i16, version: i16, body: &[u8]) -> Vec<u8> {
    framed(
        &[&api.to_be_bytes()[..], &version.to_be_bytes(), &[0, 0, 0, 1, 255, 255], body].concat(),
    )
}

#[test]
fn a_malformed_frame_closes_its_connection_after_the_answers_before_it() {
    let frames = [
        ("an empty frame", framed(&[])),
        ("half a header", framed(&[0, 3, 0])),
        ("a negative length", vec![255; 4]),
        ("a huge length", i32::MAX.to_be_bytes().into()),
        ("a length just over the limit", ((100 << 20) + 1_u32).to_be_bytes().into()),
        ("HTTP", b"GET / HTTP/1.1\r\n\r\n".into()),
        ("TLS", vec![0x16, 3, 1, 2, 0, 1, 0, 1, 0xfc, 3, 3]),
        ("an unknown API", request(9999, 0, &[])),
        ("a negative API", request(-1, 0, &[])),
        ("a future version", request(3, 999, &[0; 8])),
        ("a negative version", request(3, -1, &[0; 8])),
        ("a retired version of Produce", request(0, 0, &[0; 16])),
        ("no body", request(3, 1, &[])),
        ("a false count", request(3, 1, &i32::MAX.to_be_bytes())),
        ("a false string length", request(3, 1, &[0, 0, 0, 1, 127, 255, b'a'])),
        ("an endless varint", request(3, 12, &[255; 16])),
    ];
    let broker = Broker::start();
    let topic = broker.connect().create_topic("target", 1, &[]);
    let good = encode(9, &requests::produce(&topic, 0, records::batch(["good"]).to_bytes()));
    beside_good_clients(&broker, || {
        for (name, bad) in &frames {
            let mut connection = broker.connect();
            connection.stream().write_all(&[&good[..], bad, &good].concat()).unwrap();
            assert!(connection.receive_frame().is_ok(), "the request before {name} is answered");
            assert_eq!(read_until_closed(connection.stream()), [], "{name}");
        }
    });
    assert_eq!(broker.connect().offsets(&topic, 0), (0, frames.len() as i64));
    assert_eq!(broker.log().matches("closing 127.0.0.1").count(), frames.len());
}

#[test]
fn an_unknown_version_of_api_versions_is_told_the_known_ones() {
    let broker = Broker::start();
    let mut connection = broker.connect();
    connection.stream().write_all(&request(18, 999, &[1, 2, 3])).unwrap();
    let answer = connection.receive_frame().unwrap();
    let (_, response) = frame::decode_response::<ApiVersionsRequest>(&answer, 0).unwrap();
    assert_eq!(response.error_code, ErrorCode::UNSUPPORTED_VERSION);
    assert!(response.api_keys.iter().any(|range| range.api_key == 18));
    assert_eq!(connection.ask(&requests::metadata(&[])).brokers.len(), 1);
}

fn at_every_version<R: Request>(request: R) -> Vec<Vec<u8>> {
    R::KEY.versions().map(|version| encode(version, &request)).collect()
}

/// Frames by API.
fn valid_frames(topic: &Topic) -> Vec<Vec<Vec<u8>>> {
    let edit = [("segment.ms", ConfigOperation::SET, Some("86400000"))];
    let creation = requests::create_topics([requests::creatable("new", 1, &[("flush.ms", "9")])]);
    let batch = records::idempotent(records::batch(["a", "b"]), 1 << 40, 0, 0);
    vec![
        at_every_version(requests::produce(topic, 0, batch.to_bytes())),
        at_every_version(FetchRequest { session_epoch: 0, ..requests::fetch(topic, &[(0, 0)]) }),
        at_every_version(requests::list_offsets(topic, &[(0, 1), (1, -1)])),
        at_every_version(requests::metadata(&[&topic.name])),
        at_every_version(CreateTopicsRequest { validate_only: true, ..creation }),
        at_every_version(requests::delete_topics(&["missing"])),
        at_every_version(requests::delete_records(topic, 1, 1)),
        at_every_version(requests::epoch_end(topic, 0, 0)),
        at_every_version(requests::edit_configs(ResourceType::TOPIC, &topic.name, &edit)),
        at_every_version(InitProducerIdRequest::default()),
        at_every_version(ApiVersionsRequest::default()),
        at_every_version(DescribeLogDirsRequest::default()),
    ]
}

fn mutate(frame: &mut Vec<u8>, random: &mut fastrand::Rng) {
    const EXTREMES: [i64; 5] = [0, -1, i64::MAX, i64::MIN, 0x7f7f_7f7f_7f7f_7f7f];
    let at = random.usize(LENGTH_BYTES..frame.len());
    match random.u8(..8) {
        0 => frame.truncate(at + 1),
        1 => frame.insert(at, random.u8(..)),
        2 | 3 => frame[at] = random.u8(..),
        4 => frame[at] ^= 1 << random.u8(..8),
        _ => {
            let extreme = random.choice(EXTREMES).unwrap().to_be_bytes();
            let width = (1 << random.u8(..4)).min(frame.len() - at);
            frame[at..][..width].copy_from_slice(&extreme[..width]);
        }
    }
}

#[test]
fn mutated_requests_harm_nobody() {
    let mut broker = Broker::builder().set("auto.create.topics.enable", false).start();
    let topic = broker.connect().create_topic("target", 2, &[]);
    broker.connect().produce_to_each(&topic, 0..2, |_| records::batch(["a", "b", "c"]));
    let (frames, mut random) = (valid_frames(&topic), fastrand::Rng::with_seed(1));
    let mut answered = 0;
    beside_good_clients(&broker, || {
        for _ in 0..MUTATIONS {
            let versions = random.choice(&frames).unwrap();
            let mut frame = random.choice(versions).unwrap().clone();
            (0..random.u8(1..=3)).for_each(|_| mutate(&mut frame, &mut random));
            fix_length(&mut frame);
            let mut connection = broker.connect();
            connection.stream().write_all(&frame).unwrap();
            let _closed_already = connection.stream().shutdown(Shutdown::Write);
            answered += usize::from(!read_until_closed(connection.stream()).is_empty());
        }
    });
    assert!((MUTATIONS / 10..MUTATIONS * 9 / 10).contains(&answered), "{answered} were answered");
    let stored = broker.connect().fetch_all(&topic, 0);
    broker.kill();
    broker.restart();
    assert_eq!(broker.connect().fetch_all(&topic, 0), stored);
}

#[test]
fn bad_batches_store_nothing() {
    let broker = Broker::start();
    let mut connection = broker.connect();
    let topic = connection.create_topic("target", 1, &[("max.message.bytes", "10000")]);
    let good = records::batch(["one", "two"]);
    let (mut bad_crc, mut miscounted, mut garbled) = (good.clone(), good.clone(), good.clone());
    bad_crc.header.crc ^= 1;
    (miscounted.header.record_count, miscounted.header.last_offset_delta) = (3, 2);
    miscounted.seal();
    garbled.header.set_codec(Codec::Gzip);
    garbled.seal();
    let refusals = [
        (bad_crc, ErrorCode::CORRUPT_MESSAGE),
        (miscounted, ErrorCode::INVALID_RECORD),
        (garbled, ErrorCode::INVALID_RECORD),
        (records::batch([[0; 10_000]]), ErrorCode::MESSAGE_TOO_LARGE),
    ];
    beside_good_clients(&broker, || {
        for (batch, code) in &refusals {
            assert_eq!(connection.try_produce(&topic, 0, batch), Err(*code));
        }
    });
    assert_eq!(broker.segments(&topic, 0)[0].metadata().unwrap().len(), 0);
    assert_eq!(connection.produce(&topic, 0, &good), 0);
}

#[test]
fn compression_bombs_are_refused_before_they_go_off() {
    const BOMB_BYTES: usize = 64 << 20;
    let builder = Broker::builder().set("max.decompressed.batch.bytes", "1MiB");
    let broker = builder.set("message.max.bytes", "8MiB").start();
    let mut connection = broker.connect();
    let topic = connection.create_topic("target", 1, &[]);
    let bombs = [Codec::Gzip, Codec::Snappy, Codec::Lz4, Codec::Zstd].map(|codec| {
        let mut builder = BatchBuilder::default();
        builder.add(now_ms(), None, Some(&vec![0; BOMB_BYTES]));
        builder.finish(codec)
    });
    beside_good_clients(&broker, || {
        let peak = broker.memory_bytes("VmHWM");
        for bomb in &bombs {
            assert_eq!(connection.try_produce(&topic, 0, bomb), Err(ErrorCode::MESSAGE_TOO_LARGE));
        }
        let growth = broker.memory_bytes("VmHWM").saturating_sub(peak);
        assert!(growth < BOMB_BYTES * 3 / 4, "memory grew by {growth} bytes");
    });
    assert_eq!(connection.offsets(&topic, 0), (0, 0));
}
