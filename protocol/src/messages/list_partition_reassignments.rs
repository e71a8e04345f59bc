use crate::ErrorCode;

message! {
    struct ListPartitionReassignmentsRequest {
        timeout_ms: i32 = 60_000,
        /// Null for all.
        topics: Option<Vec<ListPartitionReassignmentsTopic>>,
    }

    struct ListPartitionReassignmentsTopic {
        name: String,
        partitions: Vec<i32>,
    }

    struct ListPartitionReassignmentsResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<String>,
        topics: Vec<MovingTopic>,
    }

    struct MovingTopic {
        name: String,
        partitions: Vec<MovingPartition>,
    }

    struct MovingPartition {
        index: i32,
        replicas: Vec<i32>,
        adding_replicas: Vec<i32>,
        removing_replicas: Vec<i32>,
    }
}
