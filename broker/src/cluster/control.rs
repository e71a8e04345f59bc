//! Runs the [`Controller`] while this node leads the quorum.

use std::sync::Arc;

use spliceway_replication::{Controller, Heartbeat, Image, Incarnation, Record};
use tokio::sync::mpsc::Receiver;
use tokio::task::JoinSet;
use tokio::time::{MissedTickBehavior, interval, sleep};

use crate::controller::internal_topics;
use crate::node::Node;
use crate::settings::Layers;

pub async fn control(node: Arc<Node>, mut heartbeats: Receiver<Heartbeat>) {
    loop {
        if let Some(term) = node.cluster.quorum.leadership() {
            tracing::info!("leading the metadata quorum in term {term}");
            lead(&node, term, &mut heartbeats).await;
            tracing::info!("no longer leading the metadata quorum");
        }
        while heartbeats.try_recv().is_ok() {}
        sleep(node.cluster.timing.heartbeat / 2).await;
    }
}

async fn lead(node: &Node, term: u64, heartbeats: &mut Receiver<Heartbeat>) {
    let (cluster, settings) = (&node.cluster, &node.settings);
    let quorum = &cluster.quorum;
    let rebalance =
        settings.auto_leader_rebalance_enable.then_some(settings.leader_imbalance_check_interval);
    let mut controller = Controller::new(cluster.now(), cluster.timing, rebalance);
    let (mut probes, mut commit) = (JoinSet::<Option<Incarnation>>::new(), JoinSet::new());
    let mut ticks = interval(cluster.timing.heartbeat / 2);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    while quorum.leadership() == Some(term) {
        tokio::select! {
            biased;
            Some(heartbeat) = heartbeats.recv() => {
                controller.on_heartbeat(cluster.now(), &quorum.image(), heartbeat);
                continue;
            }
            Some(probe) = probes.join_next() => match probe {
                Ok(Some(broker)) => controller.on_gone(cluster.now(), &quorum.image(), broker),
                _ => continue,
            },
            _ = ticks.tick() => {
                for broker in controller.suspects(cluster.now(), &quorum.image()) {
                    let (quorum, broker, patience) = (quorum.clone(), broker.clone(), cluster.timing.heartbeat);
                    probes.spawn(async move {
                        quorum.has_ended(&broker.registration, patience).await.then(|| broker.incarnation())
                    });
                }
            }
        }
        // One decision at a time, so that each is made with the last one in the image.
        let _decided = commit.try_join_next();
        if commit.is_empty() {
            let (quorum, image) = (quorum.clone(), quorum.image());
            let mut records = controller.poll(cluster.now(), &image);
            records.extend(new_policy(node, &image));
            records.extend(internal_topics::more_replicas(settings, &image));
            if !records.is_empty() {
                commit.spawn(async move { quorum.propose(records).await });
            }
        }
    }
}

/// Every node must elect alike, so the leader's defaults go into the metadata.
fn new_policy(node: &Node, image: &Image) -> Option<Record> {
    let policy = Layers::new(&node.settings, image, node.id).policy();
    (policy != image.policy(&Default::default())).then_some(Record::SetPolicy { policy })
}
