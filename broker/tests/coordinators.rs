//! Groups and their offsets while coordinators fail, and while `__consumer_offsets` changes.

mod harness;

use std::sync::atomic::{AtomicI64, Ordering};
use std::thread;

use harness::group_requests::Sender;
use harness::{Broker, BrokerBuilder, Cluster, Connection, Group, Topic, accepted, eventually};
use spliceway_protocol::group::OFFSETS_TOPIC;
use spliceway_protocol::messages::{ConsumerGroupHeartbeatResponse, OffsetCommitResponse};
use spliceway_protocol::{ApiKey, ErrorCode};

const NODES: [i32; 3] = [1, 2, 3];

fn few_partitions(_: i32, node: BrokerBuilder) -> BrokerBuilder {
    node.long_sessions().set("offsets.topic.num.partitions", 3)
}

fn group(cluster: &Cluster, id: &str) -> Group {
    Group::new(id, cluster.running().into_iter().map(|node| cluster.address(node)))
}

fn await_replicas(cluster: &Cluster, isr: &[i32]) {
    let offsets = Topic { name: OFFSETS_TOPIC.into(), id: Default::default() };
    (0..3).for_each(|index| _ = cluster.await_isr(&offsets, index, isr));
}

fn epoch(response: ConsumerGroupHeartbeatResponse) -> Result<i32, ErrorCode> {
    accepted(response.error_code, response.member_epoch)
}

#[test]
fn a_failover_loses_no_commit_and_starts_no_rebalance() {
    let mut cluster = Cluster::start_with(3, few_partitions);
    let topic = cluster.create_on("orders", &[&NODES, &NODES], &[]);
    let [old, new] = ["old", "new"].map(|id| group(&cluster, id));
    let classic = old.join_alone(&topic);
    let consumer = new.outsider().called("member");
    let consumer = consumer.in_generation(new.ask_until(&consumer.first_beat(&[&topic]), epoch));
    let before = [&old, &new].map(|group| group.await_stable(1, 2));

    let stops: [fn(&mut Broker); 2] = [Broker::kill, Broker::terminate];
    let members = [(&old, &classic), (&new, &consumer)];
    for (offset, (stop, (group, member))) in
        (1..).zip(stops.iter().flat_map(|stop| members.map(|it| (stop, it))))
    {
        await_replicas(&cluster, &NODES);
        group.commit(member, &topic, &[offset, offset]);
        let coordinator = group.coordinator();
        stop(cluster.broker(coordinator));
        assert_eq!(group.offsets(), [offset, offset]);
        old.ask_until(&classic.heartbeat(), |it| accepted(it.error_code, ()));
        assert_eq!(new.ask_until(&consumer.beat(), epoch), consumer.generation);
        assert_eq!([&old, &new].map(|group| group.await_stable(1, 2)), before);
        cluster.restart(&[coordinator]);
    }
}

