use crate::ErrorCode;

message! {
    struct CreatePartitionsRequest {
        topics: Vec<CreatePartitionsTopic>,
        timeout_ms: i32,
        validate_only: bool,
    }

    struct CreatePartitionsTopic {
        name: String,
        /// The number of partitions afterwards.
        count: i32,
        assignments: Option<Vec<CreatePartitionsAssignment>>,
    }

    struct CreatePartitionsAssignment {
        broker_ids: Vec<i32>,
    }

    struct CreatePartitionsResponse {
        throttle_time_ms: i32,
        results: Vec<CreatePartitionsResult>,
    }

    struct CreatePartitionsResult {
        name: String,
        error_code: ErrorCode,
        error_message: Option<String>,
    }
}
