//! A follower's log: copies, cuts and restarts.

use bytes::Bytes;
use fastrand::Rng;
use spliceway_protocol::batch::Batch;
use spliceway_protocol::{LeaderEpoch, Offset};
use spliceway_storage::disk::Patience;
use spliceway_storage::{AppendError, CopyError, CutPoint, LogConfig};

use crate::fixtures::findings;
use crate::support::{DATA_DIR, Owner, batch, for_each_seed, from_producer};

const NEWEST: LeaderEpoch = LeaderEpoch(1000);

fn at(offset: i64, epoch: i32) -> Batch {
    let mut batch = batch(offset + 1, "key", Some(&format!("{offset} of epoch {epoch}")));
    (batch.header.base_offset, batch.header.leader_epoch) =
        (Offset(offset), Some(LeaderEpoch(epoch)));
    batch
}

fn bytes(batches: &[Batch]) -> Bytes {
    batches.iter().flat_map(Batch::to_bytes).collect()
}

fn copy(owner: &mut Owner, batches: &[Batch]) {
    owner.copy(bytes(batches), NEWEST).unwrap().unwrap();
}

fn truncated(owner: Owner, offset: i64) -> Owner {
    let point = owner.log.find_cut(Offset(offset)).run().unwrap();
    owner.rewind(point).unwrap()
}

#[test]
fn copies_keep_their_offsets_and_epochs_over_any_gap() {
    let mut owner = Owner::new(LogConfig { compact: true, ..LogConfig::default() });
    let batches = [at(3, 0), at(4, 2), at(90, 2), at(1 << 40, 5)];
    let cut_short = [bytes(&batches), at(1 << 41, 5).to_bytes().slice(..70)].concat();
    owner.copy(cut_short.into(), NEWEST).unwrap().unwrap();
    owner.checkpoint().and_then(|()| owner.reopen()).unwrap();
    assert_eq!(owner.batches().unwrap(), batches);
    let starts = [(0, 3), (2, 4), (5, 1 << 40)].map(|(epoch, at)| (LeaderEpoch(epoch), Offset(at)));
    assert_eq!(owner.log.epochs(), starts);
}

#[test]
fn a_bad_copy_is_refused() {
    let mut owner = Owner::new(LogConfig::default());
    copy(&mut owner, &[at(0, 0)]);
    let mut flipped = at(1, 0);
    flipped.header.max_timestamp += 1;
    let mut refusal = |batch| owner.copy(bytes(&[batch]), LeaderEpoch(1)).unwrap().unwrap_err();
    assert_eq!(refusal(flipped), CopyError::Checksum(Offset(1)));
    assert!(matches!(refusal(at(0, 0)), CopyError::Offsets { .. }));
    assert!(matches!(refusal(at(i64::MAX - 1, 0)), CopyError::Offsets { .. }));
    assert!(matches!(refusal(at(1, 2)), CopyError::Epoch { .. }));
    assert_eq!(owner.end(), Offset(1));
}

#[test]
fn a_cut_takes_back_the_sequences_of_its_batches() {
    let mut owner = Owner::new(LogConfig::default());
    let sent = |sequence| from_producer(at(sequence as i64, 0), 7, 0, sequence);
    copy(&mut owner, &[sent(0), sent(1), sent(2)]);
    owner.checkpoint().unwrap();
    let mut owner = truncated(owner, 1);
    let answers = owner.append_all([sent(0), sent(2), sent(1)]).unwrap();
    assert!(answers[0].unwrap().duplicate);
    assert_eq!(answers[1], Err(AppendError::OutOfOrder { sent: 2, expected: 1 }));
    assert_eq!(answers[2].unwrap().base_offset, Offset(1));
}

#[test]
fn a_reader_of_records_that_were_cut_never_gets_their_successors() {
    for offset in [1, 2] {
        let mut owner = Owner::new(LogConfig::default());
        copy(&mut owner, &[at(0, 0)]);
        owner.roll().unwrap();
        copy(&mut owner, &[at(1, 0), at(2, 0)]);
        let region = owner.locate(Offset(offset)).unwrap().unwrap();
        let mut owner = truncated(owner, offset);
        copy(&mut owner, &[at(offset, 1), at(offset + 1, 1)]);

        let mut read = vec![0; region.first_batch_bytes];
        if region.file.read_at(&mut read, region.position, Patience::Wait).is_ok() {
            assert_eq!(read, at(offset, 0).to_bytes());
        }
    }
}

