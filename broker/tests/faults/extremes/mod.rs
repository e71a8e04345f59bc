//! Well-formed requests of every API and version, with extreme values among real ones. Brokers must
//! answer or close, stay up, and start again on whatever they stored.
//!
//! `SPLICEWAY_SEEDS=1..50` runs other seeds. A seed fixes the choices, but not the brokers' timing.

mod cast;
mod storm;
mod values;

use std::ops::Range;

use spliceway_protocol::ErrorCode;
use spliceway_protocol::messages::*;

use crate::harness::{
    Broker, BrokerBuilder, Cluster, Connection, eventually, eventually_ok, records, requests,
};
use storm::{Door, Storm};

/// Background work comes often, so that it meets what the requests have stored.
const SETTINGS: [(&str, &str); 12] = [
    ("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer"),
    ("super.users", "User:ANONYMOUS"),
    ("offsets.topic.num.partitions", "1"),
    ("transaction.state.log.num.partitions", "1"),
    ("group.min.session.timeout.ms", "1"),
    ("group.consumer.assignment.interval.ms", "0"),
    ("log.retention.check.interval.ms", "100"),
    ("log.cleaner.backoff.ms", "100"),
    ("log.cleaner.dedupe.buffer.size", "1MiB"),
    ("offsets.retention.check.interval.ms", "100"),
    ("transaction.abort.timed.out.transaction.cleanup.interval.ms", "100"),
    ("log.message.timestamp.after.max.ms", "9223372036854775807"),
];

fn eager(broker: BrokerBuilder) -> BrokerBuilder {
    SETTINGS.iter().fold(broker, |broker, (key, value)| broker.set(key, value))
}

fn seeds() -> Range<u64> {
    let Ok(range) = std::env::var("SPLICEWAY_SEEDS") else { return 0..1 };
    let (first, end) = range.split_once("..").expect("a range such as 1..50");
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn a_broker_outlasts_extreme_values() {
    for seed in seeds() {
        let mut broker = eager(Broker::builder()).start();
        Storm::new(seed, vec![Door::Client(broker.address())]).rage(4);
        assert_serves(&mut [broker.connect()], "before");
        broker.kill();
        broker.restart();
        assert_serves(&mut [broker.connect()], "after");
        broker.terminate();
    }
}

#[test]
fn a_cluster_outlasts_extreme_values_on_both_ports() {
    const NODES: [i32; 3] = [1, 2, 3];
    for seed in seeds() {
        let mut cluster =
            Cluster::start_with(3, |_, node| eager(node).set("default.replication.factor", 2));
        let doors = NODES.into_iter().flat_map(|id| {
            [Door::Client(cluster.address(id)), Door::Node(id, cluster.cluster_address(id))]
        });
        Storm::new(seed, doors.collect()).rage(3);
        assert_serves(&mut NODES.map(|id| cluster.connect(id)), "before");
        NODES.iter().for_each(|id| cluster.broker(*id).kill());
        cluster.restart(&NODES);
        assert_serves(&mut NODES.map(|id| cluster.connect(id)), "after");
    }
}

/// Every log can be read, every coordinator has loaded, and a topic of this `name` takes a record.
/// The nodes are in the order of their ids.
fn assert_serves(nodes: &mut [Connection], name: &str) {
    reset_broker_settings(nodes);
    nodes.iter_mut().for_each(cast::lift_quotas);
    eventually_ok("every log can be read", || read_everything(nodes));
    for node in nodes.iter_mut() {
        eventually_ok("the coordinators have loaded", || {
            let groups = node.ask(&ListGroupsRequest::default()).error_code;
            let codes = [groups, node.ask(&ListTransactionsRequest::default()).error_code];
            (codes == [ErrorCode::NONE; 2]).then_some(()).ok_or(codes)
        });
    }
    let creation = requests::create_topics([requests::creatable(name, 1, &[])]);
    let created = nodes[0].ask(&creation).topics.remove(0);
    let topic = requests::Topic { name: created.name, id: created.topic_id };
    eventually("a new topic takes a record", || {
        nodes.iter_mut().any(|node| node.try_produce(&topic, 0, &records::batch(["a"])).is_ok())
    });
}

/// Some that are valid, such as a `message.max.bytes` of 0, rightly refuse every write.
fn reset_broker_settings(nodes: &mut [Connection]) {
    for (id, node) in (1..).zip(nodes) {
        let of_broker = |resource_name| AlterConfigsResource {
            resource_type: ResourceType::BROKER,
            resource_name,
            configs: Vec::new(),
        };
        let resources = [String::new(), format!("{id}")].map(of_broker).into();
        let request = AlterConfigsRequest { resources, validate_only: false };
        eventually("the settings are reset", || {
            node.ask(&request).responses.iter().all(|it| it.error_code == ErrorCode::NONE)
        });
    }
}

fn read_everything(nodes: &mut [Connection]) -> Result<(), String> {
    for described in nodes[0].ask(&MetadataRequest::default()).topics {
        let topic = requests::Topic { name: described.name.unwrap(), id: described.topic_id };
        for MetadataPartition { index, leader_id, .. } in described.partitions {
            let failed = |code| format!("{}-{index}: {code}", topic.name);
            let leader = usize::try_from(leader_id - 1).ok().and_then(|at| nodes.get_mut(at));
            let leader = leader.ok_or_else(|| failed(ErrorCode::LEADER_NOT_AVAILABLE))?;
            let mut find = |which| leader.list_offset(&topic, index, which).map_err(failed);
            let (mut next, end) =
                (find(ListOffsetsPartition::EARLIEST)?, find(ListOffsetsPartition::LATEST)?);
            while next < end {
                let batches = leader.fetch(&topic, index, next).map_err(failed)?;
                let Some(last) = batches.last() else { break };
                batches.iter().for_each(|batch| drop(records::records_of(batch)));
                next = last.header.next_offset().0;
            }
        }
    }
    Ok(())
}
