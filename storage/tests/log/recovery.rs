//! What a restart finds, reads and repairs.

use spliceway_storage::LogConfig;
use spliceway_storage::disk::Disk;

use crate::support::{Owner, batch, for_each_seed};

#[test]
fn power_loss_keeps_a_prefix_with_all_that_was_synced() {
    for_each_seed(50, |mut rng| {
        let mut owner = Owner::new(LogConfig { segment_bytes: 500, ..LogConfig::default() });
        owner.disk.sync_everything("/".as_ref()).unwrap();
        for index in 0..30 {
            owner.append(batch(index, "key", Some("value"))).unwrap();
            if index == 9 {
                owner.sync_data().unwrap();
            }
        }
        let written = owner.records().unwrap();
        owner.disk.lose_power(&mut rng);
        owner.reopen().unwrap();
        let found = owner.records().unwrap();
        assert!(found.len() >= 10 && written.starts_with(&found));
    });
}
