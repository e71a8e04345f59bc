use crate::{ErrorCode, Uuid};

message! {
    struct DescribeQuorumRequest {
        topics: Vec<QuorumTopic>,
    }

    struct QuorumTopic {
        topic_name: String,
        partitions: Vec<QuorumPartition>,
    }

    struct QuorumPartition {
        index: i32,
    }

    struct DescribeQuorumResponse {
        error_code: ErrorCode,
        error_message: Option<String> [2..] = Some(String::new()),
        topics: Vec<DescribedQuorumTopic>,
        nodes: Vec<QuorumNode> [2..],
    }

    struct DescribedQuorumTopic {
        topic_name: String,
        partitions: Vec<DescribedQuorum>,
    }

    struct DescribedQuorum {
        index: i32,
        error_code: ErrorCode,
        error_message: Option<String> [2..] = Some(String::new()),
        leader_id: i32,
        leader_epoch: i32,
        high_watermark: i64,
        current_voters: Vec<QuorumReplica>,
        observers: Vec<QuorumReplica>,
    }

    struct QuorumReplica {
        replica_id: i32,
        replica_directory_id: Uuid [2..],
        log_end_offset: i64,
        last_fetch_timestamp: i64 [1..] = -1,
        last_caught_up_timestamp: i64 [1..] = -1,
    }

    struct QuorumNode {
        node_id: i32,
        listeners: Vec<QuorumListener>,
    }

    struct QuorumListener {
        name: String,
        host: String,
        port: u16,
    }
}

impl DescribeQuorumRequest {
    /// The name of Kafka's metadata log, whose partition 0 is the only quorum.
    pub const METADATA_TOPIC: &str = "__cluster_metadata";

    pub fn of_metadata() -> Self {
        let partitions = vec![QuorumPartition { index: 0 }];
        Self { topics: vec![QuorumTopic { topic_name: Self::METADATA_TOPIC.into(), partitions }] }
    }
}
