//! The state of the cluster and of its partitions, as this node's metadata has it.

use std::sync::atomic::Ordering;

use foldhash::HashSet;
use spliceway_replication::{BrokerState, Image, PartitionId, PartitionState};

use super::page::Page;
use super::report::Report;
use super::table::*;
use crate::catalog::Catalog;
use crate::node::Node;

pub(super) fn write(node: &Node, image: &Image, reports: &[&Report], page: &mut Page) {
    page.put(NODE_INFO, &[&node.id.to_string(), &image.cluster_id().to_string()], 1);
    page.put_flag(ACTIVE_CONTROLLER, &[], node.cluster.quorum.leadership().is_some());
    page.put(METADATA_INDEX, &[], image.version());
    for state in [BrokerState::Active, BrokerState::Fenced, BrokerState::Stopped] {
        let brokers = image.brokers().filter(|broker| broker.state == state);
        page.put(BROKERS, &[&state.to_string()], brokers.count());
    }
    let changes = &node.cluster.changes;
    page.put(ISR_SHRINKS, &[], changes.isr_shrinks.load(Ordering::Relaxed));
    page.put(ISR_EXPANDS, &[], changes.isr_expands.load(Ordering::Relaxed));
    page.put(LEADERSHIPS, &[], changes.leaderships.load(Ordering::Relaxed));
    page.put(
        FOLLOWER_LAG,
        &[],
        reports.iter().map(|it| it.logs.max_follower_lag).fold(0, i64::max),
    );
    page.put(DAMAGED_REPLICAS, &[], reports.iter().map(|it| it.logs.damaged).sum::<usize>());
    let repairs = node.volumes.iter().map(|it| it.repairs_done.load(Ordering::Relaxed));
    page.put(REPAIRS, &[], repairs.sum::<u64>());

    let catalog = reports.iter().map(|it| &it.catalog).max_by_key(|it| it.image.version());
    let faulty = catalog.map(|catalog| offline_replicas(catalog)).unwrap_or_default();
    write_partitions(node, image, &faulty, page);
}

fn write_partitions(node: &Node, image: &Image, faulty: &HashSet<PartitionId>, page: &mut Page) {
    let leads = |state: &PartitionState| state.leader == Some(node.id);
    let offline = image
        .partitions()
        .filter(|(id, state)| state.leader.is_none() || leads(state) && faulty.contains(id));
    page.put(OFFLINE_PARTITIONS, &[], offline.count());
    page.put(OFFLINE_REPLICAS, &[], faulty.len());

    let states = || image.partitions().map(|(_, state)| state);
    page.put(REPLICAS, &[], states().filter(|state| state.replicas.contains(&node.id)).count());
    let led: Vec<_> = states().filter(|state| leads(state)).collect();
    let count = |holds: fn(&PartitionState) -> bool| led.iter().filter(|it| holds(it)).count();
    page.put(LEADER_PARTITIONS, &[], led.len());
    // Replicas that a move is still filling are not missed.
    page.put(UNDER_REPLICATED, &[], count(|it| it.isr.len() < it.original().len()));
    page.put(UNDER_MIN_ISR, &[], count(|it| !it.has_min_isr()));
    page.put(REASSIGNING, &[], count(|it| it.reassignment.is_some()));
    page.put(UNPREFERRED, &[], count(|it| it.leader.as_ref() != it.replicas.first()));
}

fn offline_replicas(catalog: &Catalog) -> HashSet<PartitionId> {
    let offline = catalog.topics().flat_map(|local| {
        let homes = (0..).zip(&local.homes);
        let offline = homes.filter(|(_, home)| home.as_ref().is_some_and(|it| it.is_offline()));
        offline.map(|(index, _)| PartitionId { topic: local.topic.id, index })
    });
    offline.collect()
}
