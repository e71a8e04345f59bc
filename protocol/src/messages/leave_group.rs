use crate::ErrorCode;

message! {
    struct LeaveGroupRequest {
        group_id: String,
        member_id: String [..=2],
        members: Vec<LeavingMember> [3..],
    }

    struct LeavingMember {
        member_id: String,
        group_instance_id: Option<String>,
        reason: Option<String> [5..],
    }

    struct LeaveGroupResponse {
        throttle_time_ms: i32 [1..],
        error_code: ErrorCode,
        members: Vec<LeftMember> [3..],
    }

    struct LeftMember {
        member_id: String,
        group_instance_id: Option<String>,
        error_code: ErrorCode,
    }
}
