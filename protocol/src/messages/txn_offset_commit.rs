use super::TxnTopicResult;

message! {
    /// From version 5 it also adds the group to the transaction (KIP-890).
    struct TxnOffsetCommitRequest {
        transactional_id: String,
        group_id: String,
        producer_id: i64,
        producer_epoch: i16,
        generation_id_or_member_epoch: i32 [3..] = -1,
        member_id: String [3..],
        group_instance_id: Option<String> [3..],
        topics: Vec<TxnOffsetCommitTopic>,
    }

    struct TxnOffsetCommitTopic {
        name: String,
        partitions: Vec<TxnOffsetCommitPartition>,
    }

    struct TxnOffsetCommitPartition {
        index: i32,
        committed_offset: i64,
        committed_leader_epoch: i32 [2..] = -1,
        committed_metadata: Option<String>,
    }

    struct TxnOffsetCommitResponse {
        throttle_time_ms: i32,
        topics: Vec<TxnTopicResult>,
    }
}
