//! Very many clients, most of them badly behaved, beside a few that must notice nothing.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::thread;
use std::time::Duration;

use rustix::process::{Pid, Resource, Rlimit, prlimit};
use spliceway_protocol::ErrorCode;
use spliceway_protocol::messages::*;

use super::{abrupt, all_succeed, connect_abruptly, measured, roomy};
use crate::harness::{
    Broker, BrokerBuilder, Group, Load, Topic, eventually, eventually_ok, group_requests, records,
    requests,
};
use crate::raw::{await_answer, beside_good_clients, encode, is_silent, narrow_client};

/// The budgets of `docs/limits.md`.
const CONNECTION_BYTES: usize = 8 << 10;
const STALLED_READER_BYTES: usize = 256 << 10;
const UNFINISHED_REQUEST_BYTES: usize = 64 << 10;
const SHARD_BYTES: usize = (6 + 32) << 20;

const VALUE_BYTES: usize = 1_000_000;

/// Keeps the kernel's share of a crowd small, which the whole host has to find.
fn frugal() -> BrokerBuilder {
    measured(Broker::builder()).set("socket.send.buffer.bytes", "32KiB")
}

fn filled_topic(broker: &Broker, partitions: i32, bytes: usize) -> Topic {
    let mut client = broker.connect();
    let topic = client.create_topic("filled", partitions, &[]);
    let batch = records::batch([vec![1; bytes]]);
    (0..partitions).for_each(|index| _ = client.produce(&topic, index, &batch));
    topic
}

/// A client that has sent `frame`, and reads none of the answer that has begun.
fn stall(broker: &Broker, frame: &[u8]) -> TcpStream {
    let mut stream = narrow_client(broker).into_stream();
    abrupt(&stream);
    stream.write_all(frame).unwrap();
    await_answer(&stream);
    stream
}

/// A new client creates a topic, writes a large batch and reads it back.
#[track_caller]
fn assert_serves(broker: &Broker, name: &str) {
    let (mut client, batch) = (broker.connect(), records::batch([records::noise(1, VALUE_BYTES)]));
    let topic = client.create_topic(name, 1, &[]);
    client.produce(&topic, 0, &batch);
    assert!(client.fetch(&topic, 0, 0).unwrap()[0].body == batch.body);
}

#[test]
fn among_ten_thousand_connections_a_good_client_is_served_within_the_budget() {
    const EACH: usize = 1000;
    const ALL: usize = 10_000;
    let broker = roomy(frugal()).set("request.frame.timeout.ms", "10min").start();
    let (sockets, resident) = (broker.descriptors("socket:"), broker.memory_bytes("VmRSS"));
    let topic = filled_topic(&broker, 1, VALUE_BYTES);
    let fetch = encode(12, &requests::fetch(&topic, &[(0, 0)]));
    let at_the_end = requests::fetch(&topic, &[(0, 1)]);
    let poll = encode(12, &FetchRequest { min_bytes: 1, max_wait_ms: i32::MAX, ..at_the_end });
    let large = records::batch([vec![1; VALUE_BYTES]]).to_bytes();
    let produce = encode(9, &requests::produce(&topic, 0, large));
    let send = |bytes: &[u8]| {
        let mut client = connect_abruptly(&broker);
        client.ask(&requests::metadata(&[]));
        client.stream().write_all(bytes).unwrap();
        client
    };

    beside_good_clients(&broker, || {
        let mut polling = Vec::from_iter((0..EACH).map(|_| send(&poll)));
        let mut trickling = Vec::from_iter((0..EACH).map(|_| send(&produce[..8])));
        let idle = Vec::from_iter((3 * EACH..ALL).map(|_| send(&[])));
        // These come before the stalled readers, who keep every pipe.
        for turn in 0..EACH / 4 {
            stall(&broker, &fetch).read_exact(&mut vec![0; turn * 100]).unwrap();
        }
        let stalled = Vec::from_iter((0..EACH).map(|_| stall(&broker, &fetch)));
        for (second, byte) in produce[8..].chunks(1).take(3).enumerate() {
            trickling.iter_mut().for_each(|client| client.stream().write_all(byte).unwrap());
            assert_serves(&broker, &format!("second-{second}"));
            thread::sleep(Duration::from_secs(1));
        }
        assert!(broker.descriptors("socket:") >= ALL);
        assert!(polling.iter_mut().chain(&mut trickling).all(|it| is_silent(it.stream())));
        drop((idle, stalled));
    });

    let used = broker.memory_bytes("VmHWM") - resident;
    println!("the crowd took {} MB", used / 1_000_000);
    let waiting = EACH * (STALLED_READER_BYTES + UNFINISHED_REQUEST_BYTES);
    assert!(used < ALL * CONNECTION_BYTES + waiting + 2 * SHARD_BYTES, "it took {used} bytes");
    eventually("every socket is closed", || broker.descriptors("socket:") == sockets);
}

/// Whether the broker has closed it. That can wait behind what it had sent, unless more is sent.
fn is_cut_off(stream: &mut TcpStream) -> bool {
    stream.write_all(&[0]).is_err()
}

