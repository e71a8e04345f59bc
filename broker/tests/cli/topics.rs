//! `spliceway topic`.

use serde_json::json;

use crate::harness::records::batch;
use crate::harness::{Cluster, assert_shows};
use crate::{Shell, start};

#[test]
fn a_topic_is_created_described_altered_and_deleted() {
    let (broker, shell) = start();
    let created = shell.run("topic create orders -p 2 -c retention.ms=60000 -c segment.ms=90000");
    assert_eq!(created, "Created orders, with 2 partitions and 1 replica of each.\n");
    let mut connection = broker.connect();
    let topic = connection.await_topic("orders");
    connection.produce(&topic, 1, &batch(["a", "b", "c"]));
    connection.delete_records(&topic, 1, 1).unwrap();
    let described = shell.rows("topic describe orders");
    assert_shows(&described, &["0 1 1 1 0 0\n1 1 1 1 1 3\n", "retention.ms 60000 topic\n"]);

    shell
        .run("topic alter orders -p 3 -c cleanup.policy=compact,delete --delete-config segment.ms");
    let described = shell.json("topic describe orders");
    assert_eq!(described["id"], topic.id.to_string());
    let own = json!({ "cleanup.policy": "compact,delete", "retention.ms": "60000" });
    assert_eq!(described["configs"], own);
    assert_shows(
        &shell.rows("topic describe orders --all-configs"),
        &["segment.ms 604800000 default"],
    );
    assert_shows(&shell.rows("topic list"), &["orders 3 1 0 0\n"]);

    assert_eq!(shell.json("topic create orders --if-not-exists")["created"], false);
    assert_eq!(shell.json("topic delete orders")["deleted"], true);
    assert_eq!(shell.json("topic delete orders --if-exists")["deleted"], false);
    assert_eq!(shell.json("topic list"), json!([]));
}

#[test]
fn mistakes_are_named_and_change_nothing() {
    let (_broker, shell) = start();
    shell.run("topic create orders -p 2");
    for (words, complaint) in [
        ("topic create orders", &["TOPIC_ALREADY_EXISTS", "status: 1"][..]),
        ("topic create a/b", &["cannot create a/b", "INVALID_TOPIC_EXCEPTION"]),
        ("topic create more -r 2", &["INVALID_REPLICATION_FACTOR"]),
        ("topic create more -c retention.ms", &["expected KEY=VALUE", "status: 2"]),
        ("topic alter orders", &["--partitions", "status: 2"]),
        ("topic alter orders -p 1 -c retention.ms=1", &["INVALID_PARTITIONS"]),
        ("topic alter orders -p 3 -c retention.ms=soon", &["INVALID_CONFIG", "retention.ms"]),
        ("topic describe order", &["there is no topic order"]),
        ("topic delete order", &["cannot delete order"]),
    ] {
        assert_shows(&shell.fail(words, ""), complaint);
    }
    assert_eq!(shell.rows("topic list").lines().skip(1).collect::<Vec<_>>(), ["orders 2 1 0 0"]);
    assert_eq!(shell.json("topic describe orders")["configs"], json!({}));
}

#[test]
fn a_new_topic_can_be_written_at_once_through_another_broker() {
    let cluster = Cluster::start(3);
    let [first, last] = [1, 3].map(|id| Shell::at(cluster.address(id)));
    first.run("topic create orders -p 3");
    last.feed("produce orders -K :", "a:1\nb:1\nc:1\nd:1\n");
    assert_eq!(first.run("consume orders"), "1\n".repeat(4));
}

#[test]
fn a_topic_is_described_while_a_partition_is_offline() {
    let mut cluster = Cluster::start(3);
    let topic = cluster.create_on("orders", &[&[1], &[3]], &[]);
    cluster.broker(3).terminate();
    let shell = Shell::at(cluster.address(1));
    crate::harness::eventually("it has no leader", || {
        cluster.connect(1).partition(&topic, 1).is_some_and(|it| it.leader_id < 0)
    });
    let partitions = &shell.json("topic describe orders")["partitions"];
    assert_eq!([&partitions[0]["end"], &partitions[1]["end"]], [&json!(0), &json!(null)]);
    assert_eq!(shell.json("topic list")[0]["offline"], 1);
    let complaint = shell.fail("consume orders --timeout 200ms", "");
    assert_shows(&complaint, &["gave up after 200ms", "orders-1 has no leader"]);
}
