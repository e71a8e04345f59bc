use crate::{ErrorCode, Uuid};

message! {
    /// Names one group up to version 7, and any number from version 8.
    struct OffsetFetchRequest {
        group_id: String [..=7],
        /// Null asks for every offset of the group.
        topics: Option<Vec<OffsetFetchTopic>> [..=7] = Some(Vec::new()),
        groups: Vec<OffsetFetchGroup> [8..],
        require_stable: bool [7..],
    }

    struct OffsetFetchGroup {
        group_id: String,
        member_id: Option<String> [9..],
        member_epoch: i32 [9..] = -1,
        topics: Option<Vec<OffsetFetchTopic>>,
    }

    struct OffsetFetchTopic {
        name: String [..=9],
        topic_id: Uuid [10..],
        partition_indexes: Vec<i32>,
    }

    struct OffsetFetchResponse {
        throttle_time_ms: i32 [3..],
        topics: Vec<TopicOffsets> [..=7],
        error_code: ErrorCode [2..=7],
        groups: Vec<GroupOffsets> [8..],
    }

    struct GroupOffsets {
        group_id: String,
        topics: Vec<TopicOffsets>,
        error_code: ErrorCode,
    }

    struct TopicOffsets {
        name: String [..=9],
        topic_id: Uuid [10..],
        partitions: Vec<PartitionOffset>,
    }

    struct PartitionOffset {
        index: i32,
        committed_offset: i64,
        committed_leader_epoch: i32 [5..] = -1,
        metadata: Option<String>,
        error_code: ErrorCode,
    }
}

impl PartitionOffset {
    /// The answer for a partition that has no offset.
    pub fn missing(index: i32, error_code: ErrorCode) -> Self {
        let metadata = Some(String::new());
        Self { index, committed_offset: -1, committed_leader_epoch: -1, metadata, error_code }
    }
}
