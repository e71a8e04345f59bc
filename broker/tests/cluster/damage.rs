//! Flipped bits, which heal without an operator.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;

use spliceway_protocol::messages::ProduceRequest;
use spliceway_protocol::{ErrorCode, Uuid};

use crate::harness::{BrokerBuilder, Cluster, Group, Topic, eventually, records, requests};
use crate::{await_same_logs, read, segments, steady, write};

const VALUES: [&str; 6] = ["a", "b", "c", "d", "e", "f"];

/// Places in a batch.
const BASE_OFFSET: usize = 6;
const LENGTH: usize = 10;
const LEADER_EPOCH: usize = 15;
const MAGIC: usize = 16;
const RECORD: usize = 65;

fn watched(id: i32, node: BrokerBuilder) -> BrokerBuilder {
    steady(id, node).set("metrics.listen", "127.0.0.1:0")
}

fn scrubbing(id: i32, node: BrokerBuilder) -> BrokerBuilder {
    watched(id, node).set("log.scrub.interval.ms", 100)
}

fn flip_in(path: &Path, position: usize) {
    let (file, mut byte) = (File::options().read(true).write(true).open(path).unwrap(), [0]);
    file.read_exact_at(&mut byte, position as u64).unwrap();
    file.write_all_at(&[byte[0] ^ 1], position as u64).unwrap();
}

/// Flips a bit of a batch in the first segment, which has one value in each.
fn flip(cluster: &mut Cluster, id: i32, topic: &Topic, batch: usize, place: usize) {
    let size = records::batch(["a"]).header.size();
    flip_in(&segments(cluster, id, topic)[0], batch * size + place);
}

#[track_caller]
fn await_repairs(cluster: &mut Cluster, id: i32, count: usize) {
    cluster.broker(id).await_metrics(&[("repairs_total", count), ("damaged_replicas", 0)]);
}

#[test]
fn the_scrub_finds_any_flipped_bit_and_the_leader_gives_way_and_heals() {
    let mut cluster = Cluster::start_with(3, scrubbing);
    let topic = cluster.create_on("t", &[&[1, 2, 3]], &[]);
    write(&cluster, &topic, &VALUES);
    let mut repairs = [0; 4];
    for (batch, place) in
        [(5, BASE_OFFSET), (0, LENGTH), (2, LEADER_EPOCH), (3, MAGIC), (1, RECORD)]
    {
        let leader = cluster.await_isr(&topic, 0, &[1, 2, 3]).leader_id;
        flip(&mut cluster, leader, &topic, batch, place);
        cluster.await_partition(&topic, 0, "another leads", |it| it.leader_id != leader);
        repairs[leader as usize] += 1;
        await_repairs(&mut cluster, leader, repairs[leader as usize]);
        await_same_logs(&mut cluster, &[1, 2, 3], &topic);
    }
    assert_eq!(read(&cluster, &topic), VALUES);
    assert!(cluster.broker(1).scrape().sum("directory_scrubbed_bytes_total") > Some(0.0));
}

#[test]
fn two_replicas_that_start_with_damage_in_different_places_lose_nothing() {
    let mut cluster = Cluster::start_with(3, watched);
    let topic = cluster.create_on("t", &[&[1, 2]], &[]);
    write(&cluster, &topic, &VALUES);
    for (id, batch, place) in [(2, 1, LENGTH), (1, 5, RECORD)] {
        cluster.broker(id).terminate();
        flip(&mut cluster, id, &topic, batch, place);
    }
    cluster.restart(&[1]);
    cluster.broker(1).await_metrics(&[("damaged_replicas", 1)]);
    let mut alone = cluster.connect_leader(&topic, 0);
    assert_eq!(alone.fetch(&topic, 0, 0).unwrap().len(), 5);
    assert_eq!(alone.fetch(&topic, 0, 5), Err(ErrorCode::KAFKA_STORAGE_ERROR));
    write(&cluster, &topic, &["g"]);

    cluster.restart(&[2]);
    [1, 2].into_iter().for_each(|id| await_repairs(&mut cluster, id, 1));
    await_same_logs(&mut cluster, &[1, 2], &topic);
    cluster.await_isr(&topic, 0, &[1, 2]);
    assert_eq!(read(&cluster, &topic), [&VALUES[..], &["g"]].concat());
}

#[test]
fn a_follower_that_is_sent_a_bad_batch_has_its_leader_check_itself() {
    let mut cluster = Cluster::start_with(3, watched);
    let places = [("crc", 2, RECORD), ("gap", 5, BASE_OFFSET)];
    let topics = places.map(|(name, ..)| cluster.create_on(name, &[&[1, 2, 3]], &[]));
    cluster.broker(3).terminate();
    for (topic, (_, batch, place)) in topics.iter().zip(places) {
        write(&cluster, topic, &VALUES);
        flip(&mut cluster, 1, topic, batch, place);
    }
    cluster.restart(&[3]);
    await_repairs(&mut cluster, 1, 2);
    for topic in &topics {
        await_same_logs(&mut cluster, &[1, 2, 3], topic);
        cluster.await_isr(topic, 0, &[1, 2, 3]);
        assert_eq!(read(&cluster, topic), VALUES);
    }
}

