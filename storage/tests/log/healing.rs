//! Finding damage, serving around it, and mending it from another log.

use spliceway_protocol::batch::{BatchHeader, Marker};
use spliceway_protocol::{LeaderEpoch, Offset, Producer, ProducerId};
use spliceway_storage::disk::Disk;
use spliceway_storage::{CopyError, RepairError};

use crate::fixtures::*;
use crate::support::{DATA_DIR, Owner, batch, for_each_seed};

/// Flips a bit of the batch at `offset`.
fn flip(owner: &Owner, offset: i64, bit: usize) {
    let path = Owner::path(&format!("{:020}.log", offset - offset % SEGMENT_BATCHES));
    let at = (offset % SEGMENT_BATCHES) as usize * BATCH_BYTES + bit / 8;
    spoil(&owner.disk, &path, |bytes| bytes[at] ^= 1 << (bit % 8));
}

const IN_A_RECORD: usize = 80 * 8;

#[track_caller]
fn assert_same(owner: &Owner, other: &Owner) {
    assert!(contents(owner, ".log").concat() == contents(other, ".log").concat());
    assert_eq!((owner.flaws(), owner.log.epochs()), (vec![], other.log.epochs()));
}

#[test]
fn a_flipped_bit_is_found_and_mended_wherever_it_is() {
    let intact = filled();
    for_each_seed(500, |mut rng| {
        // The first and last of a segment, of an epoch and of the log, and one in the index.
        let offset = rng.choice([0, 19, 29, 30, 43, 60, 69]).unwrap();
        // Mostly where the CRC does not reach.
        let bytes = rng.choice([17, 17, BATCH_BYTES]).unwrap();
        let mut owner = filled();
        flip(&owner, offset, rng.usize(..bytes * 8));
        if rng.bool() {
            owner.reopen().unwrap();
        }
        assert!(owner.scrub().unwrap().iter().any(|flaw| flaw.contains(&offset)));
        assert!(owner.locate(Offset(offset)).is_err());
        for other in (0..FILLED_END).filter(|other| other.abs_diff(offset) == 2) {
            owner.locate(Offset(other)).unwrap();
        }
        owner.repair_from(&intact).unwrap();
        assert_same(&owner.rebuilt(), &intact);
    });
}

#[test]
fn a_read_stops_short_of_a_flaw_and_a_search_by_time_does_not_pass_over_it() {
    let mut owner = filled();
    flip(&owner, 25, IN_A_RECORD);
    assert_eq!(owner.scrub().unwrap().pop(), Some(25..26));
    let region = owner.locate(Offset(22)).unwrap().unwrap();
    assert_eq!((region.len, region.reaches_limit), (3 * BATCH_BYTES, false));
    assert_eq!(owner.locate(Offset(26)).unwrap().unwrap().len, 14 * BATCH_BYTES);
    assert!(owner.find_timestamp(timestamp_of(25)).is_err());
    assert_eq!(owner.find_timestamp(timestamp_of(38)).unwrap().unwrap().1, Offset(38));
}

#[test]
fn two_logs_that_are_damaged_in_different_places_mend_each_other() {
    let [mut one, mut other] = [filled(), filled()];
    [3, 25, 69].into_iter().for_each(|offset| flip(&one, offset, IN_A_RECORD));
    [4, 23, 68].into_iter().for_each(|offset| flip(&other, offset, 9 * 8));
    other.reopen().unwrap();
    assert_eq!([one.scrub().unwrap().len(), other.scrub().unwrap().len()], [3, 3]);
    one.repair_from(&other).unwrap();
    other.repair_from(&one).unwrap();
    assert_same(&one, &filled());
    assert_same(&other.rebuilt(), &filled());
}

#[test]
fn a_copy_that_is_damaged_short_or_of_another_history_is_refused() {
    let (damaged, misplaced) = (filled(), filled());
    flip(&damaged, 35, IN_A_RECORD);
    flip(&misplaced, 35, 7 * 8 + 2);
    let [short, diverged] = [33, FILLED_END].map(|end| {
        let mut owner = Owner::new(small_segments());
        owner.log.begin_epoch(LeaderEpoch(1));
        fill_to(&mut owner, end);
        owner
    });
    for lender in [damaged, misplaced, short, diverged] {
        let mut owner = filled();
        flip(&owner, 35, IN_A_RECORD + 1);
        let before = (owner.scrub().unwrap(), contents(&owner, ".log"));
        assert!(matches!(owner.repair_from(&lender), Err(RepairError::Unfit(Offset(35)))));
        assert_eq!((owner.flaws(), contents(&owner, ".log")), before);
    }
}

#[test]
fn a_crash_at_any_step_of_a_repair_leaves_the_old_segment_or_the_new() {
    let intact = filled();
    for_each_seed(200, |mut rng| {
        let (mut owner, offset) = (filled(), [25, 65][rng.usize(..2)]);
        flip(&owner, offset, IN_A_RECORD);
        owner.scrub().unwrap();
        owner.disk.kill_after(rng.u64(..90));
        let _killed = owner.repair_from(&intact);
        if rng.bool() {
            owner.disk.lose_power(&mut rng);
        }
        owner.reopen().unwrap();
        assert!(owner.scrub().unwrap().iter().all(|flaw| *flaw == (offset..offset + 1)));
        owner.repair_from(&intact).unwrap();
        assert_same(&owner.rebuilt(), &intact);
    });
}

#[test]
fn a_segment_that_is_gone_is_fetched_again() {
    let mut owner = filled();
    owner.disk.remove_file(&owner.files("20.log")[0]).unwrap();
    owner.reopen().unwrap();
    assert_eq!(owner.scrub().unwrap().pop(), Some(20..40));
    owner.repair_from(&filled()).unwrap();
    assert_same(&owner, &filled());
}

