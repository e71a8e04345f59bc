//! The coordinators' topics: created on first use, with as many replicas as can be had.

use spliceway_protocol::group::OFFSETS_TOPIC;
use spliceway_protocol::messages::{CreatableConfig, CreatableTopic};
use spliceway_protocol::transaction::TRANSACTIONS_TOPIC;
use spliceway_replication::{Image, PartitionId, Record};

use super::placement;
use crate::settings::Settings;

pub struct InternalTopic {
    pub name: &'static str,
    partitions: i32,
    replicas: usize,
    segment_bytes: usize,
    min_isr: Option<usize>,
}

impl InternalTopic {
    pub fn offsets(settings: &Settings) -> Self {
        Self {
            name: OFFSETS_TOPIC,
            partitions: settings.offsets_topic_num_partitions,
            replicas: settings.offsets_topic_replication_factor,
            segment_bytes: settings.offsets_topic_segment_bytes,
            min_isr: None,
        }
    }

    pub fn transactions(settings: &Settings) -> Self {
        Self {
            name: TRANSACTIONS_TOPIC,
            partitions: settings.transaction_state_log_num_partitions,
            replicas: settings.transaction_state_log_replication_factor,
            segment_bytes: settings.transaction_state_log_segment_bytes,
            min_isr: settings.transaction_state_log_min_isr,
        }
    }

    pub fn creatable(&self, image: &Image) -> CreatableTopic {
        let live_brokers = image.brokers().filter(|broker| broker.is_active()).count();
        let configs = [
            ("cleanup.policy", "compact".into()),
            ("compression.type", "producer".into()),
            ("segment.bytes", self.segment_bytes.to_string()),
        ];
        let min_isr = self.min_isr.map(|count| ("min.insync.replicas", count.to_string()));
        // A lost decision would leave a transaction committed only in part.
        let clean = (self.name == TRANSACTIONS_TOPIC)
            .then(|| ("unclean.leader.election.enable", "false".into()));
        let config = |(name, value): (&str, String)| CreatableConfig {
            name: name.into(),
            value: Some(value),
        };
        CreatableTopic {
            name: self.name.into(),
            num_partitions: self.partitions,
            replication_factor: self.replicas.min(live_brokers).max(1) as i16,
            configs: configs.into_iter().chain(min_isr).chain(clean).map(config).collect(),
            ..Default::default()
        }
    }

    fn more_replicas(&self, image: &Image) -> Vec<Record> {
        let Some(topic) = image.topic(self.name) else { return Vec::new() };
        let moves = topic.partitions.iter().enumerate().filter_map(|(index, state)| {
            if state.replicas.len() >= self.replicas
                || state.leader.is_none()
                || state.reassignment.is_some()
            {
                return None;
            }
            let target = Some(placement::widen(image, &state.replicas, self.replicas, index)?);
            Some(Record::Reassign {
                partition: PartitionId { topic: topic.id, index: index as i32 },
                target,
            })
        });
        moves.collect()
    }
}

/// The moves that give them the replicas which they lack, as far as brokers are there to take them.
pub fn more_replicas(settings: &Settings, image: &Image) -> Vec<Record> {
    let topics = [InternalTopic::offsets(settings), InternalTopic::transactions(settings)];
    topics.iter().flat_map(|topic| topic.more_replicas(image)).collect()
}
