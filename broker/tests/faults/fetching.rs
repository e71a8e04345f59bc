//! Every way from a file to a socket delivers the file's bytes, and only to whoever asked.

use std::fs::{self, File};
use std::io::Read;
use std::net::TcpStream;
use std::thread;

use bytes::Bytes;
use rustix::fs::Advice;
use spliceway_protocol::ErrorCode;
use spliceway_protocol::client::{Client, Sent};
use spliceway_protocol::messages::{FetchRequest, FetchResponse};

use crate::consumer::Consumer;
use crate::harness::{Broker, Topic, entries, eventually, records, requests};
use crate::raw::{await_answer, narrow_client, newest};

const PARTITIONS: i32 = 3;

/// Around a page, the splice threshold and the size of a copy.
const VALUE_BYTES: [usize; 9] = [1, 4000, 4096, 300_000, 65_400, 7, 131_072, 900_000, 12_345];

/// A topic, and the one segment of each of its partitions.
struct Written {
    topic: Topic,
    segments: Vec<Bytes>,
}

impl Written {
    fn new(broker: &Broker, name: &str) -> Self {
        let mut connection = broker.connect();
        let topic = connection.create_topic(name, PARTITIONS, &[]);
        let mut random = fastrand::Rng::with_seed(name.bytes().map(u64::from).sum());
        let segments = (0..PARTITIONS).map(|partition| {
            for bytes in VALUE_BYTES {
                let batch = records::batch([records::noise(random.u64(..), bytes)]);
                connection.produce(&topic, partition, &batch);
            }
            fs::read(&broker.segments(&topic, partition)[0]).unwrap().into()
        });
        Self { segments: segments.collect(), topic }
    }

    fn request(&self, offset: usize, max_bytes: usize) -> FetchRequest {
        let positions: Vec<_> = (0..PARTITIONS).map(|index| (index, offset as i64)).collect();
        let mut request = requests::fetch(&self.topic, &positions);
        for partition in &mut request.topics[0].partitions {
            partition.partition_max_bytes = max_bytes as i32;
        }
        request
    }

    fn ask_for_all(&self, client: &mut Client<TcpStream>) -> Sent<FetchRequest> {
        let request = self.request(0, i32::MAX as usize);
        client.send(newest(&request), &request).unwrap()
    }

    #[track_caller]
    fn check(&self, response: FetchResponse, offset: usize, max_bytes: usize) {
        let batches = records::split(self.segments[0].clone());
        let start: usize = batches[..offset].iter().map(|batch| batch.header.size()).sum();
        assert_eq!(response.topics[0].partitions.len(), self.segments.len());
        for (fetched, segment) in response.topics[0].partitions.iter().zip(&self.segments) {
            assert_eq!(fetched.error_code, ErrorCode::NONE);
            let bytes = fetched.records.clone().unwrap().into_bytes();
            let end = segment.len().min(start.saturating_add(max_bytes));
            assert!(bytes == segment[start..end], "{} bytes from offset {offset}", bytes.len());
        }
    }

    #[track_caller]
    fn read_all(&self, client: &mut Client<TcpStream>) {
        let sent = self.ask_for_all(client);
        self.check(client.receive(sent).unwrap(), 0, usize::MAX);
    }
}

fn evict_from_page_cache(broker: &Broker, topic: &Topic) {
    for path in (0..PARTITIONS).flat_map(|index| entries(&broker.partition_dir(topic, index))) {
        let file = File::open(path).unwrap();
        file.sync_all().unwrap();
        rustix::fs::fadvise(file, 0, None, Advice::DontNeed).unwrap();
    }
}

/// Reads from every offset, cached and not, and returns whether that made any pipes.
fn serves_the_files_bytes(settings: &[(&str, &str)]) -> bool {
    let builder = settings.iter().fold(Broker::builder(), |b, (key, value)| b.set(key, value));
    let mut broker = builder.start();
    let written = Written::new(&broker, "bytes");
    broker.terminate();
    broker.restart();
    let (pipes, mut connection) = (broker.descriptors("pipe:"), broker.connect());
    for (offset, first_bytes) in VALUE_BYTES.into_iter().enumerate() {
        evict_from_page_cache(&broker, &written.topic);
        for max_bytes in [2 << 20, first_bytes + 100, first_bytes + 70_001] {
            written.check(connection.ask(&written.request(offset, max_bytes)), offset, max_bytes);
        }
    }
    broker.descriptors("pipe:") > pipes
}

