//! ConsumerGroupHeartbeat: all that a member of the consumer protocol (KIP-848) sends.

use spliceway_protocol::messages::{
    AclOperation, ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse,
};

use super::Context;
use crate::access::Resource;
use crate::controller::Refusal;
use crate::group;

pub(super) async fn handle(
    cx: &Context,
    request: ConsumerGroupHeartbeatRequest,
) -> ConsumerGroupHeartbeatResponse {
    let answer = match check(cx, &request) {
        Ok(()) => {
            let caller = cx.caller();
            let answer =
                cx.shard.ask_coordinator(request.group_id.clone(), move |groups, now, _| {
                    Ok(groups.consumer_heartbeat(now, &caller, request))
                });
            answer.await
        }
        Err(refusal) => Ok(Err(refusal)),
    };
    let (error_code, error_message) = match answer {
        Ok(Ok(response)) => return response,
        Ok(Err(Refusal { code, message })) => (code, Some(message)),
        Err(code) => (code, None),
    };
    ConsumerGroupHeartbeatResponse { error_code, error_message, ..Default::default() }
}

/// The coordinator checks the topics that a regular expression matches.
fn check(cx: &Context, request: &ConsumerGroupHeartbeatRequest) -> Result<(), Refusal> {
    cx.permit(AclOperation::READ, Resource::Group(&request.group_id))?;
    for name in request.subscribed_topic_names.iter().flatten() {
        cx.permit(AclOperation::DESCRIBE, Resource::Topic(name))?;
    }
    group::check_heartbeat(&cx.node().groups, cx.version, request)
}
