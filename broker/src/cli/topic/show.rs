//! Listing and describing topics.

use anyhow::Context;
use serde_json::{Map, Value, json};
use spliceway_protocol::messages::*;

use crate::cli::client::{Admin, Report, Topic, check, sole, warn};
use crate::cli::text::{ids, table, table_or};

/// What the list says of one topic.
struct Summary {
    replicas: usize,
    under_replicated: usize,
    offline: usize,
}

impl Summary {
    fn of(topic: &Topic) -> Self {
        let (led, offline): (Vec<_>, Vec<_>) =
            topic.partitions.iter().partition(|partition| partition.leader_id >= 0);
        let short = led.iter().filter(|it| it.isr_nodes.len() < it.replica_nodes.len());
        // A partition that moves has more for a while.
        let replicas = topic.partitions.iter().map(|it| it.replica_nodes.len()).min().unwrap_or(0);
        Self { replicas, under_replicated: short.count(), offline: offline.len() }
    }
}

pub fn list(admin: &mut Admin, with_internal: bool) -> anyhow::Result<Report> {
    let mut topics = admin.topics()?;
    topics.retain(|topic| with_internal || !topic.is_internal);
    let row = |topic: &Topic| {
        let Summary { replicas, under_replicated, offline } = Summary::of(topic);
        let [partitions, replicas, under_replicated, offline] =
            [topic.partitions.len(), replicas, under_replicated, offline].map(|n| n.to_string());
        [topic.name.clone(), partitions, replicas, under_replicated, offline]
    };
    let object = |topic: &Topic| {
        let Summary { replicas, under_replicated, offline } = Summary::of(topic);
        json!({
            "name": topic.name,
            "id": topic.id.to_string(),
            "internal": topic.is_internal,
            "partitions": topic.partitions.len(),
            "replicas": replicas,
            "under_replicated": under_replicated,
            "offline": offline,
        })
    };
    let header = ["TOPIC", "PARTITIONS", "REPLICAS", "UNDER-REPLICATED", "OFFLINE"];
    let text = table_or("There are no topics.", header, topics.iter().map(row));
    Ok(Report { text, json: topics.iter().map(object).collect() })
}

pub fn describe(admin: &mut Admin, name: &str, all_configs: bool) -> anyhow::Result<Report> {
    let topic = admin.topic(name)?;
    let partitions = partitions(admin, &topic);
    // Reading settings takes a permission of its own, without which the rest is still of use.
    let configs = configs(admin, name, all_configs).inspect_err(|error| warn(format!("{error:#}")));
    let (configs_text, configs_json) = configs.map(|it| (it.text, it.json)).unwrap_or_default();
    let id = topic.id.to_string();
    let text = format!("Topic  {name}\nId     {id}\n\n{}\n\n{configs_text}", partitions.text);
    let json = json!({
        "name": name,
        "id": id,
        "internal": topic.is_internal,
        "partitions": partitions.json,
        "configs": configs_json,
    });
    Ok(Report { text: text.trim_end().into(), json })
}

fn partitions(admin: &mut Admin, topic: &Topic) -> Report {
    let starts = admin.known_offsets(topic, ListOffsetsPartition::EARLIEST);
    let ends = admin.known_offsets(topic, ListOffsetsPartition::LATEST);
    let leader = |it: &MetadataPartition| Some(it.leader_id).filter(|&id| id >= 0);
    let row = |it: &MetadataPartition| {
        let (start, end) = (ids(starts.get(&it.index)), ids(ends.get(&it.index)));
        let (replicas, in_sync) = (ids(&it.replica_nodes), ids(&it.isr_nodes));
        [it.index.to_string(), ids(leader(it)), replicas, in_sync, start, end]
    };
    let object = |it: &MetadataPartition| {
        json!({
            "partition": it.index,
            "leader": leader(it),
            "replicas": it.replica_nodes,
            "in_sync": it.isr_nodes,
            "start": starts.get(&it.index),
            "end": ends.get(&it.index),
        })
    };
    let header = ["PARTITION", "LEADER", "REPLICAS", "IN SYNC", "START", "END"];
    let text = table(header, topic.partitions.iter().map(row));
    Report { text, json: topic.partitions.iter().map(object).collect() }
}

fn configs(admin: &mut Admin, name: &str, with_inherited: bool) -> anyhow::Result<Report> {
    let resource = DescribeConfigsResource {
        resource_type: ResourceType::TOPIC,
        resource_name: name.into(),
        configuration_keys: None,
    };
    let request = DescribeConfigsRequest { resources: vec![resource], ..Default::default() };
    let configs = admin.ask(&request, |response| {
        let described = sole(response.results)?;
        check(described.error_code, &described.error_message)?;
        Ok(described.configs)
    });
    let mut configs = configs.with_context(|| format!("cannot read the settings of {name}"))?;
    configs.retain(|config| with_inherited || config.source == ConfigSource::TOPIC);
    configs.sort_by(|a, b| a.name.cmp(&b.name));
    let row = |it: &DescribedConfig| {
        [it.name.clone(), ids(&it.value), it.source.to_string().to_lowercase()]
    };
    let header = ["SETTING", "VALUE", "SOURCE"];
    let text = table_or("It has no settings of its own.", header, configs.iter().map(row));
    let values: Map<_, _> = configs.into_iter().map(|it| (it.name, it.value.into())).collect();
    Ok(Report { text, json: Value::Object(values) })
}
