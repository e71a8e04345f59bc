//! DeleteGroups: remove groups that have no members, with their offsets.

use spliceway_protocol::ErrorCode;
use spliceway_protocol::messages::{
    AclOperation, DeleteGroupsRequest, DeleteGroupsResponse, DeletedGroup,
};

use super::{Context, groups};

pub(super) async fn handle(cx: &Context, request: DeleteGroupsRequest) -> DeleteGroupsResponse {
    let questions = request.groups_names.into_iter().map(|id| (id, ()));
    let answers = groups::ask_each(cx, AclOperation::DELETE, questions, |groups, now, id, ()| {
        groups.delete(now, id)
    });
    let result = |(group_id, outcome): (String, Result<(), ErrorCode>)| DeletedGroup {
        group_id,
        error_code: outcome.err().unwrap_or_default(),
        error_message: None,
    };
    let results = answers.await.into_iter().map(result).collect();
    DeleteGroupsResponse { results, ..Default::default() }
}
