//! Kafka's stock command-line tools, unchanged, against Spliceway.

mod harness;

use harness::records::batch;
use harness::transactor::{Generation, Transactor};
use harness::{Broker, Group, Topic, assert_shows, kafka_script, now_ms, run_with_input, try_run};
use spliceway_protocol::batch::{BatchBuilder, Codec};
use spliceway_protocol::group::{OFFSETS_TOPIC, partition_of};
use spliceway_protocol::transaction::TRANSACTIONS_TOPIC;

/// Runs `command`, a tool's name and its arguments, split at spaces.
fn try_tool(broker: &Broker, command: &str) -> Result<String, String> {
    let mut tool = kafka_script(command.split(' '));
    try_run(tool.args(["--bootstrap-server", &broker.address().to_string()]), b"")
}

#[track_caller]
fn tool(broker: &Broker, command: &str) -> String {
    match try_tool(broker, command) {
        Ok(output) => output,
        Err(output) => panic!("kafka-{command} failed:\n{output}"),
    }
}

#[test]
fn kafka_topics_creates_grows_describes_and_deletes() {
    let broker = Broker::start();
    tool(&broker, "topics --create --topic orders --partitions 2 --config retention.ms=60000");
    tool(&broker, "topics --alter --topic orders --partitions 3");
    assert_shows(
        &tool(&broker, "topics --describe"),
        &[
            "PartitionCount: 3",
            "retention.ms=60000",
            "Partition: 2\tLeader: 1\tReplicas: 1\tIsr: 1",
        ],
    );
    broker.connect().create_topic("payments", 1, &[]);
    tool(&broker, "topics --delete --topic orders");
    assert_eq!(tool(&broker, "topics --list"), "payments\n");
}

#[test]
fn kafka_configs_changes_topics_and_brokers() {
    let broker = Broker::start();
    broker.connect().create_topic("orders", 1, &[("segment.ms", "60000")]);
    let alter = "configs --topic orders --alter --add-config";
    tool(&broker, &format!("{alter} cleanup.policy=[compact,delete] --delete-config segment.ms"));
    tool(&broker, "configs --broker 1 --alter --add-config message.max.bytes=5000");
    assert_shows(
        &tool(&broker, "configs --topic orders --describe --all"),
        &[
            "  cleanup.policy=compact,delete ",
            "  segment.ms=604800000 ",
            "  max.message.bytes=5000 ",
        ],
    );
    let brokers = tool(&broker, "configs --entity-type brokers --describe");
    assert_shows(&brokers, &["DYNAMIC_BROKER_CONFIG:message.max.bytes=5000"]);
    let refusal = try_tool(&broker, &format!("{alter} retention.ms=soon")).unwrap_err();
    assert_shows(&refusal, &["InvalidConfigurationException", "retention.ms"]);
}

#[test]
fn kafka_get_offsets_sees_what_kafka_delete_records_did() {
    let broker = Broker::start();
    let mut connection = broker.connect();
    let topic = connection.create_topic("orders", 2, &[]);
    connection.produce(&topic, 0, &batch(["a", "b", "c"]));

    let plan = tempfile::NamedTempFile::new().unwrap();
    let json = r#"{"version":1,"partitions":[{"topic":"orders","partition":0,"offset":2}]}"#;
    std::fs::write(&plan, json).unwrap();
    let command = format!("delete-records --offset-json-file {}", plan.path().display());
    assert_shows(&tool(&broker, &command), &["partition: orders-0\tlow_watermark: 2"]);

    assert_eq!(tool(&broker, "get-offsets --time earliest"), "orders:0:2\norders:1:0\n");
    assert_eq!(tool(&broker, "get-offsets --topic orders"), "orders:0:3\norders:1:0\n");
}

