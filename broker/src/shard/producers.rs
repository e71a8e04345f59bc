//! The bound on what all partitions of a shard remember of their producers.

use std::cell::Cell;

use super::Shard;
use crate::settings::Settings;

/// What a partition is taken to spend on one producer.
const PRODUCER_BYTES: usize = 256;

pub(super) struct ProducerRoom {
    limit: usize,
    /// How many more may come before the partitions are counted again.
    left: Cell<usize>,
}

impl ProducerRoom {
    /// The share of one of `shards`.
    pub(super) fn new(settings: &Settings, shards: usize) -> Self {
        let limit = settings.producer_state_max_bytes / PRODUCER_BYTES / shards;
        Self { limit, left: Cell::new(limit) }
    }
}

impl Shard {
    /// To be called when a log has come to know more producers, and is no longer borrowed.
    #[inline]
    pub fn note_new_producers(&self, count: usize) {
        let room = &self.producer_room;
        room.left.set(room.left.get().checked_sub(count).unwrap_or_else(|| self.make_room()));
    }

    /// Forgets the quietest producers until a quarter of the room is free, so that counting is
    /// rare. Returns how many may come before the next count.
    fn make_room(&self) -> usize {
        let (partitions, limit) = (self.partitions(), self.producer_room.limit);
        let logs = || partitions.iter().filter_map(|partition| partition.log().ok());
        let count = || logs().map(|log| log.producer_count()).sum::<usize>();
        let excess = count().saturating_sub(limit - limit / 4);
        let mut times = Vec::new();
        if excess > 0 {
            logs().for_each(|log| times.extend(log.producers_last_seen()));
        }
        if let Some(last) = excess.min(times.len()).checked_sub(1) {
            let quiet_since_ms = *times.select_nth_unstable(last).1;
            logs().for_each(|mut log| log.expire_producers(quiet_since_ms));
            tracing::warn!(
                "forgetting the producers that have been quiet for {} ms: producer.state.max.bytes is reached",
                crate::engine::now_ms() - quiet_since_ms
            );
        }
        limit.saturating_sub(count()).max(limit / 4)
    }
}
