//! A consumer group as administrators see it.

use std::collections::BTreeSet;

use spliceway_protocol::messages::{
    AssignedTopic, DescribedAssignment, DescribedConsumer, DescribedConsumerGroup,
};
use spliceway_replication::PartitionId;

use super::ConsumerGroup;
use super::member::{Member, by_topic};
use crate::group::Config;
use crate::group::topics::Topics;

impl ConsumerGroup {
    pub fn state(&self) -> &'static str {
        if !self.has_members() {
            "Empty"
        } else if self.epoch > self.target_epoch {
            "Assigning"
        } else if self.is_stable() {
            "Stable"
        } else {
            "Reconciling"
        }
    }

    pub fn describe(&self, config: &Config, topics: &dyn Topics) -> DescribedConsumerGroup {
        let describe = |(id, member): (&String, &Member)| {
            let about = &member.about;
            DescribedConsumer {
                member_id: id.clone(),
                instance_id: about.instance_id.clone(),
                rack_id: about.rack_id.clone(),
                member_epoch: member.progress.epoch,
                client_id: about.client_id.clone(),
                client_host: about.client_host.clone(),
                subscribed_topic_names: about.subscribed_topic_names.clone(),
                subscribed_topic_regex: about.subscribed_topic_regex.clone(),
                assignment: named(&BTreeSet::from_iter(member.progress.held()), topics),
                target_assignment: named(&member.target, topics),
                member_type: (!member.is_classic()).into(),
            }
        };
        DescribedConsumerGroup {
            group_state: self.state().into(),
            group_epoch: self.epoch,
            assignment_epoch: self.target_epoch,
            assignor_name: self.assignor(config).name().into(),
            members: self.members.iter().map(describe).collect(),
            ..<_>::default()
        }
    }
}

/// Leaves out topics that no longer exist.
pub(super) fn named<'a>(
    partitions: impl IntoIterator<Item = &'a PartitionId>,
    topics: &dyn Topics,
) -> DescribedAssignment {
    let named = by_topic(partitions).into_iter().filter_map(|(topic_id, partitions)| {
        Some(AssignedTopic { topic_id, topic_name: topics.name(topic_id)?.into(), partitions })
    });
    DescribedAssignment { topic_partitions: named.collect() }
}
