//! Transactions in a log: the last stable offset, the aborts, and what compaction makes of both.

use std::collections::BTreeSet;

use bytes::Bytes;
use spliceway_protocol::batch::{Batch, BatchHeader, Codec, Marker};
use spliceway_protocol::{Offset, Producer};
use spliceway_storage::disk::{Disk, Patience};
use spliceway_storage::{Aborted, AppendError, LogConfig, Read, Result};

use crate::cleaner::{DELETE_RETENTION_MS, ROOMY, batch_of, eager, next_replacement};
use crate::support::{Owner, StoredRecord, from_producer, records_of};

const A: Producer = Producer::new(1, 0);
const B: Producer = Producer::new(2, 0);
const COMMIT: Marker = Marker { committed: true, coordinator_epoch: 5 };
const ABORT: Marker = Marker { committed: false, coordinator_epoch: 5 };

impl Owner {
    /// Writes the producer's next batch, in its transaction.
    pub fn transact(&mut self, producer: Producer, mut batch: Batch) -> Result<Offset> {
        let progress = self.log.progress(None, producer.id).filter(|it| it.epoch == producer.epoch);
        let sequence = progress.map_or(0, |progress| progress.last_sequence + 1);
        batch.header.attributes |= BatchHeader::transactional(producer, sequence).attributes;
        let batch = from_producer(batch, producer.id.0, producer.epoch, sequence);
        Ok(self.append(batch)?.base_offset)
    }

    fn add(&mut self, producer: Producer, keys: &str) {
        self.transact(producer, batch_of(keys, self.now_ms, Codec::None)).unwrap();
    }

    fn mark(&mut self, producer: Producer, marker: Marker) {
        self.append(marker.to_batch(producer, self.now_ms)).unwrap();
    }

    /// The whole batches of one `read_committed` fetch, and its aborts.
    fn fetch(
        &self,
        offset: Offset,
        max_bytes: usize,
    ) -> Result<Option<(Vec<Batch>, Vec<Aborted>)>> {
        let limit = self.log.last_stable(self.end());
        let Read::Lookup(lookup) = self.log.read_stable(offset, limit, max_bytes) else {
            return Ok(None);
        };
        let region = lookup.run(Patience::Wait)?;
        let mut bytes = vec![0; region.len];
        region.file.read_at(&mut bytes, region.position, Patience::Wait)?;
        let mut bytes = Bytes::from(bytes);
        let batches = Vec::from_iter(std::iter::from_fn(|| Batch::split_from(&mut bytes).unwrap()));
        Ok((!batches.is_empty()).then_some((batches, region.aborted)))
    }

    /// What a `read_committed` consumer gets, by the rule that Kafka's clients follow.
    pub fn committed(&self, max_bytes: usize) -> Result<Vec<StoredRecord>> {
        let (mut records, mut offset) = (Vec::new(), self.log.start());
        while let Some((batches, mut aborts)) = self.fetch(offset, max_bytes)? {
            let mut aborting = BTreeSet::new();
            for batch in batches {
                let header = &batch.header;
                offset = header.next_offset();
                let begun = aborts.extract_if(.., |abort| abort.first < offset);
                aborting.extend(begun.map(|abort| abort.producer.0));
                match Marker::parse(header, &batch.body) {
                    Some(marker) if marker.committed => {}
                    Some(_) => _ = aborting.remove(&header.producer_id),
                    None if header.is_transactional() && aborting.contains(&header.producer_id) => {
                    }
                    None => records.extend(records_of(&batch)),
                }
            }
        }
        records.retain(|record| record.offset >= self.log.start());
        Ok(records)
    }

    fn committed_offsets(&self) -> Vec<i64> {
        self.committed(usize::MAX).unwrap().iter().map(|record| record.offset.0).collect()
    }

    fn batch_offsets(&self) -> Vec<i64> {
        self.batches().unwrap().iter().map(|batch| batch.header.base_offset.0).collect()
    }
}

#[test]
fn the_last_stable_offset_waits_for_the_marker_to_be_committed() {
    let mut owner = Owner::new(LogConfig::default());
    owner.put("x");
    owner.add(A, "a");
    owner.add(B, "b");
    owner.mark(A, COMMIT);
    owner.mark(B, ABORT);
    let stable = [0, 1, 2, 3, 4, 5].map(|committed| owner.log.last_stable(Offset(committed)).0);
    assert_eq!(stable, [0, 1, 1, 1, 2, 5]);
    assert_eq!(owner.committed_offsets(), [0, 1]);
}

#[test]
fn an_open_transaction_outlives_expiry_and_a_restart() {
    let mut owner = Owner::new(LogConfig::default());
    owner.put("x");
    owner.add(A, "a");
    owner.log.expire_producers(i64::MAX);
    owner.checkpoint().and_then(|()| owner.reopen()).unwrap();
    assert_eq!(owner.log.last_stable(owner.end()), Offset(1));
    let plain = from_producer(batch_of("b", 0, Codec::None), A.id.0, 0, 1);
    assert_eq!(owner.append_all([plain]).unwrap(), [Err(AppendError::OutsideTransaction)]);
}

