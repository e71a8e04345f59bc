//! CreateTopics.

use spliceway_protocol::messages::{
    CreateTopicsRequest, CreateTopicsResponse, CreatedConfig, CreatedTopic, DescribedConfig,
};

use super::Context;
use crate::controller::mark_repeated;
use crate::controller::topics::{NewTopic, Planner};
use crate::settings::Layers;

pub(super) async fn handle(cx: &Context, request: CreateTopicsRequest) -> CreateTopicsResponse {
    let node = cx.node();
    let topics = mark_repeated(request.topics, |topic| topic.name.clone());
    let mut planner = Planner::new(&node.settings, node.id);
    let results = node
        .controller
        .change(&topics, request.validate_only, |image, topic| planner.create(image, topic.get()?))
        .await;

    let topics = topics.into_iter().zip(results).map(|(topic, result)| match result {
        Ok(new) => created(cx, topic.item.name, &new),
        Err(refusal) => CreatedTopic {
            name: topic.item.name,
            error_code: refusal.code,
            error_message: Some(refusal.message),
            ..Default::default()
        },
    });
    CreateTopicsResponse { topics: topics.collect(), ..Default::default() }
}

fn created(cx: &Context, name: String, topic: &NewTopic) -> CreatedTopic {
    let (node, image) = (cx.node(), cx.image());
    let layers = Layers::new(&node.settings, &image, node.id)
        .with_topic(&topic.configs)
        .with_replicas(topic.replication_factor as usize);
    let config = |DescribedConfig { name, value, source, .. }| CreatedConfig {
        name,
        value,
        config_source: source.0,
        ..Default::default()
    };
    CreatedTopic {
        name,
        topic_id: topic.id,
        num_partitions: topic.partitions,
        replication_factor: topic.replication_factor,
        configs: Some(layers.describe_topic().into_iter().map(config).collect()),
        ..Default::default()
    }
}
