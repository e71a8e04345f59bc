//! The stored form of each [`Item`], in the terms of the [codec](super::codec).
//!
//! openraft's types are spelt out field by field, so that upgrading it cannot change our files.
//! Tags are never reused, and a new tag or field needs a new format version.

use std::collections::BTreeMap;

use openraft::{BasicNode, LeaderId};
use spliceway_protocol::messages::{AclOperation, AclPermission, AclResourceType, PatternType};
use spliceway_protocol::{BrokerId, LeaderEpoch, Offset, ProducerId, Uuid};

use super::codec::{Malformed, Stored, put_all, put_count, stored_enum, stored_struct};
use super::types::{
    Entry, Item, LogId, MemberId, Membership, Payload, Snapshot, StoredMembership, Vote,
};
use crate::{
    Acl, AclPattern, AclRule, Acls, Broker, BrokerEpoch, BrokerState, ConfigTarget, Election, Flow,
    Image, Incarnation, LogReport, PartitionId, PartitionState, Policy, QuotaEntity, QuotaName,
    Quotas, Reassignment, Record, Registration, ScramCredential, ScramMechanism, Topic, Users,
};

stored_enum!(Item {
    1 => Vote(vote),
    2 => Entry(entry),
    3 => Truncate(index),
    5 => Snapshot(snapshot),
} formerly {
    4 => take_version_1_snapshot,
});

stored_enum!(Payload {
    1 => Blank,
    2 => Normal(records),
    3 => Membership(membership),
});

stored_enum!(Record {
    1 => FoundCluster { id },
    2 => CreateTopic { id, name, assignments, configs },
    3 => RemoveTopic { id },
    4 => AddPartitions { id, assumed_count, assignments },
    5 => SetConfigs { target, assumed, configs },
    6 => AllocateProducerIds { count },
    7 => SetPolicy { policy },
    8 => RegisterBroker { registration, replaces, stopped_cleanly },
    9 => SetBrokerState { broker, state },
    10 => UnregisterBroker { id },
    11 => AlterIsr { partition, partition_epoch, joining, leaving, synced },
    12 => Resign { partition, leader_epoch, successor },
    13 => ReportLog { partition, leader_epoch, broker, log },
    14 => ReplicaOffline { partition, broker },
    15 => RaiseEpoch { partition, above },
    16 => ElectLeader { partition, election },
    17 => Reassign { partition, target },
    18 => LogMissing { partition, broker },
    19 => CreateAcl { acl },
    20 => DeleteAcls { acls },
    21 => SetCredential { user, mechanism, credential },
    22 => IntroduceUser { user, credentials },
    23 => SetQuotas { entity, rates },
});

stored_enum!(ScramMechanism {
    1 => Sha256,
    2 => Sha512,
});

stored_enum!(QuotaName {
    1 => Default,
    2 => Named(name),
});

stored_enum!(Flow {
    1 => Produce,
    2 => Consume,
});

stored_enum!(BrokerState {
    1 => Active,
    2 => Fenced,
    3 => Stopped,
});

stored_enum!(Election {
    1 => Preferred,
    2 => Unclean,
});

stored_enum!(ConfigTarget {
    1 => Cluster,
    2 => Broker(id),
    3 => Topic(id),
});

stored_struct!(Vote { leader_id, committed });
stored_struct!(Entry { log_id, payload });
stored_struct!(Snapshot { last_applied, membership, image });
stored_struct!(LogId { leader_id, index });
stored_struct!(LeaderId<MemberId> { term, node_id });
stored_struct!(MemberId { node, directory });
stored_struct!(BasicNode { addr });
stored_struct!(Topic { id, name, partitions, configs });
stored_struct!(PartitionState {
    leader,
    leader_epoch,
    partition_epoch,
    replicas,
    isr,
    min_isr,
    eligible,
    departed,
    awaited,
    offline,
    reports,
    reassignment
});
stored_struct!(PartitionId { topic, index });
stored_struct!(Reassignment { original, target });
stored_struct!(LogReport { start, end, epochs });
stored_struct!(Policy { min_isr, unclean_elections });
stored_struct!(Broker { registration, epoch, state });
stored_struct!(Incarnation { id, epoch });
stored_struct!(Acl { pattern, rule });
stored_struct!(AclPattern { resource_type, pattern_type, name });
stored_struct!(AclRule { principal, host, operation, permission });
stored_struct!(ScramCredential { salt, stored_key, server_key, iterations });
stored_struct!(QuotaEntity { user, client_id });
stored_struct!(AclResourceType { 0 });
stored_struct!(PatternType { 0 });
stored_struct!(AclOperation { 0 });
stored_struct!(AclPermission { 0 });
stored_struct!(BrokerEpoch { 0 });
stored_struct!(Offset { 0 });
stored_struct!(Uuid { 0 });
stored_struct!(BrokerId { 0 });
stored_struct!(LeaderEpoch { 0 });
stored_struct!(ProducerId { 0 });

/// The sets of voters (two during a change of membership), then the address of each member.
impl Stored for Membership {
    fn put(&self, out: &mut Vec<u8>) {
        self.get_joint_config().put(out);
        BTreeMap::from_iter(self.nodes().map(|(id, node)| (*id, node.clone()))).put(out);
    }

    fn take(input: &mut &[u8]) -> Result<Self, Malformed> {
        Ok(Self::new(Stored::take(input)?, BTreeMap::<MemberId, BasicNode>::take(input)?))
    }
}

