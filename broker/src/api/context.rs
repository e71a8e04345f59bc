//! What a handler can see: its request's version, its connection, and its shard.

use std::cell::RefCell;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use spliceway_protocol::Uuid;
use spliceway_replication::Image;

use super::fetch::Sessions;
use crate::access::quota::Throttle;
use crate::catalog::Home;
use crate::connection::Peer;
use crate::engine;
use crate::group::Caller;
use crate::node::Node;
use crate::shard::Shard;

const CATCH_UP_PATIENCE: Duration = Duration::from_secs(1);

pub struct Context {
    pub version: i16,
    pub(super) correlation_id: i32,
    /// Another request has arrived behind this one.
    pub has_next_request: bool,
    /// Read only for the requests by which a member joins a group.
    pub(super) client_id: String,
    pub shard: Rc<Shard>,
    pub peer: Rc<Peer>,
    pub throttle: Throttle,
    pub(super) fetch_sessions: RefCell<Sessions>,
}

pub struct LogDirReport {
    pub path: PathBuf,
    pub online: bool,
    pub total_bytes: u64,
    pub usable_bytes: u64,
    pub partitions: Vec<PartitionReport>,
}

pub struct PartitionReport {
    pub topic: String,
    pub index: i32,
    pub size_bytes: u64,
}

impl Context {
    pub fn new(shard: Rc<Shard>, peer: Rc<Peer>) -> Self {
        Self {
            version: 0,
            correlation_id: 0,
            has_next_request: false,
            client_id: String::new(),
            throttle: Throttle::default(),
            shard,
            peer,
            fetch_sessions: RefCell::default(),
        }
    }

    pub fn node(&self) -> &Node {
        &self.shard.node
    }

    pub(super) fn caller(&self) -> Caller {
        // The slash is how Java prints an address, and tools expect it.
        let host = format!("/{}", self.peer.remote.ip().to_canonical());
        Caller {
            version: self.version,
            client_id: self.client_id.clone(),
            host,
            identity: self.identity(),
        }
    }

    /// The metadata that this shard has applied.
    pub fn image(&self) -> Arc<Image> {
        self.shard.catalog().image.clone()
    }

    /// Waits until this broker knows all that the quorum has decided, or says that it cannot.
    ///
    /// This comes before a consumer is told that it has read records which do not exist. It would
    /// start again elsewhere, and it may have them from a leader that has replaced this one.
    pub(super) async fn catch_up(&self) -> bool {
        let Node { cluster, controller, .. } = self.node();
        let learn = async {
            let entries = cluster.quorum.describe().await.ok()?.applied;
            controller.applied(entries.saturating_sub(1)).await;
            Some(())
        };
        cluster.quorum.is_alone()
            || tokio::select! {
                learnt = Box::pin(learn) => learnt.is_some(),
                () = engine::sleep(CATCH_UP_PATIENCE) => false,
            }
    }

    /// Where a partition lives on this node, if it does.
    pub fn home(&self, topic: Uuid, index: i32) -> Option<Arc<Home>> {
        self.shard.catalog().by_id(topic).ok()?.home(index).cloned()
    }

    pub async fn log_dirs(&self) -> Vec<LogDirReport> {
        let mut reports = Vec::new();
        for volume in &self.node().volumes {
            let space = match volume.dir() {
                Some(dir) => volume
                    .lookups
                    .run(move || dir.space())
                    .await
                    .inspect_err(|error| volume.judge(error))
                    .ok(),
                None => None,
            };
            reports.push(LogDirReport {
                path: volume.path.clone(),
                online: !volume.has_failed(),
                total_bytes: space.map_or(0, |space| space.total_bytes),
                usable_bytes: space.map_or(0, |space| space.usable_bytes),
                partitions: Vec::new(),
            });
        }
        for mailbox in &self.node().mailboxes {
            for (volume, partition) in mailbox.call(async |shard| partition_reports(&shard)).await {
                reports[volume].partitions.push(partition);
            }
        }
        reports
    }
}

fn partition_reports(shard: &Shard) -> Vec<(usize, PartitionReport)> {
    let reports = shard.partitions().into_iter().filter_map(|partition| {
        let (name, size_bytes) = (partition.name.clone(), partition.log().ok()?.size());
        Some((
            partition.home.volume.index,
            PartitionReport { topic: name.topic, index: name.index, size_bytes },
        ))
    });
    reports.collect()
}
