//! Choosing the shard and the volume of a partition. Nothing on disk names a shard, so their
//! number may change between starts.

use std::sync::Arc;

use crate::catalog::{Home, PartitionKey, Route};
use crate::shard::ShardId;
use crate::volume::Volume;

pub struct Placement {
    volumes: Vec<Arc<Volume>>,
    on_shard: Vec<usize>,
    on_volume: Vec<usize>,
    next_key: u64,
}

impl Placement {
    pub fn new(shards: usize, volumes: Vec<Arc<Volume>>) -> Self {
        Self { on_shard: vec![0; shards], on_volume: vec![0; volumes.len()], volumes, next_key: 0 }
    }

    /// Homes for further partitions of one topic, given the volumes of those that have one.
    ///
    /// Both counts are evened out within the topic first, because its partitions tend to be busy
    /// together, and then over all topics.
    pub fn place(&mut self, volumes: impl Iterator<Item = Option<Arc<Volume>>>) -> Vec<Arc<Home>> {
        let mut shards: Vec<_> = (0..self.on_shard.len()).collect();
        shards.sort_by_key(|&shard| self.on_shard[shard]);
        let mut candidates = self.volumes.clone();
        let health = |volume: &Arc<Volume>| (volume.has_failed(), volume.is_stalled());
        candidates.sort_by_cached_key(|volume| (health(volume), self.on_volume[volume.index]));
        let best = health(&candidates[0]);
        let usable =
            candidates.iter().skip(1).take_while(|volume| health(volume) == best).count() + 1;
        let mut candidates = candidates[..usable].iter().cycle();

        let homes = volumes.zip(shards.into_iter().cycle()).map(|(volume, shard)| {
            let volume = volume.or_else(|| candidates.next().cloned()).expect("there is a volume");
            self.on_shard[shard] += 1;
            self.on_volume[volume.index] += 1;
            self.next_key += 1;
            Arc::new(Home::new(
                Route { shard: ShardId(shard), key: PartitionKey(self.next_key) },
                volume,
            ))
        });
        homes.collect()
    }

    pub fn note_move(&mut self, from: ShardId, to: ShardId) {
        self.on_shard[from.0] -= 1;
        self.on_shard[to.0] += 1;
    }

    pub fn release(&mut self, home: &Home) {
        self.on_shard[home.route.shard.0] -= 1;
        self.on_volume[home.volume.index] -= 1;
    }
}