#[test]
fn large_regions_are_spliced() {
    assert!(serves_the_files_bytes(&[]));
}

#[test]
fn shards_that_nap_serve_the_same() {
    assert!(serves_the_files_bytes(&[("io.nap.us", "200")]));
}

#[test]
fn every_region_can_be_spliced_through_tiny_pipes() {
    assert!(serves_the_files_bytes(&[
        ("io.pipe.bytes", "8KiB"),
        ("io.splice.threshold.bytes", "0"),
        ("io.ring.depth", "8"),
        ("io.spin.us", "100"),
    ]));
}

#[test]
fn regions_are_copied_without_pipes() {
    assert!(!serves_the_files_bytes(&[("io.pipes.per.shard", "0")]));
}

#[test]
fn regions_below_the_threshold_are_copied() {
    assert!(!serves_the_files_bytes(&[("io.splice.threshold.bytes", "1GiB")]));
}

/// Its readers compete for two pipes, and no response fits into a socket.
fn cramped_broker() -> Broker {
    let builder = Broker::builder().shards(1).set("io.pipes.per.shard", 2);
    builder.set("socket.send.buffer.bytes", "128KiB").start()
}

#[test]
fn slow_readers_get_every_byte_and_hold_up_nobody() {
    let broker = cramped_broker();
    let written = Written::new(&broker, "slow");
    let stall = |_| {
        let mut client = narrow_client(&broker);
        let sent = written.ask_for_all(&mut client);
        await_answer(client.stream());
        (client, sent)
    };
    let stalled: Vec<_> = (0..6).map(stall).collect();
    written.read_all(&mut broker.connect());
    thread::scope(|scope| {
        for (mut client, sent) in stalled {
            let written = &written;
            scope.spawn(move || written.check(client.receive(sent).unwrap(), 0, usize::MAX));
        }
    });
}

#[test]
fn readers_that_vanish_leave_nothing_for_others() {
    let broker = cramped_broker();
    let sockets = broker.descriptors("socket:");
    let (secret, public) = (Written::new(&broker, "secret"), Written::new(&broker, "public"));
    let vanish_and_read = |seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        for _ in 0..15 {
            let mut client = narrow_client(&broker);
            secret.ask_for_all(&mut client);
            let bytes = if random.bool() { random.usize(..200_000) } else { 0 };
            client.stream().read_exact(&mut vec![0; bytes]).unwrap();
            drop(client);
            // A new connection is likely to get the descriptor that was just closed.
            public.read_all(&mut broker.connect());
        }
    };
    thread::scope(|scope| {
        for seed in 0..3 {
            scope.spawn(move || vanish_and_read(seed));
        }
    });
    eventually("every socket is closed", || broker.descriptors("socket:") == sockets);
}

#[test]
fn a_session_serves_in_turn_more_partitions_than_a_response_holds() {
    const MANY: i32 = 600;
    const BATCHES: usize = 10;
    let broker = Broker::builder().shards(8).start();
    let mut connection = broker.connect();
    let topic = connection.create_topic("many", MANY, &[]);
    let batch = records::batch(["value"]);
    for _ in 0..BATCHES {
        connection.produce_to_each(&topic, 0..MANY, |_| batch.clone());
    }

    let mut consumer = Consumer::new(connection, &topic, MANY);
    while consumer.fewest() < BATCHES {
        let served = consumer.poll(batch.header.size() as i32);
        assert!((1..MANY as usize).contains(&served), "{served} partitions in one response");
        let most = consumer.batches.iter().map(Vec::len).max().unwrap();
        assert!(most - consumer.fewest() <= 2, "some partitions are starved");
    }
    assert!(consumer.batches.iter().all(|batches| batches.len() == BATCHES));
}
