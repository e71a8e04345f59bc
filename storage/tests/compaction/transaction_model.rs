//! Random transactions through rolls, compaction, truncation, kills and power loss. A
//! `read_committed` reader must always get the last committed value of each key, and nothing else
//! but earlier committed ones.

use std::collections::BTreeMap;

use fastrand::Rng;
use spliceway_protocol::batch::Marker;
use spliceway_protocol::{Offset, Producer};
use spliceway_storage::{CleaningError, CleaningLimits, LogConfig};

use crate::cleaner::{DELETE_RETENTION_MS, ROOMY, eager};
use crate::support::{Owner, batch, for_each_seed};

const PRODUCERS: i64 = 4;

/// What was written at each offset.
#[derive(Clone, Copy)]
enum Written {
    Record { producer: Option<i64>, key: u8 },
    Marker { producer: i64, committed: bool },
}

struct World {
    owner: Owner,
    rng: Rng,
    history: Vec<Written>,
    /// Compaction may have changed what is before this, so no truncation goes there.
    cleaned: usize,
}

#[test]
fn a_reader_sees_what_was_committed_and_nothing_else() {
    for_each_seed(60, run);
}

/// The seed truncates, dies and loses power just after a flush has deleted a snapshot.
#[test]
fn a_deleted_snapshot_never_returns_without_its_aborts() {
    run(Rng::with_seed(2726));
}

fn run(mut rng: Rng) {
    let (segment_bytes, compact) = (rng.u32(300..3000), rng.u8(..4) > 0);
    let config = LogConfig { segment_bytes, compact, index_interval_bytes: 150, ..eager() };
    let mut world = World { owner: Owner::new(config), rng, history: Vec::new(), cleaned: 0 };
    for _ in 0..40 {
        if world.rng.u8(..4) == 0 {
            world.owner.disk.kill_after(world.rng.u64(..60));
        }
        let outcome = (0..8).try_for_each(|_| world.step());
        assert!(outcome.is_ok() || world.owner.disk.is_killed(), "{outcome:?}");
        world.owner.disk.kill_after(u64::MAX / 2);
        if outcome.is_err() || world.rng.u8(..8) == 0 {
            world.restart();
        }
        world.check();
    }
}

impl World {
    fn step(&mut self) -> Result<(), CleaningError> {
        let (owner, rng) = (&mut self.owner, &mut self.rng);
        match rng.u8(..24) {
            0 | 1 => owner.flush()?,
            2 => owner.checkpoint()?,
            3 => owner.run_flush(owner.log.begin_index_flush())?,
            4 => owner.advance(DELETE_RETENTION_MS),
            5 | 6 => {
                self.cleaned = self.cleaned.max(owner.log.recovery_point().0 as usize);
                let table_bytes = if rng.bool() { 200 } else { ROOMY.table_bytes };
                owner.clean_within(CleaningLimits { table_bytes, ..ROOMY })?;
            }
            7 if rng.u8(..3) == 0 => self.truncate()?,
            8..=13 => self.mark()?,
            _ => self.write()?,
        }
        Ok(())
    }

    fn producer(&mut self) -> Producer {
        let id = Producer::new(self.rng.i64(0..PRODUCERS), 0).id;
        Producer { id, epoch: self.owner.log.progress(None, id).map_or(0, |it| it.epoch) }
    }

    fn write(&mut self) -> spliceway_storage::Result<()> {
        let (producer, key) = (self.producer(), self.rng.u8(b'a'..b'h'));
        let producer = Some(producer).filter(|_| self.rng.u8(..6) > 0);
        self.history.push(Written::Record { producer: producer.map(|it| it.id.0), key });
        let batch = batch(self.owner.now_ms, &char::from(key).to_string(), Some("value"));
        match producer {
            Some(producer) => self.owner.transact(producer, batch).map(drop),
            None => self.owner.append(batch).map(drop),
        }
    }

    fn mark(&mut self) -> spliceway_storage::Result<()> {
        let (mut producer, committed) = (self.producer(), self.rng.bool());
        producer.epoch += self.rng.i16(0..2);
        self.history.push(Written::Marker { producer: producer.id.0, committed });
        let marker = Marker { committed, coordinator_epoch: 0 };
        self.owner.append(marker.to_batch(producer, self.owner.now_ms)).map(drop)
    }

    fn truncate(&mut self) -> spliceway_storage::Result<()> {
        let end = self.rng.usize(self.cleaned.max(1)..=self.history.len().max(1));
        let point = self.owner.log.find_cut(Offset(end as i64)).run()?;
        let stand_in = Owner::new(self.owner.log.config().clone()).log;
        let log = std::mem::replace(&mut self.owner.log, stand_in);
        self.owner.log = log.rewind(point).run(self.owner.now_ms)?;
        self.history.truncate(end);
        Ok(())
    }

    fn restart(&mut self) {
        if self.rng.bool() {
            self.owner.disk.lose_power(&mut self.rng);
        }
        self.owner.reopen().unwrap();
        self.history.truncate(self.owner.end().0 as usize);
    }

    /// The key at each committed offset that is stable, and the last stable offset.
    fn expected(&self) -> (BTreeMap<i64, u8>, i64) {
        let (mut committed, mut open) = (BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
        for (offset, written) in (0..).zip(&self.history) {
            match *written {
                Written::Record { producer: None, key } => _ = committed.insert(offset, key),
                Written::Record { producer: Some(id), key } => {
                    open.entry(id).or_default().push((offset, key))
                }
                Written::Marker { producer, committed: true } => {
                    committed.extend(open.remove(&producer).unwrap_or_default())
                }
                Written::Marker { producer, committed: false } => _ = open.remove(&producer),
            }
        }
        let stable = open.values().map(|records| records[0].0).min();
        let stable = stable.unwrap_or(self.history.len() as i64);
        committed.retain(|offset, _| *offset < stable);
        (committed, stable)
    }

    fn check(&mut self) {
        let (expected, stable) = self.expected();
        assert_eq!(self.owner.log.last_stable(self.owner.end()), Offset(stable));
        let read = self.owner.committed(self.rng.usize(1..600)).unwrap();
        let read: BTreeMap<_, _> =
            read.iter().map(|it| (it.offset.0, it.key.as_ref().unwrap()[0])).collect();
        assert!(read.iter().all(|(offset, key)| expected.get(offset) == Some(key)), "{read:?}");
        let latest = |records: &BTreeMap<i64, u8>| {
            BTreeMap::from_iter(records.iter().map(|(at, key)| (*key, *at)))
        };
        assert_eq!(latest(&read), latest(&expected));
        assert!(self.owner.log.config().compact || read == expected);
    }
}
