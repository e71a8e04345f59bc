//! The figures of one broker, against what was done to it.

use spliceway_protocol::ErrorCode;

use crate::harness::records::{batch, noise};
use crate::harness::transactor::{Generation, Transactor};
use crate::harness::{Broker, Group, Load, SHARD_COUNTS, eventually, requests};
use crate::{start, watched};

#[test]
fn every_byte_request_and_error_is_counted_once() {
    for shards in SHARD_COUNTS {
        let broker = watched(Broker::builder()).shards(shards).start();
        let mut client = broker.connect();
        let topic = client.create_topic("orders", 4, &[]);
        let (small, large) = (batch(["a", "b", "c"]), batch([noise(1, 200_000)]));
        let (small_bytes, large_bytes) = (small.header.size(), large.header.size());
        client.produce_to_each(&topic, 0..3, |_| small.clone());
        client.produce(&topic, 3, &large);
        assert_eq!(
            client.try_produce(&topic, 9, &small),
            Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
        );
        // This one reads twice, before and after its wait.
        let mut long_poll = requests::fetch(&topic, &[(0, 0)]);
        (long_poll.min_bytes, long_poll.max_wait_ms) = (1 << 20, 120);
        client.ask(&long_poll);
        client.fetch(&topic, 3, 0).unwrap();
        assert_eq!(client.fetch(&topic, 3, 7).err(), Some(ErrorCode::OFFSET_OUT_OF_RANGE));

        let page = broker.await_metrics(&[
            (r#"topic_produced_bytes_total{topic="orders"}"#, 3 * small_bytes + large_bytes),
            ("topic_size_bytes", 3 * small_bytes + large_bytes),
            ("topic_produced_records_total", 10),
            ("topic_append_duration_seconds_count", 4),
            ("topic_fetched_bytes_total", small_bytes + large_bytes),
            ("topic_replication_", 0),
            ("shard_spliced_bytes_total", large_bytes),
            ("shard_copied_bytes_total", small_bytes),
            ("shard_produce_duration_seconds_count", 3),
            (r#"request_duration_seconds_count{api="Produce",source="client"}"#, 3),
            (r#"request_duration_seconds_count{api="Fetch",source="client"}"#, 3),
            (r#"request_errors_total{api="Produce",source="client",error="UNKNOWN_TOPIC_OR"#, 1),
            (r#"request_errors_total{api="Fetch",source="client",error="OFFSET_OUT_OF"#, 1),
            ("shard_responsive", shards),
            ("shard_replicas", 4),
            ("shard_connections", 1),
            ("leader_partitions", 4),
            ("active_controller", 1),
            ("directory_online", 1),
            ("ready", 1),
        ]);
        assert!(page.sum(r#"request_duration_seconds_sum{api="Fetch""#) >= Some(0.12));
        assert!(page.sum("directory_available_bytes") < page.sum("directory_capacity_bytes"));

        client.delete_topic(&topic);
        assert!(!broker.await_metrics(&[("replicas", 0)]).0.contains("orders"));
    }
}

#[test]
fn lag_follows_writes_and_commits() {
    let broker = start();
    let (mut client, group) = (broker.connect(), Group::new("billing", [broker.address()]));
    let topic = client.create_topic("orders", 3, &[]);
    client.produce_to_each(&topic, 0..3, |_| batch(["x"; 10]));
    let member = group.join_alone(&topic);
    group.commit(&member, &topic, &[3, 9]);
    let lag = r#"group_lag_records{group="billing",topic="orders"}"#;
    broker.await_metrics(&[
        (lag, 8),
        ("group_max_lag", 7),
        ("group_committed", 12),
        ("group_members", 1),
    ]);

    client.produce(&topic, 1, &batch(["x"; 5]));
    broker.await_metrics(&[(lag, 13)]);
    group.commit(&member, &topic, &[i64::MAX, i64::MAX, -1]);
    broker.await_metrics(&[(lag, 0), ("group_unmeasured_partitions", 0)]);
}

#[test]
fn an_open_transaction_shows_what_it_holds_back() {
    let broker = watched(Broker::builder()).set("transaction.state.log.num.partitions", 1).start();
    let mut client = broker.connect();
    let topic = client.create_topic("orders", 1, &[]);
    let mut producer = Transactor::new("slow", Generation::Implicit).start(&mut client);
    producer.write(&mut client, &topic, 0, batch(["x"; 2]));
    client.produce(&topic, 0, &batch(["x"; 5]));
    broker.await_metrics(&[("topic_unstable_records", 7)]);
    producer.finish(&mut client, true);
    broker.await_metrics(&[("topic_unstable_records", 0)]);
}

#[test]
fn groups_with_huge_names_cannot_make_a_scrape_huge() {
    let broker = watched(Broker::builder()).set("offsets.topic.num.partitions", 1).start();
    let topic = broker.connect().create_topic("t", 1, &[]);
    for number in 0..120 {
        let group = Group::new(&format!("{number:030000}"), [broker.address()]);
        group.commit(&group.outsider(), &topic, &[0]);
    }
    let page = broker.scrape();
    let listed = page.0.matches("\nspliceway_group_members{").count();
    assert!(page.0.len() < 17 << 20 && (1..120).contains(&listed));
    assert_eq!(page.sum("omitted_groups"), Some((120 - listed) as f64));
}

#[test]
fn a_shard_that_is_kept_from_its_work_has_stalled() {
    let mut broker = start();
    let mut client = broker.connect();
    let topic = client.create_topic("busy", 2, &[]);
    Load::new(&mut client, &topic, [0, 1]).run(broker.address(), |progress| {
        eventually("a pause has caught a shard at work", || {
            progress.advance(20);
            broker.pause();
            // The length of the stall, not a wait for anything.
            std::thread::sleep(std::time::Duration::from_millis(30));
            broker.resume();
            broker.scrape().sum("shard_stalls_total") > Some(0.0)
        });
    });
    let page = broker.scrape();
    assert!(page.sum("shard_stalled_seconds_total") >= Some(0.025));
    assert!(page.sum("shard_busy_seconds_total") > page.sum("shard_stalled_seconds_total"));
}
