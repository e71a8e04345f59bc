//! Replicas that come back with less than they had.

use std::fs::{self, File};

use spliceway_protocol::ErrorCode;
use spliceway_protocol::messages::ElectLeadersRequest;

use crate::harness::{Cluster, Topic, eventually, records};
use crate::{await_same_logs, read, segments, steady, write};

const VALUES: [&str; 6] = ["a", "b", "c", "d", "e", "f"];

fn written(nodes: i32, replicas: &[i32]) -> (Cluster, Topic) {
    let cluster = Cluster::start_with(nodes, steady);
    let topic = cluster.create_on("t", &[replicas], &[]);
    write(&cluster, &topic, &VALUES);
    (cluster, topic)
}

/// Kills them before any has noticed the others go.
fn kill_together(cluster: &mut Cluster, ids: &[i32]) {
    ids.iter().for_each(|id| cluster.broker(*id).pause());
    ids.iter().for_each(|id| cluster.broker(*id).kill());
}

/// Leaves a stopped node that many batches, and a piece of the next.
fn tear(cluster: &mut Cluster, id: i32, topic: &Topic, kept: usize) {
    let file = File::options().write(true).open(&segments(cluster, id, topic)[0]).unwrap();
    let size = kept * records::batch(["a"]).header.size() + 9;
    file.set_len(file.metadata().unwrap().len().min(size as u64)).unwrap();
}

#[track_caller]
fn await_complaint(cluster: &mut Cluster, id: i32, words: &str) {
    eventually("it says what it waits for", || cluster.broker(id).log().contains(words));
}

#[test]
fn when_all_lose_a_different_tail_the_cluster_waits_for_the_longest() {
    for (longest, [short, shorter]) in [(1, [2, 3]), (2, [3, 1]), (3, [1, 2])] {
        let (mut cluster, topic) = written(3, &[1, 2, 3]);
        kill_together(&mut cluster, &[1, 2, 3]);
        tear(&mut cluster, short, &topic, 4);
        tear(&mut cluster, shorter, &topic, 2);

        cluster.restart(&[short, shorter]);
        await_complaint(&mut cluster, short, &format!("of the brokers {longest}"));
        assert_eq!(cluster.connect(short).partition(&topic, 0).unwrap().leader_id, -1);
        cluster.restart(&[longest]);
        assert_eq!(cluster.leader(&topic, 0), longest);
        assert_eq!(read(&cluster, &topic), VALUES);
        await_same_logs(&mut cluster, &[1, 2, 3], &topic);
    }
}

#[test]
fn the_last_replica_standing_does_not_lead_after_losing_its_disk() {
    let (mut cluster, topic) = written(5, &[4, 5, 3]);
    cluster.broker(3).terminate();
    cluster.broker(5).terminate();
    cluster.await_isr(&topic, 0, &[4]);
    cluster.broker(4).kill();
    cluster.add([4], steady);
    await_complaint(&mut cluster, 4, "waits for any of the brokers 5");

    cluster.restart(&[5]);
    assert_eq!(
        (cluster.leader(&topic, 0), read(&cluster, &topic)),
        (5, VALUES.map(String::from).into())
    );
}

#[test]
fn a_clean_stop_counts_only_while_the_logs_are_there() {
    let (mut cluster, topic) = written(5, &[4, 5]);
    cluster.connect(1).set_config(&topic, "min.insync.replicas", "2");
    [5, 4].into_iter().for_each(|id| cluster.broker(id).terminate());
    fs::remove_dir_all(cluster.broker(4).data_dir().join("t-0")).unwrap();
    cluster.restart(&[4]);
    await_complaint(&mut cluster, 4, "waits for any of the brokers 5");

    // This one needs nobody.
    cluster.broker(4).kill();
    cluster.restart(&[5]);
    assert_eq!(cluster.leader(&topic, 0), 5);
    cluster.restart(&[4]);
    assert_eq!(read(&cluster, &topic), VALUES);
}

#[test]
fn a_log_that_is_gone_is_not_taken_for_the_longest() {
    let (mut cluster, topic) = written(5, &[4, 5]);
    cluster.broker(5).terminate();
    cluster.await_isr(&topic, 0, &[4]);
    let checkpoint = cluster.broker(4).data_dir().join("recovery-point-offset-checkpoint");
    eventually("the leader has synced", || {
        fs::read_to_string(&checkpoint).is_ok_and(|it| it.ends_with(" 6\n"))
    });
    cluster.broker(4).kill();
    fs::remove_dir_all(cluster.broker(4).data_dir().join("t-0")).unwrap();
    cluster.restart(&[4]);
    await_complaint(&mut cluster, 4, "waits for all of the brokers 5");
    cluster.restart(&[5]);
    assert_eq!(read(&cluster, &topic), VALUES);
}

#[test]
fn only_an_operator_elects_a_replica_that_may_lack_records() {
    let (mut cluster, topic) = written(5, &[4, 5]);
    cluster.broker(5).terminate();
    write(&cluster, &topic, &["lost"]);
    cluster.broker(4).terminate();
    cluster.restart(&[5]);
    await_complaint(&mut cluster, 5, "waits for any of the brokers 4");

    let request =
        ElectLeadersRequest { election_type: ElectLeadersRequest::UNCLEAN, ..Default::default() };
    assert_eq!(
        cluster.connect(1).ask(&request).topics[0].partitions[0].error_code,
        ErrorCode::NONE
    );
    write(&cluster, &topic, &["new"]);
    // It cuts off records that it had synced and committed.
    cluster.restart(&[4]);
    await_same_logs(&mut cluster, &[4, 5], &topic);
    cluster.broker(4).kill();
    cluster.restart(&[4]);
    cluster.await_isr(&topic, 0, &[4, 5]);
    cluster.broker(5).terminate();
    assert_eq!(read(&cluster, &topic), [&VALUES[..], &["new"]].concat());
}

#[test]
fn every_restart_raises_the_epoch_and_the_high_watermark_survives_it() {
    let (mut cluster, topic) = written(3, &[1, 2, 3]);
    let before = cluster.await_isr(&topic, 0, &[1, 2, 3]).leader_epoch;
    [3, 2, 1].into_iter().for_each(|id| cluster.broker(id).terminate());
    cluster.restart(&[1, 2]);
    assert_eq!(read(&cluster, &topic), VALUES);
    assert!(cluster.await_isr(&topic, 0, &[1, 2]).leader_epoch > before);
    let checkpoint = cluster.broker(1).data_dir().join("replication-offset-checkpoint");
    assert_eq!(fs::read_to_string(checkpoint).unwrap(), "0\n1\nt 0 6\n");
}

#[test]
fn a_log_that_was_imported_with_later_epochs_can_be_replicated() {
    let (mut cluster, old) = written(3, &[1]);
    for _ in 0..3 {
        cluster.broker(1).terminate();
        cluster.restart(&[1]);
    }
    write(&cluster, &old, &["g"]);
    let new = cluster.create_on("new", &[&[1, 2]], &[]);
    [2, 1].into_iter().for_each(|id| cluster.broker(id).terminate());
    let imported = &segments(&mut cluster, 1, &new)[0];
    fs::copy(&segments(&mut cluster, 1, &old)[0], imported).unwrap();

    cluster.restart(&[1, 2]);
    await_same_logs(&mut cluster, &[1, 2], &new);
    assert_eq!(read(&cluster, &new).len(), 7);
}
