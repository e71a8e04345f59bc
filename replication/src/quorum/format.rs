//! The stored form of each [`Item`], in the terms of the [codec](super::codec).
//!
//! openraft's types are spelt out field by field, so that upgrading it cannot change our files.
//! Tags are never reused, and a new tag or field needs a new format version.

use std::collections::BTreeMap;

use openraft::{BasicNode, LeaderId};
use spliceway_protocol::{BrokerId, LeaderEpoch, ProducerId, Uuid};

use super::codec::{Malformed, Stored, put_all, stored_enum, stored_struct};
use super::types::{
    Entry, Item, LogId, MemberId, Membership, Payload, Snapshot, StoredMembership, Vote,
};
use crate::{ConfigTarget, Image, PartitionState, Record, Topic};

stored_enum!(Item {
    1 => Vote(vote),
    2 => Entry(entry),
    3 => Truncate(index),
    4 => Snapshot(snapshot),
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
    7 => BrokerStarted { id },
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
stored_struct!(PartitionState { leader, leader_epoch, partition_epoch, replicas, isr });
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

impl Stored for Image {
    fn put(&self, out: &mut Vec<u8>) {
        self.version.put(out);
        self.cluster_id.put(out);
        self.next_producer_id.put(out);
        self.cluster_configs.put(out);
        self.broker_configs.put(out);
        put_all(self.topics(), out);
        put_all(self.removals(), out);
    }

    fn take(input: &mut &[u8]) -> Result<Self, Malformed> {
        let mut image = Self::default();
        image.version = Stored::take(input)?;
        image.cluster_id = Stored::take(input)?;
        image.next_producer_id = Stored::take(input)?;
        image.cluster_configs = Stored::take(input)?;
        image.broker_configs = Stored::take(input)?;
        Vec::take(input)?.into_iter().for_each(|topic| image.put_topic(topic));
        Vec::take(input)?.into_iter().for_each(|id| image.remember_removal(id));
        Ok(image)
    }
}
