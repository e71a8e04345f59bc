//! Several brokers that make one cluster.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};

use spliceway_protocol::ErrorCode;
use spliceway_protocol::batch::Batch;
use spliceway_protocol::messages::*;
use tokio::net::TcpSocket;

use super::{Broker, BrokerBuilder, Connection, Topic, eventually_ok, requests};

/// Nodes up to this id are voters.
const VOTERS: i32 = 3;

/// A port that no other test gets, and that refuses connections while no broker listens on it.
pub struct Port(TcpSocket);

impl Port {
    pub fn reserve() -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_reuseaddr(true).unwrap();
        socket.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
        Self(socket)
    }

    pub fn address(&self) -> SocketAddr {
        self.0.local_addr().unwrap()
    }
}

/// Nodes are numbered from 1.
pub struct Cluster {
    brokers: BTreeMap<i32, Broker>,
    /// For clients, and for other nodes.
    ports: BTreeMap<i32, (Port, Port)>,
    voters: i32,
}

impl Cluster {
    #[track_caller]
    pub fn start(nodes: i32) -> Self {
        Self::start_with(nodes, |_, node| node)
    }

    /// `change` gets each node's id and how it would be started.
    #[track_caller]
    pub fn start_with(nodes: i32, change: impl Fn(i32, BrokerBuilder) -> BrokerBuilder) -> Self {
        let mut cluster = Self::plan(nodes.min(VOTERS));
        cluster.add(1..=nodes, change);
        cluster
    }

    /// The addresses of a cluster, of which no node runs yet.
    pub fn plan(voters: i32) -> Self {
        let ports = (1..=voters).map(|id| (id, (Port::reserve(), Port::reserve())));
        Self { brokers: BTreeMap::new(), ports: ports.collect(), voters }
    }

    /// Makes `builder` that of node `id`.
    pub fn as_node(&mut self, id: i32, builder: BrokerBuilder) -> BrokerBuilder {
        self.ports.entry(id).or_insert_with(|| (Port::reserve(), Port::reserve()));
        let voters = (1..=self.voters).map(|id| format!("{id}@{}", self.cluster_address(id)));
        builder
            .listen(self.ports[&id].0.address())
            .set("node.id", id)
            .set("cluster.listen", self.cluster_address(id))
            .set("voters", voters.collect::<Vec<_>>().join(","))
    }

    /// Starts nodes with empty disks, in the place of any that had their ids, and waits until every
    /// running node knows of them.
    #[track_caller]
    pub fn add(
        &mut self,
        ids: impl IntoIterator<Item = i32>,
        change: impl Fn(i32, BrokerBuilder) -> BrokerBuilder,
    ) {
        let ids: Vec<_> = ids.into_iter().collect();
        for &id in &ids {
            self.brokers.remove(&id);
            let broker = change(id, self.as_node(id, Broker::builder())).spawn();
            self.brokers.insert(id, broker);
        }
        self.await_ready(&ids);
    }

    /// Starts stopped nodes again, together, as a quorum may need.
    #[track_caller]
    pub fn restart(&mut self, ids: &[i32]) {
        ids.iter().for_each(|id| self.broker(*id).respawn());
        self.await_ready(ids);
    }

    #[track_caller]
    fn await_ready(&mut self, ids: &[i32]) {
        ids.iter().for_each(|id| self.broker(*id).await_ready());
        for node in self.running() {
            eventually_ok("every node knows the others", || {
                let known = self.connect(node).ask(&requests::metadata(&[])).brokers;
                let knows = |id: &i32| known.iter().any(|broker| broker.node_id == *id);
                ids.iter().all(knows).then_some(()).ok_or(known)
            });
        }
    }

    pub fn broker(&mut self, id: i32) -> &mut Broker {
        self.brokers.get_mut(&id).expect("the cluster has that node")
    }

    /// The nodes that answer: neither stopped nor paused.
    pub fn running(&self) -> Vec<i32> {
        self.brokers.iter().filter(|(_, broker)| broker.is_serving()).map(|(id, _)| *id).collect()
    }

    pub fn address(&self, id: i32) -> SocketAddr {
        self.ports[&id].0.address()
    }

    pub fn cluster_address(&self, id: i32) -> SocketAddr {
        self.ports[&id].1.address()
    }

