use super::TxnTopic;
use crate::ErrorCode;

message! {
    struct DescribeProducersRequest {
        topics: Vec<TxnTopic>,
    }

    struct DescribeProducersResponse {
        throttle_time_ms: i32,
        topics: Vec<TopicProducers>,
    }

    struct TopicProducers {
        name: String,
        partitions: Vec<PartitionProducers>,
    }

    struct PartitionProducers {
        index: i32,
        error_code: ErrorCode,
        error_message: Option<String>,
        active_producers: Vec<ActiveProducer>,
    }

    struct ActiveProducer {
        producer_id: i64,
        producer_epoch: i32,
        last_sequence: i32 = -1,
        last_timestamp: i64 = -1,
        coordinator_epoch: i32,
        current_txn_start_offset: i64 = -1,
    }
}
