use crate::{ErrorCode, Uuid};

message! {
    struct DescribeTopicPartitionsRequest {
        /// Empty asks for all topics.
        topics: Vec<DescribableTopic>,
        response_partition_limit: i32 = 2000,
        cursor: Option<PartitionCursor>,
    }

    struct DescribableTopic {
        name: String,
    }

    /// The first partition of a page.
    struct PartitionCursor {
        topic_name: String,
        partition_index: i32,
    }

    struct DescribeTopicPartitionsResponse {
        throttle_time_ms: i32,
        topics: Vec<DescribedTopic>,
        next_cursor: Option<PartitionCursor>,
    }

    struct DescribedTopic {
        error_code: ErrorCode,
        name: Option<String>,
        topic_id: Uuid,
        is_internal: bool,
        partitions: Vec<DescribedPartition>,
        topic_authorized_operations: i32 = i32::MIN,
    }

    struct DescribedPartition {
        error_code: ErrorCode,
        index: i32,
        leader_id: i32,
        leader_epoch: i32 = -1,
        replica_nodes: Vec<i32>,
        isr_nodes: Vec<i32>,
        eligible_leader_replicas: Option<Vec<i32>>,
        last_known_elr: Option<Vec<i32>>,
        offline_replicas: Vec<i32>,
    }
}

nullable!(PartitionCursor);
