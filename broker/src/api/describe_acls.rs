//! DescribeAcls.

use spliceway_protocol::messages::{
    AclFilter, AclOperation, DescribeAclsResponse, DescribedAcl, DescribedAclResource,
};
use spliceway_replication::{AclPattern, AclRule};

use super::Context;
use crate::controller::{Refusal, acls};

pub(super) async fn handle(cx: &Context, filter: AclFilter) -> DescribeAclsResponse {
    let image = cx.image();
    let permitted = cx.permit_on_acls(AclOperation::DESCRIBE);
    let mut found = permitted.and_then(|()| acls::matching(image.acls(), &filter));
    let resources = found.iter_mut().flatten().map(describe).collect();
    let (error_code, error_message) = Refusal::to_wire(found);
    DescribeAclsResponse { error_code, error_message, resources, ..Default::default() }
}

fn describe((pattern, rules): (AclPattern, Vec<&AclRule>)) -> DescribedAclResource {
    let acl = |rule: &AclRule| DescribedAcl {
        principal: rule.principal.clone(),
        host: rule.host.clone(),
        operation: rule.operation,
        permission_type: rule.permission,
    };
    DescribedAclResource {
        resource_type: pattern.resource_type,
        resource_name: pattern.name,
        pattern_type: pattern.pattern_type,
        acls: rules.into_iter().map(acl).collect(),
    }
}
