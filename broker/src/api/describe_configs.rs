//! DescribeConfigs: the settings of topics and brokers, and where each value comes from.

use spliceway_protocol::ErrorCode;
use spliceway_protocol::messages::{
    AclOperation, DescribeConfigsRequest, DescribeConfigsResource, DescribeConfigsResponse,
    DescribeConfigsResult, DescribedConfig,
};
use spliceway_replication::ConfigTarget;

use super::Context;
use crate::controller::{Refusal, configs, topics};
use crate::settings::Layers;

/// The most settings that one request may look at, which is those of about 16,000 topics.
const MAX_CONFIGS: usize = 500_000;

pub(super) async fn handle(
    cx: &Context,
    request: DescribeConfigsRequest,
) -> DescribeConfigsResponse {
    let mut described = 0;
    let answer = |resource: &DescribeConfigsResource| {
        let mut result = check_room(described).and_then(|()| describe(cx, resource));
        let mut configs = result.as_mut().map(std::mem::take).unwrap_or_default();
        described += configs.iter().map(weight).sum::<usize>();
        keep_what_was_asked(&mut configs, &request, resource);
        let (error_code, error_message) = Refusal::to_wire(result);
        DescribeConfigsResult {
            error_code,
            error_message,
            resource_type: resource.resource_type,
            resource_name: resource.resource_name.clone(),
            configs,
        }
    };
    let results = request.resources.iter().map(answer).collect();
    DescribeConfigsResponse { results, ..Default::default() }
}

/// A long value counts for more, or a small request could name its topic often and get gigabytes.
fn weight(config: &DescribedConfig) -> usize {
    1 + config.value.as_ref().map_or(0, String::len) / 64
}

fn check_room(described: usize) -> Result<(), Refusal> {
    if described < MAX_CONFIGS {
        return Ok(());
    }
    Err(Refusal::new(ErrorCode::POLICY_VIOLATION, "Describe fewer resources in one request."))
}

fn describe(
    cx: &Context,
    resource: &DescribeConfigsResource,
) -> Result<Vec<DescribedConfig>, Refusal> {
    let (node, image, name) = (cx.node(), cx.image(), &resource.resource_name);
    cx.permit_on_configs(AclOperation::DESCRIBE_CONFIGS, resource.resource_type, name)?;
    let layers = Layers::new(&node.settings, &image, node.id);
    Ok(match configs::target(&image, resource.resource_type, name)? {
        ConfigTarget::Topic(_) => {
            let topic = topics::find(&image, name)?;
            let replicas = topic.partitions[0].original().len();
            layers.with_topic(&topic.configs).with_replicas(replicas).describe_topic()
        }
        ConfigTarget::Broker(id) if id == node.id => layers.describe_broker(id),
        ConfigTarget::Broker(id) => {
            return Err(Refusal::invalid_request(format!("This is broker {}, not {id}.", node.id)));
        }
        ConfigTarget::Cluster => layers.describe_cluster(),
    })
}

fn keep_what_was_asked(
    configs: &mut Vec<DescribedConfig>,
    request: &DescribeConfigsRequest,
    resource: &DescribeConfigsResource,
) {
    if let Some(keys) = resource.configuration_keys.as_ref().filter(|keys| !keys.is_empty()) {
        configs.retain(|config| keys.contains(&config.name));
    }
    for config in configs {
        if !request.include_synonyms {
            config.synonyms = Vec::new();
        }
        if !request.include_documentation {
            config.documentation = None;
        }
    }
}
