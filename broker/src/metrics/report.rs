//! What a shard hands over for a scrape.

use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use spliceway_protocol::{ApiKey, ErrorCode, Offset, Uuid};
use spliceway_replication::PartitionId;

use super::histogram::Histogram;
use super::{Source, Traffic};
use crate::catalog::Catalog;
use crate::engine::{self, Load};
use crate::group::Survey;
use crate::partition::{Partition, Visible};
use crate::shard::Shard;

/// What all groups together may add to a scrape.
const MAX_GROUP_BYTES: usize = 32 << 20;

/// Partitions that are looked at before the shard attends to its clients again.
const PARTITIONS_PER_TURN: usize = 1024;

pub(super) struct Report {
    pub core: usize,
    pub load: Load,
    pub connections: usize,
    pub spliced_bytes: u64,
    pub copied_bytes: u64,
    pub written_bytes: u64,
    pub moves: u64,
    pub durations: Vec<((ApiKey, Source), Histogram)>,
    pub errors: Vec<((ApiKey, Source, ErrorCode), u64)>,
    pub traffic: HashMap<Uuid, Traffic>,
    pub catalog: Arc<Catalog>,
    pub groups: Survey,
    pub logs: Logs,
}

#[derive(Default)]
pub(super) struct Logs {
    pub count: usize,
    pub damaged: usize,
    pub sizes: HashMap<Uuid, u64>,
    /// This and the rest are of the partitions that it leads.
    pub unstable_records: HashMap<Uuid, i64>,
    pub high_watermarks: Vec<(PartitionId, Offset)>,
    pub max_follower_lag: i64,
}

impl Report {
    pub async fn of(shard: Rc<Shard>) -> Self {
        let groups = shard.groups.survey(MAX_GROUP_BYTES / shard.node.mailboxes.len()).await;
        let mut logs = Logs::default();
        for partitions in shard.partitions().chunks(PARTITIONS_PER_TURN) {
            partitions.iter().for_each(|partition| logs.add(partition));
            engine::yield_now().await;
        }
        let meters = &shard.meters;
        Self {
            core: rustix::thread::sched_getcpu(),
            load: engine::load(),
            connections: shard.connections.count(),
            spliced_bytes: meters.spliced_bytes.get(),
            copied_bytes: meters.copied_bytes.get(),
            written_bytes: meters.written_bytes.get(),
            moves: meters.moves.get(),
            durations: meters.durations(),
            errors: meters.errors(),
            traffic: meters.topics(),
            catalog: shard.catalog().clone(),
            groups,
            logs,
        }
    }
}

impl Logs {
    fn add(&mut self, partition: &Partition) {
        self.count += 1;
        self.damaged += usize::from(partition.is_damaged());
        let Ok((size, end)) = partition.log().map(|log| (log.size(), log.end())) else { return };
        *self.sizes.entry(partition.id.topic).or_default() += size;
        if partition.check_leader().is_err() {
            return;
        }
        if let Ok(stable) = partition.limit(Visible::Stable) {
            let unstable = (partition.high_watermark() - stable).max(0);
            *self.unstable_records.entry(partition.id.topic).or_default() += unstable;
        }
        let replica = partition.replica();
        if replica.is_high_watermark_current() {
            self.high_watermarks.push((partition.id, replica.high_watermark()));
        }
        let ends = replica.state().replicas.iter().filter_map(|id| replica.end_of(*id));
        self.max_follower_lag =
            ends.map(|theirs| end - theirs).fold(self.max_follower_lag, i64::max);
    }
}
