//! ListConfigResources: everything that has settings (KIP-1142).

use spliceway_protocol::ErrorCode;
use spliceway_protocol::messages::{
    AclOperation, ConfigResource, ListConfigResourcesRequest, ListConfigResourcesResponse,
    ResourceType,
};

use super::Context;
use crate::access::Resource;

const KNOWN: [ResourceType; 5] = [
    ResourceType::TOPIC,
    ResourceType::BROKER,
    ResourceType::BROKER_LOGGER,
    ResourceType::CLIENT_METRICS,
    ResourceType::GROUP,
];

pub(super) async fn handle(
    cx: &Context,
    request: ListConfigResourcesRequest,
) -> ListConfigResourcesResponse {
    if let Err(error_code) = cx.check(AclOperation::DESCRIBE_CONFIGS, Resource::Cluster) {
        return ListConfigResourcesResponse { error_code, ..Default::default() };
    }
    let asked: &[_] = match request.resource_types.as_slice() {
        [] if cx.version == 0 => &[ResourceType::CLIENT_METRICS],
        [] => &KNOWN,
        asked => asked,
    };
    let mut response = ListConfigResourcesResponse::default();
    if !asked.iter().all(|resource_type| KNOWN.contains(resource_type)) {
        response.error_code = ErrorCode::UNSUPPORTED_VERSION;
        return response;
    }
    let mut list = |resource_type, resource_name| {
        response.config_resources.push(ConfigResource { resource_name, resource_type });
    };
    if asked.contains(&ResourceType::BROKER) {
        let image = cx.image();
        image
            .brokers()
            .filter(|it| it.is_active())
            .for_each(|it| list(ResourceType::BROKER, it.id().to_string()));
    }
    if asked.contains(&ResourceType::TOPIC) {
        cx.image().topics().for_each(|topic| list(ResourceType::TOPIC, topic.name.clone()));
    }
    response
}
