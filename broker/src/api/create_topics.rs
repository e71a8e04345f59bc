//! CreateTopics.

use spliceway_protocol::ErrorCode;
use spliceway_protocol::messages::{
    AclOperation, CreateTopicsRequest, CreateTopicsResponse, CreatedConfig, CreatedTopic,
    DescribedConfig,
};

use super::Context;
use crate::access::Resource;
use crate::controller::mark_repeated;
use crate::controller::topics::{NewTopic, Planner};
use crate::settings::Layers;

pub(super) async fn handle(cx: &Context, request: CreateTopicsRequest) -> CreateTopicsResponse {
    let node = cx.node();
    let topics = mark_repeated(request.topics, |topic| topic.name.clone());
    let mut planner = Planner::new(&node.settings, node.id);
    let results = node
        .controller
        .change(&topics, request.validate_only, |image, topic| {
            let topic = topic.get()?;
            cx.permit_on_topic_or_cluster(AclOperation::CREATE, &topic.name)?;
            planner.create(image, topic)
        })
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
    if !cx.may(AclOperation::DESCRIBE_CONFIGS, Resource::Topic(&name)) {
        let topic_config_error_code = ErrorCode::TOPIC_AUTHORIZATION_FAILED;
        return CreatedTopic {
            name,
            topic_id: topic.id,
            topic_config_error_code,
            ..Default::default()
        };
    }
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
