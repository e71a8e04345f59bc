//! Whose a directory is, and what becomes of the partitions in it.

use std::sync::Arc;

use fastrand::Rng;
use spliceway_protocol::{BrokerId, Offset, Uuid};
use spliceway_storage::disk::Disk;
use spliceway_storage::{Flush, PartitionName, StorageError};

use crate::fixtures::*;
use crate::support::{DATA_DIR, Owner, SimDisk};

#[test]
fn a_directory_serves_one_process_and_one_node() {
    let owner = filled();
    assert!(matches!(Owner::open_dir(&owner.disk), Err(StorageError::InUse { .. })));
    let claim = |cluster, node| owner.dir.claim(Uuid([cluster; 16]), BrokerId(node), None);
    claim(1, 1).and_then(|()| claim(1, 1)).unwrap();
    assert!(matches!(claim(1, 2), Err(StorageError::Foreign { .. })));
    assert!(matches!(claim(2, 1), Err(StorageError::Foreign { .. })));
}

#[test]
fn another_topics_partition_is_refused_and_can_be_set_aside() {
    let Owner { disk, dir, log, .. } = filled();
    log.close();
    let open = || dir.open_log(&Owner::partition(), Uuid([9; 16]), Arc::default(), 0);
    assert!(matches!(open(), Err(StorageError::Foreign { .. })));

    dir.set_aside(&Owner::partition()).and_then(|()| dir.purge()).unwrap();
    assert_eq!(open().unwrap().end(), Offset(0));
    assert_eq!(dir.partitions().unwrap(), [Owner::partition()]);
    assert!(disk.names(DATA_DIR.as_ref()).iter().any(|name| name.ends_with("-stray")));
}

#[test]
fn a_partition_that_is_copied_in_is_not_judged_by_the_checkpoints_of_the_one_it_replaces() {
    let source = filled();
    // As compaction might leave it.
    spoil(&source.disk, &source.files("20.log")[0], |bytes| bytes.truncate(5 * BATCH_BYTES));
    for replaced_end in [0, 200] {
        let mut owner = Owner::new(small_segments());
        fill_to(&mut owner, replaced_end);
        owner.log.delete_before(owner.end())().and_then(|()| owner.checkpoint()).unwrap();
        owner.files("").iter().for_each(|path| owner.disk.remove_file(path).unwrap());
        for path in source.files(".log") {
            owner.disk.set_content(&path, &source.disk.content(&path).unwrap());
        }
        for _ in 0..2 {
            owner.reopen().unwrap();
            assert_eq!(owner.log.accept_gaps().len(), 1);
            let offsets = owner.records().unwrap().into_iter().map(|record| record.offset.0);
            assert!(offsets.eq((0..25).chain(40..FILLED_END)));
        }
    }
}

#[test]
fn many_logs_flushed_together_survive_power_loss() {
    const LOGS: i32 = 20;
    let open_all = |disk: &SimDisk| {
        let dir = Owner::open_dir(disk).unwrap();
        let open = |index| {
            let name = PartitionName { index, ..Owner::partition() };
            let log = dir.open_log(&name, Owner::TOPIC, Arc::new(small_segments()), 0).unwrap();
            Owner { disk: disk.clone(), dir: dir.clone(), log, now_ms: 0 }
        };
        (0..LOGS).map(open).collect::<Vec<_>>()
    };
    for mut rng in (0..5).map(Rng::with_seed) {
        let disk = SimDisk::default();
        let mut owners = open_all(&disk);
        owners.iter_mut().for_each(|owner| fill_to(owner, 25));
        let flushes: Vec<_> = owners.iter().map(|owner| owner.log.begin_full_flush(0)).collect();
        Flush::run_all(&flushes).into_iter().for_each(Result::unwrap);
        owners[0].dir.save_checkpoints().unwrap();

        disk.lose_power(&mut rng);
        for owner in open_all(&disk) {
            assert!(!owner.log.is_dirty());
            assert_serves(&owner, 25);
        }
    }
}
