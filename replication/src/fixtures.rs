//! Short ways for tests to write records.

use spliceway_protocol::{BrokerId, Uuid};

use crate::{ConfigTarget, Configs, Image, Record, Registration};

pub const NODE: BrokerId = BrokerId(1);

pub fn topic_id(topic: u32) -> Uuid {
    Uuid((1 << 127 | u128::from(topic)).to_be_bytes())
}

pub fn create(topic: u32, name: &str, partitions: usize) -> Record {
    Record::CreateTopic {
        id: topic_id(topic),
        name: name.to_owned(),
        assignments: vec![vec![NODE]; partitions],
        configs: Configs::new(),
    }
}

pub fn remove(topic: u32) -> Record {
    Record::RemoveTopic { id: topic_id(topic) }
}

pub fn configs(value: &str) -> Configs {
    Configs::from([("k".to_owned(), value.to_owned())])
}

/// Gives a target that has no settings one.
pub fn set_configs(target: ConfigTarget, value: &str) -> Record {
    Record::SetConfigs { target, assumed: Configs::new(), configs: configs(value) }
}

/// The next start of a broker, on the disk that it had.
pub fn register(image: &Image, id: BrokerId, stopped_cleanly: bool) -> Record {
    let registration = Registration { id, ..Registration::default() };
    let replaces = image.broker(id).map(|broker| broker.epoch);
    Record::RegisterBroker { registration, replaces, stopped_cleanly }
}
