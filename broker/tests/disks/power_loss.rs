//! The disk goes, with all that was not synced.

use std::thread;
use std::time::Duration;

use crate::harness::{Broker, Kept, Load, SHARD_COUNTS, Topic, records, requests};
use crate::image::{Format, Image};

const SMALL_SEGMENTS: (&str, &str) = ("segment.bytes", "65536");
const ALWAYS_SYNC: (&str, &str) = ("flush.messages", "1");

/// Well below the half minute after which the kernel writes pages back by itself.
const MAX_GRACE: Duration = Duration::from_secs(13);

fn reboot(image: &mut Image, broker: &mut Broker, shards: usize) {
    broker.kill();
    image.mount();
    broker.restart_with(|config| config.shards(shards));
}

#[track_caller]
fn assert_refuses_writes(broker: &Broker, topic: &Topic, partition: i32) {
    let request = requests::produce(topic, partition, records::batch(["late"]).to_bytes());
    let response = broker.connect().ask(&request);
    assert!(response.topics[0].partitions[0].error_code.is_error());
}

/// Cuts the power under load, several times. Returns how many acknowledged batches were lost.
fn lose_power(configs: &[(&str, &str)], kept: Kept) -> usize {
    let mut image = Image::new(Format::Xfs);
    let mut broker = Broker::builder().data_dir(image.data_dir()).start();
    let topic = broker.connect().create_topic("events", 5, configs);
    let mut load = Load::new(&mut broker.connect(), &topic, [0, 0, 1, 2, 3]);
    let (mut random, mut lost) = (fastrand::Rng::with_seed(1), 0);
    for shards in SHARD_COUNTS.repeat(2) {
        load.run(broker.address(), |progress| {
            progress.advance(random.usize(1..500));
            image.cut_power();
            assert_refuses_writes(&broker, &topic, 4);
            progress.await_stop();
        });
        reboot(&mut image, &mut broker, shards);
        lost += load.check(&mut broker.connect(), kept);
        load.check_retries(&mut broker.connect());
    }
    load.run_undisturbed(broker.address(), || {});
    lost
}

#[test]
fn synced_topics_keep_every_acknowledged_record() {
    assert_eq!(lose_power(&[ALWAYS_SYNC, SMALL_SEGMENTS], Kept::Acknowledged), 0);
}

#[test]
fn other_topics_keep_an_intact_prefix() {
    let lost = lose_power(&[SMALL_SEGMENTS], Kept::Prefix) + lose_power(&[], Kept::Prefix);
    assert!(lost > 0, "cutting the power loses nothing, so these tests prove nothing");
}

#[test]
fn the_first_record_of_a_new_partition_and_of_a_new_segment_survives() {
    let mut image = Image::new(Format::Xfs);
    let mut broker = Broker::builder().data_dir(image.data_dir()).start();
    let batch = records::batch([records::noise(1, 40_000)]);
    for segments in 1..=3 {
        let mut connection = broker.connect();
        let name = format!("new-{segments}");
        let topic = connection.create_topic(&name, 1, &[ALWAYS_SYNC, SMALL_SEGMENTS]);
        for _ in 0..segments {
            connection.produce(&topic, 0, &batch);
        }
        image.cut_power();
        reboot(&mut image, &mut broker, 2);
        assert_eq!(broker.connect().fetch_all(&topic, 0).len(), segments);
        assert_eq!(broker.segments(&topic, 0).len(), segments);
    }
}

#[test]
fn a_clean_stop_and_a_deletion_survive() {
    let mut image = Image::new(Format::Xfs);
    let mut broker = Broker::builder().data_dir(image.data_dir()).start();
    let topic = broker.connect().create_topic("stopped", 20, &[]);
    broker.connect().produce_to_each(&topic, 0..20, |_| records::batch(["a", "b", "c"]));
    broker.terminate();
    image.cut_power();
    reboot(&mut image, &mut broker, 2);
    assert_eq!(broker.connect().delete_records(&topic, 0, 2), Ok(2));
    image.cut_power();
    reboot(&mut image, &mut broker, 2);
    let mut connection = broker.connect();
    assert_eq!(connection.offsets(&topic, 0), (2, 3));
    (1..20).for_each(|partition| assert_eq!(connection.fetch_all(&topic, partition).len(), 3));
}

/// Nothing outside the broker shows a sync, so this gives it ever more time until one has happened.
#[test]
fn flush_ms_syncs_a_quiet_partition() {
    let mut image = Image::new(Format::Xfs);
    let mut broker = Broker::builder().data_dir(image.data_dir()).start();
    let timed = broker.connect().create_topic("timed", 1, &[("flush.ms", "50")]);
    let untimed = broker.connect().create_topic("untimed", 1, &[]);
    let mut grace = Duration::from_millis(200);
    while broker.connect().fetch_all(&timed, 0).is_empty() {
        assert!(grace < MAX_GRACE, "the record is never synced");
        for topic in [&timed, &untimed] {
            broker.connect().produce(topic, 0, &records::batch(["once"]));
        }
        thread::sleep(grace);
        image.cut_power();
        reboot(&mut image, &mut broker, 2);
        grace *= 4;
    }
    assert_eq!(broker.connect().offsets(&untimed, 0), (0, 0));
}
