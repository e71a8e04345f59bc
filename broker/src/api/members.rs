//! What the requests that change the members of the quorum share.

use spliceway_protocol::ErrorCode;
use spliceway_protocol::messages::MemberChangeResponse;
use spliceway_replication::MemberChange;

use super::Context;
use crate::controller::Refusal;

pub(super) async fn change(
    cx: &Context,
    cluster_id: Option<String>,
    change: MemberChange,
) -> Result<(), Refusal> {
    let ours = cx.image().cluster_id().to_string();
    if cluster_id.is_some_and(|id| id != ours) {
        return Err(Refusal::new(
            ErrorCode::INCONSISTENT_CLUSTER_ID,
            format!("This is cluster {ours}."),
        ));
    }
    Ok(cx.node().cluster.quorum.change_members(change).await??)
}

pub(super) fn response(result: Result<(), Refusal>) -> MemberChangeResponse {
    let (error_code, error_message) = Refusal::to_wire(result);
    MemberChangeResponse { error_code, error_message, ..Default::default() }
}
