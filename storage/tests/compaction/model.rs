//! Seeded histories, checked against the list of all that was written.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fastrand::Rng;
use spliceway_protocol::Offset;
use spliceway_protocol::batch::{Batch, BatchBuilder, BatchHeader, Codec};
use spliceway_storage::{CleaningLimits, CleaningStep, LogConfig};

use crate::cleaner::{DELETE_RETENTION_MS, ROOMY, eager};
use crate::support::{Owner, StoredRecord, for_each_seed, from_producer, records_of};

const PRODUCERS: usize = 3;

struct World {
    rng: Rng,
    owner: Owner,
    limits: CleaningLimits,
    keys: u8,
    sequences: [i32; PRODUCERS],
    /// Each with the time of its append.
    written: BTreeMap<Offset, (Batch, i64)>,
}

impl World {
    fn new(mut rng: Rng) -> Self {
        let config = LogConfig {
            segment_bytes: rng.u32(400..1500),
            index_interval_bytes: rng.u32(0..300),
            ..eager()
        };
        Self {
            owner: Owner::new(config),
            limits: CleaningLimits { table_bytes: [80, 200, 4000][rng.usize(..3)], ..ROOMY },
            keys: rng.u8(2..16),
            sequences: [0; PRODUCERS],
            written: BTreeMap::new(),
            rng,
        }
    }

    fn random_batch(&mut self) -> Batch {
        let (rng, now_ms) = (&mut self.rng, self.owner.now_ms);
        let mut builder = BatchBuilder::default();
        for _ in 0..rng.usize(1..6) {
            let value = (rng.u8(..4) > 0).then(|| vec![rng.u8(..); rng.usize(..20)]);
            builder.add(now_ms + rng.i64(0..500), Some(&[rng.u8(..self.keys)]), value.as_deref());
        }
        let mut batch = builder.finish(Codec::ALL[rng.usize(..Codec::ALL.len())]);
        if rng.u8(..5) == 0 {
            batch.stamp(now_ms);
        }
        let producer = rng.usize(..2 * PRODUCERS);
        let Some(next) = self.sequences.get_mut(producer) else {
            return batch;
        };
        let sequence = std::mem::replace(next, *next + batch.header.record_count);
        from_producer(batch, producer as i64, 0, sequence)
    }

    /// Appends durably, so that the crashes that follow may lose nothing.
    fn write(&mut self, batches: usize) {
        for _ in 0..batches {
            let mut batch = self.random_batch();
            batch.header.base_offset = self.owner.append(batch.clone()).unwrap().base_offset;
            self.written.insert(batch.header.base_offset, (batch, self.owner.now_ms));
        }
        self.owner.flush().unwrap();
    }

    fn crash(&mut self, lose_power: bool) {
        if lose_power {
            self.owner.disk.lose_power(&mut self.rng);
        }
        self.owner.reopen().unwrap();
        self.owner.assert_no_leftovers();
    }

    /// Kills the next recovery somewhere.
    fn interrupt_recovery(&mut self) {
        let Owner { disk, log, now_ms, .. } = &self.owner;
        disk.restart();
        disk.kill_after(self.rng.u64(..16));
        let outcome = Owner::open(disk, log.config().clone(), *now_ms);
        assert!(outcome.is_ok() || disk.is_killed());
    }

    fn delete_some(&mut self) {
        let start = self.owner.log.start();
        let offset = start + self.rng.i64(0..=(self.owner.end() - start) / 3);
        self.owner.log.delete_before(offset)().and_then(|()| self.owner.retain()).unwrap();
    }

    /// Runs a pass with appends and deletions between its steps.
    fn clean_in_traffic(&mut self) {
        let Some(mut cleaning) = self.owner.begin_pass(self.limits) else { return };
        loop {
            let step = cleaning.run().unwrap();
            match self.rng.u8(..8) {
                0 => self.delete_some(),
                1 | 2 => self.write(3),
                _ => {}
            }
            match step {
                CleaningStep::Replace(replacement) => self.owner.install(replacement).unwrap(),
                CleaningStep::Done(cleaned) => return self.owner.log.finish_cleaning(cleaned),
            }
        }
    }

    fn step(&mut self) {
        match self.rng.u8(..12) {
            0..4 => self.write(5),
            4..7 => self.clean_in_traffic(),
            7 => self.owner.advance(self.rng.i64(0..DELETE_RETENTION_MS)),
            8 => self.owner.checkpoint().unwrap(),
            9 => {
                let segment_bytes = self.rng.u32(400..3000);
                let config = LogConfig { segment_bytes, ..self.owner.log.config().clone() };
                self.owner.log.set_config(Arc::new(config));
            }
            _ => {
                let lose_power = self.rng.bool();
                self.owner.disk.kill_after(self.rng.u64(..80));
                let outcome = self.owner.clean_within(self.limits);
                assert!(outcome.is_ok() || self.owner.disk.is_killed());
                self.crash(lose_power);
                self.owner.flush().unwrap();
            }
        }
    }

