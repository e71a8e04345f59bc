//! Kafka Streams counts words with `exactly_once_v2`, through a repartition and a RocksDB store.

use std::collections::BTreeMap;
use std::path::Path;

use spliceway_protocol::messages::ListOffsetsPartition;
use tempfile::TempDir;

use crate::app::App;
use crate::brokers::{Brokers, Isolation};
use crate::feed::Feed;
use crate::harness::languages::{jars, java_with};
use crate::site::Site;
use crate::{assert_same, by_key, work_until};

const WORDS: [&str; 12] =
    ["ash", "bay", "box", "elm", "fig", "fir", "gum", "oak", "pine", "teak", "willow", "yew"];
const WORDS_A_LINE: usize = 4;

const SETTINGS: [&str; 10] = [
    "application.id=wordcount",
    "processing.guarantee=exactly_once_v2",
    // Every count is written, so that one which is lost or repeated cannot hide behind the next.
    "statestore.cache.max.bytes=0",
    // So that a transaction is open on the brokers most of the time.
    "commit.interval.ms=500",
    "producer.linger.ms=0",
    "transaction.timeout.ms=8000",
    "repartition.purge.interval.ms=1000",
    "session.timeout.ms=6000",
    "heartbeat.interval.ms=300",
    "reconnect.backoff.max.ms=500",
];

fn line(number: usize) -> String {
    let mut random = fastrand::Rng::with_seed(number as u64);
    [(); WORDS_A_LINE].map(|()| WORDS[random.usize(..WORDS.len())]).join(" ")
}

/// Each word with each count from 1 to its total.
fn counts_of(lines: &[String]) -> Vec<String> {
    let mut totals = BTreeMap::new();
    let count =
        |word| format!("{word} {}", totals.entry(word).and_modify(|n| *n += 1).or_insert(1));
    by_key(lines.iter().flat_map(|line| line.split(' ')).map(count).collect())
}

fn instance(name: &str, brokers: &Brokers, scratch: &Path) -> App {
    // RocksDB unpacks its library into the temporary directory, and a killed JVM leaves it there.
    let flags = ["-Xmx128m".into(), format!("-Djava.io.tmpdir={}", scratch.display()).into()];
    let mut command = java_with("WordCount", &jars("streams"), &flags);
    command.args(SETTINGS).arg(format!("bootstrap.servers={}", brokers.bootstrap()));
    command.arg(format!("state.dir={}", scratch.join(name).display()));
    App::spawn(name, command.env("LOG4J_LEVEL", "INFO"))
}

/// Keeps writing until its first lines, and all before them, are counted.
#[track_caller]
fn make_progress(lines: &mut Feed, reader: &App) {
    lines.write();
    let goal = counts_of(&lines.values);
    work_until("new words are counted", || {
        lines.write();
        reader.has_printed(&goal)
    });
}

#[test]
fn streams_counts_every_word_exactly_once() {
    let (mut site, scratch) = (Site::start(), TempDir::with_prefix("streams-").unwrap());
    let brokers = site.brokers.clone();
    let mut lines = Feed::new(&brokers, brokers.create_topic("lines", &[]), line);
    let counts = brokers.create_topic("counts", &[]);
    let reader = brokers.follow(&counts);
    let [mut victim, survivor] =
        ["victim", "survivor"].map(|name| instance(name, &brokers, scratch.path()));
    work_until("both instances count", || {
        lines.write();
        !victim.lines().is_empty() && !survivor.lines().is_empty()
    });

    make_progress(&mut lines, &reader);
    site.crash_each_broker(|| make_progress(&mut lines, &reader));
    let counted = victim.lines().len();
    work_until("the victim is in a transaction", || {
        lines.write();
        victim.lines().len() > counted && brokers.has_open_transaction(&counts)
    });
    victim.kill();
    make_progress(&mut lines, &reader);

    let expected = counts_of(&lines.values);
    work_until("all words are counted", || reader.has_printed(&expected));
    let repartition = brokers.topic("wordcount-words-repartition");
    work_until("Streams has deleted repartitioned records", || {
        let starts =
            brokers.offsets(&repartition, ListOffsetsPartition::EARLIEST, Isolation::Uncommitted);
        starts.iter().any(|&start| start > 0)
    });
    assert_same("the counts", &by_key(brokers.read(&counts, Isolation::Committed)), &expected);
    assert_same("the counts as they came", &by_key(reader.lines()), &expected);
    survivor.assert_running();
}
