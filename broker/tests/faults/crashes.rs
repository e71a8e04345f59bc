//! What survives `kill -9` and SIGTERM, and what a start makes of the files that it finds.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use spliceway_protocol::messages::{DescribeConfigsRequest, DescribeConfigsResource, ResourceType};
use spliceway_protocol::{ErrorCode, Offset};

use crate::harness::{
    Broker, Kept, Load, SHARD_COUNTS, Stop, Topic, entries, eventually, records, requests,
};

const SMALL_SEGMENTS: (&str, &str) = ("segment.bytes", "32768");

/// Two of the six partitions have two producers.
const PRODUCERS: [i32; 8] = [0, 0, 1, 1, 2, 3, 4, 5];

fn loaded(broker: &Broker, configs: &[(&str, &str)]) -> (Topic, Load) {
    let mut connection = broker.connect();
    let topic = connection.create_topic("events", 6, configs);
    let load = Load::new(&mut connection, &topic, PRODUCERS);
    (topic, load)
}

fn recovery_point(broker: &Broker, topic: &Topic, partition: i32) -> Option<i64> {
    let text = fs::read_to_string(broker.data_dir().join("recovery-point-offset-checkpoint"));
    let prefix = format!("{} {partition} ", topic.name);
    text.ok()?.lines().find_map(|line| line.strip_prefix(&prefix)?.parse().ok())
}

fn survives_kills(seed: u64, configs: &[(&str, &str)]) {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut broker = Broker::builder().set("log.sync.interval.ms", 200).start();
    let (_, mut load) = loaded(&broker, configs);
    for shards in SHARD_COUNTS.repeat(2) {
        let stops = load.run(broker.address(), |progress| {
            progress.advance(random.usize(1..400));
            broker.kill();
            progress.await_stop();
        });
        assert_eq!(stops, [Stop::Disconnected; PRODUCERS.len()]);
        broker.restart_with(|config| config.shards(shards));
        load.check_retries(&mut broker.connect());
        load.check(&mut broker.connect(), Kept::Acknowledged);
    }
    load.run_undisturbed(broker.address(), || {});
}

#[test]
fn acknowledged_records_survive_kills() {
    survives_kills(1, &[SMALL_SEGMENTS]);
}

#[test]
fn acknowledged_records_survive_kills_between_syncs() {
    survives_kills(2, &[SMALL_SEGMENTS, ("flush.ms", "5"), ("flush.messages", "50")]);
}

#[test]
fn sigterm_answers_what_was_started_and_leaves_nothing_to_recover() {
    let mut broker = Broker::start();
    let (topic, mut load) = loaded(&broker, &[]);
    for shards in SHARD_COUNTS {
        let stops = load.run(broker.address(), |progress| {
            progress.advance(300);
            broker.terminate();
            progress.await_stop();
        });
        assert_eq!(stops, [Stop::Disconnected; PRODUCERS.len()]);
        let points = PRODUCERS.map(|partition| recovery_point(&broker, &topic, partition));

        broker.restart_with(|config| config.shards(shards));
        let mut connection = broker.connect();
        load.check_retries(&mut connection);
        load.check(&mut connection, Kept::Exactly);
        let ends = PRODUCERS.map(|partition| connection.offsets(&topic, partition).1);
        assert_eq!(points.map(Option::unwrap_or_default), ends);
        assert!(!broker.log().contains("WARN") && !broker.log().contains("ERROR"));
    }
}

#[test]
fn the_recovery_point_follows_a_quiet_log() {
    let broker = Broker::builder().set("log.sync.interval.ms", 50).start();
    let mut connection = broker.connect();
    let topic = connection.create_topic("quiet", 1, &[]);
    connection.produce(&topic, 0, &records::batch(["a", "b"]));
    eventually("the log is synced", || recovery_point(&broker, &topic, 0) == Some(2));
}

