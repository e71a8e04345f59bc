use crate::wire::Records;
use crate::{ErrorCode, Uuid};

message! {
    struct ProduceRequest {
        transactional_id: Option<String>,
        acks: i16,
        timeout_ms: i32,
        topics: Vec<ProduceTopic>,
    }

    struct ProduceTopic {
        name: String [..=12],
        topic_id: Uuid [13..],
        partitions: Vec<ProducePartition>,
    }

    struct ProducePartition {
        index: i32,
        records: Option<Records>,
    }

    struct ProduceResponse {
        topics: Vec<ProducedTopic>,
        throttle_time_ms: i32,
        node_endpoints: Vec<NodeEndpoint> [10.., tag 0],
    }

    struct ProducedTopic {
        name: String [..=12],
        topic_id: Uuid [13..],
        partitions: Vec<ProducedPartition>,
    }

    struct ProducedPartition {
        index: i32,
        error_code: ErrorCode,
        base_offset: i64 = -1,
        log_append_time_ms: i64 = -1,
        log_start_offset: i64 [5..] = -1,
        record_errors: Vec<RecordError> [8..],
        error_message: Option<String> [8..],
        current_leader: CurrentLeader [10.., tag 0],
    }

    struct RecordError {
        batch_index: i32,
        message: Option<String>,
    }

    /// Where a partition's leadership went (KIP-951).
    struct CurrentLeader {
        leader_id: i32 = -1,
        leader_epoch: i32 = -1,
    }

    struct NodeEndpoint {
        node_id: i32,
        host: String,
        port: i32,
        rack: Option<String>,
    }
}
