use super::PartitionOutcome;
use crate::ErrorCode;

message! {
    struct AlterPartitionReassignmentsRequest {
        timeout_ms: i32 = 60_000,
        allow_replication_factor_change: bool [1..] = true,
        topics: Vec<ReassignableTopic>,
    }

    struct ReassignableTopic {
        name: String,
        partitions: Vec<ReassignablePartition>,
    }

    struct ReassignablePartition {
        index: i32,
        /// Null cancels the move in progress.
        replicas: Option<Vec<i32>>,
    }

    struct AlterPartitionReassignmentsResponse {
        throttle_time_ms: i32,
        allow_replication_factor_change: bool [1..] = true,
        error_code: ErrorCode,
        error_message: Option<String>,
        topics: Vec<ReassignedTopic>,
    }

    struct ReassignedTopic {
        name: String,
        partitions: Vec<PartitionOutcome>,
    }
}