#[test]
fn a_rewind_keeps_what_is_before_its_cut_even_if_that_is_damaged_and_not_synced() {
    for (damaged, known) in [(72, false), (72, true), (75, true), (76, true)] {
        let [mut owner, mut intact] = [filled(), filled()];
        fill_to(&mut owner, 79);
        fill_to(&mut intact, 76);
        flip(&owner, damaged, IN_A_RECORD);
        if known {
            owner.scrub().unwrap();
        }
        let point = owner.log.find_cut(Offset(76)).run().unwrap();
        let mut owner = owner.rewind(point).unwrap();
        assert_eq!((owner.end(), owner.log.has_flaws()), (Offset(76), damaged < 76));

        // No snapshot may forget the batch that the replay could not read.
        owner.checkpoint().and_then(|()| owner.reopen()).unwrap();
        owner.repair_from(&intact).unwrap();
        let mut owner = owner.rebuilt();
        assert_same(&owner, &intact);
        assert!(owner.append(numbered(75)).unwrap().duplicate);
    }
}

#[test]
fn a_start_tells_damage_past_the_last_sync_from_a_torn_write() {
    // In a record, in a length, and in the base offset of the last batch.
    for (offset, bit) in [(72, IN_A_RECORD), (72, 9 * 8), (74, 7 * 8 + 4), (72, 7 * 8 + 4)] {
        let mut owner = filled();
        fill_to(&mut owner, 75);
        flip(&owner, offset, bit);
        let before = contents(&owner, ".log").concat();
        owner.reopen().unwrap();
        assert_eq!((owner.end(), owner.log.was_cut_at_damage()), (Offset(offset), true));
        assert!([contents(&owner, ".log"), contents(&owner, ".cut")].concat().concat() == before);
        owner.advance(1 << 40);
        owner.retain().unwrap();
        assert!(owner.files(".cut").is_empty());
    }
    let mut owner = filled();
    fill_to(&mut owner, 75);
    spoil(&owner.disk, &owner.files("60.log")[0], |bytes| bytes.truncate(bytes.len() - 30));
    owner.reopen().unwrap();
    assert_eq!((owner.end(), owner.log.was_cut_at_damage()), (Offset(74), false));
}

#[test]
fn a_copy_with_an_earlier_epoch_is_refused() {
    let mut owner = filled();
    let mut batch = numbered(FILLED_END);
    batch.header.base_offset = Offset(FILLED_END);
    batch.header.leader_epoch = Some(LeaderEpoch(1));
    let bytes = [&batch.header.to_bytes()[..], &batch.body].concat();
    let refusal = owner.copy(bytes.into(), LeaderEpoch(2)).unwrap();
    assert_eq!(refusal, Err(CopyError::EarlierEpoch(Offset(FILLED_END))));
}

/// Three producers whose transactions overlap, and span segments.
fn with_transactions() -> Owner {
    let mut owner = Owner::new(small_segments());
    owner.log.begin_epoch(LeaderEpoch(1));
    for round in 0..12 {
        let producer = |id| Producer { id: ProducerId(id), epoch: 0 };
        for id in 1..=3 {
            let mut batch = batch(timestamp_of(round), "key", Some("value"));
            let BatchHeader { attributes, producer_id, producer_epoch, base_sequence, .. } =
                BatchHeader::transactional(producer(id), round as i32);
            let header = &mut batch.header;
            (header.attributes, header.producer_id) = (attributes, producer_id);
            (header.producer_epoch, header.base_sequence) = (producer_epoch, base_sequence);
            batch.seal();
            owner.append(batch).unwrap();
        }
        let marker = Marker { committed: round % 4 == 0, coordinator_epoch: 0 };
        owner.append(marker.to_batch(producer(1 + round % 3), timestamp_of(round))).unwrap();
        owner.flush().unwrap();
    }
    owner.roll().and_then(|()| owner.checkpoint()).unwrap();
    owner
}

#[test]
fn damaged_indexes_and_snapshots_are_rebuilt() {
    let mut intact = with_transactions();
    assert!(intact.scrub().unwrap().is_empty() && !intact.log.needs_rebuild());
    // The position, the timestamp, and each of producer, first offset and marker.
    let entries = [(".index", 7), (".timeindex", 7), (".snapshot", 20)];
    for (suffix, at) in entries.into_iter().chain([9, 17, 25].map(|at| (".txnindex", at))) {
        let mut owner = with_transactions();
        let path = owner.files(suffix).remove(usize::from(suffix == ".txnindex"));
        spoil(&owner.disk, &path, |bytes| bytes[at] ^= 1);
        assert!(owner.scrub().unwrap().is_empty() && owner.log.needs_rebuild(), "{suffix} {at}");

        let mut owner = owner.rebuilt();
        owner.checkpoint().unwrap();
        assert!(owner.scrub().unwrap().is_empty() && !owner.log.needs_rebuild());
        assert_eq!(findings(&owner.disk, DATA_DIR), []);
        for suffix in [".log", "index"] {
            assert_eq!(contents(&owner, suffix), contents(&intact, suffix));
        }
    }
}

#[test]
fn a_wrong_digit_in_the_list_of_epochs_is_rebuilt() {
    for wrong in ["0\n2\n1 0\n2 38\n", "0\n2\n1 0\n3 30\n", "0\n2\n1 0\n2 31\n"] {
        let mut owner = filled();
        owner.disk.set_content(&Owner::path("leader-epoch-checkpoint"), wrong.as_bytes());
        owner.reopen().and_then(|()| owner.scrub()).unwrap();
        owner.repair_from(&filled()).unwrap();
        assert_same(&owner.rebuilt(), &filled());
    }
}
