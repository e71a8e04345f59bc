use crate::ErrorCode;

message! {
    struct ListOffsetsRequest {
        replica_id: i32 = -1,
        isolation_level: i8 [2..],
        topics: Vec<ListOffsetsTopic>,
        timeout_ms: i32 [10..],
    }

    struct ListOffsetsTopic {
        name: String,
        partitions: Vec<ListOffsetsPartition>,
    }

    struct ListOffsetsPartition {
        index: i32,
        current_leader_epoch: i32 [4..] = -1,
        /// Milliseconds since the Unix epoch, or one of this type's constants.
        timestamp: i64,
    }

    struct ListOffsetsResponse {
        throttle_time_ms: i32 [2..],
        topics: Vec<ListedTopic>,
    }

    struct ListedTopic {
        name: String,
        partitions: Vec<ListedPartition>,
    }

    struct ListedPartition {
        index: i32,
        error_code: ErrorCode,
        timestamp: i64 = -1,
        offset: i64 = -1,
        leader_epoch: i32 [4..] = -1,
    }
}

impl ListOffsetsPartition {
    pub const LATEST: i64 = -1;
    pub const EARLIEST: i64 = -2;
    /// From version 7 (KIP-734).
    pub const MAX_TIMESTAMP: i64 = -3;
    /// From version 8 (KIP-405).
    pub const EARLIEST_LOCAL: i64 = -4;
    /// From version 9 (KIP-1005).
    pub const LATEST_TIERED: i64 = -5;
    /// From version 11 (KIP-1023).
    pub const EARLIEST_PENDING_UPLOAD: i64 = -6;
}
