use crate::ErrorCode;

message! {
    /// A filter that is empty, negative or null lets everything through.
    struct ListTransactionsRequest {
        state_filters: Vec<String>,
        producer_id_filters: Vec<i64>,
        /// Only transactions that have run for longer than this many milliseconds.
        duration_filter: i64 [1..] = -1,
        transactional_id_pattern: Option<String> [2..],
    }

    struct ListTransactionsResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        unknown_state_filters: Vec<String>,
        transaction_states: Vec<ListedTransaction>,
    }

    struct ListedTransaction {
        transactional_id: String,
        producer_id: i64,
        transaction_state: String,
    }
}
