//! The figures of a cluster, while its brokers fail and return.

use crate::harness::records::batch;
use crate::harness::security::Authority;
use crate::harness::{Cluster, Group, eventually};
use crate::watched;

#[test]
fn a_coordinator_knows_the_lag_on_partitions_that_it_does_not_hold() {
    let authority = Authority::new();
    let mut cluster = Cluster::start_with(3, |_, node| {
        let node = watched(node).set("listener.security.protocol.map", "CONTROLLER:SSL");
        node.certified(&authority, "/CN=node").set("cluster.principals", "User:CN=node")
    });
    let topic = cluster.create_on("orders", &[&[1], &[2], &[3]], &[]);
    (0..3).for_each(|index| _ = cluster.produce(&topic, index, &batch(["x"; 10])));
    let group = Group::new("billing", (1..=3).map(|id| cluster.address(id)));
    group.commit(&group.outsider(), &topic, &[1, 1, 1]);
    let coordinator = group.coordinator();
    let other = coordinator % 3 + 1;
    cluster.broker(coordinator).await_metrics(&[("group_lag", 27), ("group_unmeasured", 0)]);
    assert_eq!(cluster.broker(other).scrape().sum("group_"), None);

    cluster.broker(other).pause();
    let partial = [("group_lag", 18), ("group_unmeasured", 1), ("offline_partitions", 1)];
    cluster.broker(coordinator).await_metrics(&partial);
}

#[test]
fn a_lost_follower_shows_until_it_is_back() {
    let mut cluster = Cluster::start_with(3, |_, node| watched(node));
    let relaxed = cluster.create_on("relaxed", &[&[1, 2, 3]], &[]);
    cluster.create_on("strict", &[&[1, 3]], &[("min.insync.replicas", "2")]);
    let records = batch(["x"; 10]);
    cluster.produce(&relaxed, 0, &records);
    let bytes = records.header.size();
    let healthy = [("under_", 0), ("follower_max_lag", 0), (r#"brokers{state="active"}"#, 3)];
    cluster.broker(1).await_metrics(&healthy);
    let page =
        cluster.broker(1).await_metrics(&[("topic_produced_bytes", bytes), ("topic_fetched", 0)]);
    assert!(page.sum("topic_replication_out") >= Some(2.0 * bytes as f64));
    cluster
        .broker(2)
        .await_metrics(&[("topic_produced_bytes", 0), ("topic_replication_in", bytes)]);

    cluster.broker(3).kill();
    cluster.produce(&relaxed, 0, &records);
    let page = cluster.broker(1).await_metrics(&[
        ("under_replicated_partitions", 2),
        ("under_min_isr_partitions", 1),
        ("offline_partitions", 0),
        (r#"brokers{state="active"}"#, 2),
    ]);
    assert!(page.sum("isr_shrinks_total") >= Some(2.0));
    eventually("one node is the controller", || {
        let claims = [1, 2].map(|id| cluster.broker(id).scrape().sum("active_controller").unwrap());
        claims[0] + claims[1] == 1.0
    });

    cluster.restart(&[3]);
    cluster.broker(1).await_metrics(&healthy);
    eventually("the ISRs have grown", || {
        cluster.broker(1).scrape().sum("isr_expands") >= Some(2.0)
    });
    cluster.broker(1).terminate();
    eventually("another has taken over", || {
        [2, 3].iter().any(|id| cluster.broker(*id).scrape().sum("leaderships_gained") > Some(0.0))
    });
}
