//! `spliceway group`, and reading on behalf of a group.

use serde_json::json;

use crate::harness::records::batch;
use crate::harness::{Broker, Group, Topic, assert_shows};
use crate::start;

/// A topic whose two partitions hold three records each.
fn orders(broker: &Broker) -> Topic {
    let mut connection = broker.connect();
    let topic = connection.create_topic("orders", 2, &[]);
    connection.produce_to_each(&topic, 0..2, |index| batch((0..3).map(|n| format!("{index}.{n}"))));
    topic
}

#[test]
fn members_and_lag_are_shown_in_both_protocols() {
    let (broker, shell) = start();
    assert_eq!(shell.run("group list"), "There are no groups.\n");
    let topic = orders(&broker);
    let [classic, modern] = ["billing", "search"].map(|id| Group::new(id, [broker.address()]));
    let member = classic.join_alone(&topic);
    classic.commit(&member, &topic, &[1, 2]);
    modern.commit(&modern.outsider(), &topic, &[2]);
    modern.try_ask(&modern.outsider().called("indexer").first_beat(&[&topic])).unwrap();
    modern.await_stable(1, 2);

    assert_shows(
        &shell.rows("group list"),
        &["billing classic Stable 1\nsearch consumer Stable 1"],
    );
    let id = &member.member;
    assert_shows(
        &shell.rows("group describe billing"),
        &[
            "Lag 3\n",
            &format!("orders 0 1 3 2 {id}\n"),
            &format!("{id} lone spliceway 127.0.0.1 2"),
        ],
    );
    let described = shell.json("group describe search");
    let uncommitted = json!({
        "topic": "orders", "partition": 1, "committed": null, "end": 3, "lag": null,
        "member": "indexer",
    });
    assert_eq!((&described["lag"], &described["partitions"][1]), (&json!(1), &uncommitted));
    assert_eq!(described["members"][0]["assignment"], json!({ "orders": [0, 1] }));

    for group in ["billing", "search"] {
        for words in ["group reset --to end", "group delete", "consume orders -g"] {
            assert_shows(&shell.fail(&format!("{words} {group}"), ""), &["must be stopped first"]);
        }
    }
    assert_shows(&shell.fail("group delete billing -t orders", ""), &["members read that topic"]);
    assert_eq!(classic.offsets(), [1, 2]);
}

#[test]
fn offsets_are_reset_within_the_log_and_deleted() {
    let (broker, shell) = start();
    let (_, group) = (orders(&broker), Group::new("billing", [broker.address()]));
    assert_shows(&shell.fail("group reset billing --to end", ""), &["name a topic with --topic"]);
    for (options, offsets) in [
        ("--to end -t orders", [3, 3]),
        ("--to start --dry-run", [3, 3]),
        ("--by -2 -t orders -p 1", [3, 1]),
        ("--by -2", [1, 0]),
        ("--to -1", [2, 2]),
        ("--to 99", [3, 3]),
        ("--to 1h", [0, 0]),
    ] {
        shell.run(&format!("group reset billing {options}"));
        assert_eq!(group.offsets(), offsets, "{options}");
    }
    assert_shows(&shell.rows("group reset billing --to 2"), &["orders 0 0 2\norders 1 0 2\n"]);
    shell.run("group delete billing -t orders");
    assert_eq!(group.offsets(), [0; 0]);
    assert_eq!(shell.run("group delete billing"), "Deleted billing.\n");
    for words in ["group describe billing", "group delete billing"] {
        assert_shows(&shell.fail(words, ""), &["there is no", "status: 1"]);
    }
}

#[test]
fn consume_resumes_after_the_last_record_that_it_printed() {
    let (broker, shell) = start();
    orders(&broker);
    assert_eq!(shell.run("consume orders -g billing -n 4"), "0.0\n0.1\n0.2\n1.0\n");
    assert_eq!(shell.run("consume orders -g billing --from end"), "1.1\n1.2\n");
    assert_eq!(shell.run("consume orders -g billing"), "");
    assert_eq!(shell.json("group describe billing")["lag"], 0);
}

#[test]
fn a_name_cannot_act_on_the_terminal() {
    let (broker, shell) = start();
    let group = Group::new("red\x1b[31m\n", [broker.address()]);
    group.commit(&group.outsider(), &orders(&broker), &[1]);
    assert_shows(&shell.run("group list"), &[r"red\u{1b}[31m\n"]);
    assert_eq!(shell.json("group list")[0]["name"], group.id);
}
