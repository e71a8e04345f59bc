//! AddRaftVoter: gives a vote to a node that has joined (KIP-853). Its address is known already.

use spliceway_protocol::BrokerId;
use spliceway_protocol::messages::{AddRaftVoterRequest, MemberChangeResponse};
use spliceway_replication::{MemberChange, MemberId};

use super::{Context, members};

pub(super) async fn handle(cx: &Context, request: AddRaftVoterRequest) -> MemberChangeResponse {
    let member =
        MemberId { node: BrokerId(request.voter_id), directory: request.voter_directory_id };
    members::response(members::change(cx, request.cluster_id, MemberChange::Promote(member)).await)
}
