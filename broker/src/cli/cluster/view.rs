//! What a broker says about its cluster.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;

use anyhow::{Context, ensure};
use spliceway_protocol::messages::*;
use spliceway_protocol::{BrokerId, ErrorCode};

use crate::cli::client::{self, Admin, REQUEST_TIMEOUT_MS};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PartitionName {
    pub topic: String,
    pub index: i32,
}

impl fmt::Display for PartitionName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.topic, self.index)
    }
}

#[derive(Debug, Clone)]
pub struct Broker {
    pub address: String,
    pub rack: Option<String>,
    pub is_live: bool,
}

#[derive(Debug, Clone)]
pub struct Partition {
    pub name: PartitionName,
    /// During a move, both the old and the new.
    pub replicas: Vec<BrokerId>,
    /// The replicas once it has stopped moving, the preferred leader first. Never empty.
    pub target: Vec<BrokerId>,
    pub adding: Vec<BrokerId>,
    pub in_sync: Vec<BrokerId>,
    pub leader: Option<BrokerId>,
    /// The bytes of its largest replica, once [`View::measure`] has asked.
    pub size: u64,
}

impl Partition {
    pub fn is_moving(&self) -> bool {
        !self.adding.is_empty() || self.target.len() < self.replicas.len()
    }

    /// The replicas from before the move, if there is one.
    pub fn settled(&self) -> Vec<BrokerId> {
        self.replicas.iter().copied().filter(|broker| !self.adding.contains(broker)).collect()
    }

    fn new(
        name: PartitionName,
        known: &MetadataPartition,
        moving: Option<&MovingPartition>,
    ) -> Self {
        let ids = |raw: &[i32]| raw.iter().copied().map(BrokerId).collect::<Vec<_>>();
        let replicas = ids(moving.map_or(&known.replica_nodes, |moving| &moving.replicas));
        let removing = ids(moving.map_or(&[], |moving| &moving.removing_replicas));
        Self {
            name,
            target: replicas.iter().copied().filter(|id| !removing.contains(id)).collect(),
            replicas,
            adding: ids(moving.map_or(&[], |moving| &moving.adding_replicas)),
            in_sync: ids(&known.isr_nodes),
            leader: BrokerId::from_wire(known.leader_id),
            size: 0,
        }
    }
}

#[derive(Debug, Clone, Default)]
pub struct View {
    pub brokers: BTreeMap<BrokerId, Broker>,
    /// Sorted by name.
    pub partitions: Vec<Partition>,
}

impl View {
    pub fn read(admin: &mut Admin) -> anyhow::Result<Self> {
        Self::read_topics(admin, None)
    }

    /// With only the partitions of those of `topics` that exist, or of all topics.
    pub fn read_topics(admin: &mut Admin, topics: Option<BTreeSet<&str>>) -> anyhow::Result<Self> {
        let by_name =
            |name: &str| MetadataRequestTopic { name: Some(name.into()), ..Default::default() };
        let request = MetadataRequest {
            topics: topics.map(|topics| topics.into_iter().map(by_name).collect()),
            allow_auto_topic_creation: false,
            ..Default::default()
        };
        let list =
            ListPartitionReassignmentsRequest { timeout_ms: REQUEST_TIMEOUT_MS, topics: None };
        // From one broker and in this order, so that a move that ends meanwhile is still seen as one.
        let (moving, metadata) = admin.retry(|link| {
            let moving = link.call(&list)?;
            client::check(moving.error_code, &moving.error_message)?;
            Ok((moving.topics, link.call(&request)?))
        })?;
        let broker = |described: &DescribedBroker| {
            let (address, rack) =
                (client::address(&described.host, described.port), described.rack.clone());
            (BrokerId(described.broker_id), Broker { address, rack, is_live: !described.is_fenced })
        };
        let brokers = admin.brokers()?.iter().map(broker).collect();
        Ok(Self { brokers, partitions: partitions(&metadata.topics, &moving)? })
    }

