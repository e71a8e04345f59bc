//! `spliceway produce` and `spliceway consume`.

use std::io::Write;
use std::process::Stdio;

use serde_json::{Value, json};
use spliceway_protocol::batch::Codec;

use crate::harness::records::batch;
use crate::harness::transactor::{Generation, Transactor};
use crate::harness::{Cluster, Process, assert_shows, eventually, kafka_script, run_with_input};
use crate::{Shell, start};

fn numbers(range: std::ops::Range<usize>) -> String {
    range.map(|number| format!("{number}\n")).collect()
}

#[test]
fn lines_come_back_as_they_went_in_with_every_codec() {
    let (broker, shell) = start();
    for codec in Codec::ALL {
        let topic = broker.connect().create_topic(codec.name(), 1, &[]);
        let written = shell.feed(&format!("produce {codec} -z {codec}"), "one\r\n\n two é \nlast");
        assert_eq!(written, format!("Wrote 4 records to {codec}.\n"));
        assert_eq!(broker.connect().fetch_batches(&topic, 0)[0].header.codec(), Some(codec));
        assert_eq!(shell.run(&format!("consume {codec}")), "one\n\n two é \nlast\n");
    }
}

#[test]
fn json_copies_every_part_of_a_record() {
    let (_broker, shell) = start();
    let record = |topic| {
        json!({
            "topic": topic, "partition": 1, "offset": 0, "timestamp": 1_700_000_000_000_i64,
            "key": { "base64": "/wA=" }, "value": null,
            "headers": [{ "key": "a", "value": "two\nlines" }, { "key": "a", "value": null }],
        })
    };
    for topic in ["first", "copy"] {
        shell.run(&format!("topic create {topic} -p 2 -c retention.ms=-1"));
    }
    shell.feed("produce first --format json", record("anything").to_string());
    shell.feed("produce copy --format json", shell.run("consume first --json"));
    assert_eq!(shell.json("consume copy"), record("copy"));
    assert_shows(&shell.run("consume copy -v"), &["1\t0\t2023-11-14T22:13:20.000Z\t\n"]);
}

#[test]
fn keys_go_where_the_java_client_puts_them() {
    let (broker, shell) = start();
    let lines: String = (0..60).map(|n| format!("{}{n}\tvalue\n", "é".repeat(n % 7))).collect();
    for topic in ["ours", "java"] {
        shell.run(&format!("topic create {topic} -p 7"));
    }
    shell.feed("produce ours -K \t", &lines);
    let java = "console-producer --topic java --reader-property parse.key=true --bootstrap-server";
    let mut java = kafka_script(java.split(' '));
    run_with_input(java.arg(broker.address().to_string()), lines.as_bytes());
    for partition in 0..7 {
        let [ours, java] =
            ["ours", "java"].map(|it| shell.run(&format!("consume {it} -p {partition} -K =")));
        assert!(!ours.is_empty() && ours == java, "{ours} in {partition}, and not {java}");
    }
}

#[test]
fn reading_starts_and_stops_where_it_is_told_to() {
    let (_broker, shell) = start();
    shell.run("topic create t -c retention.ms=-1");
    let at = |second: i64| json!({ "value": second.to_string(), "timestamp": second * 1000 });
    shell.feed("produce t -f json", (0..8).map(|n| format!("{}\n", at(n))).collect::<String>());
    shell.feed("produce t -k key -H source=test", numbers(8..10));
    for (options, expected) in [
        ("--from 7", 7..10),
        ("--from -3 -n 2", 7..9),
        ("--from -99", 0..10),
        ("--from end", 0..0),
        ("--from 99", 0..0),
        ("--from 1970-01-01T00:00:04.5Z", 5..10),
        ("--from 1h", 8..10),
        ("--from 2999-01-01T00:00:00Z", 0..0),
    ] {
        assert_eq!(shell.run(&format!("consume t {options}")), numbers(expected), "{options}");
    }
    let last = shell.json("consume t --from -1");
    assert_eq!(last["key"], "key");
    assert_eq!(last["headers"], json!([{ "key": "source", "value": "test" }]));
}

