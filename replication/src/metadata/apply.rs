//! The rules by which a record changes an image.
//!
//! Every node replays the same records and must reach the same image, so these rules and their
//! limits are part of the stored format: changing one takes a new kind of record.

use std::collections::BTreeSet;
use std::sync::Arc;

use spliceway_protocol::{BrokerId, LeaderEpoch, ProducerId, Uuid};

use super::{ConfigTarget, Configs, Image, Outcome, PartitionState, Record, Rejection, Topic};

/// The most partitions in a cluster. Records that would exceed it are rejected.
pub const MAX_PARTITIONS: usize = 200_000;

impl Image {
    /// Applies one record, wholly or not at all. Applying to a clone tries a record out.
    pub fn apply(&mut self, record: &Record) -> Result<Outcome, Rejection> {
        match record {
            Record::FoundCluster { id } => self.found_cluster(*id)?,
            Record::CreateTopic { id, name, assignments, configs } => {
                self.create_topic(*id, name, assignments, configs)?;
            }
            Record::RemoveTopic { id } => {
                self.take_topic(*id).ok_or(Rejection::UnknownTopic)?;
                self.remember_removal(*id);
            }
            Record::AddPartitions { id, assumed_count, assignments } => {
                self.add_partitions(*id, *assumed_count, assignments)?;
            }
            Record::SetConfigs { target, assumed, configs } => {
                self.set_configs(*target, assumed, configs.clone())?;
            }
            Record::AllocateProducerIds { count } => return Ok(self.allocate_producer_ids(*count)),
            Record::BrokerStarted { id } => self.renew_leaderships(*id),
        }
        Ok(Outcome::Applied)
    }

    fn found_cluster(&mut self, id: Uuid) -> Result<(), Rejection> {
        if self.cluster_id != Uuid::ZERO {
            return Err(Rejection::Stale);
        }
        self.cluster_id = id;
        Ok(())
    }

    fn create_topic(
        &mut self,
        id: Uuid,
        name: &str,
        assignments: &[Vec<BrokerId>],
        configs: &Configs,
    ) -> Result<(), Rejection> {
        match self.colliding_topic(name) {
            Some(other) if other.name == name => return Err(Rejection::TopicExists),
            Some(other) => return Err(Rejection::NameCollision { existing: other.name.clone() }),
            None => {}
        }
        if self.topic_by_id(id).is_some() || self.was_removed(id) {
            return Err(Rejection::Stale);
        }
        let partitions = self.new_partitions(assignments)?;
        self.put_topic(Topic { id, name: name.to_owned(), partitions, configs: configs.clone() });
        Ok(())
    }

    fn add_partitions(
        &mut self,
        id: Uuid,
        assumed_count: u32,
        assignments: &[Vec<BrokerId>],
    ) -> Result<(), Rejection> {
        let mut topic = self.copy_of_topic(id)?;
        if topic.partitions.len() != assumed_count as usize {
            return Err(Rejection::Stale);
        }
        topic.partitions.extend(self.new_partitions(assignments)?);
        self.put_topic(topic);
        Ok(())
    }

    fn new_partitions(
        &self,
        assignments: &[Vec<BrokerId>],
    ) -> Result<Vec<PartitionState>, Rejection> {
        if assignments.is_empty() {
            return Err(Rejection::InvalidAssignment);
        }
        if self.partition_count() + assignments.len() > MAX_PARTITIONS {
            return Err(Rejection::TooManyPartitions);
        }
        assignments.iter().map(|replicas| new_partition(replicas)).collect()
    }

    fn set_configs(
        &mut self,
        target: ConfigTarget,
        assumed: &Configs,
        configs: Configs,
    ) -> Result<(), Rejection> {
        if self.configs(target).ok_or(Rejection::UnknownTopic)? != assumed {
            return Err(Rejection::Stale);
        }
        match target {
            ConfigTarget::Cluster => self.cluster_configs = Arc::new(configs),
            ConfigTarget::Broker(id) if configs.is_empty() => _ = self.broker_configs.remove(&id),
            ConfigTarget::Broker(id) => _ = self.broker_configs.insert(id, Arc::new(configs)),
            ConfigTarget::Topic(id) => self.put_topic(Topic { configs, ..self.copy_of_topic(id)? }),
        }
        Ok(())
    }

    fn allocate_producer_ids(&mut self, count: u32) -> Outcome {
        let first = self.next_producer_id;
        self.next_producer_id = ProducerId(first.0.saturating_add(count.into()));
        Outcome::ProducerIds(first..self.next_producer_id)
    }

    fn renew_leaderships(&mut self, broker: BrokerId) {
        let leads = |partition: &PartitionState| partition.leader == Some(broker);
        let before = self.clone();
        for topic in before.topics().filter(|topic| topic.partitions.iter().any(leads)) {
            let mut topic = Topic::clone(topic);
            for partition in topic.partitions.iter_mut().filter(|partition| leads(partition)) {
                partition.leader_epoch = LeaderEpoch(partition.leader_epoch.0.saturating_add(1));
                partition.partition_epoch = partition.partition_epoch.saturating_add(1);
            }
            self.put_topic(topic);
        }
    }

    fn copy_of_topic(&self, id: Uuid) -> Result<Topic, Rejection> {
        self.topic_by_id(id).map(|topic| Topic::clone(topic)).ok_or(Rejection::UnknownTopic)
    }
}

fn new_partition(replicas: &[BrokerId]) -> Result<PartitionState, Rejection> {
    if replicas.is_empty() || BTreeSet::from_iter(replicas).len() < replicas.len() {
        return Err(Rejection::InvalidAssignment);
    }
    Ok(PartitionState {
        leader: replicas.first().copied(),
        leader_epoch: LeaderEpoch(0),
        partition_epoch: 0,
        replicas: replicas.to_vec(),
        isr: replicas.to_vec(),
    })
}