    /// Learns the sizes of the partitions, and returns the live brokers that did not tell theirs.
    pub fn measure(&mut self, admin: &mut Admin) -> Vec<BrokerId> {
        let mut silent = Vec::new();
        for broker in self.live_brokers().collect::<Vec<_>>() {
            let Ok(sizes) = replica_sizes(admin, broker, None) else {
                silent.push(broker);
                continue;
            };
            for partition in &mut self.partitions {
                partition.size = partition.size.max(*sizes.get(&partition.name).unwrap_or(&0));
            }
        }
        silent
    }

    /// Takes a move to a dead broker as never begun, so that a plan redirects it or sends it back.
    pub fn abandon_stalled_moves(&mut self) {
        let live: BTreeSet<_> = self.live_brokers().collect();
        for partition in &mut self.partitions {
            if partition.adding.iter().any(|broker| !live.contains(broker)) {
                partition.target = partition.settled();
            }
        }
    }

    pub fn is_live(&self, broker: BrokerId) -> bool {
        self.brokers.get(&broker).is_some_and(|broker| broker.is_live)
    }

    pub fn live_brokers(&self) -> impl Iterator<Item = BrokerId> {
        self.brokers.keys().copied().filter(|&broker| self.is_live(broker))
    }

    /// Those that are registered, and any others that still have replicas.
    pub fn all_brokers(&self) -> BTreeSet<BrokerId> {
        let named = self.partitions.iter().flat_map(|partition| &partition.replicas);
        named.chain(self.brokers.keys()).copied().collect()
    }

    pub fn partition(&self, name: &PartitionName) -> Option<&Partition> {
        let found = self.partitions.binary_search_by(|partition| partition.name.cmp(name));
        found.ok().map(|position| &self.partitions[position])
    }
}

fn partitions(topics: &[MetadataTopic], moving: &[MovingTopic]) -> anyhow::Result<Vec<Partition>> {
    let moving: HashMap<_, _> = (moving.iter())
        .flat_map(|topic| topic.partitions.iter().map(|p| ((topic.name.as_str(), p.index), p)))
        .collect();
    let mut partitions = Vec::new();
    for topic in topics.iter().filter(|t| t.error_code != ErrorCode::UNKNOWN_TOPIC_OR_PARTITION) {
        let name = topic.name.as_deref().unwrap_or_default();
        client::check(topic.error_code, &None)
            .with_context(|| format!("cannot describe {name}"))?;
        for known in &topic.partitions {
            let moving = moving.get(&(name, known.index)).copied();
            let name = PartitionName { topic: name.into(), index: known.index };
            let partition = Partition::new(name, known, moving);
            let is_placed = !partition.target.is_empty() && !partition.settled().is_empty();
            ensure!(is_placed, "{} has no replicas", partition.name);
            partitions.push(partition);
        }
    }
    partitions.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(partitions)
}

/// The bytes that `broker` has of `partitions`, or of all.
pub fn replica_sizes(
    admin: &mut Admin,
    broker: BrokerId,
    partitions: Option<Vec<&PartitionName>>,
) -> anyhow::Result<HashMap<PartitionName, u64>> {
    let topics = partitions.map(|partitions| {
        let indexes = partitions.into_iter().map(|name| (name, name.index));
        by_topic(indexes, |topic, partitions| DescribableLogDirTopic { topic, partitions })
    });
    let response = admin.call_broker(broker, &DescribeLogDirsRequest { topics })?;
    client::check(response.error_code, &None)?;
    let mut sizes = HashMap::new();
    for topic in response.results.into_iter().flat_map(|dir| dir.topics) {
        for LogDirPartition { index, size, .. } in topic.partitions {
            sizes.insert(PartitionName { topic: topic.name.clone(), index }, size.max(0) as u64);
        }
    }
    Ok(sizes)
}

/// Groups the entries of a request, as the protocol wants them.
pub fn by_topic<'a, E, T>(
    entries: impl IntoIterator<Item = (&'a PartitionName, E)>,
    topic: impl Fn(String, Vec<E>) -> T,
) -> Vec<T> {
    let mut topics = BTreeMap::<_, Vec<_>>::new();
    for (name, entry) in entries {
        topics.entry(&name.topic).or_default().push(entry);
    }
    topics.into_iter().map(|(name, entries)| topic(name.clone(), entries)).collect()
}
