use super::TxnTopic;
use crate::ErrorCode;

message! {
    struct DescribeTransactionsRequest {
        transactional_ids: Vec<String>,
    }

    struct DescribeTransactionsResponse {
        throttle_time_ms: i32,
        transaction_states: Vec<DescribedTransaction>,
    }

    struct DescribedTransaction {
        error_code: ErrorCode,
        transactional_id: String,
        transaction_state: String,
        transaction_timeout_ms: i32,
        transaction_start_time_ms: i64,
        producer_id: i64,
        producer_epoch: i16,
        topics: Vec<TxnTopic>,
    }
}
