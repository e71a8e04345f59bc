//! The control thread: it starts the broker, runs the metadata quorum, accepts connections, and
//! stops the broker.

mod admission;
mod balance;
pub mod host;
mod known_dirs;
mod lifecycle;
mod listener;
mod placement;
mod steward;
mod stopping;
mod volumes;

use std::io::Write;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use spliceway_replication::{Arrivals, Guard, Peers, Quorum};
use tokio::net::TcpListener;
use tokio::sync::{Notify, mpsc, watch};

use admission::AddressLimits;
use host::Host;
use known_dirs::KnownDirs;
use listener::{Entrance, Sockets};
use steward::Steward;
use stopping::Signals;

use crate::access::quota::Meters;
use crate::access::{self, initial_users};
use crate::cluster::{self, Addresses, Cluster};
use crate::controller::Controller;
use crate::metrics::Monitor;
use crate::node::Node;
use crate::security::Listeners;
use crate::settings::{Address, Port, Settings};
use crate::shard::{Deliveries, Mailbox, Shard};
use crate::{group, logging, transaction};

/// The quorum's directory, inside `metadata.log.dir`.
const QUORUM_DIR: &str = "__metadata";

/// Serves until SIGTERM or SIGINT.
pub fn run(settings: Settings) -> Result<()> {
    let host = Host::prepare(&settings)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(serve(settings, host));
    runtime.shutdown_background();
    result
}

async fn serve(settings: Settings, host: Host) -> Result<()> {
    let mut signals = Signals::new()?;
    let listeners = Listeners::new(&settings, host.core_set)?;
    let limits = AddressLimits::new(&settings)?;
    let Sockets { clients, nodes } = Sockets::bind(&listeners, &settings)?;
    let (nodes, nodes_at) = nodes.unzip();
    let bound = clients.iter().map(|it| (&it.listener.port, it.address));
    let addresses = Addresses::new(&settings, bound, listeners.nodes.as_ref().zip(nodes_at))?;
    listeners.warn_of_exposure(clients.iter().map(|it| it.address), nodes_at);
    listeners.follow_files(settings.ssl_reload_interval);
    let bind = |at| listener::bind(at, "--metrics-listen", &settings).map(|(socket, _)| socket);
    let monitor = Monitor::start(settings.metrics_listen.as_ref().map(bind).transpose()?)?;
    let (planner, plans) = mpsc::channel(1);
    let node = tokio::select! {
        started = start(settings, &host, &addresses, nodes, listeners.guard(), plans) => started?,
        // Recovery is safe to interrupt.
        () = signals.next() => return Ok(()),
    };
    monitor.serving(&node);
    announce(&node, &host, &clients, &addresses, &monitor);

    let quorum = &node.cluster.quorum;
    let until_stopped = async {
        tokio::select! {
            error = quorum.failed() => return Err(error.into()),
            error = cluster::keep_session(&node), if !quorum.is_alone() => return Err(error),
            never = balance::keep_balance(&node, planner), if host.shards > 1 => never,
            () = signals.next() => tracing::info!("stopping"),
        }
        monitor.stopping(&node);
        if !quorum.is_alone() {
            cluster::hand_over(&node).await;
        }
        Ok(())
    };
    let outcome = tokio::select! {
        never = listener::accept(clients, node.clone(), host.max_connections, limits) => never,
        outcome = until_stopped => outcome,
    };
    tokio::select! {
        () = stopping::stop(&node) => {}
        () = signals.next() => bail!("stopped before all logs were synced; the next start recovers them"),
    }
    quorum.shutdown().await;
    outcome
}