#[test]
fn aborted_and_open_transactions_are_left_out_unless_asked_for() {
    let (broker, shell) = start();
    let connection = &mut broker.connect();
    let topic = connection.create_topic("t", 1, &[]);
    let [mut p, mut q] =
        ["p", "q"].map(|id| Transactor::new(id, Generation::Implicit).start(connection));
    p.write(connection, &topic, 0, batch(["aborted"]));
    q.write(connection, &topic, 0, batch(["first"]));
    p.finish(connection, false);
    p.write(connection, &topic, 0, batch(["second"]));
    p.finish(connection, true);
    q.finish(connection, true);
    q.write(connection, &topic, 0, batch(["open"]));
    assert_eq!(shell.run("consume t"), "first\nsecond\n");
    assert_eq!(shell.run("consume t --isolation uncommitted"), "aborted\nfirst\nsecond\nopen\n");
}

#[test]
fn batches_shrink_to_the_topics_limit() {
    let (_broker, shell) = start();
    shell.run("topic create t -c max.message.bytes=1000");
    assert_eq!(
        shell.feed("produce t --json", numbers(0..2000)).parse::<Value>().unwrap()["records"],
        2000
    );
    let complaint = shell.fail("produce t", &format!("2000\n{}\n2001\n", "x".repeat(1000)));
    assert_shows(&complaint, &["stopped after 1 record", "MESSAGE_TOO_LARGE"]);
    assert_eq!(shell.run("consume t"), numbers(0..2001));
}

#[test]
fn a_bad_line_is_named_and_those_before_it_are_written() {
    let (_broker, shell) = start();
    shell.run("topic create t");
    let good = r#"{"value":"good"}"#;
    let bad = [
        ("", "not a JSON object"),
        (r#"{"key":"k"}"#, "missing field `value`"),
        (r#"{"value":"v","kye":"k"}"#, "unknown field `kye`"),
        (r#"{"value":{"id":1}}"#, "expected a string"),
        (r#"{"value":"v","partition":1}"#, "there is no partition 1"),
    ];
    for (line, reason) in bad {
        let complaint = shell.fail("produce t -f json", &format!("{good}\n{line}\n{good}\n"));
        assert_shows(&complaint, &["stopped after 1 record: line 2: ", reason, "status: 1"]);
    }
    assert_shows(&shell.fail("produce t -K :", "k:good\nbare\n"), &["line 2: it has no \":\""]);
    assert_eq!(shell.run("consume t"), "good\n".repeat(bad.len() + 1));
    assert_shows(&shell.fail("produce typo", "a\n"), &["there is no topic typo"]);
    assert_shows(&shell.fail("consume t -p 1", ""), &["t has 1 partition"]);
}

#[test]
fn a_reader_that_leaves_ends_the_command_and_commits_nothing() {
    let (broker, shell) = start();
    let topic = broker.connect().create_topic("t", 1, &[]);
    broker.connect().produce(&topic, 0, &batch(["a"]));
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert!(shell.command("consume t --follow -g g").stdout(writer).status().unwrap().success());
    assert_eq!(shell.run("consume t -g g"), "a\n");
}

#[test]
fn both_outlive_a_leader_without_losing_or_repeating_a_line() {
    let mut cluster = Cluster::start(3);
    let topic = cluster.create_on("t", &[&[1, 2, 3], &[2, 3, 1]], &[]);
    cluster.await_isr(&topic, 0, &[1, 2, 3]);
    let shell = Shell::at(cluster.bootstrap());
    eventually("the first broker knows the topic", || shell.json("topic list") != json!([]));
    let (input, mut typing) = std::io::pipe().unwrap();
    let mut producer = Process::spawn(&[], &shell.command("produce t -p 0"), input.into());
    let consumer = Process::spawn(&[], &shell.command("consume t --follow"), Stdio::null());
    typing.write_all(numbers(0..100).as_bytes()).unwrap();
    eventually("the first lines are read", || consumer.stdout() == numbers(0..100));

    cluster.broker(1).kill();
    typing.write_all(numbers(100..200).as_bytes()).unwrap();
    drop(typing);
    assert!(producer.wait("produce").success(), "{}", producer.stderr());
    eventually("all lines are read", || consumer.stdout() == numbers(0..200));
}
