//! Seeded operations and faults, against a model of what the log should hold.

mod clients;
mod history;

use std::sync::Arc;

use fastrand::Rng;
use rustix::io::Errno;
use spliceway_protocol::{LeaderEpoch, Offset};
use spliceway_storage::{DataSync, Flush, LogConfig, Result, StorageError};

use crate::fixtures::findings;
use crate::support::{DATA_DIR, Owner, SimDisk, for_each_seed};
use history::History;

const STEPS: usize = 250;
const START_MS: i64 = 1_700_000_000_000;

#[test]
fn the_log_matches_its_model_through_faults_and_crashes() {
    for_each_seed(150, |rng| {
        let mut world = World::new(rng);
        (0..STEPS).for_each(|_| world.step());
        world.crash();
        world.owner.reopen().and_then(|()| world.owner.checkpoint()).unwrap();
        assert!(!world.owner.log.is_dirty());
        assert_eq!(findings(&world.owner.disk, DATA_DIR), []);
    });
}

/// A job that appends and rolls overtake.
enum Job {
    Flush(Flush),
    DataSync(DataSync),
}

struct Running {
    job: Job,
    makes_durable: Offset,
    has_run: bool,
}

struct World {
    rng: Rng,
    owner: Owner,
    running: Option<Running>,
    history: History,
    epoch: LeaderEpoch,
    /// How far timestamps stray from the clock.
    skew_ms: i64,
    /// Power loss must keep the records below this.
    synced: Offset,
    /// No crash may move the start below the first, and nothing moved it past the second.
    starts: (Offset, Offset),
    /// Batches below this were deleted, and a fault may have taken the memory of them.
    producers_from: Offset,
}

fn random_config(rng: &mut Rng) -> LogConfig {
    LogConfig {
        segment_bytes: [800, 3000, 1 << 20][rng.usize(..3)],
        segment_ms: [300, 1 << 30][rng.usize(..2)],
        segment_jitter_ms: rng.i64(0..100),
        segment_index_bytes: [24, 120, 1 << 20, 1 << 20][rng.usize(..4)],
        index_interval_bytes: [0, 100, 400][rng.usize(..3)],
        retention_ms: rng.bool().then(|| rng.i64(50..2000)),
        retention_bytes: rng.bool().then(|| rng.u64(1..10_000)),
        ..LogConfig::default()
    }
}

impl World {
    fn new(mut rng: Rng) -> Self {
        let mut world = Self {
            owner: Owner::open(&SimDisk::default(), random_config(&mut rng), START_MS).unwrap(),
            skew_ms: [0, 20, 1000][rng.usize(..3)],
            rng,
            running: None,
            history: History::default(),
            epoch: LeaderEpoch(0),
            synced: Offset(0),
            starts: Default::default(),
            producers_from: Offset(0),
        };
        world.lead();
        world
    }

    fn step(&mut self) {
        self.owner.advance(self.rng.i64(0..20));
        match self.operate() {
            Ok(()) => {}
            Err(error) if error.is_shortage() && !self.owner.disk.is_killed() => {
                self.history.truncate(self.owner.end());
            }
            Err(StorageError::Io { .. }) => self.crash(),
            Err(error) => panic!("{error}"),
        }
        self.starts.1 = self.starts.1.max(self.owner.log.start());
    }

    fn operate(&mut self) -> Result<()> {
        let (disk, idle) = (self.owner.disk.clone(), self.running.is_none());
        match self.rng.u8(..100) {
            0..42 => return self.append(),
            42..68 => return self.advance_job(),
            68..73 => return self.owner.dir.save_checkpoints(),
            73..80 if idle => return self.retain(),
            80..82 if idle => return self.delete_records(),
            82 => return self.history.check(&self.owner),
            83 => return self.owner.roll(),
            84..87 => self.lead(),
            87..92 => disk.kill_after(self.rng.u64(..12)),
            92 => disk.fail_after(self.rng.u64(..12), Errno::IO),
            93 => disk.set_free_bytes(Some(self.rng.u64(..300))),
            94..98 => disk.set_free_bytes(None),
            98 => self.crash(),
            _ if self.rng.u8(..4) == 0 => self.recreate_topic(),
            _ => {}
        }
        Ok(())
    }

    fn lead(&mut self) {
        self.epoch.0 += self.rng.i32(0..3);
        self.owner.log.begin_epoch(self.epoch);
    }

    fn append(&mut self) -> Result<()> {
        let (batches, expected): (Vec<_>, Vec<_>) =
            (0..self.rng.u8(1..5)).map(|_| self.next_exchange()).unzip();
        assert_eq!(self.owner.append_all(batches)?, expected);
        Ok(())
    }