    /// The last record of each key that the log start leaves, and when it was written.
    fn latest(&self) -> BTreeMap<Option<Vec<u8>>, (StoredRecord, i64)> {
        let records = self.written.values().flat_map(|(batch, written_ms)| {
            records_of(batch).into_iter().map(|record| (record.key.clone(), (record, *written_ms)))
        });
        records.filter(|(_, (record, _))| record.offset >= self.owner.log.start()).collect()
    }

    fn check(&self) {
        let found = self.owner.records().unwrap();
        for (key, (latest, written_ms)) in self.latest() {
            match found.iter().rfind(|record| record.key == key) {
                Some(record) => assert_eq!(*record, latest),
                None => {
                    assert_eq!(latest.value, None, "{latest:?} was lost");
                    assert!(self.owner.now_ms >= written_ms + DELETE_RETENTION_MS);
                }
            }
        }
        self.check_batches();
        self.check_lookups(&found);
    }

    fn check_batches(&self) {
        let batches = self.owner.batches().unwrap();
        for batch in &batches {
            let (original, _) = &self.written[&batch.header.base_offset];
            let identity = |header: &BatchHeader| {
                let producer = (header.producer_id, header.producer_epoch, header.base_sequence);
                (header.last_offset_delta, header.leader_epoch, header.timestamp_type(), producer)
            };
            assert_eq!(identity(&batch.header), identity(&original.header));
            let (records, originals) = (records_of(batch), records_of(original));
            assert!(records.iter().all(|record| originals.contains(record)));
            assert!(records.is_empty() || batch.header.codec() == original.header.codec());
            if records == originals && batch.header.delete_horizon().is_none() {
                assert_eq!(batch, original);
            }
        }
        let headers = self.written.values().map(|(batch, _)| batch.header);
        let ends = headers.clone().filter_map(|it| Some((it.producer()?, it.last_offset())));
        let ends = ends.collect::<BTreeMap<_, _>>().into_values();
        let kept: BTreeSet<_> = batches.iter().map(|batch| batch.header.last_offset()).collect();
        for end in ends.chain(headers.map(|header| header.last_offset()).next_back()) {
            assert!(end < self.owner.log.start() || kept.contains(&end), "{end} ends no batch");
        }
    }

    fn check_lookups(&self, found: &[StoredRecord]) {
        let mut rng = self.rng.clone();
        for _ in 0..3 {
            let timestamp = rng.i64(0..self.owner.now_ms + 600);
            let first = found.iter().find(|record| record.timestamp >= timestamp);
            let answer = self.owner.find_timestamp(timestamp).unwrap();
            assert_eq!(answer, first.map(|it| (it.timestamp, it.offset)));
        }
        let newest = self.owner.log.find_newest().run(1 << 20).unwrap();
        assert_eq!(newest.map(|it| it.timestamp), found.iter().map(|it| it.timestamp).max());
    }

    /// Given time, exactly the last values are left.
    fn check_settles(&mut self) {
        self.owner.seal();
        self.owner.clean_within(self.limits).unwrap();
        self.owner.advance(DELETE_RETENTION_MS);
        self.owner.clean_within(self.limits).unwrap();
        let mut values: Vec<_> = self.latest().into_values().map(|(record, _)| record).collect();
        values.retain(|record| record.value.is_some());
        values.sort_by_key(|record| record.offset);
        assert_eq!(self.owner.records().unwrap(), values);
        self.check();
    }
}

#[test]
fn any_history_keeps_the_last_value_of_each_key() {
    for_each_seed(25, |rng| {
        let mut world = World::new(rng);
        for _ in 0..30 {
            world.step();
            world.check();
        }
        world.check_settles();
    });
}

/// A log with segments to thin out, segments to merge and tombstones to drop.
fn ready_to_clean(rng: Rng) -> World {
    let mut world = World::new(rng);
    world.limits.table_bytes = world.limits.table_bytes.max(200);
    world.write(10);
    world.owner.seal();
    world.owner.clean();
    world.owner.advance(DELETE_RETENTION_MS);
    for _ in 0..2 {
        world.write(3);
        world.owner.seal();
    }
    world
}

fn crash_at_every_step(lose_power: bool) {
    for_each_seed(3, |rng| {
        for step in 0.. {
            let mut world = ready_to_clean(rng.clone());
            world.rng = Rng::with_seed(rng.get_seed() ^ step);
            world.owner.disk.kill_after(step);
            if world.owner.clean_within(world.limits).is_ok() {
                return assert!(step > 20, "only {step} steps");
            }
            assert!(world.owner.disk.is_killed());
            if world.rng.bool() {
                world.interrupt_recovery();
            }
            world.crash(lose_power);
            world.check();
            world.check_settles();
        }
    });
}

#[test]
fn a_kill_at_any_step_loses_nothing() {
    crash_at_every_step(false);
}

#[test]
fn power_loss_at_any_step_loses_nothing() {
    crash_at_every_step(true);
}
