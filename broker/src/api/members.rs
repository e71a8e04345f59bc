//! What the requests that change the members of the quorum share.

use spliceway_protocol::messages::{AclOperation, MemberChangeResponse};
use spliceway_protocol::{ErrorCode, Uuid};
use spliceway_replication::MemberChange;

use super::Context;
use crate::access::Resource;
use crate::controller::Refusal;

pub(super) async fn change(
    cx: &Context,
    cluster_id: Option<String>,
    change: MemberChange,
) -> Result<(), Refusal> {
    cx.permit(AclOperation::ALTER, Resource::Cluster)?;
    let ours = cx.image().cluster_id().to_string();
    if cluster_id.is_some_and(|id| id != ours) {
        return Err(Refusal::new(
            ErrorCode::INCONSISTENT_CLUSTER_ID,
            format!("This is cluster {ours}."),
        ));
    }
    if let MemberChange::Promote(member) | MemberChange::Demote(member) = change
        && (member.node.0 < 0 || member.directory == Uuid::ZERO)
    {
        return Err(Refusal::invalid_request("A voter needs a node id and a directory id."));
    }
    Ok(cx.node().cluster.quorum.change_members(change).await??)
}

pub(super) fn response(result: Result<(), Refusal>) -> MemberChangeResponse {
    let (error_code, error_message) = Refusal::to_wire(result);
    MemberChangeResponse { error_code, error_message, ..Default::default() }
}