    fn advance_job(&mut self) -> Result<()> {
        match self.running.take() {
            None => self.running = Some(self.begin_job()),
            Some(running) if !running.has_run => {
                match &running.job {
                    Job::Flush(flush) => flush.run()?,
                    Job::DataSync(sync) => sync.run()?,
                }
                self.synced = self.synced.max(running.makes_durable);
                self.running = Some(Running { has_run: true, ..running });
            }
            Some(Running { job: Job::Flush(flush), .. }) => self.owner.log.finish_flush(flush),
            Some(Running { job: Job::DataSync(sync), .. }) => {
                self.owner.log.finish_data_sync(&sync);
            }
        }
        Ok(())
    }

    fn begin_job(&mut self) -> Running {
        let Owner { log, now_ms, .. } = &self.owner;
        let (job, makes_durable) = match self.rng.u8(..4) {
            0 => (Job::Flush(log.begin_index_flush()), Offset(0)),
            1 => (Job::DataSync(log.begin_data_sync(*now_ms)), self.owner.end()),
            _ => (Job::Flush(log.begin_full_flush(*now_ms)), self.owner.end()),
        };
        Running { job, makes_durable, has_run: false }
    }

    fn retain(&mut self) -> Result<()> {
        let bases = self.owner.segment_bases();
        let expected = self.history.retained_from(&bases, &self.owner);
        self.owner.retain()?;
        assert_eq!(self.owner.segment_bases()[0], expected, "of the segments at {bases:?}");
        if expected > bases[0] {
            self.starts.0 = self.starts.0.max(expected);
        }
        Ok(())
    }

    fn delete_records(&mut self) -> Result<()> {
        let offset = Offset(self.rng.i64(self.owner.log.start().0..=self.owner.end().0));
        self.owner.log.delete_before(offset)()?;
        self.starts.0 = offset;
        Ok(())
    }

    /// Ends the process, and at times the power. True if it did that.
    fn interrupt(&mut self) -> bool {
        let lost_power = self.rng.bool();
        self.owner.disk.restart();
        self.owner.disk.set_free_bytes(None);
        if lost_power {
            self.owner.disk.lose_power(&mut self.rng);
        }
        if self.rng.u8(..3) == 0 {
            self.owner.disk.kill_after(self.rng.u64(..16));
        }
        lost_power
    }

    /// Repeats `start` until no crash interrupts it. Tells it, and the caller, of power loss.
    fn restart(&mut self, mut start: impl FnMut(&Owner, bool) -> Result<Owner>) -> bool {
        self.running = None;
        let mut lost_power = false;
        loop {
            lost_power |= self.interrupt();
            match start(&self.owner, lost_power) {
                Ok(owner) if !owner.disk.is_killed() => {
                    self.owner = owner;
                    return lost_power;
                }
                Err(error) if !self.owner.disk.is_killed() => panic!("cannot restart: {error}"),
                _ => {}
            }
        }
    }

    fn crash(&mut self) {
        let committed = self.owner.end();
        self.starts.1 = self.starts.1.max(self.owner.log.start());
        let lost_power =
            self.restart(|old, _| Owner::open(&old.disk, old.log.config().clone(), old.now_ms));
        let (start, end) = (self.owner.log.start(), self.owner.end());
        let least = if lost_power { self.synced } else { committed };
        assert!((least..=self.history.end()).contains(&end), "ends at {end}, and had {least}");
        assert!((self.starts.0..=self.starts.1).contains(&start), "starts at {start}");
        if lost_power {
            self.producers_from = self.producers_from.max(self.starts.1).min(end);
        }
        self.history.truncate(end);
        self.history.check(&self.owner).unwrap();
        self.lead();
    }

    fn recreate_topic(&mut self) {
        let (config, purge) = (random_config(&mut self.rng), self.rng.bool());
        let mut removed = false;
        self.restart(|old, lost_power| {
            let dir = Owner::open_dir(&old.disk)?;
            if !removed || lost_power {
                dir.remove(&Owner::partition())?;
                removed = true;
            }
            if purge {
                dir.purge()?;
            }
            let (name, config) = (Owner::partition(), Arc::new(config.clone()));
            let log = dir.open_log(&name, Owner::TOPIC, config, old.now_ms)?;
            Ok(Owner { disk: old.disk.clone(), dir, log, now_ms: old.now_ms })
        });
        assert_eq!((self.owner.log.start(), self.owner.end()), (Offset(0), Offset(0)));
        self.history = History::default();
        (self.synced, self.starts, self.producers_from) = Default::default();
        self.lead();
    }
}
