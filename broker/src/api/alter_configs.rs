//! AlterConfigs: replaces all the settings of topics and brokers.

use spliceway_protocol::messages::{
    AlterConfigsRequest, AlterConfigsResource, AlterConfigsResponse, AlterableConfig, ConfigEdit,
    ConfigOperation, IncrementalAlterConfigsRequest, IncrementalAlterConfigsResource,
};

use super::{Context, incremental_alter_configs};
use crate::controller::configs::Unnamed;

pub(super) async fn handle(cx: &Context, request: AlterConfigsRequest) -> AlterConfigsResponse {
    let edits = IncrementalAlterConfigsRequest {
        resources: request.resources.into_iter().map(as_edits).collect(),
        validate_only: request.validate_only,
    };
    incremental_alter_configs::alter(cx, edits, Unnamed::Delete).await
}

fn as_edits(resource: AlterConfigsResource) -> IncrementalAlterConfigsResource {
    let set = |AlterableConfig { name, value }| ConfigEdit {
        name,
        operation: ConfigOperation::SET,
        value,
    };
    IncrementalAlterConfigsResource {
        resource_type: resource.resource_type,
        resource_name: resource.resource_name,
        configs: resource.configs.into_iter().map(set).collect(),
    }
}
