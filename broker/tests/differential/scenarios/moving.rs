//! Elections, reassignments and the quorum's members, as far as one node can show them.

use std::net::{Ipv4Addr, TcpListener};

use spliceway_protocol::messages::*;
use spliceway_protocol::{ApiKey, Uuid};

use super::with;
use crate::harness::moves::{elect, reassign};
use crate::harness::requests;
use crate::session::Session;

scenarios![elections, reassignments, listings, quorum, unregistering, new_voters, leaving_voters];

fn elections(s: &mut Session<'_>) {
    let topic = s.topic("t", 2, &[]).name;
    s.ask_at_every_version("not needed", &elect(ElectLeadersRequest::PREFERRED, &topic, &[0, 1]));
    for kind in [ElectLeadersRequest::PREFERRED, ElectLeadersRequest::UNCLEAN, 2, -1] {
        let some = |topic: &str, partitions: &[i32]| elect(kind, topic, partitions);
        s.ask(format!("type {kind}, one partition"), &some(&topic, &[1]));
        s.ask(format!("type {kind}, unknown partitions"), &some(&topic, &[2, -1]));
        s.ask(format!("type {kind}, an unknown topic"), &some("unknown", &[0]));
        s.ask(format!("type {kind}, no topics"), &with(some("", &[]), |r| r.topics = Some(vec![])));
        s.ask(format!("type {kind}, all topics"), &with(some("", &[]), |r| r.topics = None));
    }
    s.ask("no partitions", &elect(0, &topic, &[]));
    s.ask("a partition twice", &elect(0, &topic, &[0, 0]));
    s.ask("an invalid name", &elect(0, "not valid", &[0]));
}

fn reassignments(s: &mut Session<'_>) {
    let topic = s.topic("t", 2, &[]).name;
    let to = |replicas: &[i32]| reassign(&topic, &[(0, Some(replicas))]);
    s.ask_at_every_version("to where it is", &to(&[1]));
    for replicas in [&[][..], &[1, 1], &[2], &[1, 2], &[-1]] {
        s.ask(format!("to {replicas:?}"), &to(replicas));
        let same_factor = with(to(replicas), |r| r.allow_replication_factor_change = false);
        s.ask(format!("to {replicas:?}, keeping the factor"), &same_factor);
    }
    s.ask("keeping the factor", &with(to(&[1]), |r| r.allow_replication_factor_change = false));
    s.ask_at_every_version("cancel nothing", &reassign(&topic, &[(0, None)]));
    for replicas in [Some(&[1][..]), None] {
        let unknown = reassign(&topic, &[(2, replicas), (-1, replicas)]);
        s.ask(format!("unknown partitions to {replicas:?}"), &unknown);
        s.ask(format!("an unknown topic to {replicas:?}"), &reassign("unknown", &[(0, replicas)]));
    }
    s.ask("one good and one bad", &reassign(&topic, &[(0, Some(&[1])), (1, Some(&[7]))]));
    s.ask("a partition twice", &reassign(&topic, &[(0, Some(&[1])), (0, Some(&[7]))]));
    s.ask("no partitions", &reassign(&topic, &[]));
    s.ask("no topics", &AlterPartitionReassignmentsRequest::default());
    s.settle();
    s.ask("afterwards", &requests::metadata(&[&topic]));
}

fn listings(s: &mut Session<'_>) {
    let topic = s.topic("t", 1, &[]).name;
    let list = |name: &str, partitions: &[i32]| {
        let topic =
            ListPartitionReassignmentsTopic { name: name.into(), partitions: partitions.into() };
        ListPartitionReassignmentsRequest { topics: Some(vec![topic]), ..Default::default() }
    };
    s.ask("all", &ListPartitionReassignmentsRequest::default());
    s.ask("at rest", &list(&topic, &[0]));
    s.ask("unknown partitions", &list(&topic, &[1, -1]));
    s.ask("no partitions", &list(&topic, &[]));
    s.ask("an unknown topic", &list("unknown", &[0]));
}

