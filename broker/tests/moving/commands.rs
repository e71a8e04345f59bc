//! `spliceway cluster status`, `rebalance` and `drain`.

use serde_json::json;
use spliceway_protocol::messages::{ConfigOperation, ResourceType};

use crate::harness::{Broker, Port, assert_shows, eventually, moves, requests, try_run};
use crate::site::{FOLLOWER_LIST, LEADER_RATE, Site, spliceway_cluster};

#[test]
fn rebalance_evens_out_replicas_and_leaders_under_a_producer() {
    let site = Site::start(4);
    let mut orders = site.topic("orders", &[&[1, 2][..]; 8], &[]);
    site.fill(&mut orders, 20);

    let plan = site.cluster_command("rebalance --dry-run").unwrap();
    assert_shows(
        &plan,
        &["1       8 -> 4    8 -> 2", "4       0 -> 4    0 -> 2", "8 replicas, 16"],
    );
    assert_eq!(site.assignment(&orders), [[1, 2]; 8]);

    site.while_writing(&mut orders, || {
        let output = site.cluster_command("rebalance --max-moves 3").unwrap();
        assert_shows(&output, &["[1/", "The live brokers are balanced."]);
    });
    eventually("every broker has heard of the new leaders", || site.loads() == [(4, 2); 4]);
    site.check(&orders);
    assert_shows(&site.cluster_command("rebalance").unwrap(), &["Nothing needs to move."]);
}

#[test]
fn rebalance_keeps_each_partition_in_both_racks() {
    let site = Site::in_racks(&["a", "b", "a", "a"]);
    let mut orders = site.topic("orders", &[&[1, 2][..]; 6], &[]);
    site.fill(&mut orders, 2);
    site.cluster_command("rebalance").unwrap();
    site.check(&orders);
    assert_eq!(site.loads().iter().map(|load| load.0).collect::<Vec<_>>(), [2, 6, 2, 2]);
    assert_shows(&site.cluster_command("status").unwrap(), &["  b     live   yes    6  "]);
}

#[test]
fn drain_empties_a_live_broker_and_restores_the_throttles() {
    let site = Site::start(4);
    let mut orders = site.topic("orders", &[&[4, 1], &[2, 4], &[1, 2]], &[(FOLLOWER_LIST, "2:1")]);
    site.fill(&mut orders, 20);
    let edits = [(LEADER_RATE, ConfigOperation::SET, Some("123456789"))];
    site.connect(4).ask(&requests::edit_configs(ResourceType::BROKER, "4", &edits));
    let before = [format!("4 {LEADER_RATE}=123456789"), format!("orders {FOLLOWER_LIST}=2:1")];
    site.await_throttles(&before);

    let output = site.cluster_command("drain 4 --throttle 10MiB/s").unwrap();
    assert_shows(&output, &["Throttled to 10.00 MiB/s", "[2/2]", "Broker 4 has no replicas."]);
    site.check(&orders);
    assert_eq!(site.loads().iter().map(|load| load.0).collect::<Vec<_>>(), [2, 2, 2, 0]);
    site.await_throttles(&before);
}

#[test]
fn drain_saves_what_it_can_of_a_dead_broker_and_explains_the_rest() {
    let mut site = Site::start(4);
    let mut orders = site.topic("orders", &[&[4, 1], &[2, 4]], &[]);
    let mut lonely = site.topic("lonely", &[&[4]], &[]);
    site.topic("everywhere", &[&[1, 2, 3, 4]], &[]);
    site.fill(&mut orders, 5);
    site.fill(&mut lonely, 5);
    site.kill(4);

    eventually("the loss shows", || site.status()["under_replicated"][2].is_object());
    assert_shows(
        &site.cluster_command("status").unwrap(),
        &["4: 3 under-replicated, 1 offline, 0 moving", "down   no ", "lonely-0      -   "],
    );
    assert_shows(&site.cluster_command("rebalance --dry-run").unwrap(), &["Broker 4 is down"]);
    assert_shows(
        &site.cluster_command("drain 4").unwrap_err(),
        &[
            "2 partitions cannot leave broker 4",
            "everywhere-0: no other live broker is without a replica",
            "lonely-0: offline",
            "(exit status: 1)",
        ],
    );
    site.check(&orders);
    assert!(site.assignment(&orders).iter().all(|replicas| !replicas.contains(&4)));

    site.restart(&[4]);
    site.connect(1).ask(&moves::reassign("everywhere", &[(0, Some(&[1, 2, 3]))]));
    eventually("all partitions have leaders", || site.status()["offline"] == json!([]));
    site.cluster_command("drain 4").unwrap();
    site.check(&lonely);
    assert_eq!(site.loads()[3], (0, 0));
}

#[test]
fn status_answers_without_a_quorum() {
    let mut site = Site::start(3);
    assert!(site.status()["quorum_leader"].is_i64());
    site.broker(2).kill();
    site.broker(3).kill();
    eventually("the quorum is missed", || site.status()["quorum_leader"].is_null());
    assert_shows(&site.cluster_command("status").unwrap(), &["Quorum      no leader"]);
}

#[test]
fn bad_arguments_are_named() {
    let broker = Broker::start();
    let fail = |words: &str| {
        try_run(&mut spliceway_cluster(words, &broker.address().to_string()), b"").unwrap_err()
    };
    assert_shows(&fail("drain 9"), &["no broker has the id 9, only 1", "status: 1"]);
    assert_shows(&fail("drain one"), &["'one' for '<NODE>'", "status: 2"]);
    assert_shows(&fail("rebalance --throttle 0"), &["bytes a second", "status: 2"]);
    assert_shows(&fail("rebalance --max-moves 0"), &["--max-moves", "status: 2"]);

    let closed = Port::reserve();
    let gone = closed.address().to_string();
    let fail = |server: &str| try_run(&mut spliceway_cluster("status", server), b"").unwrap_err();
    assert_shows(&fail(&gone), &["cannot reach a broker at", &gone, "status: 1"]);
    assert_shows(&fail("127.0.0.1"), &["expected HOST:PORT", "status: 2"]);
}
