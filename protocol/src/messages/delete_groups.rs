use crate::ErrorCode;

message! {
    struct DeleteGroupsRequest {
        groups_names: Vec<String>,
    }

    struct DeleteGroupsResponse {
        throttle_time_ms: i32,
        results: Vec<DeletedGroup>,
    }

    struct DeletedGroup {
        group_id: String,
        error_code: ErrorCode,
        error_message: Option<String> [3..],
    }
}
