//! The rules by which a record changes an image.
//!
//! Every node replays the same records and must reach the same image, so these rules and their
//! limits are part of the stored format: changing one takes a new kind of record.

use std::sync::Arc;

use spliceway_protocol::{BrokerId, ProducerId, Uuid};

use super::change::Change;
use super::{
    ConfigTarget, Configs, Image, Outcome, PartitionId, PartitionState, Record, Rejection, Topic,
};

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
            Record::SetPolicy { policy } => {
                self.policy = *policy;
                self.change_partitions(|_, _| true, |_| {});
            }
            Record::RegisterBroker { registration, replaces, stopped_cleanly } => {
                self.register(registration, *replaces, *stopped_cleanly)?;
            }
            Record::SetBrokerState { broker, state } => self.set_broker_state(*broker, *state)?,
            Record::UnregisterBroker { id } => self.unregister(*id)?,
            Record::AlterIsr { partition, partition_epoch, joining, leaving, synced } => {
                self.change(*partition, |it| {
                    it.alter_isr(*partition_epoch, joining, leaving, *synced)
                })?;
            }
            Record::Resign { partition, leader_epoch, successor } => {
                self.change(*partition, |it| it.resign(*leader_epoch, *successor))?;
            }
            Record::ReportLog { partition, leader_epoch, broker, log } => {
                self.change(*partition, |it| it.report(*leader_epoch, *broker, log))?;
            }
            Record::ReplicaOffline { partition, broker } => {
                self.change(*partition, |it| it.take_offline(*broker))?;
            }
            Record::LogMissing { partition, broker } => {
                self.change(*partition, |it| it.lose_log(*broker))?;
            }
            Record::RaiseEpoch { partition, above } => {
                self.change(*partition, |it| it.raise_epoch(*above))?;
            }
            Record::ElectLeader { partition, election } => {
                self.change(*partition, |it| it.elect(*election))?;
            }
            Record::Reassign { partition, target } => {
                self.change(*partition, |it| it.reassign(target.as_deref()))?;
            }
            Record::CreateAcl { acl } => Arc::make_mut(&mut self.acls).insert(acl.clone()),
            Record::DeleteAcls { acls } => {
                acls.iter().for_each(|acl| Arc::make_mut(&mut self.acls).remove(acl));
            }
            Record::SetCredential { user, mechanism, credential } => {
                self.users.set(user, *mechanism, credential.as_ref());
            }
            Record::IntroduceUser { user, credentials } => {
                self.users.introduce(user, credentials)?
            }
            Record::SetQuotas { entity, rates } => {
                Arc::make_mut(&mut self.quotas).set(entity, rates)
            }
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
        let partitions = self.new_partitions(assignments, configs)?;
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
        topic.partitions.extend(self.new_partitions(assignments, &topic.configs)?);
        self.put_topic(topic);
        Ok(())
    }

    fn new_partitions(
        &self,
        assignments: &[Vec<BrokerId>],
        configs: &Configs,
    ) -> Result<Vec<PartitionState>, Rejection> {
        if assignments.is_empty() {
            return Err(Rejection::InvalidAssignment);
        }
        if self.partition_count() + assignments.len() > MAX_PARTITIONS {
            return Err(Rejection::TooManyPartitions);
        }
        let blank = || Change::new(PartitionState::default(), &self.brokers, self.policy(configs));
        assignments.iter().map(|replicas| blank().create(replicas)).collect()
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
            ConfigTarget::Topic(id) => {
                self.put_topic(Topic { configs, ..self.copy_of_topic(id)? });
                let partitions = (0..).zip(&self.topic_by_id(id).expect("it was put").partitions);
                let ids = partitions.map(|(index, _)| PartitionId { topic: id, index }).collect();
                self.change_each(ids, |_| {});
            }
        }
        Ok(())
    }

    fn allocate_producer_ids(&mut self, count: u32) -> Outcome {
        let first = self.next_producer_id;
        self.next_producer_id = ProducerId(first.0.saturating_add(count.into()));
        Outcome::ProducerIds(first..self.next_producer_id)
    }

    fn change(
        &mut self,
        id: PartitionId,
        edit: impl FnOnce(&mut Change<'_>) -> Result<(), Rejection>,
    ) -> Result<(), Rejection> {
        let topic = self.topic_by_id(id.topic).ok_or(Rejection::UnknownTopic)?;
        let old = self.partition(id).ok_or(Rejection::UnknownPartition)?;
        let mut change = Change::new(old.clone(), &self.brokers, self.policy(&topic.configs));
        edit(&mut change)?;
        if let Some(state) = change.finish(old) {
            self.put_partition(id, state);
        }
        Ok(())
    }

    fn change_partitions(
        &mut self,
        is_affected: impl Fn(PartitionId, &PartitionState) -> bool,
        edit: impl Fn(&mut Change<'_>),
    ) {
        let affected = self.partitions().filter(|(id, state)| is_affected(*id, state));
        self.change_each(affected.map(|(id, _)| id).collect(), edit);
    }

    fn change_each(&mut self, ids: Vec<PartitionId>, edit: impl Fn(&mut Change<'_>)) {
        for id in ids {
            let changed = self.change(id, |change| {
                edit(change);
                Ok(())
            });
            changed.expect("the partition exists");
        }
    }

    pub(super) fn change_partitions_of(&mut self, id: BrokerId, edit: impl Fn(&mut Change<'_>)) {
        self.change_partitions(|_, state| state.replicas.contains(&id), edit);
    }

    fn copy_of_topic(&self, id: Uuid) -> Result<Topic, Rejection> {
        self.topic_by_id(id).map(|topic| Topic::clone(topic)).ok_or(Rejection::UnknownTopic)
    }
}