#[test]
fn large_responses_that_nobody_reads_give_way() {
    let broker = frugal().shards(1).set("held.max.bytes", "4MiB").start();
    let topic = broker.connect().create_topic("read", 1, &[]);
    let group = Group::new("wordy", [broker.address()]);
    let member = group.join_alone(&topic);
    let mut join = member.join(&[&topic]);
    join.protocols[0].metadata = vec![1; VALUE_BYTES].into();
    let generation = broker.connect().ask(&join).generation_id;
    all_succeed([broker.connect().ask(&member.in_generation(generation).sync(&[])).error_code]);
    let request = group_requests::describe(&[&group.id]);
    beside_good_clients(&broker, || {
        let mut stalled = Vec::from_iter((0..30).map(|_| stall(&broker, &encode(4, &request))));
        let described = broker.connect().ask(&request).groups.remove(0);
        assert_eq!(described.members[0].member_metadata.len(), VALUE_BYTES);
        eventually("only those are left that fit", || {
            stalled.retain_mut(|stream| !is_cut_off(stream));
            stalled.len() <= 4
        });
        assert!(!stalled.is_empty());
    });
    assert!(broker.log().contains("held.max.bytes"));
}

#[test]
fn large_requests_that_wait_give_way() {
    let broker = frugal().shards(1).set("held.max.bytes", "4MiB").start();
    let topic = broker.connect().create_topic("quiet", 1, &[]);
    let fetch = requests::fetch(&topic, &Vec::from_iter((0..4000).map(|index| (index, 0))));
    let poll = encode(12, &FetchRequest { min_bytes: 1, max_wait_ms: i32::MAX, ..fetch });
    beside_good_clients(&broker, || {
        let mut waiting = Vec::from_iter((0..30).map(|_| broker.connect()));
        waiting.iter_mut().for_each(|client| client.stream().write_all(&poll).unwrap());
        eventually("only those are left that fit", || {
            waiting.retain_mut(|client| is_silent(client.stream()));
            waiting.len() <= 4
        });
        assert!(!waiting.is_empty());
    });
}

/// Writes so that segments roll all the time, which takes new descriptors.
fn beside_rolling_writers(broker: &Broker, trouble: impl FnOnce()) {
    let mut client = broker.connect();
    let topic = client.create_topic("rolling", 1, &[("segment.bytes", "20000")]);
    Load::new(&mut client, &topic, [0]).gentle().run_undisturbed(broker.address(), trouble);
}

#[test]
fn connections_leave_descriptors_for_files_whatever_their_setting() {
    let builder = frugal().wrapper(["prlimit", "--nofile=400:400"]);
    let broker = builder.set("max.connections", i32::MAX).start();
    let mut early = broker.connect();
    beside_rolling_writers(&broker, || {
        let crowd = Vec::from_iter((0..600).map(|_| connect_abruptly(&broker)));
        eventually("many are accepted", || broker.descriptors("socket:") > 200);
        let topic = early.create_topic("wide", 200, &[]);
        early.produce_to_each(&topic, 0..200, |_| records::batch(["value"]));
        drop(crowd);
    });
    assert_serves(&broker, "afterwards");
    assert!(broker.log().contains("max.connections is lowered"));
}

#[test]
fn stalled_readers_that_hold_too_many_files_give_way() {
    const READERS: i32 = 60;
    let builder = frugal().shards(1).set("log.max.open.files", 20);
    let broker = builder.set("request.frame.timeout.ms", "5s").start();
    let topic = filled_topic(&broker, READERS, 200_000);
    beside_rolling_writers(&broker, || {
        let read = |index| stall(&broker, &encode(12, &requests::fetch(&topic, &[(index, 0)])));
        let stalled = Vec::from_iter((0..READERS).map(read));
        eventually("their files are closed", || broker.descriptors("filled-") <= 20 + 20);
        drop(stalled);
    });
    assert!(broker.log().contains("log.max.open.files"));
}

#[test]
fn with_no_descriptor_left_open_files_are_served_and_the_rest_waits() {
    let mut broker = frugal().start();
    let topic = filled_topic(&broker, 1, VALUE_BYTES);
    let mut client = broker.connect();
    let rolling = client.create_topic("rolling", 1, &[("segment.bytes", "1024")]);
    let batch = records::batch([[1; 600]]);
    client.produce(&rolling, 0, &batch);
    client.fetch(&topic, 0, 0).unwrap();

    let pid = Pid::from_raw(broker.pid() as i32);
    let maximum = rustix::process::getrlimit(Resource::Nofile).maximum;
    let limit = |current| prlimit(pid, Resource::Nofile, Rlimit { current, maximum }).unwrap();
    limit(Some(3));
    let mut late = broker.connect();
    let greeting = late.send(0, &ApiVersionsRequest::default()).unwrap();
    eventually("it cannot accept", || broker.log().contains("cannot accept a connection"));
    assert_eq!(client.produce(&topic, 0, &batch), 1);
    assert_eq!(client.fetch_batches(&topic, 0).len(), 2);
    assert_eq!(client.try_produce(&rolling, 0, &batch), Err(ErrorCode::KAFKA_STORAGE_ERROR));
    let creation = requests::create_topics([requests::creatable("new", 1, &[])]);
    all_succeed([client.ask(&creation).topics[0].error_code]);

    limit(maximum);
    late.receive(greeting).unwrap();
    assert_eq!(eventually_ok("it rolls", || client.try_produce(&rolling, 0, &batch)), 1);
    client.await_topic("new");
    assert_eq!(broker.log().matches("cannot accept a connection").count(), 1);
    broker.terminate();
}
