use crate::ErrorCode;

message! {
    struct OffsetForLeaderEpochRequest {
        replica_id: i32 [3..] = -2,
        topics: Vec<EpochTopic>,
    }

    struct EpochTopic {
        name: String,
        partitions: Vec<EpochPartition>,
    }

    struct EpochPartition {
        index: i32,
        current_leader_epoch: i32 = -1,
        leader_epoch: i32,
    }

    struct OffsetForLeaderEpochResponse {
        throttle_time_ms: i32,
        topics: Vec<EpochTopicResult>,
    }

    struct EpochTopicResult {
        name: String,
        partitions: Vec<EpochEndOffset>,
    }

    struct EpochEndOffset {
        error_code: ErrorCode,
        index: i32,
        leader_epoch: i32 = -1,
        end_offset: i64 = -1,
    }
}
