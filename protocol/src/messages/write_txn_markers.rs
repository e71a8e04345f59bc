use super::{TxnTopic, TxnTopicResult};

message! {
    struct WriteTxnMarkersRequest {
        markers: Vec<TxnMarker>,
    }

    struct TxnMarker {
        producer_id: i64,
        producer_epoch: i16,
        committed: bool,
        topics: Vec<TxnTopic>,
        coordinator_epoch: i32,
        /// At 2, a marker must raise the producer's epoch (KIP-1228).
        transaction_version: i8 [2..],
    }

    struct WriteTxnMarkersResponse {
        markers: Vec<TxnMarkerResult>,
    }

    struct TxnMarkerResult {
        producer_id: i64,
        topics: Vec<TxnTopicResult>,
    }
}
