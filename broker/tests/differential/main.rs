//! Sends the same requests to Spliceway and to a real Apache Kafka, and compares the answers.
//!
//! Kafka is the specification, so scenarios state no expectations. Both transcripts are left in
//! `target/tmp/differential`. `SCENARIO=fetch` runs only the scenarios whose names contain that.

mod fact;
#[path = "../harness/mod.rs"]
mod harness;
mod intended;
mod normalise;
mod scenarios;
mod session;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use fact::Fact;
use harness::{Broker, Kafka, SHARD_COUNTS};
use scenarios::Scenario;
use session::{Server, Session};

/// For both brokers, so that background work starts soon and limits are within reach.
const SETTINGS: [(&str, &str); 10] = [
    ("log.retention.check.interval.ms", "100"),
    ("log.cleaner.backoff.ms", "100"),
    ("group.initial.rebalance.delay.ms", "0"),
    ("group.min.session.timeout.ms", "100"),
    // Otherwise the clock decides which heartbeat gets a new assignment.
    ("group.consumer.assignment.interval.ms", "0"),
    ("group.max.size", "3"),
    ("group.consumer.max.size", "3"),
    ("offsets.topic.num.partitions", "4"),
    ("transaction.state.log.num.partitions", "4"),
    ("transaction.abort.timed.out.transaction.cleanup.interval.ms", "100"),
];

const KAFKA_SETTINGS: [(&str, &str); 2] = [
    ("log.initial.task.delay.ms", "100"),
    // One node cannot create this topic, so Kafka too has no such coordinator.
    ("share.coordinator.state.topic.replication.factor", "3"),
];

#[test]
fn spliceway_answers_as_kafka_does() {
    let filter = std::env::var("SCENARIO").unwrap_or_default();
    let mut scenarios = scenarios::all();
    scenarios.retain(|scenario| scenario.name.contains(&filter));
    assert!(!scenarios.is_empty(), "no scenario's name contains {filter:?}");

    let mut kafka = Kafka::start(&[&SETTINGS[..], &KAFKA_SETTINGS].concat());
    let reference = transcript(&mut kafka, "kafka", &scenarios);
    drop(kafka);

    let mut mismatches = BTreeMap::<String, Vec<usize>>::new();
    for shards in SHARD_COUNTS {
        let builder = Broker::builder().shards(shards);
        let mut broker = SETTINGS.iter().fold(builder, |b, (key, value)| b.set(key, value)).start();
        let answers = transcript(&mut broker, &format!("spliceway-{shards}"), &scenarios);
        for mismatch in reference.mismatches(&answers) {
            mismatches.entry(mismatch).or_default().push(shards);
        }
    }

    let unintended = mismatches.iter().filter(|(mismatch, _)| !intended::covers(mismatch));
    let mut faults: Vec<_> = unintended
        .map(|(mismatch, shards)| format!("{mismatch:.400} (shards: {shards:?})"))
        .collect();
    if filter.is_empty() {
        let unseen = intended::unseen(mismatches.keys());
        faults.extend(unseen.map(|pattern| format!("listed as intended, but not seen: {pattern}")));
    }
    assert!(faults.is_empty(), "{} differences:\n{}", faults.len(), faults.join("\n"));
}

/// Runs every scenario, even after one has failed.
fn transcript(server: &mut dyn Server, name: &str, scenarios: &[Scenario]) -> Fact {
    let mut steps = Vec::new();
    for scenario in scenarios {
        let mut session = Session::new(server, scenario.name);
        if catch_unwind(AssertUnwindSafe(|| (scenario.run)(&mut session))).is_err() {
            // Unlike any other broker's transcript, so that it is always reported.
            session.note("failed", name);
            eprintln!("{} failed on {name}, whose log ends:\n{}", scenario.name, session.log());
        }
        steps.extend(session.into_steps());
    }
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("differential");
    let text: String = steps.iter().map(|(step, answer)| format!("{step} {answer}\n")).collect();
    std::fs::create_dir_all(&directory).unwrap();
    std::fs::write(directory.join(format!("{name}.txt")), text).unwrap();
    Fact::from_iter(steps)
}
