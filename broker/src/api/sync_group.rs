//! SyncGroup: answered when the leader's assignment is committed.

use spliceway_protocol::ErrorCode;
use spliceway_protocol::messages::{SyncGroupRequest, SyncGroupResponse};

use super::{Context, groups};
use crate::group::Reply;

const FIRST_VERSION_WITH_PROTOCOL: i16 = 5;

pub(super) async fn handle(cx: &Context, request: SyncGroupRequest) -> SyncGroupResponse {
    let refused = |error_code| SyncGroupResponse { error_code, ..Default::default() };
    let names_protocol = request.protocol_type.is_some() && request.protocol_name.is_some();
    if cx.version >= FIRST_VERSION_WITH_PROTOCOL && !names_protocol {
        return refused(ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
    }
    let reply = groups::wait_in_group(cx, request.group_id.clone(), |groups, now, ticket| {
        groups.sync(now, request, ticket);
    });
    match reply.await {
        Ok(Reply::Sync(response)) => response,
        Ok(Reply::Join(_)) => unreachable!("a sync is answered as one"),
        // Clients do not expect this error here, and the member must join the new coordinator anyway.
        Err(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS) => refused(ErrorCode::REBALANCE_IN_PROGRESS),
        Err(error) => refused(error),
    }
}
