//! Which replicas of a topic are throttled while they catch up (KIP-73).

use foldhash::HashSet;
use spliceway_protocol::BrokerId;
use spliceway_replication::Configs;

pub(super) const LEADER_REPLICAS: &str = "leader.replication.throttled.replicas";
pub(super) const FOLLOWER_REPLICAS: &str = "follower.replication.throttled.replicas";

/// How one partition is throttled on this broker.
#[derive(Debug, Default, Clone, Copy)]
pub struct Throttled {
    pub as_leader: bool,
    pub as_follower: bool,
}

/// The indexes of a topic's partitions that are throttled on this broker. `None` is all.
#[derive(Clone)]
pub struct Throttles {
    as_leader: Option<HashSet<i32>>,
    as_follower: Option<HashSet<i32>>,
}

/// Reads `PARTITION:BROKER`.
pub(super) fn replica(text: &str) -> Option<(i32, BrokerId)> {
    let (index, broker) = text.trim().split_once(':')?;
    Some((index.parse().ok().filter(|it| *it >= 0)?, BrokerId::from_wire(broker.parse().ok()?)?))
}

impl Throttles {
    pub fn new(topic: &Configs, node: BrokerId) -> Self {
        let named = |key| {
            let text = topic.get(key).map_or("", String::as_str);
            let here = text.split(',').filter_map(replica).filter(|(_, broker)| *broker == node);
            (text != "*").then(|| here.map(|(index, _)| index).collect())
        };
        Self { as_leader: named(LEADER_REPLICAS), as_follower: named(FOLLOWER_REPLICAS) }
    }

    pub fn of(&self, index: i32) -> Throttled {
        let has = |named: &Option<HashSet<_>>| named.as_ref().is_none_or(|it| it.contains(&index));
        Throttled { as_leader: has(&self.as_leader), as_follower: has(&self.as_follower) }
    }
}