#[test]
fn a_torn_tail_is_cut() {
    let mut broker = Broker::start();
    let topic = broker.connect().create_topic("torn", 1, &[]);
    for (written, damage) in (1..).zip(["short header", "short body", "wrong byte", "zeros"]) {
        let offset = broker.connect().produce(&topic, 0, &records::batch([damage]));
        assert_eq!(offset, written - 1);
        broker.kill();
        let mut batch = records::batch([records::noise(1, 500)]);
        batch.header.base_offset = Offset(written);
        let mut tail = batch.to_bytes().to_vec();
        match damage {
            "short header" => tail.truncate(20),
            "short body" => tail.truncate(300),
            "wrong byte" => tail[300] ^= 1,
            _ => tail.fill(0),
        }
        let segment = broker.segments(&topic, 0).remove(0);
        let intact = fs::read(&segment).unwrap();
        File::options().append(true).open(&segment).unwrap().write_all(&tail).unwrap();

        broker.restart();
        assert_eq!(broker.connect().fetch_all(&topic, 0).len() as i64, written, "{damage}");
        assert_eq!(fs::read(&segment).unwrap(), intact, "{damage}");
    }
}

/// Stops the broker in both ways, and checks after each start.
fn across_restarts(broker: &mut Broker, mut check: impl FnMut(&Broker)) {
    let stops = [Broker::kill, Broker::terminate, Broker::kill];
    for (stop, shards) in stops.into_iter().zip(SHARD_COUNTS) {
        stop(broker);
        broker.restart_with(|config| config.shards(shards));
        check(broker);
    }
}

#[test]
fn the_leader_epoch_rises_at_each_start() {
    let mut broker = Broker::start();
    let topic = broker.connect().create_topic("epochs", 1, &[]);
    let mut epochs = Vec::new();
    let mut write_and_check = |broker: &Broker| {
        let mut connection = broker.connect();
        let described = connection.ask(&requests::metadata(&[&topic.name]));
        let epoch = described.topics[0].partitions[0].leader_epoch;
        assert!(epochs.last() < Some(&epoch), "{epoch} follows {epochs:?}");
        epochs.push(epoch);
        connection.produce(&topic, 0, &records::batch(["one"]));
        for (batch, &epoch) in connection.fetch_batches(&topic, 0).iter().zip(&epochs) {
            assert_eq!(batch.header.leader_epoch.map(|stored| stored.0), Some(epoch));
            let ended = connection.ask(&requests::epoch_end(&topic, 0, epoch));
            assert_eq!(ended.topics[0].partitions[0].end_offset, batch.header.next_offset().0);
        }
    };
    write_and_check(&broker);
    across_restarts(&mut broker, write_and_check);
}

