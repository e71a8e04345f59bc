//! A topic's settings, in the forms that the log and the batch validator take.

use spliceway_protocol::BrokerId;
use spliceway_protocol::batch::{Codec, Compression, Rules, TimestampType};
use spliceway_replication::{Image, Topic};
use spliceway_storage::LogConfig;

use super::value::FromValue;
use super::{Layers, Settings};

#[derive(Debug, Clone, PartialEq)]
pub struct TopicConfig {
    pub log: LogConfig,
    pub rules: Rules,
}

impl TopicConfig {
    /// What holds for `topic` on `node`: its own settings, then those set at run time for the
    /// broker, then for the cluster, then those of the start, then the defaults.
    pub fn resolve(settings: &Settings, image: &Image, node: BrokerId, topic: &Topic) -> Self {
        let layers = Layers::new(settings, image, node).with_topic(&topic.configs);
        if layers.topic.is_empty() && layers.broker.is_empty() && layers.cluster.is_empty() {
            return settings.topic_defaults.clone();
        }
        Self::from_layers(layers)
    }

    pub(super) fn from_layers(layers: Layers<'_>) -> Self {
        let log = layers.log_config();
        let rules = Rules {
            max_batch_bytes: layers.get("max.message.bytes"),
            keys_required: log.compact,
            timestamp_type: match layers.get::<String>("message.timestamp.type").as_str() {
                "LogAppendTime" => TimestampType::LogAppendTime,
                _ => TimestampType::CreateTime,
            },
            timestamp_before_max_ms: layers.get("message.timestamp.before.max.ms"),
            timestamp_after_max_ms: layers.get("message.timestamp.after.max.ms"),
            compression: layers.compression(),
        };
        Self { log, rules }
    }

    pub(super) fn check(&self) -> Result<(), String> {
        let min = self.log.min_compaction_lag_ms;
        match self.log.max_compaction_lag_ms {
            Some(max) if min > max => {
                Err(format!("min.compaction.lag.ms ({min}) exceeds max.compaction.lag.ms ({max})"))
            }
            _ => Ok(()),
        }
    }
}

impl Layers<'_> {
    fn get<T: FromValue>(self, name: &str) -> T {
        T::from_value(self.value(name))
    }

    /// For the settings where Kafka writes "no limit" as the largest number.
    fn limit(self, name: &str) -> Option<i64> {
        Some(self.get(name)).filter(|limit| *limit < i64::MAX)
    }

    fn log_config(self) -> LogConfig {
        let policies: Vec<String> = self.get("cleanup.policy");
        LogConfig {
            segment_bytes: self.get("segment.bytes"),
            segment_ms: self.get("segment.ms"),
            segment_jitter_ms: self.get("segment.jitter.ms"),
            segment_index_bytes: self.get("segment.index.bytes"),
            index_interval_bytes: self.get("index.interval.bytes"),
            delete: policies.iter().any(|policy| policy == "delete"),
            compact: policies.iter().any(|policy| policy == "compact"),
            retention_ms: self.get("retention.ms"),
            retention_bytes: self.get("retention.bytes"),
            delete_retention_ms: self.get("delete.retention.ms"),
            min_cleanable_dirty_ratio: self.get("min.cleanable.dirty.ratio"),
            min_compaction_lag_ms: self.get("min.compaction.lag.ms"),
            max_compaction_lag_ms: self.limit("max.compaction.lag.ms"),
            flush_messages: self.limit("flush.messages"),
            flush_ms: self.limit("flush.ms"),
        }
    }

    fn compression(self) -> Option<Compression> {
        let (codec, level) = match self.get::<String>("compression.type").as_str() {
            "uncompressed" => (Codec::None, None),
            "gzip" => (Codec::Gzip, self.get("compression.gzip.level")),
            "snappy" => (Codec::Snappy, None),
            "lz4" => (Codec::Lz4, None),
            "zstd" => (Codec::Zstd, Some(self.get("compression.zstd.level"))),
            _ => return None,
        };
        Some(Compression { codec, level })
    }
}
