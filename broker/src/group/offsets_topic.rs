//! `__consumer_offsets` as a topic: created on first use, with as many replicas as can be had.

use spliceway_protocol::group::OFFSETS_TOPIC;
use spliceway_protocol::messages::{CreatableConfig, CreatableTopic};

use crate::settings::Settings;

pub fn offsets_topic(settings: &Settings, live_brokers: usize) -> CreatableTopic {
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
