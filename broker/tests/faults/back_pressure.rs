//! Clients that send too much, read too little or stay too long.

use std::io::{self, Write};
use std::net::{Shutdown, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use spliceway_protocol::messages::ProduceRequest;

use crate::harness::{Broker, BrokerBuilder, eventually, eventually_ok, records, requests};
use crate::raw::{beside_good_clients, encode, is_silent, newest, read_until_closed};

/// What the clients of each test try to make the broker hold.
const OFFERED_BYTES: usize = 384 << 20;
const MAX_GROWTH_BYTES: usize = OFFERED_BYTES / 3;

/// A socket that takes nothing for this long counts as full.
const BLOCKED_AFTER: Duration = Duration::from_millis(500);

fn with_request_memory(size: &str) -> BrokerBuilder {
    Broker::builder().set("queued.max.request.bytes", size).set("partial.max.request.bytes", size)
}

/// Runs `client` on so many threads, beside good clients. Returns once all have ended, and keeps
/// their results until then.
fn stays_within_bounds<T: Send>(
    broker: &Broker,
    clients: usize,
    client: impl Fn(usize) -> T + Sync,
) -> Vec<T> {
    let mut results = Vec::new();
    beside_good_clients(broker, || {
        let limit = broker.memory_bytes("RssAnon") + MAX_GROWTH_BYTES;
        thread::scope(|scope| {
            let client = &client;
            let threads: Vec<_> = (0..clients).map(|n| scope.spawn(move || client(n))).collect();
            eventually("the clients are done", || {
                let used = broker.memory_bytes("RssAnon");
                assert!(used < limit, "the broker uses {} MiB", used >> 20);
                threads.iter().all(|thread| thread.is_finished())
            });
            results.extend(threads.into_iter().map(|thread| thread.join().unwrap()));
        });
    });
    results
}

/// Sends `bytes` again and again, up to `total`. Fails once the broker takes no more.
fn push(stream: &mut TcpStream, bytes: &[u8], total: usize) -> io::Result<()> {
    stream.set_write_timeout(Some(BLOCKED_AFTER)).unwrap();
    (0..total / bytes.len()).try_for_each(|_| stream.write_all(bytes))
}

#[test]
fn a_flood_without_acknowledgements_is_held_to_the_pace_of_the_disk() {
    const CLIENTS: usize = 8;
    const VALUE_BYTES: usize = 128 << 10;
    const BATCHES: usize = OFFERED_BYTES / VALUE_BYTES / CLIENTS;
    let broker = with_request_memory("2MiB").start();
    let topic = broker.connect().create_topic("flooded", 1, &[("flush.messages", "1")]);
    let batch = records::batch([vec![1; VALUE_BYTES]]).to_bytes();
    let frame = encode(9, &ProduceRequest { acks: 0, ..requests::produce(&topic, 0, batch) });
    stays_within_bounds(&broker, CLIENTS, |_| {
        let mut connection = broker.connect();
        (0..BATCHES).for_each(|_| connection.stream().write_all(&frame).unwrap());
        connection.offsets(&topic, 0)
    });
    assert_eq!(broker.connect().offsets(&topic, 0), (0, (CLIENTS * BATCHES) as i64));
}

#[test]
fn clients_that_never_read_are_no_longer_read_from() {
    let builder = with_request_memory("2MiB").set("socket.send.buffer.bytes", "64KiB");
    let broker = builder.set("socket.receive.buffer.bytes", "64KiB").start();
    let topic = broker.connect().create_topic("unread", 50, &[]);
    broker.connect().produce(&topic, 0, &records::batch([vec![1; 1_000_000]]));
    let frames = [
        encode(12, &requests::fetch(&topic, &[(0, 0)])),
        encode(12, &requests::metadata(&[&topic.name])),
        encode(9, &requests::produce(&topic, 1, records::batch(["small"]).to_bytes())),
    ];
    let stalled = stays_within_bounds(&broker, 24, |client| {
        let mut connection = broker.connect();
        let frames = frames[client % frames.len()].repeat(1000);
        let blocked = push(connection.stream(), &frames, OFFERED_BYTES).unwrap_err();
        assert_eq!(blocked.kind(), io::ErrorKind::WouldBlock);
        connection
    });
    broker.connect().produce(&topic, 2, &records::batch([vec![1; 1_000_000]]));
    drop(stalled);
}

#[test]
fn large_frames_that_stall_give_way() {
    const CLIENTS: usize = 24;
    const CLAIMED_BYTES: usize = OFFERED_BYTES / CLIENTS;
    let broker = with_request_memory("2MiB").set("request.frame.timeout.ms", 2000).start();
    let topic = broker.connect().create_topic("large", 1, &[]);
    stays_within_bounds(&broker, CLIENTS, |_| {
        let mut connection = broker.connect();
        connection.stream().write_all(&(CLAIMED_BYTES as u32 + 1).to_be_bytes()).unwrap();
        let _blocked_or_closed = push(connection.stream(), &[0; 1 << 16], CLAIMED_BYTES);
        assert_eq!(read_until_closed(connection.stream()), []);
    });
    let request = requests::produce(&topic, 0, records::batch([vec![1; 1_000_000]]).to_bytes());
    eventually_ok("a large frame is served", || broker.connect().call(9, &request));
}

#[test]
fn frames_larger_than_all_request_memory_take_turns() {
    let broker = with_request_memory("64KiB").set("request.frame.timeout.ms", "10min").start();
    let topic = broker.connect().create_topic("large", 2, &[]);
    let batch = records::batch([vec![1; 1_000_000]]);
    stays_within_bounds(&broker, 12, |_| {
        let mut connection = broker.connect();
        (0..3).for_each(|_| connection.produce_to_each(&topic, 0..2, |_| batch.clone()));
    });
    assert_eq!(broker.connect().offsets(&topic, 1), (0, 36));
}

#[test]
fn connections_beyond_the_limit_wait_for_a_place() {
    let broker = Broker::builder().set("max.connections", 3).start();
    let request = requests::metadata(&[]);
    let mut admitted: Vec<_> = (0..3).map(|_| broker.connect()).collect();
    let mut late = broker.connect();
    let sent = late.send(newest(&request), &request).unwrap();
    for turn in 0..300 {
        admitted[turn % 3].ask(&request);
    }
    assert!(is_silent(late.stream()));
    admitted.pop();
    assert_eq!(late.receive(sent).unwrap().brokers.len(), 1);
}

#[test]
fn idle_connections_are_closed_and_busy_ones_are_not() {
    const MAX_IDLE: Duration = Duration::from_secs(3);
    let broker = Broker::builder().set("connections.max.idle.ms", MAX_IDLE.as_millis()).start();
    beside_good_clients(&broker, || {
        let started = Instant::now();
        let (mut mute, mut finished) = (broker.connect(), broker.connect());
        finished.ask(&requests::metadata(&[]));
        assert_eq!(read_until_closed(mute.stream()), []);
        assert!(started.elapsed() >= MAX_IDLE);
        assert_eq!(read_until_closed(finished.stream()), []);
    });
}

#[test]
fn a_client_that_closes_its_half_and_never_reads_counts_as_idle() {
    let builder = Broker::builder().set("connections.max.idle.ms", "2s").set("max.connections", 1);
    let broker = builder.set("socket.send.buffer.bytes", "16KiB").start();
    let mut stalled = broker.connect();
    let topic = stalled.create_topic("unread", 1, &[]);
    stalled.produce(&topic, 0, &records::batch([vec![1; 1_000_000]]));
    let fetches = encode(12, &requests::fetch(&topic, &[(0, 0)])).repeat(50);
    stalled.stream().write_all(&fetches).unwrap();
    stalled.stream().shutdown(Shutdown::Write).unwrap();
    assert_eq!(broker.connect().offsets(&topic, 0), (0, 1), "the only place becomes free");
}
