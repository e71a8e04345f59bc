//! IncrementalAlterConfigs: edits single settings of topics and brokers (KIP-339).

use spliceway_protocol::messages::{
    AclOperation, AlterConfigsResponse, AlteredResource, IncrementalAlterConfigsRequest,
};

use super::Context;
use crate::controller::configs::{self, Unnamed};
use crate::controller::{Refusal, mark_repeated};

pub(super) async fn handle(
    cx: &Context,
    request: IncrementalAlterConfigsRequest,
) -> AlterConfigsResponse {
    alter(cx, request, Unnamed::Keep).await
}

pub(super) async fn alter(
    cx: &Context,
    request: IncrementalAlterConfigsRequest,
    unnamed: Unnamed,
) -> AlterConfigsResponse {
    let node = cx.node();
    let resources = mark_repeated(request.resources, |resource| {
        (resource.resource_type, resource.resource_name.clone())
    });
    let results = node.controller.change(&resources, request.validate_only, |image, resource| {
        let resource = resource.get()?;
        cx.permit_on_configs(
            AclOperation::ALTER_CONFIGS,
            resource.resource_type,
            &resource.resource_name,
        )?;
        configs::alter(&node.settings, image, node.id, resource, unnamed)
    });

    let responses = results.await.into_iter().zip(resources).map(|(result, resource)| {
        let (error_code, error_message) = Refusal::to_wire(result);
        let (resource_type, resource_name) =
            (resource.item.resource_type, resource.item.resource_name);
        AlteredResource { error_code, error_message, resource_type, resource_name }
    });
    AlterConfigsResponse { responses: responses.collect(), ..Default::default() }
}
