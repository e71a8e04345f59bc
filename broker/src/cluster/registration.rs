//! Announcing a start to the cluster. Until then no replica here leads or follows.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use spliceway_protocol::Offset;
use spliceway_replication::{Broker, PartitionId, Position, ProposeError, Record, Registration};

use super::clean_stop;
use crate::node::Node;
use crate::settings::{Address, Settings};

const RETRY_AFTER: Duration = Duration::from_secs(1);

/// Where others reach this broker.
pub struct Addresses {
    pub clients: Address,
    /// `None` for a node that runs alone.
    pub nodes: Option<Address>,
}

impl Addresses {
    /// A listener on a wildcard goes by the host of the other address.
    pub fn new(
        settings: &Settings,
        clients: SocketAddr,
        nodes: Option<SocketAddr>,
    ) -> Result<Self> {
        let bound = |asked: &Address, at: SocketAddr| Address { port: at.port(), ..asked.clone() };
        let mut clients = settings.advertise.clone().unwrap_or(bound(&settings.listen, clients));
        let Some((asked, at)) = settings.cluster_listen.as_ref().zip(nodes) else {
            return Ok(Self { clients, nodes: None });
        };
        let listed =
            settings.voters.as_ref().zip(settings.node_id).and_then(|(all, id)| all.get(&id));
        let mut nodes = listed.cloned().unwrap_or(bound(asked, at));
        match (clients.is_wildcard(), nodes.is_wildcard()) {
            (true, true) => bail!(
                "--listen and --cluster-listen are both wildcards: say how this node is reached, \
                 with --advertise or an address of its own in either"
            ),
            (true, false) => clients.host = nodes.host.clone(),
            (false, true) => nodes.host = clients.host.clone(),
            (false, false) => {}
        }
        Ok(Self { clients, nodes: Some(nodes) })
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

/// Returns once every shard knows of the registration. The logs must be open, and those that were
/// `missing` from the disks begun again.
pub async fn register(node: &Node, addresses: &Addresses, missing: &[PartitionId]) -> Result<()> {
    let (quorum, logs) = (&node.cluster.quorum, survey_logs(node).await);
    let registration = Registration {
        id: node.id,
        process: quorum.process_id(),
        directory: quorum.directory_id(),
        rack: node.settings.broker_rack.clone(),
        host: addresses.clients.host.clone(),
        port: addresses.clients.port.into(),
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
