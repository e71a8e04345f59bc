//! Whatever follows an offset commit, whose connection's next input takes a way of its own.

use std::io::Write;

use spliceway_protocol::frame::{self, RequestHeader};
use spliceway_protocol::group::OFFSETS_TOPIC;
use spliceway_protocol::messages::OffsetCommitRequest;
use spliceway_protocol::{ErrorCode, Uuid};

use crate::harness::{Broker, BrokerBuilder, Cluster, Connection, Group, Topic, eventually};
use crate::raw::{fix_length, read_until_closed};

const VERSION: i16 = 7;

/// Commits ever higher offsets, on one connection.
struct Committer<'a> {
    connection: Connection,
    group: &'a Group,
    topic: &'a Topic,
    offset: i64,
}

impl<'a> Committer<'a> {
    /// Has had two commits answered, so the next is expected.
    fn start(broker: &Broker, group: &'a Group, topic: &'a Topic) -> Self {
        let mut committer = Self { connection: broker.connect(), group, topic, offset: 0 };
        (0..2).for_each(|_| committer.commit(0));
        committer
    }

    fn next_frame(&mut self, metadata_bytes: usize) -> Vec<u8> {
        self.offset += 1;
        let mut request = self.group.outsider().commit(self.topic, &[(0, self.offset)]);
        request.topics[0].partitions[0].committed_metadata = Some("m".repeat(metadata_bytes));
        let header = RequestHeader::new::<OffsetCommitRequest>(VERSION, self.offset as i32);
        let mut bytes = Vec::new();
        frame::encode_request(&mut bytes, header, "raw", &request);
        bytes
    }

    fn write(&mut self, bytes: &[u8]) {
        self.connection.stream().write_all(bytes).unwrap();
    }

    #[track_caller]
    fn expect_answer_to(&mut self, offset: i64) {
        let answer = self.connection.receive_frame().unwrap();
        let (id, answer) = frame::decode_response::<OffsetCommitRequest>(&answer, VERSION).unwrap();
        let error = answer.topics[0].partitions[0].error_code;
        assert_eq!((id.into(), error), (offset, ErrorCode::NONE));
    }

    #[track_caller]
    fn commit(&mut self, metadata_bytes: usize) {
        let frame = self.next_frame(metadata_bytes);
        self.write(&frame);
        self.expect_answer_to(self.offset);
    }
}

fn start(builder: BrokerBuilder) -> (Broker, Group, Topic) {
    let broker = builder.set("offsets.topic.num.partitions", 1).start();
    let topic = broker.connect().create_topic("orders", 1, &[]);
    let group = Group::new("g", [broker.address()]);
    group.commit(&group.outsider(), &topic, &[0]);
    (broker, group, topic)
}

#[test]
fn commits_are_answered_in_order_however_they_arrive() {
    let (broker, group, topic) = start(Broker::builder());
    // One for each shard.
    for seed in 0..2 {
        let (mut client, mut rng) =
            (Committer::start(&broker, &group, &topic), fastrand::Rng::with_seed(seed));
        for _ in 0..1000 {
            let largest = [1, 1, 500, 4096][rng.usize(..4)];
            let [first, second] = [(); 2].map(|()| client.next_frame(rng.usize(..largest)));
            let cut = [0, rng.usize(..second.len()), second.len()][rng.usize(..3)];
            client.write(&[&first, &second[..cut]].concat());
            let waits = rng.bool();
            if waits {
                client.expect_answer_to(client.offset - 1);
            }
            client.write(&second[cut..]);
            if !waits {
                client.expect_answer_to(client.offset - 1);
            }
            client.expect_answer_to(client.offset);
            if rng.usize(..4) == 0 {
                let mut fetched = client.connection.ask(&group.outsider().offsets(None));
                let stored = fetched.groups.remove(0).topics.remove(0).partitions.remove(0);
                assert_eq!(stored.committed_offset, client.offset, "seed {seed}");
            }
        }
    }
}

#[test]
fn a_commit_that_just_fills_a_read_does_not_hide_the_next() {
    let (broker, group, topic) = start(Broker::builder());
    let mut client = Committer::start(&broker, &group, &topic);
    for metadata_bytes in 0..600 {
        (0..2).for_each(|_| client.commit(0));
        let frames = [client.next_frame(metadata_bytes), client.next_frame(0)];
        client.write(&frames.concat());
        client.expect_answer_to(client.offset - 1);
        client.expect_answer_to(client.offset);
    }
}

#[test]
fn a_bad_commit_behind_good_ones_closes_its_connection_and_changes_nothing() {
    const LIMIT: usize = 1024;
    let (broker, group, topic) = start(Broker::builder().set("socket.request.max.bytes", LIMIT));
    type Spoil = fn(&mut Vec<u8>);
    let cases: [(Spoil, _); 3] = [
        (|frame| frame.truncate(frame.len() - 1), "its request is malformed"),
        (|frame| frame[7] = 99, "OffsetCommit version 99 is not supported"),
        (|frame| frame.resize(LIMIT + 5, 0), "socket.request.max.bytes is 1024"),
    ];
    for (spoil, cause) in cases {
        let mut client = Committer::start(&broker, &group, &topic);
        client.commit(LIMIT * 3 / 4);
        let mut frame = client.next_frame(0);
        spoil(&mut frame);
        fix_length(&mut frame);
        client.write(&frame);
        assert_eq!(read_until_closed(client.connection.stream()), []);
        assert_eq!(group.offsets(), [client.offset - 1]);
        eventually(cause, || broker.log().contains(cause));
    }
}

#[test]
fn a_committer_is_closed_when_it_is_idle_and_when_the_broker_stops() {
    let (mut broker, group, topic) = start(Broker::builder());
    let mut client = Committer::start(&broker, &group, &topic);
    broker.terminate();
    assert_eq!(read_until_closed(client.connection.stream()), []);

    let (broker, group, topic) = start(Broker::builder().set("connections.max.idle.ms", 2000));
    let mut client = Committer::start(&broker, &group, &topic);
    assert_eq!(read_until_closed(client.connection.stream()), []);
    assert_eq!(group.offsets(), [client.offset]);
}

#[test]
fn a_frame_has_no_deadline_while_the_commit_before_it_waits() {
    let mut cluster = Cluster::start_with(3, |_, node| {
        let node =
            node.set("broker.session.timeout.ms", 3000).set("offsets.topic.num.partitions", 1);
        node.set("request.frame.timeout.ms", 1000).set("offsets.commit.timeout.ms", 60_000)
    });
    let topic = cluster.create_on("orders", &[&[1]], &[]);
    let group = Group::new("g", [cluster.address(1)]);
    group.commit(&group.outsider(), &topic, &[0]);
    cluster.await_isr(&Topic { name: OFFSETS_TOPIC.into(), id: Uuid::ZERO }, 0, &[1, 2, 3]);
    let coordinator = group.coordinator();
    let mut client = Committer::start(cluster.broker(coordinator), &group, &topic);

    // The commit waits until this follower is fenced, which takes three times the deadline.
    let bystander = (1..=3).find(|id| ![coordinator, cluster.quorum_leader()].contains(id));
    cluster.broker(bystander.unwrap()).pause();
    let [first, second] = [(); 2].map(|()| client.next_frame(0));
    client.write(&[&first, &second[..10]].concat());
    client.expect_answer_to(client.offset - 1);
    client.write(&second[10..]);
    client.expect_answer_to(client.offset);
}
