//! The records of `__transaction_state`.

use bytes::Bytes;
use fastrand::Rng;

use super::Sample;
use crate::messages::TxnTopic;
use crate::transaction::{StoredTransaction, TransactionRecord};

const KEY: Bytes = Bytes::from_static(b"\0\0\0\x01t");

fn record(value: Option<StoredTransaction>) -> TransactionRecord {
    TransactionRecord { transactional_id: "t".into(), value }
}

#[test]
fn records_read_back_whole_and_not_when_cut_short() {
    let mut rng = Rng::with_seed(1);
    for record in (0..50).map(|_| record(Sample::sample(&mut rng))) {
        let (mut key, mut value) = (Vec::new(), Vec::new());
        record.encode_key(&mut key);
        record.encode_value(&mut value);
        assert_eq!(key, KEY);
        let value = Bytes::from(value);
        let whole = (!value.is_empty()).then_some(&value);
        assert_eq!(TransactionRecord::decode(&KEY, whole), Ok(Some(record)));
        for cut in 0..value.len() {
            assert!(TransactionRecord::decode(&KEY, Some(&value.slice(..cut))).is_err());
        }
    }
}

#[test]
fn version_0_has_classic_lengths_and_no_tags() {
    let value: [&[u8]; 8] = [
        &0_i16.to_be_bytes(),
        &7_i64.to_be_bytes(),
        &2_i16.to_be_bytes(),
        &60_000_i32.to_be_bytes(),
        &[1],
        b"\0\0\0\x01\0\x01a\0\0\0\x01\0\0\0\x05",
        &20_i64.to_be_bytes(),
        &10_i64.to_be_bytes(),
    ];
    let expected = StoredTransaction {
        producer_id: 7,
        producer_epoch: 2,
        timeout_ms: 60_000,
        status: 1,
        topics: Some(vec![TxnTopic { name: "a".into(), partitions: vec![5] }]),
        last_update_timestamp: 20,
        start_timestamp: 10,
        ..<_>::default()
    };
    let decoded = TransactionRecord::decode(&KEY, Some(&value.concat().into()));
    assert_eq!(decoded, Ok(Some(record(Some(expected)))));
}

#[test]
fn records_of_other_types_are_passed_over() {
    assert_eq!(TransactionRecord::decode(&Bytes::from_static(b"\0\x01"), None), Ok(None));
}
