//! What becomes of records and their batches.

use spliceway_protocol::Offset;
use spliceway_protocol::batch::{
    Batch, BatchBuilder, BatchHeader, Codec, Decompressor, Headers, Record, TimestampType,
};
use spliceway_storage::CleaningLimits;

use crate::cleaner::{DELETE_RETENTION_MS, ROOMY, batch_of, eager};
use crate::support::{Owner, from_producer, records_of};

#[test]
fn a_thinned_batch_keeps_its_codec_and_its_append_time() {
    for codec in Codec::ALL {
        let mut owner = Owner::new(eager());
        let mut batch = batch_of("aba", 5, codec);
        batch.stamp(77);
        owner.append(batch).unwrap();
        owner.segment("a");
        owner.clean();
        let thinned = &owner.batches().unwrap()[0];
        let header = thinned.header;
        assert_eq!(owner.summary(), "b1 a3");
        assert_eq!((header.base_offset, header.last_offset_delta), (Offset(0), 2));
        assert_eq!(header.codec(), Some(codec));
        assert_eq!(header.timestamp_type(), TimestampType::LogAppendTime);
        assert_eq!(records_of(thinned)[0].timestamp, 77);
    }
}

#[test]
fn a_record_keeps_its_headers_and_one_without_a_key_goes() {
    let mut owner = Owner::new(eager());
    let mut buffer = Vec::new();
    let headers = Headers::encode(&[(b"trace", Some(b"7")), (b"flag", None)], &mut buffer);
    let record =
        Record { offset: Offset(1), timestamp: 9, key: Some(b""), value: Some(b""), headers };
    let mut builder = BatchBuilder::default();
    builder.add(3, None, Some(b"no key")).push(&record);
    owner.append(builder.finish(Codec::None)).unwrap();
    owner.seal();
    owner.clean();

    let Batch { header, body } = &owner.batches().unwrap()[0];
    let mut decompressor = Decompressor::new(0);
    assert_eq!(decompressor.records(header, body).unwrap().collect::<Vec<_>>(), [Ok(record)]);
}

#[test]
fn an_old_tombstone_stays_from_its_first_cleaning() {
    let mut owner = Owner::new(eager());
    owner.segment("a Ab");
    owner.advance(50 * DELETE_RETENTION_MS);
    owner.clean();
    let horizon_ms = owner.now_ms + DELETE_RETENTION_MS;

    owner.advance(DELETE_RETENTION_MS - 1);
    owner.segment("b");
    owner.clean();
    let batch = &owner.batches().unwrap()[0];
    assert_eq!(owner.summary(), "A1 b3");
    assert_eq!(batch.header.delete_horizon(), Some(horizon_ms));
    assert_eq!(records_of(batch)[0].timestamp, 0);

    owner.advance(1);
    owner.clean();
    assert_eq!(owner.summary(), "b3");
}

#[test]
fn a_tombstone_gets_no_horizon_while_a_value_before_it_remains() {
    let mut owner = Owner::new(eager());
    owner.segment("a");
    owner.clean();
    owner.segment("BA");
    let pass = owner.begin_pass(CleaningLimits { table_bytes: 0, ..ROOMY }).unwrap();
    owner.finish_pass(pass).unwrap();
    assert_eq!(owner.summary(), "a0 B1 A2");
    assert_eq!(owner.batches().unwrap()[1].header.delete_horizon(), None);
}

#[test]
fn a_log_of_expired_tombstones_still_leads_to_its_end() {
    let mut owner = Owner::new(eager());
    owner.append(batch_of("abAB", 0, Codec::Zstd)).unwrap();
    owner.seal();
    owner.clean();
    owner.advance(DELETE_RETENTION_MS);
    owner.clean();
    let [Batch { header, body }] = &owner.batches().unwrap()[..] else { panic!("one batch stays") };
    assert_eq!((header.record_count, header.next_offset()), (0, owner.end()));
    assert_eq!((header.codec(), header.delete_horizon(), body.len()), (Some(Codec::None), None, 0));
}

#[test]
fn a_producers_last_batch_stays_until_it_expires() {
    let mut owner = Owner::new(eager());
    let sent = |sequence| from_producer(batch_of("a", 0, Codec::Lz4), 7, 2, sequence);
    owner.append_all([sent(0), sent(1)]).unwrap();
    owner.segment("a");
    owner.clean();
    let BatchHeader { producer_id, producer_epoch, base_sequence, record_count, .. } =
        owner.batches().unwrap()[0].header;
    assert_eq!((producer_id, producer_epoch, base_sequence, record_count), (7, 2, 1, 0));

    for snapshot in owner.files(".snapshot") {
        owner.disk.set_content(&snapshot, b"");
    }
    owner.reopen().unwrap();
    assert!(owner.append(sent(1)).unwrap().duplicate);

    owner.log.expire_producers(1);
    owner.segment("b");
    owner.clean();
    assert_eq!(owner.batches().unwrap().len(), 2);
}
