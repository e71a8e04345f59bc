//! CreatePartitions: adds partitions to topics.

use spliceway_protocol::messages::{
    AclOperation, CreatePartitionsRequest, CreatePartitionsResponse, CreatePartitionsResult,
};

use super::Context;
use crate::access::Resource;
use crate::controller::topics::Planner;
use crate::controller::{Refusal, mark_repeated};

pub(super) async fn handle(
    cx: &Context,
    request: CreatePartitionsRequest,
) -> CreatePartitionsResponse {
    let node = cx.node();
    let topics = mark_repeated(request.topics, |topic| topic.name.clone());
    let mut planner = Planner::new(&node.settings, node.id);
    let results = node
        .controller
        .change(&topics, request.validate_only, |image, topic| {
            let topic = topic.get()?;
            cx.permit(AclOperation::ALTER, Resource::Topic(&topic.name))?;
            planner.grow(image, topic)
        })
        .await;

    let results = topics.into_iter().zip(results).map(|(topic, result)| {
        let (error_code, error_message) = Refusal::to_wire(result);
        CreatePartitionsResult { name: topic.item.name, error_code, error_message }
    });
    CreatePartitionsResponse { results: results.collect(), ..Default::default() }
}
