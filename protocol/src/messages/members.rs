//! The requests that add and remove members of the cluster, which share a response.

use super::QuorumListener;
use crate::{ErrorCode, Uuid};

message! {
    struct UnregisterBrokerRequest {
        broker_id: i32,
    }

    struct AddRaftVoterRequest {
        cluster_id: Option<String>,
        timeout_ms: i32,
        voter_id: i32,
        voter_directory_id: Uuid,
        listeners: Vec<QuorumListener>,
        ack_when_committed: bool [1..] = true,
    }

    struct RemoveRaftVoterRequest {
        cluster_id: Option<String>,
        voter_id: i32,
        voter_directory_id: Uuid,
    }

    struct MemberChangeResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<String>,
    }
}
