//! What a shard does for all its partitions at intervals. An idle partition has no timer of its own.

use std::rc::Rc;
use std::time::{Duration, Instant};

use super::Shard;
use crate::engine::{self, now_ms};
use crate::partition;

/// As in Kafka.
const PRODUCER_CHECK_INTERVAL: Duration = Duration::from_secs(10 * 60);

/// `log.cleaner.backoff.ms` may be 0, which must not keep an idle shard busy.
const MIN_BACKOFF: Duration = Duration::from_millis(10);

/// The most that the first scrub waits, so that a broker which restarts often is scrubbed too.
const FIRST_SCRUB_WITHIN: Duration = Duration::from_secs(10 * 60);

impl Shard {
    pub(super) fn start_housekeeping(self: &Rc<Self>) {
        let settings = &self.node.settings;
        self.every(settings.log_retention_check_interval, async |shard| {
            shard.partitions().iter().for_each(|partition| partition.check_retention());
        });
        self.every(settings.producer_id_expiration.min(PRODUCER_CHECK_INTERVAL), async |shard| {
            let quiet_since_ms =
                now_ms() - shard.node.settings.producer_id_expiration.as_millis() as i64;
            for mut log in shard.partitions().iter().filter_map(|partition| partition.log().ok()) {
                log.expire_producers(quiet_since_ms);
            }
        });
        for volume in &self.node.volumes {
            let volume = volume.clone();
            self.every(settings.log_sync_interval, async move |shard| {
                partition::flush_dirty(shard, &volume).await
            });
        }
        self.start_cleaners();
        if settings.log_scrub_enable {
            self.start_scrubbers();
        }
    }

    fn start_scrubbers(self: &Rc<Self>) {
        let interval = self.node.settings.log_scrub_interval;
        for volume in self.node.volumes.clone() {
            let shard = self.clone();
            engine::spawn(async move {
                engine::sleep(interval.min(FIRST_SCRUB_WITHIN)).await;
                while !shard.is_stopping() {
                    let began = Instant::now();
                    partition::scrub(&shard, &volume).await;
                    engine::sleep(interval.saturating_sub(began.elapsed()).max(MIN_BACKOFF)).await;
                }
            });
        }
    }

    fn start_cleaners(self: &Rc<Self>) {
        let backoff = self.node.settings.log_cleaner_backoff.max(MIN_BACKOFF);
        self.every(backoff, async |shard| {
            shard.partitions().iter().for_each(|partition| partition.check_compaction_lag());
        });
        for volume in self.node.volumes.clone() {
            self.every(backoff, async move |shard| partition::clean_due(shard, &volume).await);
        }
    }

    fn every(self: &Rc<Self>, interval: Duration, work: impl AsyncFn(&Rc<Shard>) + 'static) {
        let shard = self.clone();
        engine::spawn(async move {
            loop {
                engine::sleep(interval).await;
                if !shard.is_stopping() {
                    work(&shard).await;
                }
            }
        });
    }
}
