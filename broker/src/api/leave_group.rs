//! LeaveGroup: a member leaves, or an administrator removes some.

use spliceway_protocol::ErrorCode;
use spliceway_protocol::messages::{
    LeaveGroupRequest, LeaveGroupResponse, LeavingMember, LeftMember,
};

use super::{Context, groups};

const FIRST_VERSION_WITH_MANY: i16 = 3;

pub(super) async fn handle(cx: &Context, request: LeaveGroupRequest) -> LeaveGroupResponse {
    let names_one = cx.version < FIRST_VERSION_WITH_MANY;
    let LeaveGroupRequest { group_id, member_id, mut members } = request;
    if names_one {
        members.push(LeavingMember { member_id, ..Default::default() });
    }
    let (error_code, members) = match leave(cx, group_id, members).await {
        Ok(members) if names_one => (members[0].error_code, Vec::new()),
        Ok(members) => (ErrorCode::NONE, members),
        Err(error) => (error, Vec::new()),
    };
    LeaveGroupResponse { error_code, members, ..Default::default() }
}

async fn leave(
    cx: &Context,
    group_id: String,
    members: Vec<LeavingMember>,
) -> Result<Vec<LeftMember>, ErrorCode> {
    groups::check_member(cx, &group_id)?;
    let left = cx.shard.ask_coordinator(group_id, |groups, now, id| {
        let errors = groups.leave(now, id, &members);
        let outcome = |(member, error_code): (LeavingMember, _)| LeftMember {
            member_id: member.member_id,
            group_instance_id: member.group_instance_id,
            error_code,
        };
        Ok(members.into_iter().zip(errors).map(outcome).collect())
    });
    left.await
}
