//! Kafka's stock command-line tools, unchanged, against Spliceway.

mod harness;

use harness::records::batch;
use harness::{Broker, assert_shows, kafka_script, try_run};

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
