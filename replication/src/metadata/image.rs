//! The metadata at one version.

use std::collections::BTreeMap;
use std::ops::Bound::{Included, Unbounded};
use std::sync::Arc;

use imbl::ordmap::DiffItem;
use imbl::{OrdMap, OrdSet, Vector};
use spliceway_protocol::{BrokerId, ProducerId, Uuid};

use super::{
    Acls, Broker, BrokerEpoch, ConfigTarget, Incarnation, PartitionId, PartitionState, Policy,
    Quotas, Users,
};

/// How many removals an image remembers. It forgets the oldest first.
pub(super) const MAX_REMOVED_TOPICS: usize = 100_000;

/// What a partition takes in a snapshot, with a few replicas and a move under way.
const PARTITION_BYTES: usize = 128;

/// Dynamic settings by name.
pub type Configs = BTreeMap<String, String>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Topic {
    pub id: Uuid,
    pub name: String,
    pub partitions: Vec<PartitionState>,
    pub configs: Configs,
}

impl Topic {
    fn bytes(&self) -> usize {
        let configs = self.configs.iter().map(|(key, value)| entry_bytes([key, value]));
        entry_bytes([&self.name]) + configs.sum::<usize>() + self.partitions.len() * PARTITION_BYTES
    }
}

/// What an entry with these strings takes in a snapshot, at most.
pub(super) fn entry_bytes(strings: impl IntoIterator<Item: AsRef<str>>) -> usize {
    32 + strings.into_iter().map(|it| it.as_ref().len()).sum::<usize>()
}

/// How one topic differs between two images.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TopicChange<'a> {
    Created(&'a Arc<Topic>),
    Updated { old: &'a Arc<Topic>, new: &'a Arc<Topic> },
    Removed(&'a Arc<Topic>),
}

/// All metadata at one version. Images share whatever they have in common, down to the `Arc` of
/// each unchanged topic, so deriving one costs about the same however many topics there are.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Image {
    pub(crate) version: u64,
    pub(crate) cluster_id: Uuid,
    pub(crate) next_producer_id: ProducerId,
    pub(crate) cluster_configs: Arc<Configs>,
    pub(crate) broker_configs: BTreeMap<BrokerId, Arc<Configs>>,
    pub(crate) policy: Policy,
    pub(crate) brokers: BTreeMap<BrokerId, Broker>,
    pub(crate) last_broker_epoch: BrokerEpoch,
    pub(crate) acls: Arc<Acls>,
    pub(crate) users: Users,
    pub(crate) quotas: Arc<Quotas>,
    by_id: OrdMap<Uuid, Arc<Topic>>,
    by_name: OrdMap<Arc<str>, Uuid>,
    by_collision_key: OrdMap<Arc<str>, Uuid>,
    partition_count: usize,
    topic_bytes: usize,
    removed: OrdSet<Uuid>,
    removal_order: Vector<Uuid>,
}

impl Image {
    /// The index of the last entry applied, which grows with each one.
    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn cluster_id(&self) -> Uuid {
        self.cluster_id
    }

    /// All topics, in the order of their names.
    pub fn topics(&self) -> impl ExactSizeIterator<Item = &Arc<Topic>> {
        self.by_name.values().map(|id| &self.by_id[id])
    }

    /// The same from `first` on.
    pub fn topics_from(&self, first: &str) -> impl Iterator<Item = &Arc<Topic>> {
        self.by_name.range::<_, str>((Included(first), Unbounded)).map(|(_, id)| &self.by_id[id])
    }

    pub fn topic(&self, name: &str) -> Option<&Arc<Topic>> {
        self.topic_by_id(*self.by_name.get(name)?)
    }

    pub fn topic_by_id(&self, id: Uuid) -> Option<&Arc<Topic>> {
        self.by_id.get(&id)
    }

    pub fn partition(&self, id: PartitionId) -> Option<&PartitionState> {
        self.topic_by_id(id.topic)?.partitions.get(usize::try_from(id.index).ok()?)
    }

    pub fn partitions(&self) -> impl Iterator<Item = (PartitionId, &PartitionState)> {
        self.by_id.values().flat_map(|topic| {
            (0..).map(|index| PartitionId { topic: topic.id, index }).zip(&topic.partitions)
        })
    }

    /// The registered brokers, running or not, in the order of their ids.
    pub fn brokers(&self) -> impl Iterator<Item = &Broker> {
        self.brokers.values()
    }

    pub fn broker(&self, id: BrokerId) -> Option<&Broker> {
        self.brokers.get(&id)
    }

    /// The broker, unless it has started again since.
    pub fn incarnation(&self, broker: Incarnation) -> Option<&Broker> {
        self.broker(broker.id).filter(|known| known.epoch == broker.epoch)
    }

    pub fn is_active(&self, id: BrokerId) -> bool {
        self.broker(id).is_some_and(Broker::is_active)
    }