#[test]
fn topics_configs_log_starts_and_producer_ids_survive() {
    let mut broker = Broker::start();
    let mut connection = broker.connect();
    let topic = connection.create_topic("kept", 3, &[("retention.ms", "123456789")]);
    connection.set_config(&topic, "max.message.bytes", "5000");
    let deleted = connection.create_topic("deleted", 1, &[]);
    connection.delete_topic(&deleted);
    connection.produce(&topic, 2, &records::batch(["a", "b", "c", "d"]));
    assert_eq!(connection.delete_records(&topic, 2, 3), Ok(3));
    let mut producer_ids = HashSet::from([connection.producer_id()]);

    across_restarts(&mut broker, |broker| {
        let mut connection = broker.connect();
        assert_eq!(connection.await_topic("kept"), topic);
        assert_eq!(connection.offsets(&topic, 2), (3, 4));
        let gone = connection.ask(&requests::metadata(&["deleted"])).topics.remove(0);
        assert_eq!(gone.error_code, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
        assert!(producer_ids.insert(connection.producer_id()), "an id was granted twice");

        let resources = vec![DescribeConfigsResource {
            resource_type: ResourceType::TOPIC,
            resource_name: topic.name.clone(),
            configuration_keys: Some(vec!["retention.ms".into()]),
        }];
        let described = connection.ask(&DescribeConfigsRequest { resources, ..Default::default() });
        assert_eq!(described.results[0].configs[0].value.as_deref(), Some("123456789"));
        let large = records::batch([[0; 5000]]);
        assert_eq!(connection.try_produce(&topic, 0, &large), Err(ErrorCode::MESSAGE_TOO_LARGE));
    });
}

#[test]
fn a_topic_that_is_created_again_under_load_starts_empty() {
    let mut broker = Broker::start();
    let (mut topic, mut load) = loaded(&broker, &[SMALL_SEGMENTS]);
    for shards in SHARD_COUNTS {
        let mut connection = broker.connect();
        let stops = load.run(broker.address(), |progress| {
            progress.advance(200);
            connection.delete_topic(&topic);
            topic = connection.create_topic(&topic.name, 6, &[SMALL_SEGMENTS]);
            progress.await_stop();
        });
        let retriable = [ErrorCode::UNKNOWN_TOPIC_ID, ErrorCode::NOT_LEADER_OR_FOLLOWER];
        assert!(stops.iter().all(|stop| retriable.map(Stop::Refused).contains(stop)), "{stops:?}");
        load = Load::new(&mut connection, &topic, PRODUCERS);
        load.check(&mut connection, Kept::Exactly);

        broker.kill();
        broker.restart_with(|config| config.shards(shards));
        load.check(&mut broker.connect(), Kept::Exactly);
    }
    eventually("the old files are gone", || ending_in(&broker, "-delete").is_empty());
}

fn ending_in(broker: &Broker, suffix: &str) -> Vec<PathBuf> {
    let mut paths = entries(broker.data_dir());
    paths.retain(|path| path.to_string_lossy().ends_with(suffix));
    paths
}

/// The name and the bytes of each file.
fn contents(dir: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    let read = |path: PathBuf| (path.file_name().unwrap().into(), fs::read(&path).unwrap());
    entries(dir).into_iter().map(read).collect()
}

#[test]
fn unknown_directories_are_set_aside() {
    let (mut broker, mut other) = (Broker::start(), Broker::start());
    let own = broker.connect().create_topic("same-name", 1, &[]);
    let foreign = ["same-name", "unknown"].map(|name| {
        let topic = other.connect().create_topic(name, 1, &[]);
        other.connect().produce(&topic, 0, &records::batch([name]));
        topic
    });
    other.terminate();
    broker.terminate();
    fs::remove_dir_all(broker.partition_dir(&own, 0)).unwrap();
    let moved = foreign.map(|topic| {
        fs::rename(other.partition_dir(&topic, 0), broker.partition_dir(&topic, 0)).unwrap();
        contents(&broker.partition_dir(&topic, 0))
    });

    broker.restart();
    let strays: Vec<_> = ending_in(&broker, "-stray").iter().map(|dir| contents(dir)).collect();
    assert_eq!(strays, moved);
    assert!(broker.log().contains("unknown-0"));
    assert_eq!(broker.connect().offsets(&own, 0), (0, 0));
}

#[test]
fn a_sole_replica_serves_around_damage_and_leaves_it_as_it_is() {
    let mut broker = Broker::start();
    let mut connection = broker.connect();
    let topic = connection.create_topic("damaged", 2, &[]);
    let batch = records::batch([records::noise(1, 1000)]);
    for partition in [0, 0, 0, 1] {
        connection.produce(&topic, partition, &batch);
    }
    broker.terminate();
    let (segment, position) = (broker.segments(&topic, 0).remove(0), 2 * batch.header.size());
    let intact = fs::read(&segment).unwrap();
    let file = File::options().write(true).open(&segment).unwrap();
    file.write_all_at(&[0xff; 100], position as u64).unwrap();
    let damaged = fs::read(&segment).unwrap();

    broker.restart();
    let mut connection = broker.connect();
    let report = format!("{} is damaged at position {position}", segment.display());
    assert!(broker.log().contains(&report), "{report}");
    eventually("it says what to do", || broker.log().contains("no other replica has a good copy"));
    assert_eq!(connection.fetch(&topic, 0, 0).unwrap().len(), 2);
    assert_eq!(connection.fetch(&topic, 0, 2), Err(ErrorCode::KAFKA_STORAGE_ERROR));
    assert_eq!(connection.produce(&topic, 0, &batch), 3);
    assert_eq!(connection.fetch(&topic, 0, 3).unwrap().len(), 1);
    broker.terminate();
    assert_eq!(fs::read(&segment).unwrap(), damaged);

    fs::write(&segment, intact).unwrap();
    broker.restart();
    assert_eq!(broker.connect().fetch_all(&topic, 0).len(), 4);
}