#[test]
fn kafka_log_dirs_reports_the_size_of_each_partition() {
    let broker = Broker::start();
    let mut connection = broker.connect();
    let topic = connection.create_topic("orders", 2, &[]);
    let written = batch(["a", "b", "c"]);
    connection.produce(&topic, 1, &written);
    assert_shows(
        &tool(&broker, "log-dirs --describe"),
        &[
            &format!(r#""logDir":"{}""#, broker.data_dir().display()),
            r#""partition":"orders-0","size":0,"#,
            &format!(r#""partition":"orders-1","size":{},"#, written.header.size()),
        ],
    );
}

/// The rows of a tool's table, with single spaces between their cells.
fn rows(output: &str) -> String {
    output
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n")
        .collect()
}

/// A topic whose two partitions hold three records each.
fn orders(broker: &Broker) -> Topic {
    let mut connection = broker.connect();
    let topic = connection.create_topic("orders", 2, &[]);
    connection.produce_to_each(&topic, 0..2, |_| batch(["a", "b", "c"]));
    topic
}

#[test]
fn kafka_consumer_groups_shows_members_and_lag_in_both_protocols() {
    let broker = Broker::builder().long_sessions().start();
    let topic = orders(&broker);
    let [classic, modern] = ["billing", "search"].map(|id| Group::new(id, [broker.address()]));
    let member = classic.join_alone(&topic);
    classic.commit(&member, &topic, &[1, 3]);
    modern.commit(&modern.outsider(), &topic, &[0, 2]);
    modern.try_ask(&modern.outsider().called("indexer").first_beat(&[&topic])).unwrap();
    modern.await_stable(1, 2);

    let listed = rows(&tool(&broker, "consumer-groups --list --state --type"));
    assert_shows(&listed, &["billing Classic Stable", "search Consumer Stable"]);
    assert_shows(
        &rows(&tool(&broker, "consumer-groups --describe --all-groups")),
        &[
            &format!("billing orders 0 1 3 2 {} /127.0.0.1 spliceway", member.member),
            "billing orders 1 3 3 0 ",
            "search orders 0 0 3 3 indexer /127.0.0.1 spliceway",
            "search orders 1 2 3 1 ",
        ],
    );
    let members =
        rows(&tool(&broker, "consumer-groups --describe --all-groups --members --verbose"));
    assert_shows(
        &members,
        &["lone /127.0.0.1 spliceway 2 - orders:0,1", "2 2 orders:0,1 2 orders:0,1"],
    );
    let refusal = tool(&broker, "consumer-groups --delete --group billing");
    assert_shows(&refusal, &["GroupNotEmptyException"]);
}

#[test]
fn kafka_consumer_groups_resets_and_deletes() {
    let broker = Broker::start();
    let (topic, group) = (orders(&broker), Group::new("billing", [broker.address()]));
    group.commit(&group.outsider(), &topic, &[2, 3]);
    tool(
        &broker,
        "consumer-groups --group billing --reset-offsets --all-topics --shift-by -2 --execute",
    );
    assert_eq!(group.offsets(), [0, 1]);
    tool(&broker, "consumer-groups --group billing --delete-offsets --topic orders:0");
    assert_eq!(group.offsets(), [1]);
    assert_shows(&tool(&broker, "consumer-groups --group billing --delete"), &["was successful"]);
    assert_eq!(group.offsets(), []);
}

#[test]
fn kafka_console_consumer_resumes_what_kafka_console_producer_wrote() {
    let broker = Broker::start();
    let command = "console-producer --topic orders --reader-property parse.key=true";
    let mut producer = kafka_script(command.split(' '));
    producer.args(["--bootstrap-server", &broker.address().to_string()]);
    run_with_input(&mut producer, b"1\tcreated\n1\tpaid\n2\tcreated\n");

    let read =
        "console-consumer --topic orders --group billing --formatter-property print.key=true";
    let first = tool(&broker, &format!("{read} --from-beginning --max-messages 2"));
    assert_eq!(first, "1\tcreated\n1\tpaid\n");
    let rest = format!("{read} --max-messages 1 --command-property group.protocol=consumer");
    assert_eq!(tool(&broker, &rest), "2\tcreated\n");
}

#[test]
fn kafka_s_formatters_read_the_offsets_topic() {
    let broker = Broker::start();
    let (topic, group) = (orders(&broker), Group::new("billing", [broker.address()]));
    group.commit(&group.join_alone(&topic), &topic, &[2]);
    let mut connection = broker.connect();
    let log = connection.await_topic(OFFSETS_TOPIC);
    let partition = partition_of(&group.id, 50);
    let (_, records) = connection.offsets(&log, partition as i32);
    let read = |formatter: &str| {
        let from = format!("--topic {OFFSETS_TOPIC} --partition {partition} --offset earliest");
        let formatter = format!("--formatter org.apache.kafka.tools.consumer.{formatter}");
        tool(&broker, &format!("console-consumer {from} --max-messages {records} {formatter}"))
    };
    assert_shows(
        &read("OffsetsMessageFormatter"),
        &[r#"{"group":"billing","topic":"orders","partition":0}"#, r#"{"offset":2,"#],
    );
    assert_shows(
        &read("GroupMetadataMessageFormatter"),
        &[
            r#""protocolType":"consumer","generation":1,"protocol":"range""#,
            r#""groupInstanceId":"lone""#,
        ],
    );
}

#[test]
fn kafka_consumer_perf_test_reads_every_record() {
    let broker = Broker::start();
    orders(&broker);
    let command = "consumer-perf-test --topic orders --group perf --num-records 6 --timeout 60000";
    let output = tool(&broker, command);
    let columns = |line| output.lines().nth(line).unwrap().split(", ");
    let read = columns(0).zip(columns(1)).find(|(name, _)| *name == "data.consumed.in.nMsg");
    assert_eq!(read.map(|(_, count)| count), Some("6"), "{output}");
    assert_eq!(Group::new("perf", [broker.address()]).offsets(), [3, 3]);
}

/// For a tool that wants the broker's address before its subcommand.
#[track_caller]
fn subcommand(broker: &Broker, name: &str, words: &str) -> String {
    let address = broker.address().to_string();
    let mut tool = kafka_script([name, "--bootstrap-server", &address]);
    rows(&run_with_input(tool.args(words.split(' ')), b""))
}

#[test]
fn kafka_transactions_lists_and_describes() {
    let broker = Broker::start();
    let (topic, connection) = (orders(&broker), &mut broker.connect());
    let [mut open, mut done] =
        ["open", "done"].map(|id| Transactor::new(id, Generation::Implicit).start(connection));
    open.write(connection, &topic, 1, batch(["d", "e"]));
    done.write(connection, &topic, 0, batch(["d"]));
    done.finish(connection, true);

    let transactions = |words| subcommand(&broker, "transactions", words);
    let (id, other) = (open.producer_id, done.producer_id);
    assert_shows(
        &transactions("list"),
        &[&format!("open 1 {id} Ongoing\n"), &format!("done 1 {other} CompleteCommit\n")],
    );
    assert_shows(
        &transactions("describe --transactional-id open"),
        &[&format!("1 open {id} 0 Ongoing 600000 "), " orders-1\n"],
    );
    let producers = transactions("describe-producers --topic orders --partition 1");
    assert_shows(&producers, &[&format!("\n{id} 0 -1 1 "), " 3\n"]);
}

#[test]
fn kafka_transactions_finds_and_aborts_a_hanging_transaction() {
    const AN_HOUR_MS: i64 = 3_600_000;
    let broker = Broker::start();
    let (topic, connection) = (orders(&broker), &mut broker.connect());
    let mut begin = |id, partition| {
        let mut old = BatchBuilder::default();
        old.add(now_ms() - AN_HOUR_MS, None, Some(b"unfinished"));
        let mut transactor = Transactor::new(id, Generation::Explicit).start(connection);
        transactor.write(connection, &topic, partition, old.finish(Codec::None));
        transactor.producer_id
    };
    // Writes are verified, so a transaction hangs only if its coordinator's log is lost.
    let lost = begin("lost", 0);
    let log = broker.connect().await_topic(TRANSACTIONS_TOPIC);
    broker.connect().delete_topic(&log);
    begin("slow", 1);

    let transactions = |words| subcommand(&broker, "transactions", words);
    let found = transactions("find-hanging --broker-id 1");
    assert_shows(&found, &[&format!("\norders 0 {lost} 0 -1 3 ")]);
    assert_eq!(found.lines().count(), 2, "{found}");
    transactions("abort --topic orders --partition 0 --start-offset 3");
    assert!(connection.fetch(&topic, 0, 4).unwrap()[0].header.is_control());
    assert_eq!(transactions("find-hanging --broker-id 1").lines().count(), 1);
}

#[test]
fn kafka_features_shows_an_epoch_for_each_transaction() {
    let described = subcommand(&Broker::start(), "features", "describe");
    let feature = described.lines().find(|line| line.contains("transaction.version"));
    assert_shows(feature.unwrap_or(&described), &["FinalizedVersionLevel: 2"]);
}