    /// What holds for a topic with these settings.
    pub fn policy(&self, topic: &Configs) -> Policy {
        self.policy.overridden_by(topic)
    }

    /// The topic whose name equals `name` when '.' and '_' count as the same, as they do in the
    /// names of Kafka's metrics.
    pub fn colliding_topic(&self, name: &str) -> Option<&Arc<Topic>> {
        self.topic_by_id(*self.by_collision_key.get(&collision_key(name))?)
    }

    /// Whether this topic is among the latest 100,000 whose removal was committed. Nothing else
    /// permits deleting its data.
    pub fn was_removed(&self, id: Uuid) -> bool {
        self.removed.contains(&id)
    }

    /// The partitions of all topics.
    pub fn partition_count(&self) -> usize {
        self.partition_count
    }

    /// About what its topics, ACLs, users and quotas take in a snapshot.
    pub fn bytes(&self) -> usize {
        self.topic_bytes + self.acls.bytes() + self.users.bytes() + self.quotas.bytes()
    }

    /// The lowest producer id that has not been handed out.
    pub fn next_producer_id(&self) -> ProducerId {
        self.next_producer_id
    }

    /// The dynamic default for all brokers.
    pub fn cluster_configs(&self) -> &Configs {
        &self.cluster_configs
    }

    /// The dynamic settings of this broker alone.
    pub fn broker_configs(&self, id: BrokerId) -> &Configs {
        static NONE: Configs = Configs::new();
        self.broker_configs.get(&id).map_or(&NONE, Arc::as_ref)
    }

    /// A target's own settings, or `None` for a topic that does not exist.
    pub fn configs(&self, target: ConfigTarget) -> Option<&Configs> {
        match target {
            ConfigTarget::Cluster => Some(self.cluster_configs()),
            ConfigTarget::Broker(id) => Some(self.broker_configs(id)),
            ConfigTarget::Topic(id) => self.topic_by_id(id).map(|topic| &topic.configs),
        }
    }

    /// Images share the `Arc` until an ACL changes, so it shows whether a decision still holds.
    #[inline]
    pub fn acls(&self) -> &Arc<Acls> {
        &self.acls
    }

    pub fn users(&self) -> &Users {
        &self.users
    }

    /// Images share the `Arc` until a quota changes.
    #[inline]
    pub fn quotas(&self) -> &Arc<Quotas> {
        &self.quotas
    }

    /// The topics that differ from `earlier`, in the order of their ids, found without visiting
    /// what the images share. A name that was removed and created again appears under both ids.
    pub fn changes_since<'a>(&'a self, earlier: &'a Self) -> impl Iterator<Item = TopicChange<'a>> {
        earlier.by_id.diff(&self.by_id).map(|item| match item {
            DiffItem::Add(_, topic) => TopicChange::Created(topic),
            DiffItem::Update { old: (_, old), new: (_, new) } => TopicChange::Updated { old, new },
            DiffItem::Remove(_, topic) => TopicChange::Removed(topic),
        })
    }

    /// The remembered removals, oldest first.
    pub(crate) fn removals(&self) -> impl ExactSizeIterator<Item = &Uuid> {
        self.removal_order.iter()
    }

    /// Adds a topic, or replaces the one with the same id and name.
    pub(crate) fn put_topic(&mut self, topic: Topic) {
        let topic = Arc::new(topic);
        self.partition_count += topic.partitions.len();
        self.topic_bytes += topic.bytes();
        if let Some(old) = self.by_id.insert(topic.id, topic.clone()) {
            self.partition_count -= old.partitions.len();
            self.topic_bytes -= old.bytes();
        } else {
            self.by_collision_key.insert(collision_key(&topic.name), topic.id);
            self.by_name.insert(topic.name.as_str().into(), topic.id);
        }
    }

    /// Copies the topic only if another image shares it, so once for all records of an entry.
    pub(super) fn put_partition(&mut self, id: PartitionId, state: PartitionState) {
        Arc::make_mut(&mut self.by_id[&id.topic]).partitions[id.index as usize] = state;
    }

    pub(super) fn take_topic(&mut self, id: Uuid) -> Option<Arc<Topic>> {
        let topic = self.by_id.remove(&id)?;
        self.by_name.remove(topic.name.as_str());
        self.by_collision_key.remove(&collision_key(&topic.name));
        self.partition_count -= topic.partitions.len();
        self.topic_bytes -= topic.bytes();
        Some(topic)
    }

    pub(crate) fn remember_removal(&mut self, id: Uuid) {
        self.removed.insert(id);
        self.removal_order.push_back(id);
        if self.removal_order.len() > MAX_REMOVED_TOPICS
            && let Some(oldest) = self.removal_order.pop_front()
        {
            self.removed.remove(&oldest);
        }
    }
}

fn collision_key(name: &str) -> Arc<str> {
    name.replace('.', "_").into()
}
