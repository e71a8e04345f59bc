use crate::ErrorCode;

message! {
    /// Clients send one transaction, up to version 3. Later versions are for brokers.
    struct AddPartitionsToTxnRequest {
        transactions: Vec<TxnAddition> [4..],
        transactional_id: String [..=3],
        producer_id: i64 [..=3],
        producer_epoch: i16 [..=3],
        topics: Vec<TxnTopic> [..=3],
    }

    struct TxnAddition {
        transactional_id: String,
        producer_id: i64,
        producer_epoch: i16,
        /// Asks whether the partitions are in the transaction, and adds none (KIP-890).
        verify_only: bool,
        topics: Vec<TxnTopic>,
    }

    /// The partitions of one topic, as every message about transactions names them.
    struct TxnTopic {
        name: String,
        partitions: Vec<i32>,
    }

    struct AddPartitionsToTxnResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode [4..],
        transactions: Vec<TxnAdditionResult> [4..],
        topics: Vec<TxnTopicResult> [..=3],
    }

    struct TxnAdditionResult {
        transactional_id: String,
        topics: Vec<TxnTopicResult>,
    }

    struct TxnTopicResult {
        name: String,
        partitions: Vec<TxnPartitionResult>,
    }

    struct TxnPartitionResult {
        index: i32,
        error_code: ErrorCode,
    }
}
