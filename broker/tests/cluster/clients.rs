//! Real clients write and read through kills and a rolling restart.

use std::collections::BTreeMap;
use std::io::{self, PipeWriter, Write};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use crate::harness::{Cluster, Process, RaiseOnDrop, Topic, eventually, kafka_script};

const PARTITIONS: i32 = 6;
const KEYS: usize = 16;

/// A producer of the lines `KEY:VALUE` that it is fed.
fn producer(command: &mut Command) -> (Process, PipeWriter) {
    let (output, input) = io::pipe().unwrap();
    (Process::spawn(&[], command, output.into()), input)
}

fn kcat(cluster: &Cluster, arguments: &str) -> Command {
    let mut command = Command::new("kcat");
    // Without -E it gives up when it has lost the only broker that it was connected to.
    command.args(["-E", "-b", &cluster.bootstrap(), "-t", "t"]).args(arguments.split(' '));
    command
}

/// Writes numbered lines to each producer until `ending`. Returns how many.
fn feed(mut inputs: [(&str, PipeWriter); 2], ending: &AtomicBool) -> usize {
    let mut number = 0;
    while !ending.load(Ordering::Relaxed) {
        for (name, input) in &mut inputs {
            writeln!(input, "{name}-{}:{number}", number % KEYS).unwrap();
        }
        number += 1;
        thread::sleep(Duration::from_millis(2));
    }
    number
}

fn await_progress(consumer: &Process) {
    for name in ["java", "rdkafka"] {
        let count = || consumer.stdout().matches(name).count();
        let goal = count() + 100;
        eventually(&format!("{name} gets on"), || count() >= goal);
    }
}

fn disturb(cluster: &mut Cluster, topic: &Topic, consumer: &Process) {
    for (id, gracefully) in [(1, false), (2, false), (1, true), (2, true), (3, true)] {
        await_progress(consumer);
        if gracefully {
            cluster.broker(id).terminate()
        } else {
            cluster.broker(id).kill()
        }
        await_progress(consumer);
        cluster.restart(&[id]);
        (0..PARTITIONS).for_each(|index| drop(cluster.await_isr(topic, index, &[1, 2, 3])));
    }
}

#[track_caller]
fn assert_once_and_in_order(lines: &str, written: usize) {
    let mut by_key = BTreeMap::<_, Vec<usize>>::new();
    for (key, value) in lines.lines().map(|line| line.split_once(':').unwrap()) {
        by_key.entry(key).or_default().push(value.parse().unwrap());
    }
    assert_eq!(by_key.len(), 2 * KEYS);
    for (key, values) in by_key {
        let first: usize = key.split_once('-').unwrap().1.parse().unwrap();
        assert_eq!(values, Vec::from_iter((first..written).step_by(KEYS)), "{key}");
    }
}

#[test]
fn every_record_arrives_once_and_in_order() {
    let mut cluster = Cluster::start_with(3, |id, node| {
        node.set("broker.rack", id).set("leader.imbalance.check.interval.seconds", 1)
    });
    let topic = cluster.create_topic("t", PARTITIONS, 3, &[]);
    let bootstrap = cluster.bootstrap();
    let mut java =
        kafka_script(["console-producer", "--bootstrap-server", &bootstrap, "--topic", "t"]);
    java.args(["--reader-property", "parse.key=true", "--reader-property", "key.separator=:"]);
    // The tool's own defaults are slower and less patient than the client's.
    java.args([
        "--timeout",
        "5",
        "--message-send-max-retries",
        "1000",
        "--request-timeout-ms",
        "30000",
    ]);
    let (mut java, java_input) = producer(&mut java);
    let (mut rdkafka, rdkafka_input) =
        producer(&mut kcat(&cluster, "-P -K: -X enable.idempotence=true"));
    let consumer = kcat(&cluster, "-C -u -K: -o beginning -X client.rack=3");
    let consumer = Process::spawn(&[], &consumer, Stdio::null());

    let ending = AtomicBool::new(false);
    let written = thread::scope(|scope| {
        let feeding =
            scope.spawn(|| feed([("java", java_input), ("rdkafka", rdkafka_input)], &ending));
        let end = RaiseOnDrop(&ending);
        disturb(&mut cluster, &topic, &consumer);
        drop(end);
        feeding.join().unwrap()
    });
    java.wait("the Java producer");
    rdkafka.wait("kcat");
    eventually("the consumer has it all", || consumer.stdout().lines().count() >= 2 * written);
    assert_once_and_in_order(&consumer.stdout(), written);
}
