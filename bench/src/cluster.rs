//! The requests around a load: versions, topics, leaders, offsets and producer ids.

use std::collections::BTreeMap;
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use spliceway_protocol::client::{Channel, Client, Security, Sent};
use spliceway_protocol::messages::*;
use spliceway_protocol::{ErrorCode, Offset, ProducerId, Request, Uuid};

use crate::interrupt::wait_for;

/// Long enough for a broker to create or recover many thousands of partitions.
pub const PATIENCE: Duration = Duration::from_secs(300);

/// How long a topic that is said not to exist may take to appear.
const PROPAGATION: Duration = Duration::from_secs(10);

/// The partitions of a new topic.
pub enum Layout {
    /// The broker places them. `None` leaves it the number of replicas too.
    Spread { partitions: usize, replicas: Option<usize> },
    /// The brokers of each partition, with its leader first.
    Assigned(Vec<Vec<i32>>),
}

impl From<Layout> for CreatableTopic {
    fn from(layout: Layout) -> Self {
        match layout {
            Layout::Spread { partitions, replicas } => Self {
                num_partitions: partitions as i32,
                replication_factor: replicas.map_or(-1, |replicas| replicas as i16),
                ..Self::default()
            },
            Layout::Assigned(brokers) => {
                let assign = |(index, broker_ids)| CreatableAssignment { index, broker_ids };
                Self { assignments: (0..).zip(brokers).map(assign).collect(), ..Self::default() }
            }
        }
    }
}

pub enum CoordinatorOf {
    Group = 0,
    Transaction = 1,
}

/// A blocking connection that speaks the newest versions that both ends know.
pub struct Session {
    client: Client<Channel<TcpStream>>,
    security: Security,
    offered: ApiVersionsResponse,
}

impl Session {
    pub fn open(address: &str) -> Result<Self> {
        Self::open_with(address, &Security::default())
    }

    pub fn open_with(address: &str, security: &Security) -> Result<Self> {
        let stream =
            TcpStream::connect(address).with_context(|| format!("cannot connect to {address}"))?;
        Self::greet(stream, address, security, PATIENCE)
    }

    /// For a broker that may be silent: connecting, and each answer, may take this long.
    pub fn open_within(address: SocketAddr, patience: Duration) -> Result<Self> {
        let stream = TcpStream::connect_timeout(&address, patience)
            .with_context(|| format!("cannot connect to {address}"))?;
        Self::greet(stream, &address.to_string(), &Security::default(), patience)
    }

