//! What a log should hold: a list of batches, and plain searches of it.

use spliceway_protocol::batch::{Batch, BatchHeader};
use spliceway_protocol::{LeaderEpoch, Offset};
use spliceway_storage::disk::Patience;
use spliceway_storage::{Appended, LogConfig, Result};

use crate::support::{Owner, StoredRecord, records_of};

#[derive(Default)]
pub struct History {
    /// Every batch that was appended and not lost. Deleted ones stay.
    batches: Vec<Batch>,
    records: Vec<StoredRecord>,
}

impl History {
    pub fn end(&self) -> Offset {
        Offset(self.records.len() as i64)
    }

    pub fn push(&mut self, mut batch: Batch, epoch: LeaderEpoch) -> Appended {
        (batch.header.base_offset, batch.header.leader_epoch) = (self.end(), Some(epoch));
        let answer = answer(&batch.header, false);
        self.records.extend(records_of(&batch));
        self.batches.push(batch);
        answer
    }

    /// A log can end inside a batch only where its records up to that point were deleted.
    pub fn truncate(&mut self, end: Offset) {
        self.batches.retain(|batch| batch.header.next_offset() <= end);
        self.records.truncate(end.0 as usize);
    }

    /// The batches of a producer, newest first.
    pub fn sent_by(&self, producer: i64) -> impl Iterator<Item = &Batch> {
        self.batches.iter().rev().filter(move |batch| batch.header.producer_id == producer)
    }

    fn batches_from(&self, offset: Offset) -> &[Batch] {
        &self.batches[self.batches.partition_point(|batch| batch.header.next_offset() <= offset)..]
    }

    /// The base of the first segment that retention keeps, of those that start at `bases`.
    pub fn retained_from(&self, bases: &[Offset], owner: &Owner) -> Offset {
        let LogConfig { retention_ms, retention_bytes, .. } = *owner.log.config();
        let ends = bases[1..].iter().copied().chain([self.end()]);
        let is_kept = |&(base, end): &(Offset, Offset)| {
            let records = &self.records[base.0 as usize..end.0 as usize];
            let rest: usize = self.batches_from(end).iter().map(|batch| batch.header.size()).sum();
            let is_recent = |record: &StoredRecord| {
                retention_ms.is_none_or(|limit| owner.now_ms - record.timestamp <= limit)
            };
            end > owner.log.start()
                && records.iter().any(is_recent)
                && retention_bytes.is_none_or(|limit| (rest as u64) < limit)
        };
        bases.iter().copied().zip(ends).find(is_kept).map_or(self.end(), |(base, _)| base)
    }

    /// Compares every answer that the log can give.
    pub fn check(&self, owner: &Owner) -> Result<()> {
        let expected = self.batches_from(owner.log.start());
        assert_eq!(owner.end(), self.end());
        assert!(owner.batches()? == expected, "the log holds other batches than were appended");
        self.check_offsets(owner)?;
        self.check_timestamps(owner)?;
        for pair in expected.windows(2) {
            let [epoch, next] = [0, 1].map(|at| pair[at].header.leader_epoch.unwrap());
            if epoch != next {
                let end = pair[1].header.base_offset;
                let epochs = [end + -1, end].map(|offset| owner.log.epoch_at(offset));
                assert_eq!(epochs, [Some(epoch), Some(next)]);
            }
        }
        Ok(())
    }

    fn check_offsets(&self, owner: &Owner) -> Result<()> {
        for offset in (owner.log.start().0..self.end().0).map(Offset) {
            let expected = self.batches_from(offset)[0].header;
            let region = owner.locate(offset)?.unwrap();
            let mut header = expected.to_bytes();
            region.file.read_at(&mut header, region.position, Patience::Wait)?;
            assert_eq!(BatchHeader::parse(&header), Ok(expected), "at offset {offset}");
            assert_eq!(region.first_batch_bytes, expected.size());
            assert_eq!(owner.log.epoch_at(offset), expected.leader_epoch, "at offset {offset}");
        }
        Ok(())
    }

    fn check_timestamps(&self, owner: &Owner) -> Result<()> {
        let records = &self.records[owner.log.start().0 as usize..];
        let place = |record: &StoredRecord| (record.timestamp, record.offset);
        let mut newest = None;
        // Between two records that set a new maximum, every timestamp has the same answer.
        let mut from = 0;
        for record in records {
            if record.timestamp >= from {
                for timestamp in [from, record.timestamp] {
                    assert_eq!(owner.find_timestamp(timestamp)?, Some(place(record)));
                }
                (newest, from) = (Some(place(record)), record.timestamp + 1);
            }
        }
        assert_eq!(owner.find_timestamp(from)?, None);
        let found = owner.log.find_newest().run(1 << 20)?;
        assert_eq!(found.map(|found| (found.timestamp, found.offset)), newest);
        Ok(())
    }
}

/// What the producer of a stored batch is told.
pub fn answer(header: &BatchHeader, duplicate: bool) -> Appended {
    let (base_offset, next_offset) = (header.base_offset, header.next_offset());
    Appended { base_offset, next_offset, timestamp: header.max_timestamp, duplicate }
}
