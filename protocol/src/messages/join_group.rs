use bytes::Bytes;

use crate::ErrorCode;

message! {
    struct JoinGroupRequest {
        group_id: String,
        session_timeout_ms: i32,
        rebalance_timeout_ms: i32 [1..] = -1,
        member_id: String,
        group_instance_id: Option<String> [5..],
        protocol_type: String,
        /// In the order of the member's preference.
        protocols: Vec<JoinProtocol>,
        reason: Option<String> [8..],
    }

    struct JoinProtocol {
        name: String,
        metadata: Bytes,
    }

    struct JoinGroupResponse {
        throttle_time_ms: i32 [2..],
        error_code: ErrorCode,
        generation_id: i32 = -1,
        protocol_type: Option<String> [7..],
        /// May be null only from version 7.
        protocol_name: Option<String>,
        leader: String,
        skip_assignment: bool [9..],
        member_id: String,
        members: Vec<JoinedMember>,
    }

    struct JoinedMember {
        member_id: String,
        group_instance_id: Option<String> [5..],
        metadata: Bytes,
    }
}
