//! What the nodes say of their cluster. An error tells why it is not whole yet.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use spliceway_protocol::Offset;
use spliceway_protocol::messages::*;

use super::fault::PartitionName;
use super::node::{CLIENT_PORT, METRICS_PORT, address};
use super::replicas::Cleanup;
use super::testbed::Testbed;
use crate::cluster::{Session, sole};

const PATIENCE: Duration = Duration::from_secs(5);

/// A topic that keeps records for this long loses none to their age in a run.
const FOREVER: Duration = Duration::from_secs(24 * 3600);

pub type Partitions = BTreeMap<PartitionName, MetadataPartition>;

pub fn session(node: i32) -> Result<Session> {
    Session::open_within(address(node, CLIENT_PORT), PATIENCE)
}

/// The partitions, if every node is up, votes, and sees them all in sync where they should be.
pub fn whole(testbed: &mut Testbed) -> Result<Partitions> {
    ensure!(testbed.moves.are_accepted(), "a reassignment has not been accepted");
    let (count, mut partitions) = (testbed.nodes().len(), Partitions::new());
    for node in testbed.nodes() {
        ensure!(!node.is_restarting(), "node {} has not stopped after SIGTERM", node.id);
        let view = view_of(node.id, count, &testbed.moves.targets);
        partitions = view.with_context(|| format!("node {}", node.id))?;
    }
    let response = session(1)?.call(&DescribeQuorumRequest::of_metadata())?;
    ensure!(!response.error_code.is_error(), "the quorum answers {}", response.error_code);
    let quorum = sole(sole(response.topics)?.partitions)?;
    let voters: Vec<_> = quorum.current_voters.iter().map(|it| it.replica_id).collect();
    ensure!(voters.len() == count && quorum.observers.is_empty(), "the voters are {voters:?}");
    Ok(partitions)
}

fn view_of(
    node: i32,
    nodes: usize,
    targets: &BTreeMap<PartitionName, Vec<i32>>,
) -> Result<Partitions> {
    check_ready(node)?;
    let metadata = session(node)?.call(&MetadataRequest { topics: None, ..Default::default() })?;
    ensure!(metadata.brokers.len() == nodes, "it sees {} brokers", metadata.brokers.len());
    let mut partitions = Partitions::new();
    for topic in metadata.topics {
        for state in topic.partitions {
            let name =
                PartitionName { topic: topic.name.clone().unwrap_or_default(), index: state.index };
            let MetadataPartition { leader_id, replica_nodes, isr_nodes, .. } = &state;
            let target = targets.get(&name).unwrap_or(replica_nodes);
            ensure!(replica_nodes == target, "{name} is on {replica_nodes:?}, not {target:?}");
            ensure!(
                isr_nodes.contains(leader_id)
                    && BTreeSet::from_iter(isr_nodes) == BTreeSet::from_iter(replica_nodes),
                "{name} is on {replica_nodes:?}, with leader {leader_id} and {isr_nodes:?} in sync"
            );
            partitions.insert(name, state);
        }
    }
    Ok(partitions)
}

/// Until a node has registered, its metadata may still show its last process in sync.
fn check_ready(node: i32) -> Result<()> {
    let mut stream = TcpStream::connect_timeout(&address(node, METRICS_PORT), PATIENCE)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.write_all(b"GET /readyz HTTP/1.1\r\nHost: node\r\nConnection: close\r\n\r\n")?;
    let mut response = String::new();
    stream.read_to_string(&mut response)?;
    let reason = response.lines().last().unwrap_or_default();
    ensure!(response.starts_with("HTTP/1.1 200"), "it is not ready: {reason}");
    Ok(())
}

/// The high watermark.
pub fn committed(partition: &PartitionName, leader: i32) -> Result<Offset> {
    let (index, timestamp) = (partition.index, ListOffsetsPartition::LATEST);
    let partitions = vec![ListOffsetsPartition { index, timestamp, ..Default::default() }];
    let topics = vec![ListOffsetsTopic { name: partition.topic.clone(), partitions }];
    let response = session(leader)?.call(&ListOffsetsRequest { topics, ..Default::default() })?;
    let listed = sole(sole(response.topics)?.partitions)?;
    ensure!(!listed.error_code.is_error(), "{partition} answers {}", listed.error_code);
    Ok(Offset(listed.offset))
}

pub fn cleanup_of(topic: &str) -> Result<Cleanup> {
    let resource = DescribeConfigsResource {
        resource_type: ResourceType::TOPIC,
        resource_name: topic.into(),
        configuration_keys: None,
    };
    let request = DescribeConfigsRequest { resources: vec![resource], ..Default::default() };
    let configs = sole(session(1)?.call(&request)?.results)?.configs;
    let value = |key: &str| {
        let value = configs.iter().find(|it| it.name == key).and_then(|it| it.value.as_deref());
        value.with_context(|| format!("{topic} has no {key}"))
    };
    let by_size = value("retention.bytes")?.parse::<i64>()? >= 0;
    let by_age = (0..FOREVER.as_millis() as i64).contains(&value("retention.ms")?.parse()?);
    let policy = value("cleanup.policy")?;
    let expires = policy.contains("delete") && (by_size || by_age);
    Ok(Cleanup { expires, compacts: policy.contains("compact") })
}