#[test]
fn the_committed_offset_is_remembered_as_far_as_the_log_is() {
    let mut owner = Owner::new(LogConfig::default());
    copy(&mut owner, &[at(0, 0), at(1, 0), at(2, 0)]);
    owner.flush().unwrap();
    copy(&mut owner, &[at(3, 0)]);
    owner.log.note_committed(Offset(4));
    owner.dir.save_checkpoints().and_then(|()| owner.reopen()).unwrap();
    assert_eq!(owner.log.committed(), Offset(3));

    let mut owner = truncated(owner, 1);
    copy(&mut owner, &[at(1, 1), at(2, 1)]);
    owner.reopen().unwrap();
    assert_eq!(owner.log.committed(), Offset(1));
}

/// A log, and the batches that it should hold.
struct Follower {
    owner: Owner,
    model: Vec<Batch>,
    epoch: i32,
}

impl Follower {
    fn grow(&mut self, rng: &mut Rng) {
        let mut offset = self.owner.end().0;
        let batches = (0..rng.u8(1..20)).map(|_| {
            offset += [1, 1, 1, 9][rng.usize(..4)];
            at(offset - 1, self.epoch)
        });
        let batches: Vec<_> = batches.collect();
        copy(&mut self.owner, &batches);
        self.model.extend(batches);
    }

    /// Cuts the log, and may lose power at any step of that, or after it.
    fn cut(mut self, rng: &mut Rng) -> Self {
        let (disk, config) = (self.owner.disk.clone(), self.owner.log.config().clone());
        let offset = Offset(rng.i64(0..=self.owner.end().0));
        let (point, kept) = match rng.u8(..6) {
            0 => (CutPoint::restart_at(offset + rng.i64(0..100)), 0),
            _ => (
                self.owner.log.find_cut(offset).run().unwrap(),
                self.model.partition_point(|batch| batch.header.base_offset < offset),
            ),
        };
        let synced =
            self.model.partition_point(|it| it.header.base_offset < self.owner.log.synced());
        if rng.bool() {
            disk.kill_after(rng.u64(..60));
        }
        let rewound = self.owner.rewind(point);
        if rewound.is_ok() {
            self.model.truncate(kept);
        }
        self.owner = match rewound {
            Ok(owner) if rng.bool() && !disk.is_killed() => {
                disk.kill_after(u64::MAX / 2);
                owner
            }
            ended => {
                drop(ended);
                disk.lose_power(rng);
                let owner = Owner::open(&disk, config, 0).unwrap();
                let survivors = owner.batches().unwrap().len();
                assert!(survivors >= synced.min(kept), "{survivors} of {synced}, {kept}");
                self.model.truncate(survivors);
                owner
            }
        };
        Self { epoch: self.epoch + 1, ..self }
    }
}

#[test]
fn copies_and_cuts_match_their_model_through_power_loss() {
    for_each_seed(200, |mut rng| {
        let config = LogConfig {
            segment_bytes: [50, 900, 1 << 20][rng.usize(..3)],
            index_interval_bytes: [0, 300][rng.usize(..2)],
            compact: true,
            ..LogConfig::default()
        };
        let mut follower = Follower { owner: Owner::new(config), model: Vec::new(), epoch: 0 };
        for _ in 0..30 {
            match rng.u8(..6) {
                0 => follower.owner.flush().unwrap(),
                1 => follower.owner.checkpoint().unwrap(),
                2 | 3 => follower = follower.cut(&mut rng),
                _ => follower.grow(&mut rng),
            }
            assert_eq!(follower.owner.batches().unwrap(), follower.model);
            for header in follower.model.iter().map(|batch| batch.header) {
                assert_eq!(follower.owner.log.epoch_at(header.base_offset), header.leader_epoch);
                let found = follower.owner.find_timestamp(header.max_timestamp).unwrap();
                assert_eq!(found, Some((header.max_timestamp, header.base_offset)));
            }
        }
        follower.owner.checkpoint().unwrap();
        assert_eq!(findings(&follower.owner.disk, DATA_DIR), []);
    });
}
