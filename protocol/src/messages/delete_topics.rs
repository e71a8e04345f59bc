use crate::{ErrorCode, Uuid};

message! {
    struct DeleteTopicsRequest {
        topics: Vec<DeletableTopic> [6..],
        topic_names: Vec<String> [..=5],
        timeout_ms: i32,
    }

    struct DeletableTopic {
        name: Option<String>,
        topic_id: Uuid,
    }

    struct DeleteTopicsResponse {
        throttle_time_ms: i32,
        responses: Vec<DeletedTopic>,
    }

    struct DeletedTopic {
        /// May be null from version 6.
        name: Option<String>,
        topic_id: Uuid [6..],
        error_code: ErrorCode,
        error_message: Option<String> [5..],
    }
}
