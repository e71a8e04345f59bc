//! CreateAcls.

use spliceway_protocol::messages::{
    AclOperation, CreateAclsRequest, CreateAclsResponse, CreatedAcl,
};

use super::Context;
use crate::controller::{Refusal, acls};

pub(super) async fn handle(cx: &Context, request: CreateAclsRequest) -> CreateAclsResponse {
    let permitted = cx.permit_on_acls(AclOperation::ALTER);
    let results =
        cx.node().controller.change_if(permitted, &request.creations, false, acls::create);
    let results = results.await.into_iter().map(|result| {
        let (error_code, error_message) = Refusal::to_wire(result);
        CreatedAcl { error_code, error_message }
    });
    CreateAclsResponse { results: results.collect(), ..Default::default() }
}
