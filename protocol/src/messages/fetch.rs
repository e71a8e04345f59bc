use super::{CurrentLeader, NodeEndpoint};
use crate::wire::Records;
use crate::{ErrorCode, Uuid};

message! {
    struct FetchRequest {
        replica_id: i32 [..=14] = -1,
        max_wait_ms: i32,
        min_bytes: i32,
        max_bytes: i32 = i32::MAX,
        isolation_level: i8,
        session_id: i32 [7..],
        session_epoch: i32 [7..] = -1,
        topics: Vec<FetchTopic>,
        forgotten_topics: Vec<ForgottenTopic> [7..],
        rack_id: String [11..],
        cluster_id: Option<String> [12.., tag 0],
        replica_state: ReplicaState [15.., tag 1],
    }

    struct ReplicaState {
        replica_id: i32 = -1,
        replica_epoch: i64 = -1,
    }

    struct FetchTopic {
        name: String [..=12],
        topic_id: Uuid [13..],
        partitions: Vec<FetchPartition>,
    }

    struct FetchPartition {
        index: i32,
        current_leader_epoch: i32 [9..] = -1,
        fetch_offset: i64,
        last_fetched_epoch: i32 [12..] = -1,
        log_start_offset: i64 [5..] = -1,
        partition_max_bytes: i32,
        replica_directory_id: Uuid [17.., tag 0],
        high_watermark: i64 [18.., tag 1] = i64::MAX,
    }

    struct ForgottenTopic {
        name: String [..=12],
        topic_id: Uuid [13..],
        partitions: Vec<i32>,
    }

    struct FetchResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode [7..],
        session_id: i32 [7..],
        topics: Vec<FetchedTopic>,
        node_endpoints: Vec<NodeEndpoint> [16.., tag 0],
    }

    struct FetchedTopic {
        name: String [..=12],
        topic_id: Uuid [13..],
        partitions: Vec<FetchedPartition>,
    }

    struct FetchedPartition {
        index: i32,
        error_code: ErrorCode,
        high_watermark: i64 = -1,
        last_stable_offset: i64 = -1,
        log_start_offset: i64 [5..] = -1,
        aborted_transactions: Option<Vec<AbortedTransaction>>,
        preferred_read_replica: i32 [11..] = -1,
        records: Option<Records> = Some(Records::EMPTY),
        diverging_epoch: DivergingEpoch [12.., tag 0],
        current_leader: CurrentLeader [12.., tag 1],
    }

    struct AbortedTransaction {
        producer_id: i64,
        first_offset: i64,
    }

    struct DivergingEpoch {
        epoch: i32 = -1,
        end_offset: i64 = -1,
    }
}
