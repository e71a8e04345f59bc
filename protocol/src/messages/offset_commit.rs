use crate::{ErrorCode, Uuid};

message! {
    struct OffsetCommitRequest {
        group_id: String,
        generation_id_or_member_epoch: i32 = -1,
        member_id: String,
        group_instance_id: Option<String> [7..],
        retention_time_ms: i64 [..=4] = -1,
        topics: Vec<OffsetCommitTopic>,
    }

    struct OffsetCommitTopic {
        name: String [..=9],
        topic_id: Uuid [10..],
        partitions: Vec<OffsetCommitPartition>,
    }

    struct OffsetCommitPartition {
        index: i32,
        committed_offset: i64,
        committed_leader_epoch: i32 [6..] = -1,
        committed_metadata: Option<String>,
    }

    struct OffsetCommitResponse {
        throttle_time_ms: i32 [3..],
        topics: Vec<CommittedTopic>,
    }

    struct CommittedTopic {
        name: String [..=9],
        topic_id: Uuid [10..],
        partitions: Vec<CommittedPartition>,
    }

    struct CommittedPartition {
        index: i32,
        error_code: ErrorCode,
    }
}
