//! The owner's side of a fetch: what one partition has for it.

use std::rc::Rc;
use std::sync::Arc;

use spliceway_protocol::{BrokerId, ErrorCode, Offset};
use spliceway_replication::{FollowerFetch, Image, Incarnation, Mismatch, Position};
use spliceway_storage::Region;

use crate::node::Node;
use crate::partition::{Partition, Visible, Watch};

/// What a client wants of one partition.
#[derive(Debug, Clone, Copy)]
pub(super) struct Wanted {
    pub(super) position: Position,
    pub(super) max_bytes: usize,
    pub(super) current_leader_epoch: i32,
    /// Where a follower's log starts.
    pub(super) log_start: Offset,
}

pub(super) struct Found {
    pub(super) high_watermark: Offset,
    pub(super) last_stable: Offset,
    pub(super) log_start: Offset,
    pub(super) region: Option<Region>,
    /// Why the reader gets no records from here.
    pub(super) detour: Option<Detour>,
    /// The bytes that count towards `min_bytes`: all of them, if waiting is pointless.
    pub(super) available: u64,
    /// What is sent counts against the leader's throttle.
    pub(super) is_throttled: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Detour {
    Mismatch(Mismatch),
    /// A replica in the consumer's rack (KIP-392).
    Nearer(BrokerId),
    /// A consumer has come further than this log.
    Beyond,
}

#[derive(Clone)]
pub(super) enum Client {
    Consumer {
        may_use_followers: bool,
        rack: Option<Arc<str>>,
    },
    Follower {
        broker: Incarnation,
        is_active: bool,
    },
    /// A replica that has met damage, in its own log or in this one. Any role serves it.
    Borrower,
}

/// What one response may still take.
#[derive(Clone, Copy)]
pub(super) struct Allowance {
    pub(super) bytes: usize,
    pub(super) files: usize,
    /// Until the first batch, which is sent whatever its size so that the reader gets on (KIP-74).
    pub(super) is_untouched: bool,
}

impl Allowance {
    fn is_spent(&self) -> bool {
        self.files == 0 || (self.bytes == 0 && !self.is_untouched)
    }

    /// Cuts a region down to what fits. Like Kafka's, it may end inside a batch, but not inside
    /// its first.
    pub(super) fn take(&mut self, mut region: Region, max_bytes: usize) -> Option<Region> {
        let limit = self.bytes.min(max_bytes);
        if self.is_spent() || (region.first_batch_bytes > limit && !self.is_untouched) {
            return None;
        }
        region.len = region.len.min(limit.max(region.first_batch_bytes));
        *self = Self {
            bytes: self.bytes.saturating_sub(region.len),
            files: self.files - 1,
            is_untouched: false,
        };
        Some(region)
    }
}

/// Reads the partitions that one shard has for one fetch, in order. It knows nothing of the other
/// shards, so the connection applies the allowance again to all that they return.
#[derive(Clone)]
pub(super) struct Reader {
    pub(super) client: Client,
    pub(super) visible: Visible,
    pub(super) allowance: Allowance,
    /// What the leader's throttle has left, once a partition has needed to know.
    pub(super) throttled_bytes: Option<usize>,
    /// Told of what there is, and left with the partition if that is not enough.
    pub(super) watch: Option<Arc<Watch>>,
}

impl Reader {
    pub(super) async fn read(
        &mut self,
        partition: &Rc<Partition>,
        wanted: Wanted,
    ) -> Result<Found, ErrorCode> {
        // Watching starts first, so that no append is missed while a lookup waits for the disk.
        if let Some(watch) = self.watch.as_ref().filter(|watch| watch.is_waiting()) {
            partition.watch(self.visible, watch);
        }
        let result = self.find(partition, wanted).await;
        if let Some(watch) = &self.watch {
            watch.offer(result.as_ref().map_or(u64::MAX, |found| found.available));
        }
        result
    }

