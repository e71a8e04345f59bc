use super::CommittedTopic;
use crate::ErrorCode;

message! {
    struct OffsetDeleteRequest {
        group_id: String,
        topics: Vec<OffsetDeleteTopic>,
    }

    struct OffsetDeleteTopic {
        name: String,
        partitions: Vec<OffsetDeletePartition>,
    }

    struct OffsetDeletePartition {
        index: i32,
    }

    struct OffsetDeleteResponse {
        error_code: ErrorCode,
        throttle_time_ms: i32,
        topics: Vec<CommittedTopic>,
    }
}
