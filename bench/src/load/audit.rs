//! Reads back what transactional producers wrote, as a `read_committed` consumer does.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use spliceway_protocol::Offset;
use spliceway_protocol::batch::{Batch, RecordIter};
use spliceway_protocol::client::Aborts;
use spliceway_protocol::messages::{FetchRequest, FetchedPartition};
use spliceway_protocol::wire::Records;

use super::worker::STALL;
use crate::cluster::{Session, Topic, sole};
use crate::interrupt::wait_for;
use crate::units::MIB;

const VALUE_BYTES: usize = 100;
const FETCH_BYTES: i32 = 16 * MIB as i32;
const READ_COMMITTED: i8 = 1;

/// What a record says of itself. An aborted one has the number of the commit that follows it.
#[derive(Debug, Clone, Copy)]
pub struct Stamp {
    pub producer: u64,
    pub transaction: u64,
}

impl Stamp {
    pub fn to_value(self) -> [u8; VALUE_BYTES] {
        let mut value = [b'x'; VALUE_BYTES];
        value[..8].copy_from_slice(&self.producer.to_be_bytes());
        value[8..16].copy_from_slice(&self.transaction.to_be_bytes());
        value
    }

    fn of(value: &[u8]) -> Option<Self> {
        let mut numbers = value.as_chunks().0.iter().map(|bytes| u64::from_be_bytes(*bytes));
        let stamp = Self { producer: numbers.next()?, transaction: numbers.next()? };
        (stamp.to_value() == value).then_some(stamp)
    }
}

#[derive(Default)]
pub struct Audit {
    positions: HashMap<i32, Offset>,
    /// How many commits of each producer each partition has shown.
    counts: HashMap<(i32, u64), u64>,
}

impl Audit {
    /// Reads each partition to its high watermark, which means waiting for the last markers.
    pub fn catch_up(&mut self, session: &mut Session, topic: &Topic) -> Result<()> {
        for index in 0..topic.partition_count() as i32 {
            wait_for(&format!("the last transaction in partition {index}"), STALL, || {
                let from = *self.positions.entry(index).or_default();
                let fetch = topic.fetch([(index, from)].into_iter(), FETCH_BYTES);
                let fetch = FetchRequest { isolation_level: READ_COMMITTED, min_bytes: 0, ..fetch };
                let fetched = sole(sole(session.call(&fetch)?.topics)?.partitions)?;
                let end = Offset(fetched.high_watermark);
                self.read(fetched)?;
                Ok((self.positions[&index] >= end).then_some(()))
            })?;
        }
        Ok(())
    }

    fn read(&mut self, fetched: FetchedPartition) -> Result<()> {
        let FetchedPartition { index, error_code, aborted_transactions, records, .. } = fetched;
        ensure!(!error_code.is_error(), "partition {index} refused a read: {error_code}");
        let mut aborts = Aborts::new(aborted_transactions.unwrap_or_default());
        let mut bytes = records.map(Records::into_bytes).unwrap_or_default();
        while let Some(Batch { header, body }) = Batch::split_from(&mut bytes)? {
            self.positions.insert(index, header.next_offset());
            if !aborts.admits(&header) {
                continue;
            }
            for record in RecordIter::new(&header, &body) {
                let stamp = record?.value.and_then(Stamp::of).context("a record is not as sent")?;
                self.expect(index, stamp)?;
                *self.counts.entry((index, stamp.producer)).or_default() += 1;
            }
        }
        Ok(())
    }

    /// Fails unless the partition has shown exactly the commits that come before `next`.
    pub fn expect(&self, partition: i32, Stamp { producer, transaction }: Stamp) -> Result<()> {
        let seen = self.counts.get(&(partition, producer)).copied().unwrap_or(0);
        ensure!(
            seen == transaction,
            "partition {partition} shows {seen} commits of producer {producer}, and not {transaction}"
        );
        Ok(())
    }
}

#[test]
fn an_unlisted_abort_or_a_lost_commit_is_noticed() {
    use spliceway_protocol::batch::{BatchBuilder, Codec};

    let read = |transactions: &[u64]| {
        let mut builder = BatchBuilder::default();
        for &transaction in transactions {
            builder.add(0, None, Some(&Stamp { producer: 7, transaction }.to_value()));
        }
        let records = Some(Records::Bytes(builder.finish(Codec::None).to_bytes()));
        let mut audit = Audit::default();
        audit.read(FetchedPartition { records, ..Default::default() })?;
        audit.expect(0, Stamp { producer: 7, transaction: 3 })
    };
    assert!(read(&[0, 1, 2]).is_ok());
    for wrong in [&[0, 1, 1, 2][..], &[0, 2], &[0, 1], &[0, 1, 2, 3]] {
        assert!(read(wrong).is_err(), "{wrong:?}");
    }
}