    /// The addresses of all nodes, as clients take them.
    pub fn bootstrap(&self) -> String {
        self.brokers.keys().map(|id| self.address(*id).to_string()).collect::<Vec<_>>().join(",")
    }

    #[track_caller]
    pub fn connect(&self, id: i32) -> Connection {
        Connection::open(self.address(id))
    }

    #[track_caller]
    pub fn connect_any(&self) -> Connection {
        self.connect(self.running()[0])
    }

    #[track_caller]
    pub fn create_topic(
        &self,
        name: &str,
        partitions: i32,
        replicas: i16,
        configs: &[(&str, &str)],
    ) -> Topic {
        self.create(CreatableTopic {
            replication_factor: replicas,
            ..requests::creatable(name, partitions, configs)
        })
    }

    /// A topic with a partition for each list of brokers.
    #[track_caller]
    pub fn create_on(&self, name: &str, assignments: &[&[i32]], configs: &[(&str, &str)]) -> Topic {
        let assignments = (0..)
            .zip(assignments)
            .map(|(index, ids)| CreatableAssignment { index, broker_ids: ids.to_vec() });
        self.create(CreatableTopic {
            assignments: assignments.collect(),
            ..requests::creatable(name, -1, configs)
        })
    }

    /// Returns once every partition is served.
    #[track_caller]
    fn create(&self, topic: CreatableTopic) -> Topic {
        let created = self.connect_any().ask(&requests::create_topics([topic])).topics.remove(0);
        assert_eq!(created.error_code, ErrorCode::NONE, "{:?}", created.error_message);
        let topic = Topic { name: created.name, id: created.topic_id };
        (0..created.num_partitions).for_each(|index| drop(self.connect_leader(&topic, index)));
        topic
    }

    /// Waits until all running nodes say the same of a partition, and `condition` holds for that.
    #[track_caller]
    pub fn await_partition(
        &self,
        topic: &Topic,
        index: i32,
        what: &str,
        condition: impl Fn(&MetadataPartition) -> bool,
    ) -> MetadataPartition {
        eventually_ok(what, || {
            let described =
                self.running().into_iter().map(|id| self.connect(id).partition(topic, index));
            let mut described: Vec<_> = described.collect();
            described.dedup();
            match &described[..] {
                [Some(partition)] if condition(partition) => Ok(partition.clone()),
                _ => Err(described),
            }
        })
    }

    /// Waits until the ISR is exactly `isr`, in any order.
    #[track_caller]
    pub fn await_isr(&self, topic: &Topic, index: i32, isr: &[i32]) -> MetadataPartition {
        self.await_partition(topic, index, &format!("the ISR is {isr:?}"), |partition| {
            partition.isr_nodes.len() == isr.len()
                && isr.iter().all(|id| partition.isr_nodes.contains(id))
        })
    }

    /// Waits for a leader that runs.
    #[track_caller]
    pub fn leader(&self, topic: &Topic, index: i32) -> i32 {
        self.await_partition(topic, index, "it has a leader", |it| {
            self.running().contains(&it.leader_id)
        })
        .leader_id
    }

    /// Waits for a leader that knows where the committed records end.
    #[track_caller]
    pub fn connect_leader(&self, topic: &Topic, index: i32) -> Connection {
        eventually_ok("the leader serves", || {
            let mut leader = self.connect(self.leader(topic, index));
            leader.list_offset(topic, index, ListOffsetsPartition::LATEST).map(|_| leader)
        })
    }

    /// Writes with `acks=all`, through a change of leader too. Returns the batch's first offset.
    #[track_caller]
    pub fn produce(&self, topic: &Topic, index: i32, batch: &Batch) -> i64 {
        eventually_ok("the write succeeds", || {
            self.connect(self.leader(topic, index)).try_produce(topic, index, batch)
        })
    }

    /// The node that leads the metadata quorum.
    #[track_caller]
    pub fn quorum_leader(&self) -> i32 {
        self.quorum().leader_id
    }

    #[track_caller]
    pub fn quorum(&self) -> DescribedQuorum {
        eventually_ok("the quorum has a leader", || {
            let mut response = self.connect_any().ask(&DescribeQuorumRequest::of_metadata());
            response
                .topics
                .pop()
                .and_then(|mut topic| topic.partitions.pop())
                .ok_or(response.error_message)
        })
    }
}