async fn start(
    settings: Settings,
    host: &Host,
    addresses: &Addresses,
    nodes: Option<TcpListener>,
    guard: Option<Arc<dyn Guard>>,
    plans: mpsc::Receiver<balance::Plan>,
) -> Result<Arc<Node>> {
    let known_dirs = KnownDirs::read(settings.metadata_dir())?;
    let volumes = volumes::open(&settings, host, &known_dirs)?;
    let (quorum, arrivals) =
        open_quorum(&settings, nodes.zip(addresses.nodes.as_ref()), guard).await?;
    let id = quorum.node_id();
    // Kafka refuses two directories with one id, so only the first gets it.
    let mut member = Some(quorum.directory_id());
    for dir in volumes.iter().filter_map(|volume| volume.dir()) {
        dir.claim(quorum.image().cluster_id(), id, member.take())?;
    }
    if let Err(error) = known_dirs.update(&volumes) {
        tracing::warn!("cannot write {}: {error}", known_dirs.file().display());
    }

    let (mailboxes, deliveries) = (0..host.shards).map(|_| Mailbox::new()).unzip();
    let (applied, applied_versions) = watch::channel(0);
    let node = Arc::new(Node {
        id,
        max_open_files: host.max_open_files,
        cluster: Cluster::start(quorum.clone(), &settings),
        controller: Controller::new(quorum.clone(), applied_versions),
        quota_meters: Meters::new(settings.quota_window_num, settings.quota_window_size),
        groups: Arc::new(group::Config::new(&settings)),
        transactions: Arc::new(transaction::Config::new(&settings)),
        settings,
        volumes,
        mailboxes,
        work_done: Notify::new(),
    });
    start_shards(&node, host, deliveries).await?;
    if let Some(Arrivals { heartbeats, followers }) = arrivals {
        // This node may be elected while it still recovers its logs.
        tokio::spawn(cluster::control(node.clone(), heartbeats));
        tokio::spawn(listener::accept_followers(node.clone(), followers));
        tokio::spawn(cluster::upkeep(node.clone()));
    }

    let (steward, missing) = Steward::start(node.clone(), quorum.images()).await?;
    tokio::spawn(steward.follow(quorum.images(), plans, applied));
    for volume in &node.volumes {
        tokio::spawn(volumes::keep_checkpoints(volume.clone()));
        tokio::spawn(volumes::keep_purging(volume.clone()));
    }
    cluster::register(&node, addresses, &missing).await?;
    initial_users::introduce(&node).await?;
    access::warn_of_oversights(&node.settings, &quorum.image());
    Ok(node)
}

async fn open_quorum(
    settings: &Settings,
    nodes: Option<(TcpListener, &Address)>,
    guard: Option<Arc<dyn Guard>>,
) -> Result<(Quorum, Option<Arrivals>)> {
    let dir = settings.metadata_dir().join(QUORUM_DIR);
    let Some(((listener, address), id)) = nodes.zip(settings.node_id) else {
        return Ok((Quorum::open(dir, settings.node_id).await?, None));
    };
    let peers = Peers {
        listener,
        address: address.to_string(),
        voters: settings.voters.iter().flatten().map(|(id, at)| (*id, at.to_string())).collect(),
        election_timeout: settings.controller_quorum_election_timeout,
        guard,
    };
    let (quorum, arrivals) = Quorum::join(dir, id, peers).await?;
    Ok((quorum, Some(arrivals)))
}

async fn start_shards(node: &Arc<Node>, host: &Host, deliveries: Vec<Deliveries>) -> Result<()> {
    let (report, mut reports) = mpsc::unbounded_channel();
    for ((id, deliveries), &core) in node.shards().zip(deliveries).zip(host.cores.iter().cycle()) {
        Shard::start(node.clone(), id, core, deliveries, report.clone())
            .context("cannot start a thread")?;
    }
    for _ in node.shards() {
        reports
            .recv()
            .await
            .context("a shard ended while it started")?
            .map_err(host::explain_ring_failure)?;
    }
    Ok(())
}

fn announce(
    node: &Node,
    host: &Host,
    clients: &[Entrance],
    addresses: &Addresses,
    monitor: &Monitor,
) {
    let listening = clients.iter().map(|Entrance { listener, address, .. }| {
        let Port { name, protocol, .. } = &listener.port;
        match &node.settings.listeners {
            Some(_) => format!("  listening on  {address} as {name} ({protocol})\n"),
            None => format!("  listening on  {address}\n"),
        }
    });
    let listening: String = listening.collect();
    let shards = node.mailboxes.len();
    let cores = host::describe(&host.cores[..shards.min(host.cores.len())]);
    let dirs: Vec<_> =
        node.volumes.iter().map(|volume| volume.path.display().to_string()).collect();
    let cluster = addresses.nodes.as_ref().map(|address| {
        let (id, cluster) = (node.id, node.cluster.quorum.image().cluster_id());
        format!("  cluster       {cluster}, as node {id} at {address}\n")
    });
    let metrics = monitor.address.map(|at| format!("  metrics       http://{at}/metrics\n"));
    let banner = format!(
        "Spliceway {} is ready\n{listening}  cores         {cores} ({shards} shard{})\n  data          {}\n{}{}",
        env!("CARGO_PKG_VERSION"),
        if shards == 1 { "" } else { "s" },
        dirs.join(","),
        cluster.unwrap_or_default(),
        metrics.unwrap_or_default(),
    );
    let banner = if node.settings.logs_json() { logging::json_notice(&banner) } else { banner };
    let _nobody_is_reading = std::io::stdout().write_all(banner.as_bytes());
}