    fn greet(
        stream: TcpStream,
        address: &str,
        security: &Security,
        patience: Duration,
    ) -> Result<Self> {
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(patience))?;
        let host = address.rsplit_once(':').map_or(address, |(host, _)| host);
        let mut client = security.open(stream, host)?;
        let offered = client
            .call(0, &ApiVersionsRequest::default())
            .with_context(|| format!("{address} did not answer ApiVersions"))?;
        Ok(Self { client, security: security.clone(), offered })
    }

    pub fn version<R: Request>(&self) -> Result<i16> {
        let ours = R::KEY.versions();
        let theirs = self.offered.api_keys.iter().find(|api| api.api_key == R::KEY as i16);
        let shared = theirs.and_then(|theirs| {
            let newest = theirs.max_version.min(*ours.end());
            (newest >= theirs.min_version.max(*ours.start())).then_some(newest)
        });
        shared.with_context(|| format!("the broker offers no {:?} version in {ours:?}", R::KEY))
    }

    pub fn call<R: Request>(&mut self, request: &R) -> Result<R::Response> {
        let sent = self.send(request)?;
        self.receive(sent)
    }

    pub fn send<R: Request>(&mut self, request: &R) -> Result<Sent<R>> {
        let version = self.version::<R>()?;
        self.client.send(version, request).with_context(|| format!("{:?} failed", R::KEY))
    }

    pub fn receive<R: Request>(&mut self, sent: Sent<R>) -> Result<R::Response> {
        self.client.receive(sent).with_context(|| format!("{:?} failed", R::KEY))
    }

    pub fn into_stream(self) -> Channel<TcpStream> {
        self.client.into_stream()
    }

    /// Connects to a coordinator, once there is one.
    pub fn coordinator(&mut self, of: CoordinatorOf, key: &str) -> Result<Self> {
        let (key_type, coordinator_keys) = (of as i8, vec![key.into()]);
        let request = FindCoordinatorRequest { key_type, coordinator_keys, ..Default::default() };
        let found = wait_for("a coordinator", PATIENCE, || {
            let found = sole(self.call(&request)?.coordinators)?;
            Ok(is_ready(found.error_code)?.then_some(found))
        })?;
        Self::open(&format!("{}:{}", found.host, found.port))
    }

    pub fn new_producer_id(&mut self) -> Result<ProducerId> {
        wait_for("a producer id", PATIENCE, || {
            let response = self.call(&InitProducerIdRequest::default())?;
            Ok(is_ready(response.error_code)?.then_some(ProducerId(response.producer_id)))
        })
    }

    /// Creates a topic. False if it exists already.
    pub fn create_topic(
        &mut self,
        name: &str,
        layout: Layout,
        configs: &[(&str, &str)],
    ) -> Result<bool> {
        let configs = configs
            .iter()
            .map(|&(name, value)| CreatableConfig { name: name.into(), value: Some(value.into()) });
        let topic =
            CreatableTopic { name: name.into(), configs: configs.collect(), ..layout.into() };
        let timeout_ms = PATIENCE.as_millis() as i32;
        let request = CreateTopicsRequest { topics: vec![topic], timeout_ms, validate_only: false };
        let created = sole(self.call(&request)?.topics)?;
        match created.error_code {
            ErrorCode::NONE => Ok(true),
            ErrorCode::TOPIC_ALREADY_EXISTS => Ok(false),
            code => {
                bail!("cannot create {name}: {code} {}", created.error_message.unwrap_or_default())
            }
        }
    }

    pub fn delete_topic(&mut self, topic: &Topic) -> Result<()> {
        let request = DeleteTopicsRequest {
            topics: vec![DeletableTopic { name: None, topic_id: topic.id }],
            topic_names: vec![topic.name.clone()],
            timeout_ms: PATIENCE.as_millis() as i32,
        };
        let code = sole(self.call(&request)?.responses)?.error_code;
        ensure!(!code.is_error(), "cannot delete {}: {code}", topic.name);
        Ok(())
    }

    /// Waits until every partition of the topic has a leader that serves it.
    pub fn topic(&mut self, name: &str) -> Result<Topic> {
        wait_for(&format!("topic {name} to exist"), PROPAGATION, || {
            let code = sole(self.metadata(name)?.topics)?.error_code;
            Ok((code != ErrorCode::UNKNOWN_TOPIC_OR_PARTITION).then_some(()))
        })?;
        let topic = self.leaders(name)?;
        topic.offsets(Edge::End)?;
        Ok(topic)
    }

    /// Waits until this broker knows a leader for every partition.
    pub fn leaders(&mut self, name: &str) -> Result<Topic> {
        wait_for(&format!("the leaders of {name}"), PATIENCE, || {
            Topic::from_metadata(name, self.metadata(name)?, &self.security)
        })
    }

    pub fn live_brokers(&mut self) -> Result<usize> {
        let request = MetadataRequest { topics: Some(Vec::new()), ..Default::default() };
        Ok(self.call(&request)?.brokers.len())
    }

    /// The partitions in order, as this broker sees them now.
    pub fn partitions(&mut self, topic: &str) -> Result<Vec<MetadataPartition>> {
        let mut partitions = sole(self.metadata(topic)?.topics)?.partitions;
        partitions.sort_by_key(|partition| partition.index);
        Ok(partitions)
    }

    /// Whether every partition has this many replicas in sync.
    pub fn is_in_sync(&mut self, topic: &str, replicas: usize) -> Result<bool> {
        let partitions = self.partitions(topic)?;
        Ok(!partitions.is_empty() && partitions.iter().all(|it| it.isr_nodes.len() == replicas))
    }

    fn metadata(&mut self, name: &str) -> Result<MetadataResponse> {
        let topic = MetadataRequestTopic { name: Some(name.into()), ..Default::default() };
        self.call(&MetadataRequest {
            topics: Some(vec![topic]),
            allow_auto_topic_creation: false,
            ..Default::default()
        })
    }
}

/// False for an error that passes by itself while a broker starts or a topic is created.
pub fn is_ready(code: ErrorCode) -> Result<bool> {
    match code {
        ErrorCode::NONE => Ok(true),
        ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
        | ErrorCode::LEADER_NOT_AVAILABLE
        | ErrorCode::NOT_LEADER_OR_FOLLOWER
        | ErrorCode::OFFSET_NOT_AVAILABLE
        | ErrorCode::COORDINATOR_LOAD_IN_PROGRESS
        | ErrorCode::NOT_COORDINATOR
        | ErrorCode::COORDINATOR_NOT_AVAILABLE => Ok(false),
        _ => bail!("the broker answered {code}"),
    }
}

pub fn sole<T>(mut items: Vec<T>) -> Result<T> {
    ensure!(items.len() == 1, "expected one entry, and got {}", items.len());
    Ok(items.remove(0))
}

#[derive(Debug, Clone, Copy)]
pub enum Edge {
    Start,
    End,
}

