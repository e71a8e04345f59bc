//! ListGroups: the groups that this broker coordinates.

use std::sync::Arc;

use spliceway_protocol::messages::{AclOperation, ListGroupsRequest, ListGroupsResponse};

use super::Context;
use crate::access::Resource;

pub(super) async fn handle(cx: &Context, request: ListGroupsRequest) -> ListGroupsResponse {
    let (request, mut groups) = (Arc::new(request), Vec::new());
    for mailbox in &cx.node().mailboxes {
        let request = request.clone();
        match mailbox.call(async move |shard| shard.groups.gather(|it| it.list(&request))).await {
            Ok(listed) => groups.extend(listed),
            Err(error_code) => return ListGroupsResponse { error_code, ..Default::default() },
        }
    }
    if !cx.may(AclOperation::DESCRIBE, Resource::Cluster) {
        groups.retain(|group| cx.may(AclOperation::DESCRIBE, Resource::Group(&group.group_id)));
    }
    groups.sort_unstable_by(|a, b| a.group_id.cmp(&b.group_id));
    ListGroupsResponse { groups, ..Default::default() }
}
