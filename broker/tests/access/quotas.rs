//! Byte-rate quotas. A meter starts with the request that first uses it, so the first throttle time
//! is exact however slow the machine is, and later ones are only bounded.

use std::io::Write;
use std::net::Shutdown;
use std::time::{Duration, Instant};

use spliceway_protocol::frame::{self, RequestHeader};
use spliceway_protocol::messages::*;
use spliceway_protocol::wire::Records;
use spliceway_protocol::{ErrorCode, Request};

use crate::harness::records::{batch, noise};
use crate::harness::{Broker, Connection, SHARD_COUNTS, Topic, requests};
use crate::requests::{CONSUME_RATE, PRODUCE_RATE, alter_quotas, set_quota};

/// More than a request adds to its one record.
const OVERHEAD: usize = 200;

fn write(topic: &Topic, bytes: usize) -> ProduceRequest {
    requests::produce(topic, 0, batch([noise(1, bytes)]).to_bytes())
}

fn ask_as<R: Request>(mut connection: Connection, client_id: &str, request: &R) -> R::Response {
    let (version, mut bytes) = (*R::KEY.versions().end(), Vec::new());
    frame::encode_request(&mut bytes, RequestHeader::new::<R>(version, 1), client_id, request);
    connection.stream().write_all(&bytes).unwrap();
    frame::decode_response::<R>(&connection.receive_frame().unwrap(), version).unwrap().1
}

/// The throttle time of a write, which must succeed.
fn throttle(connection: Connection, client_id: &str, topic: &Topic, bytes: usize) -> usize {
    let response = ask_as(connection, client_id, &write(topic, bytes));
    assert_eq!(response.topics[0].partitions[0].error_code, ErrorCode::NONE);
    response.throttle_time_ms as usize
}

fn fetched_bytes(response: &FetchResponse) -> usize {
    let partitions = response.topics.iter().flat_map(|topic| &topic.partitions);
    partitions.flat_map(|it| it.records.clone()).map(|it| Records::into_bytes(it).len()).sum()
}

#[test]
fn connections_on_all_shards_share_one_quota() {
    for shards in SHARD_COUNTS {
        let broker = Broker::builder().shards(shards).start();
        let mut admin = broker.connect();
        let topic = admin.create_topic("orders", 1, &[]);
        // A byte then costs a millisecond, and ten seconds' worth are free.
        set_quota(&mut admin, "client-id=app", PRODUCE_RATE, Some(1000.0));
        let first = throttle(broker.connect(), "app", &topic, 100_000);
        assert!((90_000..90_000 + OVERHEAD).contains(&first), "{first}");

        let connections: Vec<_> = (0..2 * shards).map(|_| broker.connect()).collect();
        for connection in connections {
            assert!(throttle(connection, "app", &topic, 1) > 0);
        }
        assert_eq!(throttle(broker.connect(), "other", &topic, 100_000), 0);
        assert_eq!(
            ask_as(broker.connect(), "app", &requests::fetch(&topic, &[(0, 0)])).throttle_time_ms,
            0
        );
    }
}

#[test]
fn a_default_is_for_each_client_id_and_a_user_quota_is_for_all_of_them() {
    let mut broker = Broker::start();
    let mut admin = broker.connect();
    let topic = admin.create_topic("orders", 1, &[]);
    set_quota(&mut admin, "client-id", PRODUCE_RATE, Some(1000.0));
    for client_id in ["a", "b", ""] {
        assert_eq!(throttle(broker.connect(), client_id, &topic, 9000), 0);
        assert!(throttle(broker.connect(), client_id, &topic, 90_000) > 0);
    }

    set_quota(&mut admin, "user=ANONYMOUS", PRODUCE_RATE, Some(2000.0));
    broker.terminate();
    broker.restart();
    let first = throttle(broker.connect(), "a", &topic, 200_000);
    assert!((90_000..90_000 + OVERHEAD).contains(&first), "{first}");
    assert!(throttle(broker.connect(), "new", &topic, 1) > 0);
}

