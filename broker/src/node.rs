//! What all threads of a broker share.

use std::sync::Arc;

use spliceway_protocol::BrokerId;
use tokio::sync::Notify;

use crate::access::quota::Meters;
use crate::cluster::Cluster;
use crate::controller::Controller;
use crate::group;
use crate::settings::Settings;
use crate::shard::{Mailbox, ShardId};
use crate::transaction;
use crate::volume::Volume;

pub struct Node {
    pub id: BrokerId,
    pub settings: Settings,
    pub cluster: Cluster,
    pub controller: Controller,
    pub quota_meters: Meters,
    pub groups: Arc<group::Config>,
    pub transactions: Arc<transaction::Config>,
    /// The segment files that logs keep open. Responses may hold as many again.
    pub max_open_files: usize,
    pub volumes: Vec<Arc<Volume>>,
    pub mailboxes: Vec<Mailbox>,
    /// Notified when a shard has done enough to be compared with the others.
    pub work_done: Notify,
}

impl Node {
    pub fn mailbox(&self, shard: ShardId) -> &Mailbox {
        &self.mailboxes[shard.0]
    }

    pub fn shards(&self) -> impl Iterator<Item = ShardId> + use<> {
        (0..self.mailboxes.len()).map(ShardId)
    }
}
