//! Of two data directories, one is in trouble and the other is not.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use spliceway_protocol::ErrorCode;
use spliceway_protocol::frame::{self, RequestHeader};
use spliceway_protocol::messages::{DescribeLogDirsRequest, ProduceRequest};

use crate::harness::{Broker, Kept, Load, RaiseOnDrop, Topic, eventually, records, requests};
use crate::image::{Format, Image};

const PARTITIONS: i32 = 8;
const MAX_MEMORY_BYTES: usize = 200 << 20;

/// A broker whose second directory is on an image, and a topic that is on both.
struct TwoDisks {
    broker: Broker,
    image: Image,
    topic: Topic,
    on_host: Vec<i32>,
    on_image: Vec<i32>,
}

impl TwoDisks {
    fn new(format: Format, configs: &[(&str, &str)]) -> Self {
        let image = Image::new(format);
        let builder = Broker::builder().arg("--data-dir").arg(image.data_dir());
        let builder = builder.set("metrics.listen", "127.0.0.1:0");
        let broker = builder.set("queued.max.request.bytes", "4MiB").start();
        let topic = broker.connect().create_topic("spread", PARTITIONS, configs);
        let (on_host, on_image): (Vec<_>, Vec<_>) =
            (0..PARTITIONS).partition(|&index| broker.partition_dir(&topic, index).exists());
        assert_eq!(on_host.len(), on_image.len());
        Self { broker, image, topic, on_host, on_image }
    }

    fn load(&self, partitions: &[i32]) -> Load {
        Load::new(&mut self.broker.connect(), &self.topic, partitions.iter().copied())
    }

    /// The error and the partitions that DescribeLogDirs gives for each directory.
    fn described(&self) -> Vec<(ErrorCode, Vec<i32>)> {
        let response = self.broker.connect().ask(&DescribeLogDirsRequest { topics: None });
        let dirs = response.results.into_iter().map(|dir| {
            let topics = dir.topics.into_iter().filter(|topic| topic.name == self.topic.name);
            (dir.error_code, topics.flat_map(|topic| topic.partitions).map(|p| p.index).collect())
        });
        dirs.collect()
    }

    #[track_caller]
    fn assert_image_is_offline(&self) {
        let (mut connection, failed) = (self.broker.connect(), ErrorCode::KAFKA_STORAGE_ERROR);
        assert_eq!(connection.offline_partitions(&self.topic), self.on_image);
        assert_eq!(self.described(), [(ErrorCode::NONE, self.on_host.clone()), (failed, vec![])]);
        for &partition in &self.on_image {
            let batch = records::batch(["refused"]);
            assert_eq!(connection.try_produce(&self.topic, partition, &batch), Err(failed));
            assert_eq!(connection.fetch(&self.topic, partition, 0), Err(failed));
        }
        assert!(self.broker.log().contains(self.image.data_dir().to_str().unwrap()));
        let lost = self.on_image.len();
        let offline =
            [("directory_online", 1), ("offline_replicas", lost), ("offline_partitions", lost)];
        self.broker.await_metrics(&offline);
    }

    #[track_caller]
    fn assert_all_is_online(&self) {
        assert_eq!(self.broker.connect().offline_partitions(&self.topic), []);
        let partitions = [self.on_host.clone(), self.on_image.clone()];
        assert_eq!(self.described(), partitions.map(|indexes| (ErrorCode::NONE, indexes)));
    }

    #[track_caller]
    fn use_new_topic(&self, name: &str, partitions: i32) {
        let mut connection = self.broker.connect();
        let topic = connection.create_topic(name, partitions, &[]);
        connection.produce_to_each(&topic, 0..partitions, |_| records::batch(["new"]));
        (0..partitions)
            .for_each(|partition| assert_eq!(connection.fetch_all(&topic, partition).len(), 1));
    }

    fn restart(&mut self, meanwhile: fn(&mut Image)) {
        self.broker.terminate();
        meanwhile(&mut self.image);
        self.broker.restart();
    }
}

#[test]
fn a_directory_that_fails_takes_only_its_own_partitions_offline() {
    let mut disks = TwoDisks::new(Format::Xfs, &[("flush.messages", "1")]);
    disks.assert_all_is_online();
    let (mut spared, mut hit) = (disks.load(&disks.on_host).gentle(), disks.load(&disks.on_image));
    let address = disks.broker.address();
    spared.run_undisturbed(address, || {
        hit.run(address, |progress| {
            progress.advance(100);
            disks.image.cut_power();
            progress.await_stop();
        });
        disks.assert_image_is_offline();
        disks.use_new_topic("after-the-failure", 4);
    });

    disks.restart(|_still_unreadable| {});
    disks.assert_image_is_offline();
    spared.run_undisturbed(address, || {});

    disks.restart(Image::mount);
    disks.assert_all_is_online();
    hit.check(&mut disks.broker.connect(), Kept::Acknowledged);
    hit.run_undisturbed(address, || {});
}

