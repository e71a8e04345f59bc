//! Producers that write, retry and misbehave, and the answers that they should get.

use spliceway_protocol::batch::{Batch, BatchBuilder, Codec};
use spliceway_storage::{AppendError, Appended};

use super::World;
use super::history::answer;
use crate::support::from_producer;

const PRODUCERS: i64 = 4;
const MAX_IN_FLIGHT: usize = 5;

type Exchange = (Batch, Result<Appended, AppendError>);

impl World {
    /// A batch to send. If the log should accept it, the history has it already.
    pub(super) fn next_exchange(&mut self) -> Exchange {
        let (id, fresh) = (self.rng.i64(..).rem_euclid(PRODUCERS), self.fresh_batch());
        let last = self.history.sent_by(id).next().map(|batch| batch.header);
        let Some(last) = last else {
            // The first sequences wrap soon.
            return self.accepted(from_producer(fresh, id, 1, i32::MAX - 10));
        };
        let (epoch, expected) = (last.producer_epoch, last.last_sequence().wrapping_add(1));
        let expected = expected & i32::MAX;
        let is_known = last.base_offset >= self.producers_from;
        match self.rng.u8(..20) {
            0..4 => self.accepted(fresh),
            4 => self.accepted(from_producer(fresh, id, epoch + 1, 0)),
            5 if is_known => {
                let error = AppendError::StaleEpoch { sent: epoch - 1, current: epoch };
                (from_producer(fresh, id, epoch - 1, expected), Err(error))
            }
            6 if is_known => {
                let sent = expected.wrapping_add(100) & i32::MAX;
                let error = AppendError::OutOfOrder { sent, expected };
                (from_producer(fresh, id, epoch, sent), Err(error))
            }
            7..11 if is_known => self.retry(id, epoch),
            _ => self.accepted(from_producer(fresh, id, epoch, expected)),
        }
    }

    fn accepted(&mut self, batch: Batch) -> Exchange {
        (batch.clone(), Ok(self.history.push(batch, self.epoch)))
    }

    fn retry(&mut self, id: i64, epoch: i16) -> Exchange {
        let recent = self.history.sent_by(id).take(self.rng.usize(1..=MAX_IN_FLIGHT));
        let original = recent
            .filter(|batch| batch.header.producer_epoch == epoch)
            .filter(|batch| batch.header.base_offset >= self.producers_from)
            .last()
            .unwrap();
        (original.clone(), Ok(answer(&original.header, true)))
    }

    fn fresh_batch(&mut self) -> Batch {
        let mut builder = BatchBuilder::default();
        for _ in 0..self.rng.u8(1..4) {
            let timestamp = self.owner.now_ms + self.rng.i64(-self.skew_ms..=self.skew_ms);
            let len = if self.rng.u8(..30) == 0 { 200 } else { self.rng.usize(..20) };
            let mut value = vec![0; len];
            self.rng.fill(&mut value);
            builder.add(timestamp, None, Some(&value));
        }
        builder.finish(if self.rng.u8(..20) == 0 { Codec::Snappy } else { Codec::None })
    }
}