#[test]
fn markers_of_earlier_epochs_and_coordinators_are_refused_after_a_restart_too() {
    let mut owner = Owner::new(LogConfig::default());
    let next = Producer { epoch: 1, ..A };
    owner.add(A, "a");
    owner.mark(next, COMMIT);
    owner.checkpoint().and_then(|()| owner.reopen()).unwrap();
    let check = |owner: &Owner, epoch, marker| {
        owner.log.progress(None, A.id).unwrap().check_marker(epoch, marker, true)
    };
    assert_eq!(check(&owner, 1, COMMIT), Ok(()));
    owner.add(next, "b");
    assert_eq!(check(&owner, 0, ABORT), Err(AppendError::StaleEpoch { sent: 0, current: 1 }));
    assert_eq!(check(&owner, 1, COMMIT), Err(AppendError::LateMarker { epoch: 1 }));
    let deposed = Marker { coordinator_epoch: 4, ..ABORT };
    assert_eq!(
        check(&owner, 2, deposed),
        Err(AppendError::StaleCoordinator { sent: 4, current: 5 })
    );
    assert_eq!(check(&owner, 2, ABORT), Ok(()));
}

#[test]
fn a_fetch_lists_the_aborts_of_later_segments_and_not_a_whole_index() {
    let mut owner = Owner::new(LogConfig { index_interval_bytes: 200, ..LogConfig::default() });
    owner.add(A, "a");
    for _ in 0..2000 {
        owner.add(B, "b");
        owner.mark(B, ABORT);
    }
    owner.seal();
    owner.mark(A, ABORT);
    owner.seal();
    let (batches, aborts) = owner.fetch(Offset(0), 1000).unwrap().unwrap();
    assert!(aborts.len() < batches.len(), "{aborts:?}");
    assert_eq!(aborts.last().map(|abort| (abort.producer, abort.marker.0)), Some((A.id, 4001)));
    assert_eq!(owner.committed(1000).unwrap(), []);
}

#[test]
fn a_damaged_or_deleted_index_is_rebuilt_at_the_next_start() {
    let mut owner = Owner::new(LogConfig::default());
    owner.add(A, "a");
    owner.seal();
    owner.mark(A, ABORT);
    owner.segment("b");
    owner.checkpoint().unwrap();
    let index = owner.files(".txnindex").remove(0);
    let intact = owner.disk.content(&index).unwrap();
    owner.disk.set_content(&index, &[0xff; 34]);
    let error = owner.committed(usize::MAX).unwrap_err().to_string();
    assert!(error.contains(".txnindex is damaged at position 0"), "{error}");
    owner.reopen().unwrap();
    assert_eq!((owner.committed_offsets(), owner.disk.content(&index)), (vec![2], Some(intact)));

    owner.checkpoint().unwrap();
    owner.files("index").iter().for_each(|path| owner.disk.remove_file(path).unwrap());
    owner.reopen().unwrap();
    assert_eq!(owner.committed_offsets(), [2]);
}

#[test]
fn compaction_stops_at_an_open_transaction_and_only_committed_records_supersede() {
    let mut owner = Owner::new(eager());
    owner.segment("a b");
    owner.add(A, "a");
    owner.add(B, "b");
    owner.seal();
    owner.clean();
    assert_eq!(owner.batch_offsets(), [0, 1, 2, 3]);
    owner.mark(A, COMMIT);
    owner.mark(B, ABORT);
    assert_eq!(owner.clean(), 0, "the markers could still be lost");
    owner.flush().unwrap();
    owner.clean();
    assert_eq!(owner.committed_offsets(), [1, 2]);
}

#[test]
fn a_marker_and_its_abort_outlive_their_records_by_the_delete_retention() {
    let mut owner = Owner::new(eager());
    owner.add(A, "a");
    owner.mark(A, ABORT);
    owner.add(A, "b");
    owner.mark(A, COMMIT);
    owner.seal();
    owner.clean();
    assert_eq!(owner.batch_offsets(), [1, 2, 3]);
    owner.segment("c");
    owner.clean();
    assert_eq!((owner.batch_offsets(), owner.files(".txnindex").len()), (vec![1, 2, 3, 4], 1));
    owner.advance(DELETE_RETENTION_MS);
    owner.clean();
    assert_eq!((owner.batch_offsets(), owner.files(".txnindex").len()), (vec![2, 3, 4], 0));
    assert_eq!(owner.committed_offsets(), [2, 4]);
}

#[test]
fn a_lookup_that_began_before_a_cleaning_never_loses_its_aborts() {
    let mut owner = Owner::new(eager());
    owner.add(A, "a");
    owner.mark(A, ABORT);
    owner.segment("b");
    let Read::Lookup(lookup) = owner.log.read_stable(Offset(0), owner.end(), usize::MAX) else {
        panic!("there is something to read");
    };
    let replacement = next_replacement(&mut owner.begin_pass(ROOMY).unwrap());
    owner.install(replacement).unwrap();
    assert!(matches!(lookup.run(Patience::Wait), Err(spliceway_storage::StorageError::Retired)));
}