#[test]
fn the_partitions_of_a_missing_directory_wait_for_it() {
    let mut disks = TwoDisks::new(Format::Xfs, &[]);
    let (mut spared, mut hit) = (disks.load(&disks.on_host), disks.load(&disks.on_image));
    let address = disks.broker.address();
    hit.run_undisturbed(address, || {});

    for round in 0..2 {
        disks.restart(Image::unmount);
        disks.assert_image_is_offline();
        spared.run_undisturbed(address, || disks.use_new_topic(&format!("meanwhile-{round}"), 4));
        assert!(!disks.image.data_dir().exists());
    }

    disks.restart(Image::mount);
    disks.assert_all_is_online();
    hit.check(&mut disks.broker.connect(), Kept::Exactly);
}

#[test]
fn a_lost_directory_can_be_given_up() {
    let mut disks = TwoDisks::new(Format::Xfs, &[]);
    let mut spared = disks.load(&disks.on_host);
    spared.run_undisturbed(disks.broker.address(), || {});
    disks.restart(Image::unmount);
    let list = disks.broker.data_dir().join("known-data-dirs");
    assert!(disks.broker.log().contains(list.to_str().unwrap()));

    let lost = format!("{}\n", disks.image.data_dir().display());
    std::fs::write(&list, std::fs::read_to_string(&list).unwrap().replace(&lost, "")).unwrap();
    disks.restart(|_| {});
    assert_eq!(disks.broker.connect().offline_partitions(&disks.topic), []);
    spared.check(&mut disks.broker.connect(), Kept::Exactly);
    disks.load(&disks.on_image).run_undisturbed(disks.broker.address(), || {});
}

/// Writes to a partition without reading the answers, on ever new connections.
fn flood(disks: &TwoDisks, partition: i32, ending: &AtomicBool) {
    let batch = records::batch([vec![1; 20_000]]).to_bytes();
    let (mut bytes, header) = (Vec::new(), RequestHeader::new::<ProduceRequest>(9, 1));
    let request = requests::produce(&disks.topic, partition, batch);
    frame::encode_request(&mut bytes, header, "flood", &request);
    let mut connections = Vec::new();
    while !ending.load(Ordering::Relaxed) && connections.len() < 8 {
        let mut connection = disks.broker.connect();
        connection.stream().set_write_timeout(Some(Duration::from_millis(100))).unwrap();
        let _blocked = (0..1000).try_for_each(|_| connection.stream().write_all(&bytes));
        connections.push(connection);
    }
}

fn frozen_directory_holds_up_no_other(format: Format) {
    let disks = TwoDisks::new(format, &[("segment.bytes", "1000000")]);
    let (flooded, written) = disks.on_image.split_at(2);
    let (mut spared, mut hit) = (disks.load(&disks.on_host).gentle(), disks.load(written).gentle());
    let (address, ending) = (disks.broker.address(), AtomicBool::new(false));
    hit.run(address, |progress| {
        progress.advance(20);
        thread::scope(|scope| {
            let (_frozen, _ending) = (disks.image.freeze(), RaiseOnDrop(&ending));
            let (disks, ending) = (&disks, &ending);
            let start = |&partition| scope.spawn(move || flood(disks, partition, ending));
            let floods: Vec<_> = flooded.iter().map(start).collect();
            spared.run_undisturbed(address, || {
                eventually("the floods end", || floods.iter().all(|flood| flood.is_finished()));
                eventually("the stall is seen", || disks.broker.log().contains("not completing"));
                disks.broker.await_metrics(&[("directory_stalled", 1), ("ready", 1)]);
                // So many files that some share a kernel worker's hash bucket with a frozen one.
                disks.use_new_topic("during-the-freeze", 200);
                let large = disks.broker.connect().create_topic("large", 1, &[]);
                disks.broker.connect().produce(&large, 0, &records::batch([vec![1; 900_000]]));
                disks.assert_all_is_online();
            });
            assert!(disks.broker.memory_bytes("RssAnon") < MAX_MEMORY_BYTES);
        });
    });

    eventually("the thawed disk takes writes", || {
        let batch = records::batch(["thawed"]);
        let mut connection = disks.broker.connect();
        flooded.iter().all(|&index| connection.try_produce(&disks.topic, index, &batch).is_ok())
    });
    hit.run_undisturbed(address, || {});
    disks.assert_all_is_online();
}

#[test]
fn a_frozen_xfs_holds_up_no_other_directory() {
    frozen_directory_holds_up_no_other(Format::Xfs);
}

#[test]
fn a_frozen_ext4_holds_up_no_other_directory() {
    frozen_directory_holds_up_no_other(Format::Ext4);
}
