//! Announcing a start to the cluster. Until then no replica here leads or follows.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use spliceway_protocol::Offset;
use spliceway_replication::{Broker, PartitionId, Position, ProposeError, Record, Registration};

use super::clean_stop;
use crate::node::Node;
use crate::settings::{Address, Port, Settings};

const RETRY_AFTER: Duration = Duration::from_secs(1);

/// Where others reach this broker.
pub struct Addresses {
    /// By the name of their listener.
    pub clients: BTreeMap<String, Address>,
    /// `None` for a node that runs alone.
    pub nodes: Option<Address>,
}

impl Addresses {
    /// Takes each listener with the address that it is bound to. One on a wildcard goes by the host
    /// of the nodes' listener, and that one by a host of the clients'.
    pub fn new<'a>(
        settings: &Settings,
        clients: impl Iterator<Item = (&'a Port, SocketAddr)>,
        nodes: Option<(&Port, SocketAddr)>,
    ) -> Result<Self> {
        let public = |(port, bound): (&Port, SocketAddr)| match port.advertise.clone() {
            Some(address) if address.port != 0 => address,
            other => Address { port: bound.port(), ..other.unwrap_or(port.listen.clone()) },
        };
        let mut clients: Vec<_> = clients.map(|it| (it.0.name.clone(), public(it))).collect();
        let listed =
            settings.voters.as_ref().zip(settings.node_id).and_then(|(all, id)| all.get(&id));
        let mut nodes = nodes.map(|nodes| listed.cloned().unwrap_or(public(nodes)));
        if let Some(nodes) = &mut nodes {
            let all = || [&*nodes].into_iter().chain(clients.iter().map(|(_, address)| address));
            let Some(Address { host, .. }) = all().find(|it| !it.is_wildcard()).cloned() else {
                bail!(
                    "--listen and --cluster-listen are both wildcards: say how this node is \
                     reached, with --advertise, advertised.listeners or an address of its own"
                );
            };
            let all = clients.iter_mut().map(|(_, address)| address).chain([nodes]);
            all.filter(|it| it.is_wildcard()).for_each(|it| it.host = host.clone());
        }
        Ok(Self { clients: clients.into_iter().collect(), nodes })
    }
}

/// Each log that is in service: where it ends, and how much of it is synced.
pub(super) async fn survey_logs(node: &Node) -> BTreeMap<PartitionId, (Position, Offset)> {
    let mut logs = BTreeMap::new();
    for mailbox in &node.mailboxes {
        let found = mailbox.call(async |shard| {
            let partitions = shard.partitions().into_iter();
            let ends = partitions
                .filter_map(|it| it.view(|log| (it.id, (log.position(), log.synced))).ok());
            ends.collect::<Vec<_>>()
        });
        logs.extend(found.await);
    }
    logs
}

/// The logs that recovery has ended at damage. Unlike a crash, that can take what was synced.
async fn cut_logs(node: &Node) -> Vec<PartitionId> {
    let mut cut = Vec::new();
    for mailbox in &node.mailboxes {
        let found = mailbox.call(async |shard| {
            let mut partitions = shard.partitions();
            partitions.retain(|it| it.log().is_ok_and(|log| log.was_cut_at_damage()));
            partitions.iter().map(|it| it.id).collect::<Vec<_>>()
        });
        cut.extend(found.await);
    }
    cut
}

/// Returns once every shard knows of the registration. The logs must be open, and those that were
/// `missing` from the disks begun again.
pub async fn register(node: &Node, addresses: &Addresses, missing: &[PartitionId]) -> Result<()> {
    let (quorum, logs) = (&node.cluster.quorum, survey_logs(node).await);
    let missing = [missing, &cut_logs(node).await].concat();
    let endpoint =
        |(name, at): (&String, &Address)| (name.clone(), (at.host.clone(), at.port.into()));
    let registration = Registration {
        id: node.id,
        process: quorum.process_id(),
        directory: quorum.directory_id(),
        rack: node.settings.broker_rack.clone(),
        endpoints: addresses.clients.iter().map(endpoint).collect(),
        cluster_address: addresses.nodes.as_ref().map(Address::to_string).unwrap_or_default(),
    };
    let mut image = quorum.image();
    while node.cluster.me(&image).is_none() {
        let last_run = image.broker(node.id).map(Broker::incarnation);
        let replaces = last_run.map(|run| run.epoch);
        let stopped_cleanly = clean_stop::is_intact(node, &image, &logs)?;
        let registration = registration.clone();
        let replicated = missing
            .iter()
            .filter(|id| image.partition(**id).is_some_and(|it| it.replicas.len() > 1));
        let lost = replicated
            .filter_map(|&partition| Some(Record::LogMissing { partition, broker: last_run? }));
        let mut records: Vec<_> = lost.collect();
        records.push(Record::RegisterBroker { registration, replaces, stopped_cleanly });
        records.extend(logs.iter().filter_map(|(&partition, (end, _))| {
            let current = image.partition(partition)?.leader_epoch;
            Some(Record::RaiseEpoch {
                partition,
                above: end.last_epoch.filter(|it| *it > current)?,
            })
        }));
        match quorum.propose(records).await {
            Err(error @ (ProposeError::NoLeader | ProposeError::Undecided)) => {
                tracing::info!("waiting to register: {error}");
                tokio::time::sleep(RETRY_AFTER).await;
            }
            committed => drop(committed.context("cannot record the start")?),
        }
        image = quorum.image();
    }
    node.controller.applied(image.version()).await;
    Ok(())
}