#[test]
fn pipelined_commits_are_answered_in_order_even_after_the_client_has_stopped_sending() {
    let broker = Broker::start();
    let topic = broker.connect().create_topic("orders", 1, &[]);
    let group = Group::new("g", [broker.address()]);
    let member = group.join_alone(&topic);
    let stale = member.in_generation(member.generation + 1);
    // Each is answered in another way: by the ring, after an amendment, at once, and by a task.
    let cases = [
        (member.commit(&topic, &[(0, 1)]), ErrorCode::NONE),
        (stale.commit(&topic, &[(0, 2)]), ErrorCode::ILLEGAL_GENERATION),
        (member.commit(&topic, &[(1, 3)]), ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
        (member.commit(&topic, &[(0, 4); 2000]), ErrorCode::NONE),
    ];
    // One for each shard.
    for (mut client, last) in [broker.connect(), broker.connect()].into_iter().zip([0, 3]) {
        let cases = cases.iter().cycle().take(cases.len() + last + 1);
        let sent = Vec::from_iter(cases.map(|it| (client.send(8, &it.0).unwrap(), it.1)));
        client.stream().shutdown(std::net::Shutdown::Write).unwrap();
        for (sent, expected) in sent {
            let answered = client.receive(sent).unwrap().topics.remove(0).partitions;
            assert!(answered.iter().all(|it| it.error_code == expected), "{answered:?}");
        }
    }
    assert_eq!(group.offsets(), [4]);
}

/// Commits ever higher offsets on one connection, until one is not acknowledged.
fn commit_until_refused(
    mut connection: Connection,
    group: &Group,
    topic: &Topic,
    last: &AtomicI64,
) {
    for offset in 1.. {
        let commit = group.outsider().commit(topic, &[(0, offset)]);
        let answer = connection.call(*ApiKey::OffsetCommit.versions().end(), &commit);
        if !answer.is_ok_and(|it| it.topics[0].partitions[0].error_code == ErrorCode::NONE) {
            return;
        }
        last.store(offset, Ordering::Relaxed);
    }
}

#[test]
fn a_coordinator_that_is_killed_amid_commits_loses_none_that_it_acknowledged() {
    let mut cluster = Cluster::start_with(3, |_, node| node.set("offsets.topic.num.partitions", 1));
    let topic = &cluster.create_on("orders", &[&NODES], &[]);
    let groups = ["a", "b", "c", "d"].map(|id| (group(&cluster, id), AtomicI64::new(0)));
    groups.iter().for_each(|(group, _)| group.commit(&group.outsider(), topic, &[0]));
    let coordinator = groups[0].0.coordinator();
    let connections = [(); 4].map(|()| cluster.connect(coordinator));
    thread::scope(|scope| {
        let committers = groups.iter().zip(connections).map(|((group, last), connection)| {
            scope.spawn(move || commit_until_refused(connection, group, topic, last))
        });
        let committers: Vec<_> = committers.collect();
        eventually("every group is committing", || {
            let mut each = groups.iter().zip(&committers);
            each.all(|((_, last), it)| last.load(Ordering::Relaxed) >= 50 || it.is_finished())
        });
        cluster.broker(coordinator).kill();
    });
    for (group, last) in groups {
        let (acknowledged, stored) = (last.into_inner(), group.offsets()[0]);
        assert!(acknowledged >= 50, "{} was refused before the kill", group.id);
        let allowed = acknowledged..=acknowledged + 1;
        assert!(allowed.contains(&stored), "{acknowledged} was acknowledged, and {stored} stored");
    }
}

/// Node 1, the only voter, has served groups alone before the others joined.
fn grown() -> (Cluster, Topic) {
    let mut cluster = Cluster::plan(1);
    cluster.add([1], few_partitions);
    let topic = cluster.create_on("orders", &[&[1]], &[]);
    for id in ["a", "b", "c"] {
        group(&cluster, id).commit(&Sender::outsider(id), &topic, &[7]);
    }
    cluster.add([2, 3], few_partitions);
    await_replicas(&cluster, &NODES);
    (cluster, topic)
}

/// The group that `node` comes to coordinate, once leaderships have spread.
fn coordinated_by(cluster: &Cluster, node: i32) -> Group {
    let mut found = None;
    eventually("the node coordinates a group", || {
        let mut groups = ["a", "b", "c"].into_iter().map(|id| group(cluster, id));
        found = groups.find(|group| group.coordinator() == node);
        found.is_some()
    });
    found.unwrap()
}

#[test]
fn the_offsets_gain_replicas_and_coordinators_as_the_cluster_grows() {
    let (mut cluster, topic) = grown();
    let group = coordinated_by(&cluster, 2);
    assert_eq!(group.offsets(), [7]);
    group.commit(&group.outsider(), &topic, &[8]);
    cluster.broker(2).kill();
    assert_eq!(group.offsets(), [8]);
}

#[test]
fn with_too_few_replicas_offsets_can_be_read_but_not_committed() {
    let (mut cluster, topic) = grown();
    let group = group(&cluster, "a");
    [2, 3].into_iter().for_each(|node| cluster.broker(node).terminate());
    await_replicas(&cluster, &[1]);
    assert_eq!(group.offsets(), [7]);
    let OffsetCommitResponse { topics, .. } =
        group.try_ask(&group.outsider().commit(&topic, &[(0, 8)])).unwrap();
    assert_eq!(topics[0].partitions[0].error_code, ErrorCode::COORDINATOR_NOT_AVAILABLE);
    assert_eq!(group.offsets(), [7]);

    cluster.restart(&[2]);
    group.commit(&group.outsider(), &topic, &[9]);
    assert_eq!(group.offsets(), [9]);
}

#[test]
fn a_compacted_log_of_many_segments_replays_to_the_last_commits() {
    let mut broker = Broker::builder()
        .set("offsets.topic.num.partitions", 1)
        .set("offsets.topic.segment.bytes", "1MiB")
        .set("log.cleaner.backoff.ms", 50)
        .start();
    let topic = broker.connect().create_topic("orders", 50, &[]);
    let [quiet, busy] = ["quiet", "busy"].map(|id| Group::new(id, [broker.address()]));
    let member = quiet.join_alone(&topic);
    quiet.commit(&member, &topic, &[1]);

    let mut connection = broker.connect();
    for offset in 1..=30 {
        let mut commit =
            busy.outsider().commit(&topic, &Vec::from_iter((0..50).map(|at| (at, offset))));
        commit.topics[0]
            .partitions
            .iter_mut()
            .for_each(|it| it.committed_metadata = Some("x".repeat(3000)));
        assert_eq!(connection.ask(&commit).topics[0].partitions[0].error_code, ErrorCode::NONE);
    }
    let offsets = connection.await_topic(OFFSETS_TOPIC);
    eventually("the log is compacted", || connection.fetch_all(&offsets, 0).len() < 1000);

    broker.kill();
    broker.restart();
    let [quiet, busy] = ["quiet", "busy"].map(|id| Group::new(id, [broker.address()]));
    assert_eq!((quiet.offsets(), busy.offsets()), (vec![1], vec![30; 50]));
    assert_eq!(broker.connect().ask(&member.heartbeat()).error_code, ErrorCode::NONE);
}