#[derive(Debug, Clone)]
pub struct Topic {
    pub name: String,
    pub id: Uuid,
    /// The partitions that each broker leads, by its address.
    pub leaders: BTreeMap<String, Vec<i32>>,
    /// How to connect to them.
    pub security: Security,
}

impl Topic {
    fn from_metadata(
        name: &str,
        metadata: MetadataResponse,
        security: &Security,
    ) -> Result<Option<Self>> {
        let topic = sole(metadata.topics)?;
        if !is_ready(topic.error_code)? || topic.partitions.is_empty() {
            return Ok(None);
        }
        let mut leaders = BTreeMap::<_, Vec<_>>::new();
        for partition in &topic.partitions {
            let leader = metadata.brokers.iter().find(|node| node.node_id == partition.leader_id);
            let Some(MetadataBroker { host, port, .. }) = leader else {
                return Ok(None);
            };
            leaders.entry(format!("{host}:{port}")).or_default().push(partition.index);
        }
        leaders.values_mut().for_each(|partitions| partitions.sort_unstable());
        Ok(Some(Self {
            name: name.into(),
            id: topic.topic_id,
            leaders,
            security: security.clone(),
        }))
    }

    pub fn connect(&self, leader: &str) -> Result<Session> {
        Session::open_with(leader, &self.security)
    }

    pub fn partition_count(&self) -> usize {
        self.leaders.values().map(Vec::len).sum()
    }

    pub fn offsets(&self, edge: Edge) -> Result<BTreeMap<i32, Offset>> {
        self.offsets_within(edge, PATIENCE)
    }

    /// Fails at once where a leader has changed.
    pub fn offsets_now(&self, edge: Edge) -> Result<BTreeMap<i32, Offset>> {
        self.offsets_within(edge, Duration::ZERO)
    }

    fn offsets_within(&self, edge: Edge, patience: Duration) -> Result<BTreeMap<i32, Offset>> {
        let mut offsets = BTreeMap::new();
        for (address, partitions) in &self.leaders {
            let request = self.list_offsets(partitions, edge);
            let mut session = self.connect(address)?;
            let listed = wait_for(&format!("the offsets of {}", self.name), patience, || {
                let listed = sole(session.call(&request)?.topics)?.partitions;
                let fault = listed.iter().map(|it| it.error_code).find(|code| code.is_error());
                Ok(is_ready(fault.unwrap_or_default())?.then_some(listed))
            })?;
            ensure!(listed.len() == partitions.len(), "ListOffsets left out some partitions");
            offsets.extend(listed.iter().map(|it| (it.index, Offset(it.offset))));
        }
        Ok(offsets)
    }

    fn list_offsets(&self, partitions: &[i32], edge: Edge) -> ListOffsetsRequest {
        let timestamp = match edge {
            Edge::Start => ListOffsetsPartition::EARLIEST,
            Edge::End => ListOffsetsPartition::LATEST,
        };
        let partitions = partitions.iter().map(|&index| ListOffsetsPartition {
            index,
            timestamp,
            ..Default::default()
        });
        let topic = ListOffsetsTopic { name: self.name.clone(), partitions: partitions.collect() };
        ListOffsetsRequest { topics: vec![topic], timeout_ms: 30_000, ..Default::default() }
    }

    /// One fetch from a partition's leader, which gives at least a whole batch if there is any.
    pub fn read(&self, partition: i32, from: Offset, max_bytes: i32) -> Result<Bytes> {
        let leader = self.leaders.iter().find(|(_, led)| led.contains(&partition));
        let (address, _) = leader.with_context(|| format!("there is no partition {partition}"))?;
        let request = self.fetch([(partition, from)].into_iter(), max_bytes);
        let fetched = sole(sole(self.connect(address)?.call(&request)?.topics)?.partitions)?;
        let code = fetched.error_code;
        ensure!(!code.is_error(), "partition {partition} refused a read at {from}: {code}");
        Ok(fetched.records.map(|it| it.into_bytes()).unwrap_or_default())
    }

    /// A sessionless Fetch that waits for at least one byte.
    pub fn fetch(
        &self,
        positions: impl Iterator<Item = (i32, Offset)>,
        max_bytes: i32,
    ) -> FetchRequest {
        let partitions = positions.map(|(index, offset)| FetchPartition {
            index,
            fetch_offset: offset.0,
            partition_max_bytes: max_bytes,
            ..Default::default()
        });
        let (name, topic_id) = (self.name.clone(), self.id);
        let topics = vec![FetchTopic { name, topic_id, partitions: partitions.collect() }];
        FetchRequest { max_wait_ms: 500, min_bytes: 1, max_bytes, topics, ..Default::default() }
    }
}
