//! DescribeGroups: classic groups and their members.

use spliceway_protocol::ErrorCode;
use spliceway_protocol::messages::{
    AclOperation, DescribeGroupsRequest, DescribeGroupsResponse, DescribedGroup,
};

use super::{Context, groups};
use crate::access::Resource;
use crate::controller::Refusal;

/// Before this version, a group that is not found is only called dead (KIP-1043).
const FIRST_VERSION_WITH_NOT_FOUND: i16 = 6;

pub(super) async fn handle(cx: &Context, request: DescribeGroupsRequest) -> DescribeGroupsResponse {
    let questions = request.groups.into_iter().map(|id| (id, ()));
    let answers = groups::ask_each(cx, AclOperation::DESCRIBE, questions, |groups, _, id, ()| {
        Ok(groups.describe_classic(id))
    });
    let describe = |(group_id, answer): (String, Result<Result<_, Refusal>, _>)| {
        let dead = || DescribedGroup { group_state: "Dead".into(), ..Default::default() };
        let group = match answer {
            Ok(Ok(group)) => group,
            Ok(Err(_)) if cx.version < FIRST_VERSION_WITH_NOT_FOUND => dead(),
            Ok(Err(refusal)) => DescribedGroup {
                error_code: refusal.code,
                error_message: Some(refusal.message),
                ..dead()
            },
            Err(error_code) => DescribedGroup { error_code, ..Default::default() },
        };
        let wanted = request.include_authorized_operations && group.error_code == ErrorCode::NONE;
        let authorized_operations = cx.authorized_operations(wanted, Resource::Group(&group_id));
        DescribedGroup { group_id, authorized_operations, ..group }
    };
    let groups = answers.await.into_iter().map(describe).collect();
    DescribeGroupsResponse { groups, ..Default::default() }
}
