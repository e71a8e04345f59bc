//! The stock `kafka-reassign-partitions` and `kafka-leader-election`.

use serde_json::{Value, json};
use spliceway_protocol::batch::{BatchBuilder, Codec};

use crate::harness::records::batch;
use crate::harness::{assert_shows, eventually, moves, now_ms};
use crate::site::{FOLLOWER_LIST, FOLLOWER_RATE, HELD_KIB, Site};

/// The start of a command for a plan of `(topic, partition, replicas)`.
fn reassign(site: &Site, plan: &[(&str, i32, &[i32])]) -> String {
    let entry = |(topic, partition, replicas): &(&str, i32, &[i32])| json!({ "topic": topic, "partition": partition, "replicas": replicas });
    let plan = json!({ "version": 1, "partitions": plan.iter().map(entry).collect::<Value>() });
    format!("reassign-partitions --reassignment-json-file {}", site.file("plan.json", plan))
}

#[test]
fn a_generated_plan_is_executed_and_verified_under_a_producer() {
    let site = Site::start(4);
    let mut orders = site.topic("orders", &[&[1, 2], &[2, 1]], &[]);
    site.fill(&mut orders, 200);
    let topics =
        site.file("topics.json", json!({ "version": 1, "topics": [{ "topic": "orders" }] }));
    let generate = "reassign-partitions --generate --broker-list 3,4 --topics-to-move-json-file";
    let proposal = site.tool(&format!("{generate} {topics}"));
    let plan = site.file("plan.json", proposal.trim_end().lines().last().unwrap());
    let command = format!("reassign-partitions --reassignment-json-file {plan}");

    site.while_writing(&mut orders, || {
        assert_shows(&site.tool(&format!("{command} --execute")), &["Successfully started"]);
        eventually("the moves end", || site.loads()[..2] == [(0, 0); 2]);
    });
    let verdict = site.tool(&format!("{command} --verify"));
    assert_shows(&verdict, &["orders-0 is completed", "orders-1 is completed"]);
    site.check(&orders);
}

#[test]
fn a_throttle_holds_moves_back_until_they_are_cancelled_or_it_is_raised() {
    let site = Site::start(3);
    let mut orders = site.topic("orders", &[&[1, 2], &[1, 2]], &[]);
    site.fill(&mut orders, HELD_KIB);
    let both = reassign(&site, &[("orders", 0, &[1, 3]), ("orders", 1, &[3, 2])]);
    site.tool(&format!("{both} --execute --throttle 1000"));
    assert_shows(
        &site.tool("reassign-partitions --list"),
        &["orders-0: replicas: 1,3,2. adding: 3. removing: 2.", "orders-1: replicas: 3,2,1."],
    );
    assert_shows(
        &site.throttles().join("\n"),
        &[&format!("3 {FOLLOWER_RATE}=1000"), &format!("orders {FOLLOWER_LIST}=0:3,1:3")],
    );
    assert_shows(
        &site.cluster_command("status").unwrap(),
        &["0 offline, 2 moving", "moving to 1,3"],
    );

    let first = reassign(&site, &[("orders", 0, &[1, 3])]);
    let cancelled = site.tool(&format!("{first} --cancel --preserve-throttles"));
    assert_shows(&cancelled, &["Successfully cancelled partition reassignment for: orders-0"]);

    let second = reassign(&site, &[("orders", 1, &[3, 2])]);
    site.tool(&format!("{second} --execute --additional --throttle 1000000000"));
    eventually("the move ends", || site.assignment(&orders) == [[1, 2], [3, 2]]);
    assert_shows(&site.tool(&format!("{second} --verify")), &["is completed", "Clearing"]);
    site.await_throttles(&[]);
    site.check(&orders);
}

#[test]
fn the_replication_factor_rises_and_falls_under_a_producer() {
    let site = Site::start(3);
    let mut orders = site.topic("orders", &[&[1, 2], &[1, 2]], &[]);
    site.fill(&mut orders, 50);
    let plan = reassign(&site, &[("orders", 0, &[1, 2, 3]), ("orders", 1, &[3])]);
    let refusal = site.try_tool(&format!("{plan} --execute --disallow-replication-factor-change"));
    assert_shows(&refusal.unwrap_err(), &["replication factor"]);
    let watched = orders.clone();
    site.while_writing(&mut orders, || {
        site.tool(&format!("{plan} --execute"));
        eventually("the moves end", || {
            site.status()["moving"] == json!([])
                && site.assignment(&watched) == [&[1, 2, 3][..], &[3]]
        });
    });
    site.check(&orders);
}

#[test]
fn logs_with_gaps_or_a_start_within_a_batch_move_whole() {
    let site = Site::with(3, &[("log.cleaner.backoff.ms", "20")]);
    let compact = [("cleanup.policy", "compact"), ("max.compaction.lag.ms", "1")];
    let mut compacted = site.topic("compacted", &[&[1]], &compact);
    for key in "abacadaeab".bytes() {
        let mut builder = BatchBuilder::default();
        for key in [key, b'z'] {
            builder.add(now_ms(), Some(&[key]), Some(b"value"));
        }
        site.write(&mut compacted, 0, builder.finish(Codec::Lz4));
    }
    compacted.records[0].retain(|record| [6, 10, 14, 16, 18, 19].contains(&record.offset));
    site.check(&compacted);

    let mut trimmed = site.topic("trimmed", &[&[1]], &[]);
    for values in [["a", "b", "c"], ["d", "e", "f"], ["g", "h", "i"]] {
        site.write(&mut trimmed, 0, batch(values));
    }
    assert_eq!(site.connect(1).delete_records(&trimmed.topic, 0, 4), Ok(4));
    trimmed.records[0].drain(..4);

    let plan = reassign(&site, &[("compacted", 0, &[2, 3]), ("trimmed", 0, &[3, 2])]);
    site.tool(&format!("{plan} --execute"));
    eventually("the moves end", || site.loads() == [(0, 0), (2, 1), (2, 1)]);
    site.check(&compacted);
    site.check(&trimmed);
    assert_eq!(site.connect(2).offsets(&compacted.topic, 0), (0, 20));
    assert_eq!(site.connect(3).offsets(&trimmed.topic, 0), (4, 9));
}

#[test]
fn elections_restore_a_preferred_leader_and_force_an_unclean_one() {
    let mut site = Site::with(4, &[("auto.leader.rebalance.enable", "false")]);
    let mut orders = site.topic("orders", &[&[3, 4]], &[]);
    site.fill(&mut orders, 5);
    site.connect(1).ask(&moves::reassign("orders", &[(0, Some(&[4, 3]))]));
    eventually("the order changes", || site.assignment(&orders) == [[4, 3]]);
    assert_eq!(site.leader(&orders.topic, 0), 3);
    let preferred = site.tool("leader-election --election-type preferred --all-topic-partitions");
    assert_shows(&preferred, &["Successfully completed leader election (PREFERRED)", "orders-0"]);
    eventually("the preferred replica leads", || site.leader(&orders.topic, 0) == 4);
    site.check(&orders);

    site.kill(3);
    let lost = &mut orders.clone();
    site.fill(lost, 5);
    site.kill(4);
    site.restart(&[3]);
    site.await_partition(&orders.topic, 0, "the stale replica waits", |it| it.leader_id < 0);
    let unclean = site.tool("leader-election --election-type unclean --topic orders --partition 0");
    assert_shows(&unclean, &["Successfully completed leader election (UNCLEAN)"]);
    eventually("the stale replica leads", || site.leader(&orders.topic, 0) == 3);
    site.fill(&mut orders, 2);
    site.restart(&[4]);
    site.check(&orders);
}