#[test]
fn a_log_that_a_start_cuts_at_damage_is_not_taken_for_the_longest() {
    let mut cluster = Cluster::start_with(3, steady);
    let topic = cluster.create_on("t", &[&[1, 2]], &[]);
    write(&cluster, &topic, &VALUES);
    cluster.broker(2).terminate();
    let checkpoint = cluster.broker(1).data_dir().join("recovery-point-offset-checkpoint");
    eventually("the leader has synced", || {
        fs::read_to_string(&checkpoint).is_ok_and(|it| it.ends_with(" 6\n"))
    });
    // As if it had died after its sync, and before it saved the checkpoint.
    cluster.broker(1).kill();
    fs::write(checkpoint, "0\n1\nt 0 0\n").unwrap();
    flip(&mut cluster, 1, &topic, 2, RECORD);
    cluster.restart(&[1]);
    eventually("it waits", || cluster.broker(1).log().contains("waits for all of the brokers 2"));
    cluster.restart(&[2]);
    assert_eq!(read(&cluster, &topic), VALUES);
}

#[test]
fn a_leader_gives_up_uncommitted_damage_to_a_follower_that_gets_in_sync() {
    give_up_uncommitted_damage(|_| {});
}

#[test]
fn a_leader_gives_up_uncommitted_damage_to_a_follower_that_cannot_get_in_sync() {
    // The follower must then reach the start of the new epoch, which is past the damage.
    give_up_uncommitted_damage(|cluster| {
        cluster.broker(4).terminate();
        cluster.restart(&[4]);
    });
}

fn give_up_uncommitted_damage(meanwhile: fn(&mut Cluster)) {
    let mut cluster = Cluster::start_with(5, scrubbing);
    let topic = cluster.create_on("t", &[&[4, 5]], &[("min.insync.replicas", "2")]);
    write(&cluster, &topic, &VALUES);
    cluster.broker(5).terminate();
    let request = requests::produce(&topic, 0, records::batch(["x"]).to_bytes());
    cluster.connect(4).ask(&ProduceRequest { acks: 1, ..request });
    flip(&mut cluster, 4, &topic, 6, RECORD);
    meanwhile(&mut cluster);
    cluster.broker(4).await_metrics(&[("damaged_replicas", 1)]);

    cluster.restart(&[5]);
    write(&cluster, &topic, &["g"]);
    assert_eq!(read(&cluster, &topic), [&VALUES[..], &["g"]].concat());
    cluster.broker(4).await_metrics(&[("damaged_replicas", 0)]);
}

#[test]
fn a_coordinator_loads_no_damaged_offsets() {
    let settings = |id, node| watched(id, node).set("offsets.topic.num.partitions", 1);
    let mut cluster = Cluster::start_with(3, settings);
    let topic = cluster.create_on("t", &[&[1]], &[]);
    let group = Group::new("g", (1..=3).map(|id| cluster.address(id)));
    group.commit(&group.outsider(), &topic, &[7]);
    let offsets = Topic { name: "__consumer_offsets".into(), id: Uuid::ZERO };
    let replicas = cluster.await_isr(&offsets, 0, &[1, 2, 3]).replica_nodes;
    await_same_logs(&mut cluster, &[1, 2, 3], &offsets);

    let coordinator = group.coordinator();
    let next = replicas.into_iter().find(|id| *id != coordinator).unwrap();
    flip_in(&segments(&mut cluster, next, &offsets)[0], RECORD);
    cluster.broker(coordinator).terminate();
    assert_eq!(group.offsets(), [7]);
    await_repairs(&mut cluster, next, 1);
}

#[test]
fn a_leader_rebuilds_a_damaged_index_and_goes_on() {
    let mut cluster = Cluster::start_with(3, scrubbing);
    let configs = [("index.interval.bytes", "1"), ("segment.bytes", "1048576")];
    let topic = cluster.create_on("t", &[&[1, 2, 3]], &configs);
    let large = records::batch([records::noise(1, 400_000)]);
    (0..3).for_each(|_| _ = cluster.produce(&topic, 0, &large));
    let index = segments(&mut cluster, 1, &topic)[0].with_extension("index");
    eventually("the index is written", || fs::read(&index).unwrap().len() == 8);
    let intact = fs::read(&index).unwrap();
    flip_in(&index, 7);
    await_repairs(&mut cluster, 1, 1);
    assert_eq!(fs::read(&index).unwrap(), intact);
    assert_eq!(cluster.produce(&topic, 0, &large), 3);
    await_same_logs(&mut cluster, &[1, 2, 3], &topic);
}
