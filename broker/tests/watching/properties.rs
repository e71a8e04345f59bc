//! Starting from a `server.properties` that was written for Kafka.

use std::fs;
use std::process::Stdio;

use tempfile::TempDir;

use crate::harness::languages::{jars, java_with};
use crate::harness::records::batch;
use crate::harness::{Connection, Port, Process, assert_shows, eventually_ok, run, try_run};
use crate::spliceway;

const KRAFT: &str = include_str!("properties/kraft.properties");
const ZOOKEEPER: &str = include_str!("properties/zookeeper.properties");

/// Serves from nothing but the file, moved to ports of its own on loopback. Returns the log.
#[track_caller]
fn serve(file: &str) -> String {
    let (dir, ports) = (TempDir::new().unwrap(), [Port::reserve(), Port::reserve()]);
    let [clients, nodes] = ports.each_ref().map(Port::address);
    let file = file
        .replace("://:", "://127.0.0.1:")
        .replace(":9092", &format!(":{}", clients.port()))
        .replace(":9093", &format!(":{}", nodes.port()))
        .replace("/tmp/", "");
    fs::write(dir.path().join("server.properties"), file).unwrap();
    let mut command = spliceway(&["serve", "--config", "server.properties"]);
    let broker = Process::spawn(&[], command.current_dir(&dir), Stdio::null());
    eventually_ok("it is ready", || broker.stdout().find("is ready").ok_or(broker.stderr()));
    let mut client = Connection::open(clients);
    let topic = client.create_topic("orders", 1, &[]);
    assert_eq!(client.produce(&topic, 0, &batch(["x"])), 0);
    broker.stderr()
}

#[test]
fn the_sample_files_of_kafka_serve() {
    assert_shows(
        &serve(KRAFT),
        &["ignoring num.io.threads, num.network.threads", "share.coordinator"],
    );
    let static_quorum = KRAFT.replace("quorum.bootstrap.servers=", "quorum.voters=1@");
    assert_shows(&serve(&static_quorum), &["ignoring process.roles"]);
    let zookeeper = format!("{ZOOKEEPER}listeners=PLAINTEXT://:9092");
    assert_shows(&serve(&zookeeper), &["ignoring zookeeper.connect,"]);
}

#[test]
fn so_does_one_that_was_edited_on_windows() {
    let (_comment, keys) = KRAFT.split_once('\n').unwrap();
    let spaced = keys.replace('=', " = ").replace(',', ", \\\n\t").replace('\n', " \r\n");
    let edited = format!("\u{feff}{spaced}");
    assert_shows(&serve(&edited), &["ignoring num.io.threads"]);
}

/// The lines of `doctor` on what is wrong with a file.
fn problems(file: &str) -> Vec<String> {
    let dir = TempDir::new().unwrap();
    fs::write(dir.path().join("f"), file).unwrap();
    let mut doctor = spliceway(&["doctor", "--config", "f", "--data-dir", "data"]);
    let report = try_run(doctor.current_dir(&dir), b"").unwrap_or_else(|report| report);
    report.lines().filter(|line| line.starts_with("FAIL")).map(String::from).collect()
}

#[test]
fn a_second_node_does_not_run_alone_by_mistake() {
    let second = KRAFT.replace("CONTROLLER://:9093", "CONTROLLER://:9095");
    assert_shows(&problems(&second).concat(), &["names other nodes", "list the voters"]);
}

#[test]
fn an_empty_file_is_remarked_on() {
    let report = run(&mut spliceway(&["doctor", "--config", "/dev/null"]));
    assert_shows(&report, &["/dev/null gives no settings"]);
}

#[test]
fn no_key_of_kafka_is_unknown_and_only_security_stops_a_default() {
    let defaults = run(&mut java_with("BrokerDefaults", &jars("kafka"), &[]));
    assert!(defaults.lines().count() > 300);
    let mut problems = problems(&defaults);
    assert_shows(&problems.concat(), &["sasl.kerberos.kinit.cmd"]);
    assert!(!problems.iter().any(|it| it.contains("unknown")));
    // A key without a default is listed with an empty value, which Kafka would refuse too.
    let excuses = [" sasl.", " ssl.", " delegation.", "invalid value \"\""];
    problems.retain(|problem| !excuses.iter().any(|excuse| problem.contains(excuse)));
    assert_eq!(problems, [""; 0]);
}
