//! A full disk pauses writes, and everything that makes room still works.

use std::path::PathBuf;

use spliceway_protocol::ErrorCode;

use crate::harness::{
    Broker, Connection, Kept, Load, Stop, Topic, entries, eventually, eventually_ok, records,
    requests,
};
use crate::image::{Format, Image};

const FIRST_SEGMENT: &str = "00000000000000000000.log";
const PARTITIONS: i32 = 20;
const VALUE_BYTES: usize = 1_000_000;

const BATCHES_PER_TOPIC: i64 = 24;

/// What a topic gives back at least, once the broker has restored its reserves.
const FREED_BYTES: u64 = 4 << 20;

fn pauses_and_resumes(format: Format) {
    let image = Image::new(format);
    let builder = Broker::builder().data_dir(image.data_dir());
    let mut broker = builder.set("log.sync.interval.ms", 100).start();
    let mut connection = broker.connect();
    let (rolling, synced) = (("segment.bytes", "100000"), ("flush.messages", "1"));
    let topics = [("plain", &[][..]), ("rolling", &[rolling]), ("synced", &[rolling, synced])];
    let mut loads = topics.map(|(name, configs)| {
        let topic = connection.create_topic(name, 2, configs);
        Load::new(&mut connection, &topic, [0, 0, 1])
    });
    for load in &mut loads {
        load.run_undisturbed(broker.address(), || {});
        for _ in 0..2 {
            image.fill();
            image.release(2 << 20);
            let stops = load.run(broker.address(), |progress| progress.await_stop());
            assert_eq!(stops, [Stop::Refused(ErrorCode::KAFKA_STORAGE_ERROR); 3]);
            load.check(&mut connection, Kept::Exactly);
        }
        image.release(64 << 20);
        load.run_undisturbed(broker.address(), || {});
    }
    broker.kill();
    broker.restart();
    for load in &mut loads {
        load.check(&mut broker.connect(), Kept::Exactly);
    }
}

#[test]
fn writes_pause_and_resume_on_xfs() {
    pauses_and_resumes(Format::Xfs);
}

#[test]
fn writes_pause_and_resume_on_ext4() {
    pauses_and_resumes(Format::Ext4);
}

fn creates_topics_late(format: Format) {
    let image = Image::new(format);
    let mut broker = Broker::builder().data_dir(image.data_dir()).start();
    let request = requests::create_topics([requests::creatable("late", PARTITIONS, &[])]);
    image.fill();
    let created = broker.connect().ask(&request).topics.remove(0);
    assert_eq!(created.error_code, ErrorCode::NONE, "{:?}", created.error_message);
    broker.kill();
    image.fill();
    broker.restart();

    image.release(64 << 20);
    let topic = broker.connect().await_topic("late");
    broker.connect().produce_to_each(&topic, 0..PARTITIONS, |_| records::batch(["first"]));
}

#[test]
fn a_topic_created_on_a_full_disk_is_served_once_there_is_room() {
    creates_topics_late(Format::Xfs);
    creates_topics_late(Format::Ext4);
}

/// A way to free space, and the size of the segments that it is tried on.
type Remedy = (&'static str, &'static str, fn(&mut Connection, &Topic));

const REMEDIES: [Remedy; 5] = [
    ("deleted", "4000000", |connection, topic| connection.delete_topic(topic)),
    ("trimmed", "4000000", |connection, topic| {
        assert_eq!(connection.delete_records(topic, 0, 22), Ok(22));
    }),
    ("shrunk", "4000000", |connection, topic| connection.set_config(topic, "retention.bytes", "1")),
    ("expired-whole", "1073741824", |connection, topic| {
        connection.set_config(topic, "retention.ms", "1");
    }),
    ("trimmed-whole", "1073741824", |connection, topic| {
        assert_eq!(connection.delete_records(topic, 0, -1), Ok(BATCHES_PER_TOPIC));
    }),
];

/// True while that file has a name, also in a directory that was renamed, or is open.
fn holds_first_segment(broker: &Broker, topic: &Topic) -> bool {
    let prefix = broker.partition_dir(topic, 0).display().to_string();
    let holds = |dir: &PathBuf| {
        dir.display().to_string().starts_with(&prefix) && dir.join(FIRST_SEGMENT).exists()
    };
    entries(broker.data_dir()).iter().any(holds) || broker.descriptors(".log (deleted)") > 0
}

fn recovers_from_another_process(format: Format) {
    let image = Image::new(format);
    let mut broker = Broker::builder().data_dir(image.data_dir()).start();
    let mut connection = broker.connect();
    let batch = records::batch([records::noise(1, VALUE_BYTES)]);
    let topics = REMEDIES.map(|(name, segment_bytes, _)| {
        let topic = connection.create_topic(name, 1, &[("segment.bytes", segment_bytes)]);
        for _ in 0..BATCHES_PER_TOPIC {
            connection.produce(&topic, 0, &batch);
        }
        topic
    });
    let live = connection.create_topic("live", 1, &[]);

    for stop in [Broker::kill, Broker::terminate, Broker::terminate] {
        image.fill();
        stop(&mut broker);
        image.fill();
        broker.restart();
        for topic in &topics {
            let last = broker.connect().fetch(topic, 0, BATCHES_PER_TOPIC - 1).unwrap();
            assert!(last[0].body == batch.body);
        }
    }

    let mut connection = broker.connect();
    for (written, ((name, _, remedy), topic)) in (0..).zip(REMEDIES.iter().zip(&topics)) {
        image.fill();
        remedy(&mut connection, topic);
        eventually(&format!("the files of {name} are gone"), || {
            !holds_first_segment(&broker, topic)
        });
        eventually_ok(&format!("the space of {name} is free"), || match image.free_bytes() {
            FREED_BYTES.. => Ok(()),
            free => Err(free),
        });
        let offset = eventually_ok("writes resume", || connection.try_produce(&live, 0, &batch));
        assert_eq!(offset, written, "after {name}");
    }
    broker.terminate();
}

#[test]
fn restarts_and_deletions_work_on_a_filled_xfs() {
    recovers_from_another_process(Format::Xfs);
}

#[test]
fn restarts_and_deletions_work_on_a_filled_ext4() {
    recovers_from_another_process(Format::Ext4);
}