impl Stored for StoredMembership {
    fn put(&self, out: &mut Vec<u8>) {
        self.log_id().put(out);
        self.membership().put(out);
    }

    fn take(input: &mut &[u8]) -> Result<Self, Malformed> {
        Ok(Self::new(Stored::take(input)?, Stored::take(input)?))
    }
}

/// The listener of a broker that has no `listeners`.
const SOLE_LISTENER: &str = "PLAINTEXT";

/// A sole `PLAINTEXT` endpoint is its host and port, as in version 1. An empty host, which that
/// version never had, is followed by a map of endpoints instead.
impl Stored for Registration {
    fn put(&self, out: &mut Vec<u8>) {
        (self.id, self.process).put(out);
        self.directory.put(out);
        self.rack.put(out);
        match self.endpoints.get(SOLE_LISTENER) {
            Some(sole) if self.endpoints.len() == 1 && !sole.0.is_empty() => sole.put(out),
            _ => (String::new(), self.endpoints.clone()).put(out),
        }
        self.cluster_address.put(out);
    }

    fn take(input: &mut &[u8]) -> Result<Self, Malformed> {
        let ((id, process), (directory, rack)) = Stored::take(input)?;
        let endpoints = match String::take(input)? {
            host if host.is_empty() => Stored::take(input)?,
            host => [(SOLE_LISTENER.into(), (host, Stored::take(input)?))].into(),
        };
        Ok(Self { id, process, directory, rack, endpoints, cluster_address: Stored::take(input)? })
    }
}

/// Each pattern, with its rules.
impl Stored for Acls {
    fn put(&self, out: &mut Vec<u8>) {
        put_count(self.patterns().count(), out);
        for (resource_type, pattern_type, name, rules) in self.patterns() {
            AclPattern { resource_type, pattern_type, name: name.into() }.put(out);
            put_all(rules.iter(), out);
        }
    }

    fn take(input: &mut &[u8]) -> Result<Self, Malformed> {
        let mut acls = Self::default();
        for (pattern, rules) in Vec::<(AclPattern, Vec<AclRule>)>::take(input)? {
            rules.into_iter().for_each(|rule| acls.insert(Acl { pattern: pattern.clone(), rule }));
        }
        Ok(acls)
    }
}

impl Stored for Users {
    fn put(&self, out: &mut Vec<u8>) {
        self.by_name.put(out);
        self.introduced.put(out);
    }

    fn take(input: &mut &[u8]) -> Result<Self, Malformed> {
        Ok(Self::new(Stored::take(input)?, Stored::take(input)?))
    }
}

impl Stored for Quotas {
    fn put(&self, out: &mut Vec<u8>) {
        self.rates.put(out);
    }

    fn take(input: &mut &[u8]) -> Result<Self, Malformed> {
        Stored::take(input).map(Self::new)
    }
}

impl Stored for Image {
    fn put(&self, out: &mut Vec<u8>) {
        self.version.put(out);
        self.cluster_id.put(out);
        self.next_producer_id.put(out);
        self.cluster_configs.put(out);
        self.broker_configs.put(out);
        self.policy.put(out);
        self.brokers.put(out);
        self.last_broker_epoch.put(out);
        put_all(self.topics(), out);
        put_all(self.removals(), out);
        self.acls.put(out);
        self.users.put(out);
        self.quotas.put(out);
    }

    fn take(input: &mut &[u8]) -> Result<Self, Malformed> {
        let mut image = take_version_1_image(input)?;
        image.acls = Stored::take(input)?;
        image.users = Stored::take(input)?;
        image.quotas = Stored::take(input)?;
        Ok(image)
    }
}

fn take_version_1_snapshot(input: &mut &[u8]) -> Result<Item, Malformed> {
    let (last_applied, membership) = Stored::take(input)?;
    let image = take_version_1_image(input)?;
    Ok(Item::Snapshot(Box::new(Snapshot { last_applied, membership, image })))
}

/// Version 2 begins with the same fields.
fn take_version_1_image(input: &mut &[u8]) -> Result<Image, Malformed> {
    let mut image = Image::default();
    image.version = Stored::take(input)?;
    image.cluster_id = Stored::take(input)?;
    image.next_producer_id = Stored::take(input)?;
    image.cluster_configs = Stored::take(input)?;
    image.broker_configs = Stored::take(input)?;
    image.policy = Stored::take(input)?;
    image.brokers = Stored::take(input)?;
    image.last_broker_epoch = Stored::take(input)?;
    for topic in Vec::take(input)? {
        check_topic(&image, &topic)?;
        image.put_topic(topic);
    }
    Vec::take(input)?.into_iter().for_each(|id| image.remember_removal(id));
    Ok(image)
}

/// What applying records keeps true, and the rules rely on.
fn check_topic(image: &Image, topic: &Topic) -> Result<(), Malformed> {
    if image.topic_by_id(topic.id).or(image.colliding_topic(&topic.name)).is_some() {
        return Err("two topics have the same id or name");
    }
    let lacks_replicas = |it: &PartitionState| {
        [&it.replicas, it.original(), it.target()].iter().any(|ids| ids.is_empty())
    };
    if topic.partitions.is_empty() || topic.partitions.iter().any(lacks_replicas) {
        return Err("a topic has no partitions, or a partition no replicas");
    }
    Ok(())
}
