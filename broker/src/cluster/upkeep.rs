//! What a broker of a cluster asks of the quorum now and then.

use std::sync::Arc;
use std::time::Duration;

use spliceway_replication::{PartitionId, Record};
use tokio::time::sleep;

use crate::catalog::Catalog;
use crate::node::Node;

const INTERVAL: Duration = Duration::from_millis(500);

pub async fn upkeep(node: Arc<Node>) {
    loop {
        let catalog = node.mailboxes[0].call(async |shard| shard.catalog().clone()).await;
        report_offline(&node, &catalog);
        node.controller.stock_producer_ids().await;
        sleep(INTERVAL).await;
    }
}

/// Has other brokers take over the replicas whose files are out of service.
fn report_offline(node: &Node, catalog: &Catalog) {
    let Some(broker) = node.cluster.me(&catalog.image).map(|me| me.incarnation()) else { return };
    for local in catalog.topics() {
        for ((index, home), state) in (0..).zip(&local.homes).zip(&local.topic.partitions) {
            if home.as_ref().is_some_and(|home| home.is_offline())
                && !state.offline.contains(&node.id)
            {
                let partition = PartitionId { topic: local.topic.id, index };
                node.cluster.propose(Record::ReplicaOffline { partition, broker });
            }
        }
    }
}
