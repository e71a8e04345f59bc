//! Each broker takes over the other's `__consumer_offsets`, and must find the same groups there.

use std::fs;
use std::net::SocketAddr;
use std::path::Path;

use spliceway_protocol::ErrorCode;
use spliceway_protocol::group::OFFSETS_TOPIC;
use spliceway_protocol::messages::*;

use crate::harness::group_requests::{self, Sender, assignment};
use crate::harness::{Broker, Connection, Group, Kafka, Topic, eventually};
use crate::{Files, partition_dir, read_files, write_files};

const SETTINGS: [(&str, &str); 3] = [
    ("offsets.topic.num.partitions", "1"),
    ("group.initial.rebalance.delay.ms", "0"),
    ("group.consumer.assignment.interval.ms", "0"),
];
const GROUPS: [&str; 6] = ["classic", "consumer", "mixed", "downgraded", "deleted", "offsets"];

type Observed = (Vec<DescribedGroup>, Vec<DescribedConsumerGroup>, [Vec<GroupOffsets>; 6]);

#[test]
fn each_broker_loads_the_groups_that_the_other_wrote() {
    let mut kafka = Kafka::start(&SETTINGS);
    let builder = SETTINGS.iter().fold(Broker::builder(), |it, (key, value)| it.set(key, value));
    let mut ours = builder.start();
    let [by_kafka, by_us] = [kafka.address(), ours.address()].map(|address| {
        form_groups(address);
        observe(address)
    });
    kafka.terminate();
    ours.terminate();
    swap_logs(&kafka.data_dir(), ours.data_dir());

    ours.restart();
    assert_eq!(observe(ours.address()), by_kafka, "{}", ours.log());
    kafka.restart();
    assert_eq!(observe(kafka.address()), by_us, "{}", kafka.log());
}

/// Leaves every type of record in the log, and every type of tombstone.
fn form_groups(address: SocketAddr) {
    let mut connection = Connection::open(address);
    let topic = connection.create_topic("orders", 2, &[]);
    let offsets = Group::new("offsets", [address]);
    offsets.commit(&offsets.outsider(), &topic, &[5, 6]);

    let [classic, _, downgraded] = ["classic", "mixed", "downgraded"].map(|group| {
        let newcomer = Sender::outsider(group).as_instance("static");
        let joined = connection.ask(&newcomer.join(&[&topic]));
        let member = newcomer.called(&joined.member_id).in_generation(joined.generation_id);
        let synced = connection.ask(&member.sync(&[(&member, assignment(&topic, &[0, 1]))]));
        assert_eq!(synced.error_code, ErrorCode::NONE);
        member
    });
    Group::new("classic", [address]).commit(&classic, &topic, &[7]);
    for group in ["consumer", "mixed", "downgraded", "deleted"] {
        join_by_regex(&mut connection, &topic, group);
    }
    for group in ["downgraded", "deleted"] {
        let farewell = Sender::outsider(group).called("new").beat();
        assert_eq!(connection.ask(&farewell).error_code, ErrorCode::NONE);
    }
    let joined = connection.ask(&downgraded.join(&[&topic]));
    let member = downgraded.in_generation(joined.generation_id);
    connection.ask(&member.sync(&[(&member, assignment(&topic, &[0, 1]))]));
    let deleted = connection.ask(&group_requests::delete(&["deleted"]));
    assert_eq!(deleted.results[0].error_code, ErrorCode::NONE);
}

/// Kafka resolves an expression in the background, so this waits until the member has a target.
fn join_by_regex(connection: &mut Connection, topic: &Topic, group: &str) {
    let request = ConsumerGroupHeartbeatRequest {
        subscribed_topic_regex: Some(format!("{}?", topic.name)),
        ..Sender::outsider(group).called("new").first_beat(&[])
    };
    eventually("the expression is resolved", || {
        assert_eq!(connection.ask(&request).error_code, ErrorCode::NONE);
        let described = connection.ask(&group_requests::describe_consumers(&[group]));
        let mut members = described.groups[0].members.iter();
        members.any(|it| it.member_id == "new" && !it.target_assignment.topic_partitions.is_empty())
    });
}

/// All that a broker says of the groups, less what goes by topic ids, which the brokers do not share.
fn observe(address: SocketAddr) -> Observed {
    Group::new("offsets", [address]).coordinator();
    let mut connection = Connection::open(address);
    let mut classic = connection.ask(&group_requests::describe(&GROUPS)).groups;
    classic.retain(|group| !group.error_code.is_error());
    let mut consumer = connection.ask(&group_requests::describe_consumers(&GROUPS)).groups;
    consumer.retain(|group| !group.error_code.is_error());
    for group in &mut consumer {
        group.members.sort_by_key(|member| member.member_id.clone());
        for member in &mut group.members {
            (member.assignment, member.target_assignment) = Default::default();
        }
    }
    assert_eq!((classic.len(), consumer.len()), (3, 2), "{classic:?} {consumer:?}");
    let topic = connection.await_topic("orders");
    let offsets = GROUPS.map(|group| {
        let request = Sender::outsider(group).offsets(Some((&topic, &[0, 1])));
        connection.call(9, &request).unwrap().groups
    });
    (classic, consumer, offsets)
}

/// Each directory keeps its own topic id.
fn swap_logs(one: &Path, other: &Path) {
    let dirs = [one, other].map(|dir| partition_dir(dir, OFFSETS_TOPIC));
    let [first, second] = dirs.each_ref().map(|dir| {
        let mut files: Files = read_files(dir);
        files.retain(|name, _| name != "partition.metadata");
        files.keys().for_each(|name| fs::remove_file(dir.join(name)).unwrap());
        files
    });
    write_files(&dirs[0], &second);
    write_files(&dirs[1], &first);
}
