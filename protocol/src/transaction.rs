//! The records of `__transaction_state`, byte for byte as Kafka writes them.

use bytes::Bytes;

use crate::format::{Format, KEY};
use crate::messages::TxnTopic;
use crate::wire::{DecodeError, Reader, Wire, Writer};

/// The topic that holds every transactional id, in the partition that
/// [`partition_of`](crate::group::partition_of) gives.
pub const TRANSACTIONS_TOPIC: &str = "__transaction_state";

const KEY_TYPE: i16 = 0;
const VALUE: Format = Format { newest: 1, first_flexible: 1 };

message! {
    /// All that is known of one transactional id. Times are milliseconds since 1970.
    struct StoredTransaction {
        producer_id: i64,
        producer_epoch: i16,
        timeout_ms: i32,
        /// Empty, Ongoing, PrepareCommit, PrepareAbort, CompleteCommit, CompleteAbort, Dead and
        /// PrepareEpochFence, from 0.
        status: i8,
        /// Null when the status is Empty.
        topics: Option<Vec<TxnTopic>>,
        last_update_timestamp: i64,
        start_timestamp: i64,
        /// The producer id of the last transaction, once its epochs have run out.
        previous_producer_id: i64 [1.., tag 0] = -1,
        /// The producer id that takes over when this transaction completes.
        next_producer_id: i64 [1.., tag 1] = -1,
        client_transaction_version: i16 [1.., tag 2],
        next_producer_epoch: i16 [1.., tag 3] = -1,
    }
}

/// A change to one transactional id. A value of `None` is a tombstone.
#[derive(Debug, Clone, PartialEq)]
pub struct TransactionRecord {
    pub transactional_id: String,
    pub value: Option<StoredTransaction>,
}

impl TransactionRecord {
    /// `None` for a type of record that means nothing here.
    pub fn decode(key: &Bytes, value: Option<&Bytes>) -> Result<Option<Self>, DecodeError> {
        let key = &mut Reader::new(key, KEY);
        if i16::decode(key)? != KEY_TYPE {
            return Ok(None);
        }
        let transactional_id = String::decode(key)?;
        let value = value.map(|value| VALUE.decode(value)).transpose()?;
        Ok(Some(Self { transactional_id, value }))
    }

    pub fn encode_key(&self, buffer: &mut Vec<u8>) {
        let key = &mut Writer::new(buffer, KEY);
        KEY_TYPE.encode(key);
        key.string(&self.transactional_id);
    }

    /// Writes nothing for a tombstone.
    pub fn encode_value(&self, buffer: &mut Vec<u8>) {
        if let Some(value) = &self.value {
            VALUE.encode(VALUE.newest, value, buffer);
        }
    }
}
