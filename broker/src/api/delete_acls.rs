//! DeleteAcls: deletes all that each filter names, and says what that was.

use spliceway_protocol::messages::{
    AclOperation, DeleteAclsRequest, DeleteAclsResponse, DeletedAcl, DeletedAcls,
};
use spliceway_replication::Acl;

use super::Context;
use crate::controller::{Refusal, acls};

pub(super) async fn handle(cx: &Context, request: DeleteAclsRequest) -> DeleteAclsResponse {
    let permitted = cx.permit_on_acls(AclOperation::ALTER);
    let (mut before, mut left) = (None, acls::Allowance::default());
    let results =
        cx.node().controller.change_if(permitted, &request.filters, false, |image, filter| {
            // An ACL that several filters name is reported for each.
            acls::delete(before.get_or_insert_with(|| image.acls().clone()), filter, &mut left)
        });
    let results = results.await.into_iter().map(|mut result| {
        let matching_acls = result.iter_mut().flat_map(std::mem::take).map(deleted).collect();
        let (error_code, error_message) = Refusal::to_wire(result);
        DeletedAcls { error_code, error_message, matching_acls }
    });
    DeleteAclsResponse { filter_results: results.collect(), ..Default::default() }
}

fn deleted(Acl { pattern, rule }: Acl) -> DeletedAcl {
    DeletedAcl {
        resource_type: pattern.resource_type,
        resource_name: pattern.name,
        pattern_type: pattern.pattern_type,
        principal: rule.principal,
        host: rule.host,
        operation: rule.operation,
        permission_type: rule.permission,
        ..Default::default()
    }
}
