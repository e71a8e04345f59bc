//! Heartbeat, from a member of the classic protocol.

use spliceway_protocol::ErrorCode;
use spliceway_protocol::messages::{HeartbeatRequest, HeartbeatResponse};

use super::{Context, groups};

pub(super) async fn handle(cx: &Context, request: HeartbeatRequest) -> HeartbeatResponse {
    let error_code = match beat(cx, request).await {
        // The member will get a fresh session when the load ends, and need not be disturbed.
        Ok(()) | Err(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS) => ErrorCode::NONE,
        Err(error) => error,
    };
    HeartbeatResponse { error_code, ..Default::default() }
}

async fn beat(cx: &Context, request: HeartbeatRequest) -> Result<(), ErrorCode> {
    groups::check_member(cx, &request.group_id)?;
    let group_id = request.group_id.clone();
    cx.shard.ask_coordinator(group_id, move |groups, now, _| groups.heartbeat(now, &request)).await
}
