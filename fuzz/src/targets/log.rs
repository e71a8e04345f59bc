//! A partition's log to start from, and what a broker does with a log that it has opened.

use std::error::Error;

use spliceway_protocol::batch::{Batch, BatchBuilder, BatchHeader, Codec, HEADER_BYTES, Marker};
use spliceway_protocol::{BrokerId, LeaderEpoch, Offset, Producer, Uuid};
use spliceway_storage::disk::Patience;
use spliceway_storage::{Abort, CleaningLimits, CleaningStep, LogConfig, Read, RepairError};

use crate::support::{Owner, batch, from_producer};

pub const CLUSTER: Uuid = Uuid([3; 16]);
pub const NOW_MS: i64 = 10_000;

const MAX_DECOMPRESSED_BYTES: usize = 1 << 20;

/// Far more than the batches and segments that fit an input.
const MAX_STEPS: usize = 2000;

pub fn config(compact: bool) -> LogConfig {
    LogConfig {
        segment_bytes: 500,
        index_interval_bytes: 100,
        compact,
        min_cleanable_dirty_ratio: 0.0,
        delete_retention_ms: 0,
        ..LogConfig::default()
    }
}

/// Three segments in two epochs, with producers, transactions and compression, all synced.
pub fn sample() -> Owner {
    let mut owner = Owner::new(config(true));
    owner.dir.claim(CLUSTER, BrokerId(1), Some(CLUSTER)).unwrap();
    for (round, codec) in (0..).zip([Codec::Lz4, Codec::Snappy, Codec::None]) {
        let (producer, time) = (Producer::new(2, 0), 100 * i64::from(round));
        let mut builder = BatchBuilder::new(BatchHeader::transactional(producer, 2 * round));
        builder.add(time, Some(b"a"), Some(b"1")).add(time + 5, Some(b"b"), None);
        let marker = Marker { committed: round == 1, coordinator_epoch: 0 };
        let batches = [
            batch(time, "a", Some("0")),
            builder.finish(codec),
            from_producer(batch(time + 9, "c", Some("2")), 1, 0, round),
            marker.to_batch(producer, time + 10),
        ];
        owner.log.begin_epoch(LeaderEpoch(round / 2));
        assert!(owner.append_all(batches).unwrap().iter().all(Result::is_ok));
        owner.roll().unwrap();
    }
    owner.append(batch(300, "d", Some("3"))).unwrap();
    owner.log.delete_before(Offset(1))().and_then(|()| owner.checkpoint()).unwrap();
    owner
}

/// Repairs the CRC of each batch, up to the first that has no header or does not fit.
pub fn with_true_crcs(batches: &[u8]) -> Vec<u8> {
    let (mut rest, mut repaired) = (batches.to_vec().into(), Vec::new());
    while let Ok(Some(Batch { mut header, body })) = Batch::split_from(&mut rest) {
        header.crc = header.checksum(&body);
        repaired.extend([&header.to_bytes()[..], &body].concat());
    }
    [&repaired, &rest[..]].concat()
}

/// Any of this may find damage, and must then say so. That takes the log out of service.
pub fn exercise(owner: Owner) {
    read(&owner);
    let _damage = heal(owner).and_then(|mut owner| {
        write(&mut owner)?;
        clean(&mut owner)?;
        shrink(owner)
    });
}

fn read(owner: &Owner) {
    let log = &owner.log;
    let (start, end) = (log.start(), log.end());
    assert!(start <= end);
    log.producers().for_each(drop);
    for offset in (0..20).flat_map(|step| [start + step, end + -step]) {
        let stable = log.last_stable(end);
        for read in [log.read(offset, end), log.read_stable(offset, stable, HEADER_BYTES)] {
            let Read::Lookup(lookup) = read else { continue };
            let Ok(region) = lookup.run(Patience::Wait) else { continue };
            // A fetch promises its client this many bytes before it reads them.
            region.file.read_at(&mut vec![0; region.len], region.position, Patience::Wait).unwrap();
        }
        log.epoch_at(offset);
    }
    for timestamp in [0, 105, 250, i64::MAX] {
        let _damage = log.find_timestamp(timestamp).run(MAX_DECOMPRESSED_BYTES);
    }
    let _damage = log.find_newest().run(MAX_DECOMPRESSED_BYTES);
}

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

/// A repair that fails leaves the log in service, with its flaws.
fn heal(mut owner: Owner) -> Outcome<Owner> {
    if !owner.scrub()?.is_empty() {
        read(&owner);
        match owner.repair_from(&sample()) {
            Ok(()) | Err(RepairError::Unfit(_)) => {}
            Err(error) => return Err(error.into()),
        }
    }
    if owner.log.needs_rebuild() {
        owner.log = owner.log.rebuild().run(NOW_MS)?;
    }
    Ok(owner)
}

fn write(owner: &mut Owner) -> Outcome {
    owner.log.begin_epoch(LeaderEpoch(9));
    let abort = Marker { committed: false, coordinator_epoch: 1 };
    owner.append_all([
        from_producer(batch(NOW_MS, "c", None), 1, 0, 2),
        from_producer(batch(NOW_MS, "c", None), 1, 0, 3),
        abort.to_batch(Producer::new(2, 0), NOW_MS),
        batch(NOW_MS, "a", None),
    ])?;
    owner.roll()?;
    Ok(owner.checkpoint()?)
}

pub fn clean(owner: &mut Owner) -> Outcome {
    let limits = CleaningLimits {
        table_bytes: 4 << 10,
        bytes_per_second: u64::MAX,
        max_decompressed_bytes: MAX_DECOMPRESSED_BYTES,
    };
    let cleaning = owner.log.begin_cleaning(owner.end(), NOW_MS, limits, Abort::default());
    let Some(mut cleaning) = cleaning else { return Ok(()) };
    for _ in 0..MAX_STEPS {
        match cleaning.run()? {
            CleaningStep::Replace(replacement) => {
                let installed = owner.log.begin_install(replacement).run()?;
                installed.into_iter().for_each(|it| owner.log.finish_install(it));
            }
            CleaningStep::Done(cleaned) => {
                owner.log.finish_cleaning(cleaned);
                return Ok(());
            }
        }
    }
    panic!("the cleaner does not come to an end");
}

fn shrink(owner: Owner) -> Outcome {
    let cut = owner.log.find_cut(owner.end() + -6).run()?;
    let mut owner = owner.rewind(cut)?;
    owner.advance(1 << 40);
    owner.log.expire_producers(owner.now_ms);
    owner.retain()?;
    Ok(owner.reopen()?)
}
