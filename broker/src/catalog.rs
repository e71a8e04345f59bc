//! A metadata image, together with where on this node each partition lives.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use foldhash::fast::RandomState;
use imbl::GenericHashMap;
use imbl::shared_ptr::DefaultSharedPtr;
use spliceway_protocol::batch::Rules;
use spliceway_protocol::{ErrorCode, Uuid};
use spliceway_replication::{Image, Topic};
use spliceway_storage::LogConfig;

use crate::settings::Throttles;
use crate::shard::ShardId;
use crate::volume::Volume;

type Map<K> = GenericHashMap<K, Arc<LocalTopic>, RandomState, DefaultSharedPtr>;

/// Names a partition within this process. A topic that is created again gets new keys.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct PartitionKey(pub u64);

/// The address of a partition. If it has left that shard, the answer is `NOT_LEADER_OR_FOLLOWER`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Route {
    pub shard: ShardId,
    pub key: PartitionKey,
}

/// Where a partition lives, and whether it can be served there.
pub struct Home {
    pub route: Route,
    pub volume: Arc<Volume>,
    offline: AtomicBool,
    /// It leads, and none of its followers reaches it.
    cut_off: AtomicBool,
}

impl Home {
    pub fn new(route: Route, volume: Arc<Volume>) -> Self {
        Self { route, volume, offline: AtomicBool::new(false), cut_off: AtomicBool::new(false) }
    }

    #[inline]
    pub fn is_offline(&self) -> bool {
        self.offline.load(Ordering::Relaxed) || self.volume.has_failed()
    }

    pub fn is_cut_off(&self) -> bool {
        self.cut_off.load(Ordering::Relaxed)
    }

    pub fn set_cut_off(&self, cut_off: bool) {
        self.cut_off.store(cut_off, Ordering::Relaxed);
    }

    /// True if it was in service until now.
    pub fn take_offline(&self) -> bool {
        !self.offline.swap(true, Ordering::Relaxed)
    }
}

#[derive(Clone)]
pub struct LocalTopic {
    pub topic: Arc<Topic>,
    pub rules: Rules,
    pub log_config: Arc<LogConfig>,
    pub throttles: Throttles,
    /// One for each partition. `None` if it has no replica on this node.
    pub homes: Vec<Option<Arc<Home>>>,
}

impl LocalTopic {
    pub fn home(&self, index: i32) -> Option<&Arc<Home>> {
        self.homes.get(usize::try_from(index).ok()?)?.as_ref()
    }

    pub fn route(&self, index: i32) -> Result<Route, ErrorCode> {
        match self.home(index) {
            None if (index as usize) < self.homes.len() => Err(ErrorCode::NOT_LEADER_OR_FOLLOWER),
            None => Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
            Some(home) if home.is_offline() => Err(ErrorCode::KAFKA_STORAGE_ERROR),
            Some(home) => Ok(home.route),
        }
    }
}

/// Immutable once shared. A clone is cheap.
#[derive(Clone, Default)]
pub struct Catalog {
    pub image: Arc<Image>,
    by_id: Map<Uuid>,
    by_name: Map<String>,
}

impl Catalog {
    pub fn by_id(&self, id: Uuid) -> Result<&Arc<LocalTopic>, ErrorCode> {
        self.by_id.get(&id).ok_or(ErrorCode::UNKNOWN_TOPIC_ID)
    }

    pub fn by_name(&self, name: &str) -> Result<&Arc<LocalTopic>, ErrorCode> {
        self.by_name.get(name).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
    }

    pub fn route(&self, topic: &str, index: i32) -> Result<Route, ErrorCode> {
        self.by_name(topic)?.route(index)
    }

    pub fn topics(&self) -> impl Iterator<Item = &Arc<LocalTopic>> {
        self.by_id.values()
    }

    pub fn insert(&mut self, local: Arc<LocalTopic>) {
        self.by_name.insert(local.topic.name.clone(), local.clone());
        self.by_id.insert(local.topic.id, local);
    }

    pub fn remove(&mut self, id: Uuid) -> Option<Arc<LocalTopic>> {
        let local = self.by_id.remove(&id)?;
        self.by_name.remove(&local.topic.name);
        Some(local)
    }
}
