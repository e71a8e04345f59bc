//! RemoveRaftVoter: takes a node's vote away (KIP-853).

use spliceway_protocol::BrokerId;
use spliceway_protocol::messages::{MemberChangeResponse, RemoveRaftVoterRequest};
use spliceway_replication::{MemberChange, MemberId};

use super::{Context, members};

pub(super) async fn handle(cx: &Context, request: RemoveRaftVoterRequest) -> MemberChangeResponse {
    let member =
        MemberId { node: BrokerId(request.voter_id), directory: request.voter_directory_id };
    members::response(members::change(cx, request.cluster_id, MemberChange::Demote(member)).await)
}