#[test]
fn a_client_that_ignores_its_throttle_time_is_paused_until_the_quota_goes() {
    let broker = Broker::builder().set("quota.window.num", 1).start();
    let (mut admin, mut client) = (broker.connect(), broker.connect());
    let topic = admin.create_topic("orders", 1, &[]);
    assert_eq!(client.ask(&write(&topic, 10_000)).throttle_time_ms, 0);
    set_quota(&mut admin, "user", PRODUCE_RATE, Some(100_000.0));

    let start = Instant::now();
    let unacknowledged = ProduceRequest { acks: 0, ..write(&topic, 10_000) };
    (0..2).for_each(|_| _ = client.send(12, &unacknowledged).unwrap());
    let sent: Vec<_> = (0..3).map(|_| client.send(12, &write(&topic, 10_000)).unwrap()).collect();
    assert!(sent.into_iter().all(|it| client.receive(it).unwrap().throttle_time_ms >= 100));
    assert_eq!(client.offsets(&topic, 0), (0, 6));
    assert!(start.elapsed() >= Duration::from_millis(500), "five writes cost 100 ms each");

    set_quota(&mut admin, "user", PRODUCE_RATE, None);
    assert_eq!(client.ask(&write(&topic, 900_000)).throttle_time_ms, 0);
}

#[test]
fn a_consumer_gets_one_burst_and_gains_nothing_by_reconnecting() {
    let broker = Broker::start();
    let mut admin = broker.connect();
    let topic = admin.create_topic("orders", 1, &[]);
    (0..3).for_each(|_| drop(admin.ask(&write(&topic, 100_000))));
    set_quota(&mut admin, "client-id=app", CONSUME_RATE, Some(1000.0));

    let fetch =
        FetchRequest { max_wait_ms: i32::MAX, min_bytes: 1, ..requests::fetch(&topic, &[(0, 0)]) };
    let first = ask_as(broker.connect(), "app", &fetch);
    assert!((100_000..100_000 + OVERHEAD).contains(&fetched_bytes(&first)), "one whole batch");
    assert_eq!(first.throttle_time_ms as usize, fetched_bytes(&first) - 10_000);

    let second = ask_as(broker.connect(), "app", &fetch);
    assert_eq!((fetched_bytes(&second), second.topics[0].partitions[0].high_watermark), (0, 3));
    assert!(second.throttle_time_ms > 0);
    assert!(fetched_bytes(&ask_as(broker.connect(), "other", &fetch)) > 300_000);
}

#[test]
fn a_pause_ends_with_its_client_or_its_broker() {
    let mut broker = Broker::builder().set("max.connections", 2).start();
    let mut admin = broker.connect();
    let topic = admin.create_topic("orders", 1, &[]);
    set_quota(&mut admin, "user", PRODUCE_RATE, Some(1.0));
    // Each needs the one free place, and is told to pause for over a day.
    assert!(throttle(broker.connect(), "app", &topic, 100_000) > 0);
    let mut paused = broker.connect();
    assert!(paused.ask(&write(&topic, 100_000)).throttle_time_ms > 0);
    assert_eq!(admin.offsets(&topic, 0), (0, 2));
    broker.terminate();
}

#[test]
fn quotas_that_are_not_enforced_are_refused() {
    let broker = Broker::start();
    let mut admin = broker.connect();
    let cases = [
        ("user=ann", "request_percentage", "request_percentage"),
        ("user=ann", "controller_mutation_rate", "controller_mutation_rate"),
        ("ip=127.0.0.1", "connection_creation_rate", "ip"),
    ];
    for (entity, key, named) in cases {
        let request = alter_quotas(entity, &[(PRODUCE_RATE, Some(5.0)), (key, Some(5.0))]);
        let refused = admin.ask(&request).entries.remove(0);
        assert_eq!(refused.error_code, ErrorCode::INVALID_REQUEST);
        assert!(refused.error_message.unwrap().contains(&format!("enforces no '{named}' quota")));
    }
    assert_eq!(admin.ask(&DescribeClientQuotasRequest::default()).entries, Some(Vec::new()));
}

#[test]
fn a_client_that_stops_sending_is_still_paused() {
    let broker = Broker::builder().set("quota.window.num", 1).start();
    let (mut admin, mut client) = (broker.connect(), broker.connect());
    let topic = admin.create_topic("orders", 1, &[]);
    set_quota(&mut admin, "user", PRODUCE_RATE, Some(10_000.0));
    let mut frames = Vec::new();
    for id in 0..4 {
        frame::encode_request(
            &mut frames,
            RequestHeader::new::<ProduceRequest>(12, id),
            "app",
            &write(&topic, 1000),
        );
    }
    let start = Instant::now();
    client.stream().write_all(&frames).unwrap();
    client.stream().shutdown(Shutdown::Write).unwrap();
    (0..4).for_each(|_| drop(client.receive_frame().unwrap()));
    assert!(start.elapsed() >= Duration::from_millis(300), "three writes cost 100 ms each");
}
