//! `__consumer_offsets` as a topic: created on first use, with as many replicas as can be had.

use spliceway_protocol::group::OFFSETS_TOPIC;
use spliceway_protocol::messages::{CreatableConfig, CreatableTopic};
use spliceway_replication::{Image, PartitionId, Record};

use super::placement;
use crate::settings::Settings;

pub fn new(settings: &Settings, image: &Image) -> CreatableTopic {
    let live_brokers = image.brokers().filter(|broker| broker.is_active()).count();
    let configs = [
        ("cleanup.policy", "compact".into()),
        ("compression.type", "producer".into()),
        ("segment.bytes", settings.offsets_topic_segment_bytes.to_string()),
    ];
    let config =
        |(name, value): (&str, String)| CreatableConfig { name: name.into(), value: Some(value) };
    CreatableTopic {
        name: OFFSETS_TOPIC.into(),
        num_partitions: settings.offsets_topic_num_partitions,
        replication_factor: settings.offsets_topic_replication_factor.min(live_brokers).max(1)
            as i16,
        configs: configs.map(config).into(),
        ..Default::default()
    }
}

/// The moves that give it the replicas which it lacks, as far as brokers are there to take them.
pub fn more_replicas(settings: &Settings, image: &Image) -> Vec<Record> {
    let Some(topic) = image.topic(OFFSETS_TOPIC) else { return Vec::new() };
    let wanted = settings.offsets_topic_replication_factor;
    let moves = topic.partitions.iter().enumerate().filter_map(|(index, state)| {
        if state.replicas.len() >= wanted || state.leader.is_none() || state.reassignment.is_some()
        {
            return None;
        }
        let target = Some(placement::widen(image, &state.replicas, wanted, index)?);
        Some(Record::Reassign {
            partition: PartitionId { topic: topic.id, index: index as i32 },
            target,
        })
    });
    moves.collect()
}
