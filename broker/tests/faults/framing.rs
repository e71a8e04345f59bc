//! Frames that arrive in pieces, late, or never.

use std::io::Write;
use std::net::Shutdown;
use std::thread;
use std::time::{Duration, Instant};

use spliceway_protocol::frame;
use spliceway_protocol::messages::ProduceRequest;

use crate::harness::{Broker, Connection, Topic, eventually, records, requests};
use crate::raw::{beside_good_clients, encode, fix_length, read_until_closed};

const VERSION: i16 = 7;
const CHUNK: usize = 1024;
const FRAME_TIMEOUT: Duration = Duration::from_secs(1);

fn produce_frame(topic: &Topic, value: &[u8]) -> Vec<u8> {
    encode(VERSION, &requests::produce(topic, 0, records::batch([value]).to_bytes()))
}

/// A Produce frame of exactly `size` bytes, and its value. Trailing bytes make up the difference.
fn frame_of_size(topic: &Topic, size: usize, seed: u64) -> (Vec<u8>, Vec<u8>) {
    let value = records::noise(seed, size - produce_frame(topic, &[]).len() - 4);
    let mut frame = produce_frame(topic, &value);
    frame.resize(size, 0);
    fix_length(&mut frame);
    (frame, value)
}

#[track_caller]
fn next_offset(connection: &mut Connection) -> i64 {
    let answer = connection.receive_frame().unwrap();
    let (_, response) = frame::decode_response::<ProduceRequest>(&answer, VERSION).unwrap();
    response.topics[0].partitions[0].base_offset
}

#[test]
fn a_frame_may_be_split_anywhere() {
    let broker = Broker::builder().set("io.receive.chunk.bytes", CHUNK).start();
    let mut connection = broker.connect();
    let topic = connection.create_topic("split", 1, &[]);
    let around = |at: usize| [at - 5, at - 4, at - 1, at, at + 1, at + 3, at + 4];
    let small = produce_frame(&topic, b"small");
    let sizes = [CHUNK / 2, CHUNK - small.len(), CHUNK, 2 * CHUNK, 5 * CHUNK];
    let mut values = Vec::new();
    for size in sizes.into_iter().flat_map(around) {
        let cuts = [5, CHUNK / 8, CHUNK / 2, CHUNK - small.len(), CHUNK, size];
        for cut in cuts.into_iter().flat_map(around) {
            let (frame, value) = frame_of_size(&topic, size, values.len() as u64);
            let stream = [&small[..], &frame, &frame, &small].concat();
            let (head, tail) = stream.split_at(small.len() + cut.min(size + 4));
            // The first answer shows that the broker has read the head without the tail.
            let first = values.len() as i64;
            connection.stream().write_all(head).unwrap();
            assert_eq!(next_offset(&mut connection), first);
            connection.stream().write_all(tail).unwrap();
            for offset in first + 1..first + 4 {
                assert_eq!(next_offset(&mut connection), offset, "{size} bytes, cut at {cut}");
            }
            values.extend([b"small".into(), value.clone(), value, b"small".into()]);
        }
    }
    let stored = connection.fetch_all(&topic, 0);
    assert!(stored.into_iter().map(|record| record.value.unwrap()).eq(values));
}

#[test]
fn a_long_pipeline_in_random_pieces_is_answered_in_order() {
    const FRAMES: i64 = 3000;
    let builder = Broker::builder().set("io.receive.chunk.bytes", 4 * CHUNK);
    let builder = builder.set("queued.max.request.bytes", "64KiB");
    let broker = builder.set("partial.max.request.bytes", "64KiB").start();
    let mut connection = broker.connect();
    let topic = connection.create_topic("pipelined", 1, &[]);
    let mut sender = connection.stream().try_clone().unwrap();
    thread::scope(|scope| {
        scope.spawn(|| {
            let mut random = fastrand::Rng::with_seed(1);
            for seed in 0..FRAMES as u64 {
                let most = 1 << random.u8(..17);
                let (frame, _) = frame_of_size(&topic, 200 + random.usize(..most), seed);
                let (head, tail) = frame.split_at(random.usize(..frame.len()));
                sender.write_all(head).and_then(|()| sender.write_all(tail)).unwrap();
            }
        });
        (0..FRAMES).for_each(|offset| assert_eq!(next_offset(&mut connection), offset));
    });
}

#[test]
fn a_truncated_frame_stores_nothing() {
    let broker = Broker::start();
    let topic = broker.connect().create_topic("target", 1, &[]);
    let frame = produce_frame(&topic, b"never whole");
    beside_good_clients(&broker, || {
        for end in 0..frame.len() {
            let mut connection = broker.connect();
            connection.stream().write_all(&frame[..end]).unwrap();
            connection.stream().shutdown(Shutdown::Write).unwrap();
            assert_eq!(read_until_closed(connection.stream()), []);
        }
    });
    assert_eq!(broker.connect().offsets(&topic, 0), (0, 0));
}

#[test]
fn what_came_before_a_fatal_request_is_answered() {
    let broker = Broker::start();
    let mut connection = broker.connect();
    let topic = connection.create_topic("target", 1, &[]);
    let astray = requests::produce(&topic, 1, records::batch(["astray"]).to_bytes());
    let fatal = encode(VERSION, &ProduceRequest { acks: 0, ..astray });
    let frames = [produce_frame(&topic, b"good"), fatal.clone(), fatal];
    connection.stream().write_all(&frames.concat()).unwrap();
    assert_eq!(next_offset(&mut connection), 0);
    assert_eq!(read_until_closed(connection.stream()), []);
}

#[test]
fn a_frame_may_trickle_in() {
    let broker = Broker::start();
    let mut connection = broker.connect();
    let topic = connection.create_topic("trickled", 1, &[]);
    let mut other = broker.connect();
    for byte in produce_frame(&topic, b"drop by drop") {
        assert_eq!(other.offsets(&topic, 0), (0, 0));
        connection.stream().write_all(&[byte]).unwrap();
    }
    assert_eq!(next_offset(&mut connection), 0);
}

#[test]
fn an_unfinished_frame_has_a_deadline_that_trickling_does_not_extend() {
    let timeout_ms = FRAME_TIMEOUT.as_millis();
    let broker = Broker::builder().set("request.frame.timeout.ms", timeout_ms).start();
    let mut idle = broker.connect();
    let topic = idle.create_topic("target", 1, &[]);
    let (frame, _) = frame_of_size(&topic, 500_000, 1);
    beside_good_clients(&broker, || {
        let started = Instant::now();
        let stalled = [1, 4, 100, 400_000].map(|bytes| {
            let mut connection = broker.connect();
            connection.stream().write_all(&frame[..bytes]).unwrap();
            connection
        });
        let (mut trickling, mut bytes) = (broker.connect(), frame.chunks(1));
        eventually("the trickle is cut off", || {
            trickling.stream().write_all(bytes.next().unwrap()).is_err()
        });
        assert!(started.elapsed() >= FRAME_TIMEOUT);
        for mut connection in stalled {
            assert_eq!(read_until_closed(connection.stream()), []);
        }
    });
    assert!(broker.log().contains("request.frame.timeout.ms"));
    assert_eq!(idle.offsets(&topic, 0), (0, 0));
}
