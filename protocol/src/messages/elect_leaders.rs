use crate::ErrorCode;

message! {
    struct ElectLeadersRequest {
        election_type: i8 [1..],
        /// Null for all partitions that need it.
        topics: Option<Vec<ElectionTopic>>,
        timeout_ms: i32 = 60_000,
    }

    struct ElectionTopic {
        name: String,
        partitions: Vec<i32>,
    }

    struct ElectLeadersResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode [1..],
        topics: Vec<ElectedTopic>,
    }

    struct ElectedTopic {
        name: String,
        partitions: Vec<PartitionOutcome>,
    }

    /// What became of a change to one partition.
    struct PartitionOutcome {
        index: i32,
        error_code: ErrorCode,
        error_message: Option<String>,
    }
}

impl ElectLeadersRequest {
    pub const PREFERRED: i8 = 0;
    pub const UNCLEAN: i8 = 1;
}