    async fn find(
        &mut self,
        partition: &Rc<Partition>,
        wanted: Wanted,
    ) -> Result<Found, ErrorCode> {
        partition.check_epoch(wanted.current_leader_epoch)?;
        let detour = self.admit(partition, wanted)?;
        let offset = wanted.position.offset;
        if matches!(self.client, Client::Borrower) && wanted.max_bytes == 0 {
            Box::pin(partition.vouch_for(offset)).await?;
        }
        let throttle = self.throttle(partition);
        let (region, available) = if detour.is_some() {
            (None, u64::MAX)
        } else if offset >= partition.limit(self.visible)? || throttle == Some(0) {
            (None, 0)
        } else if self.allowance.is_spent() {
            (None, u64::MAX)
        } else {
            let max_bytes = wanted.max_bytes.min(throttle.unwrap_or(usize::MAX));
            let region = partition.read(offset, self.visible, max_bytes).await?;
            let available = region.as_ref().map_or(0, |region| match region.reaches_limit {
                true => region.len.min(max_bytes.max(region.first_batch_bytes)) as u64,
                false => u64::MAX,
            });
            (region.and_then(|region| self.allowance.take(region, max_bytes)), available)
        };
        if let Some((left, region)) = throttle.zip(region.as_ref()) {
            self.throttled_bytes = Some(left.saturating_sub(region.len));
        }
        let (high_watermark, log_start) = (partition.high_watermark(), partition.log()?.start());
        Ok(Found {
            high_watermark,
            last_stable: partition.limit(Visible::Stable)?,
            log_start,
            region,
            detour,
            available,
            is_throttled: throttle.is_some(),
        })
    }

    /// Checks that the client may read here from its position. That is a follower's report, too.
    fn admit(
        &self,
        partition: &Rc<Partition>,
        wanted: Wanted,
    ) -> Result<Option<Detour>, ErrorCode> {
        let leads = partition.check_leader();
        let mismatch = partition.view(|log| log.check(wanted.position))?.err();
        let offset = wanted.position.offset;
        match self.client {
            Client::Follower { broker, is_active } => {
                // A leader that is cut off answers too: this is the fetch that it has been missing.
                let replica = partition.replica();
                if !replica.is_leader() || !replica.state().replicas.contains(&broker.id) {
                    return Err(ErrorCode::NOT_LEADER_OR_FOLLOWER);
                }
                drop(replica);
                if mismatch.is_none() {
                    let log_start = wanted.log_start;
                    partition.on_follower_fetch(FollowerFetch {
                        follower: broker,
                        is_active,
                        offset,
                        log_start,
                    });
                }
                Ok(mismatch.map(Detour::Mismatch))
            }
            Client::Borrower => Ok(mismatch.map(Detour::Mismatch)),
            Client::Consumer { may_use_followers, ref rack } => {
                let follows = partition.following().is_some() && partition.replica().is_in_sync();
                if !(may_use_followers && follows) {
                    leads?;
                }
                match mismatch {
                    Some(Mismatch::OutOfRange { start }) if offset >= start => {
                        Ok(Some(Detour::Beyond))
                    }
                    Some(Mismatch::OutOfRange { .. }) => Err(ErrorCode::OFFSET_OUT_OF_RANGE),
                    Some(mismatch) => Ok(Some(Detour::Mismatch(mismatch))),
                    None => Ok(rack
                        .as_ref()
                        .and_then(|rack| nearer(partition, rack, offset))
                        .map(Detour::Nearer)),
                }
            }
        }
    }

    /// The bytes that a throttle allows, if one applies.
    fn throttle(&mut self, partition: &Partition) -> Option<usize> {
        let Client::Follower { broker, .. } = self.client else { return None };
        let applies = partition.throttled().as_leader
            && !partition.replica().state().isr.contains(&broker.id);
        let Node { cluster, .. } = &*partition.shard().node;
        applies.then(|| {
            *self
                .throttled_bytes
                .get_or_insert_with(|| cluster.leader_throttle.allowance(cluster.now()))
        })
    }
}

/// The follower in sync in `rack` that has come furthest, if it holds `offset`.
fn nearer(partition: &Partition, rack: &str, offset: Offset) -> Option<BrokerId> {
    let (replica, image) = (partition.replica(), partition.shard().catalog().image.clone());
    let holds = |id| {
        replica
            .start_of(id)
            .zip(replica.end_of(id))
            .is_some_and(|(start, end)| (start..=end).contains(&offset))
    };
    let near =
        replica.state().isr.iter().copied().filter(|id| is_in(&image, *id, rack) && holds(*id));
    near.max_by_key(|id| replica.end_of(*id))
}

fn is_in(image: &Image, broker: BrokerId, rack: &str) -> bool {
    image.broker(broker).is_some_and(|broker| broker.registration.rack.as_deref() == Some(rack))
}
