//! JoinGroup: answered when the members of the next generation are known.

use spliceway_protocol::ErrorCode;
use spliceway_protocol::messages::{JoinGroupRequest, JoinGroupResponse};

use super::{Context, groups};
use crate::group::Reply;

const FIRST_VERSION_WITH_NULL_PROTOCOL: i16 = 7;

pub(super) async fn handle(cx: &Context, request: JoinGroupRequest) -> JoinGroupResponse {
    let (caller, group_id, member_id) =
        (cx.caller(), request.group_id.clone(), request.member_id.clone());
    let reply = groups::wait_in_group(cx, group_id, move |groups, now, ticket| {
        groups.join(now, &caller, request, ticket);
    });
    let mut response = match reply.await {
        Ok(Reply::Join(response)) => response,
        Ok(Reply::Sync(_)) => unreachable!("a join is answered as one"),
        Err(error_code @ ErrorCode::INVALID_GROUP_ID) => {
            JoinGroupResponse { error_code, member_id, ..Default::default() }
        }
        Err(error_code) => JoinGroupResponse { error_code, ..Default::default() },
    };
    if cx.version < FIRST_VERSION_WITH_NULL_PROTOCOL {
        response.protocol_name.get_or_insert_default();
    }
    response
}
