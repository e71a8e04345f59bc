//! MirrorMaker 2 moves a topic and two groups from a real Kafka, as `docs/migrating.md` tells.

use std::fs;
use std::path::Path;

use spliceway_protocol::messages::*;
use tempfile::TempDir;

use crate::app::App;
use crate::brokers::{Brokers, Isolation, PARTITIONS};
use crate::connect::BRISK;
use crate::feed::Feed;
use crate::harness::{Kafka, Port, Topic, accepted, repository, run};
use crate::site::Site;
use crate::{assert_same, by_key, work_until};

/// The second is one that Spliceway refuses, and that the page's configuration leaves out.
const TOPIC_SETTINGS: [(&str, &str); 2] = [("retention.ms", "86400000"), ("preallocate", "true")];

/// So many records of each partition are deleted in Kafka, so that the copies have other offsets.
const DELETED: i64 = 5;

const TEST_SETTINGS: &str = "
refresh.topics.interval.seconds=1
sync.topic.configs.interval.seconds=1
emit.checkpoints.interval.seconds=1
sync.group.offsets.interval.seconds=1
plugin.discovery=service_load
";

/// The configuration on the page, with these addresses.
fn configure(path: &Path, kafka: &Brokers, spliceway: &Brokers, rest: &Port) {
    let page = fs::read_to_string(repository("docs/migrating.md")).unwrap();
    let (_, block) = page.split_once("```properties\n").unwrap();
    let (documented, _) = block.split_once("```").unwrap();
    let brisk: String = BRISK.trim().lines().map(|line| format!("spliceway.{line}\n")).collect();
    let addresses = format!(
        "kafka.bootstrap.servers={}\nspliceway.bootstrap.servers={}\nlisteners=http://{}\n",
        kafka.bootstrap(),
        spliceway.bootstrap(),
        rest.address(),
    );
    fs::write(path, [documented, TEST_SETTINGS, &brisk, &addresses].concat()).unwrap();
}

fn mirror_maker(properties: &Path) -> App {
    App::connect("connect-mirror-maker", properties, &["--clusters", "spliceway"])
}

/// The key and value of what is written from this offset of each partition on.
fn records_from(offset: i64, feed: &Feed) -> Vec<String> {
    let records = feed.values.iter().zip((0..PARTITIONS).cycle());
    let records = records.skip(offset as usize * PARTITIONS as usize);
    by_key(records.map(|(value, key)| format!("{key} {value}")).collect())
}

#[track_caller]
fn make_progress(feed: &mut Feed, reader: &App) {
    feed.write();
    let goal = records_from(DELETED, feed);
    work_until("new records are copied", || {
        feed.write();
        reader.has_printed(&goal)
    });
}

fn commit(brokers: &Brokers, group: &str, topic: &Topic, offsets: &[i64]) {
    let group = brokers.group(group);
    group.commit(&group.outsider(), topic, offsets);
}

/// What a consumer of the group reads, up to the end of the topic.
fn resume(brokers: &Brokers, group: &str, topic: &Topic) -> Vec<String> {
    let output = run(brokers.kcat(Isolation::Committed).args(["-e", "-G", group, &topic.name]));
    by_key(output.lines().map(String::from).collect())
}

fn retention(brokers: &Brokers, topic: &Topic) -> Option<String> {
    let resource = DescribeConfigsResource {
        resource_type: ResourceType::TOPIC,
        resource_name: topic.name.clone(),
        configuration_keys: Some(vec!["retention.ms".into()]),
    };
    let request = DescribeConfigsRequest { resources: vec![resource], ..Default::default() };
    let mut configs = brokers.ask_until(&request, |mut response| {
        let result = response.results.remove(0);
        accepted(result.error_code, result.configs)
    });
    configs.remove(0).value
}

/// A topic whose first records are gone, and two groups that have read a little of it.
fn fill(kafka: &Kafka, source: &Brokers) -> Feed {
    let topic = source.create_topic("orders", &TOPIC_SETTINGS);
    let mut feed = Feed::new(source, topic, |number| format!("order-{number}"));
    (0..4 * DELETED).for_each(|_| feed.write());
    for partition in 0..PARTITIONS {
        kafka.connect().delete_records(&feed.topic, partition, DELETED).unwrap();
    }
    for group in ["prompt", "lagging"] {
        commit(source, group, &feed.topic, &feed.ends());
    }
    feed
}

#[test]
fn mirror_maker_moves_topics_and_groups_from_kafka() {
    let (mut site, scratch) = (Site::start(), TempDir::with_prefix("mirror-").unwrap());
    let kafka = Kafka::start(&[("offsets.topic.num.partitions", "1")]);
    let (source, target) = (Brokers(vec![kafka.address()]), site.brokers.clone());
    let mut feed = fill(&kafka, &source);
    let lagging_at = feed.ends()[0];
    let (properties, rest) = (scratch.path().join("mm2.properties"), Port::reserve());
    configure(&properties, &source, &target, &rest);

    let mut mirror = mirror_maker(&properties);
    work_until("the groups are copied", || {
        mirror.assert_running();
        target.group("lagging").offsets().len() == PARTITIONS as usize
    });
    let copy = target.topic("orders");
    assert_eq!(retention(&target, &copy).as_deref(), Some(TOPIC_SETTINGS[0].1));
    kafka.connect().set_config(&feed.topic, "retention.ms", "172800000");
    work_until("a changed setting is copied", || retention(&target, &copy).unwrap() == "172800000");

    let reader = target.follow(&copy);
    site.crash_each_broker(|| make_progress(&mut feed, &reader));
    feed.write();
    mirror.kill();
    let mut mirror = mirror_maker(&properties);
    make_progress(&mut feed, &reader);

    // The producers stop, and one group reads to the end.
    let expected = records_from(DELETED, &feed);
    work_until("all records are copied", || reader.has_printed(&expected));
    commit(&source, "prompt", &feed.topic, &feed.ends());
    let last_marker: Vec<_> = target.ends(&copy).iter().map(|end| end - 1).collect();
    work_until("that group is at the end of the copy", || {
        target.group("prompt").offsets().iter().zip(&last_marker).all(|(at, end)| at >= end)
    });
    assert_same("the copy", &by_key(target.read(&copy, Isolation::Committed)), &expected);
    mirror.kill();

    let mut later = Feed::new(&target, copy.clone(), |number| format!("later-{number}"));
    later.write();
    assert_same(
        "what the prompt group reads",
        &resume(&target, "prompt", &copy),
        &records_from(0, &later),
    );
    let read = resume(&target, "lagging", &copy);
    let unread = records_from(lagging_at, &feed);
    assert!(unread.iter().all(|record| read.contains(record)), "the lagging group skips records");
}