fn quorum(s: &mut Session<'_>) {
    let plain = DescribeQuorumRequest::of_metadata;
    for version in ApiKey::DescribeQuorum.versions() {
        let response = s.connection.call(version, &plain()).unwrap();
        s.note_answer(format!("plain v{version}"), &with(response, forget_positions));
    }
    s.ask("another topic", &with(plain(), |r| r.topics[0].topic_name = "unknown".into()));
    s.ask("another partition", &with(plain(), |r| r.topics[0].partitions[0].index = 1));
    s.ask("no partitions", &with(plain(), |r| r.topics[0].partitions.clear()));
    s.ask("no topics", &DescribeQuorumRequest::default());
    s.ask("twice", &with(plain(), |r| r.topics.extend(plain().topics)));
}

/// Two metadata logs differ in their lengths, terms and ids, so this keeps only whether each is set.
fn forget_positions(response: &mut DescribeQuorumResponse) {
    for quorum in response.topics.iter_mut().flat_map(|topic| &mut topic.partitions) {
        quorum.leader_epoch = quorum.leader_epoch.signum();
        quorum.high_watermark = quorum.high_watermark.signum();
        for voter in &mut quorum.current_voters {
            voter.log_end_offset = voter.log_end_offset.signum();
            voter.replica_directory_id.0 = [u8::from(voter.replica_directory_id != Uuid::ZERO); 16];
        }
    }
}

fn unregistering(s: &mut Session<'_>) {
    for broker_id in [7, -1] {
        s.ask(format!("broker {broker_id}"), &UnregisterBrokerRequest { broker_id });
    }
}

/// The cluster's id, and the directory id of its only voter.
fn identity(s: &mut Session<'_>) -> (String, Uuid) {
    let quorum = s.connection.ask(&DescribeQuorumRequest::of_metadata());
    let directory = quorum.topics[0].partitions[0].current_voters[0].replica_directory_id;
    (s.connection.ask(&DescribeClusterRequest::default()).cluster_id, directory)
}

fn new_voters(s: &mut Session<'_>) {
    let (cluster_id, directory) = identity(s);
    // Kafka calls the new voter, so the port must be one that nothing else has.
    let silent = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let port = silent.local_addr().unwrap().port();
    let add = |voter_id, voter_directory_id| AddRaftVoterRequest {
        cluster_id: Some(cluster_id.clone()),
        timeout_ms: 500,
        voter_id,
        voter_directory_id,
        listeners: vec![QuorumListener {
            name: "CONTROLLER".into(),
            host: "127.0.0.1".into(),
            port,
        }],
        ack_when_committed: true,
    };
    let other = Uuid([7; 16]);
    s.ask_at_every_version("a voter", &add(1, directory));
    s.ask("a voter with another directory", &add(1, other));
    s.ask("a voter, in any cluster", &with(add(1, directory), |r| r.cluster_id = None));
    s.ask("in another cluster", &with(add(2, other), |r| r.cluster_id = Some(other.to_string())));
    s.ask("a negative id", &add(-1, other));
    s.ask("no directory", &add(2, Uuid::ZERO));
    s.ask("no listeners", &with(add(2, other), |r| r.listeners.clear()));
    s.ask("a node that does not run", &add(2, other));
}

fn leaving_voters(s: &mut Session<'_>) {
    let (cluster_id, directory) = identity(s);
    let remove = |voter_id, voter_directory_id| RemoveRaftVoterRequest {
        cluster_id: Some(cluster_id.clone()),
        voter_id,
        voter_directory_id,
    };
    let other = Uuid([7; 16]);
    s.ask("no voter", &remove(2, other));
    s.ask("no voter, in any cluster", &with(remove(2, other), |r| r.cluster_id = None));
    s.ask("another directory", &remove(1, other));
    s.ask("no directory", &remove(1, Uuid::ZERO));
    s.ask("a negative id", &remove(-1, other));
    s.ask(
        "in another cluster",
        &with(remove(2, other), |r| r.cluster_id = Some(other.to_string())),
    );
    s.ask("the only voter", &remove(1, directory));
}
