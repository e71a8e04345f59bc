//! The control thread: it starts the broker, runs the metadata quorum, accepts connections, and
//! stops the broker.

mod host;
mod known_dirs;
mod lifecycle;
mod listener;
mod placement;
mod steward;
mod volumes;

use std::io::Write;
use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use spliceway_replication::{Quorum, Record};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::{mpsc, watch};

use host::Host;
use known_dirs::KnownDirs;
use steward::Steward;

use crate::controller::Controller;
use crate::node::Node;
use crate::partition;
use crate::settings::Settings;
use crate::shard::{Deliveries, Mailbox, Shard};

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
    let listener = listener::bind(&settings)?;
    let (applied, applied_versions) = watch::channel(0);
    let (node, quorum, mut steward) = tokio::select! {
        started = start(settings, &host, applied_versions) => started?,
        // Recovery is safe to interrupt.
        () = signals.next() => return Ok(()),
    };
    announce(&node, &host, listener.local_addr()?);

    let accepting = listener::accept(listener, &node, host.max_connections);
    let outcome = tokio::select! {
        never = accepting => never,
        () = steward.follow(quorum.images(), applied) => Ok(()),
        error = quorum.failed() => Err(error.into()),
        () = signals.next() => Ok(()),
    };
    tracing::info!("stopping");
    tokio::select! {
        () = stop(&node) => {}
        () = signals.next() => bail!("stopped before all logs were synced; the next start recovers them"),
    }
    quorum.shutdown().await;
    outcome
}

async fn start(
    settings: Settings,
    host: &Host,
    applied: watch::Receiver<u64>,
) -> Result<(Arc<Node>, Quorum, Steward)> {
    let known_dirs = KnownDirs::read(settings.metadata_dir())?;
    let volumes = volumes::open(&settings, host, &known_dirs)?;
    let quorum = Quorum::open(settings.metadata_dir().join(QUORUM_DIR), settings.node_id).await?;
    let (id, image) = (quorum.node_id(), quorum.image());
    for dir in volumes.iter().filter_map(|volume| volume.dir()) {
        dir.claim(image.cluster_id(), id)?;
    }
    if let Err(error) = known_dirs.update(&volumes) {
        tracing::warn!("cannot write {}: {error}", known_dirs.file().display());
    }
    if image.partition_count() > 0 {
        quorum
            .propose(vec![Record::BrokerStarted { id }])
            .await
            .context("cannot record the start")?;
    }

    let (mailboxes, deliveries) = (0..host.shards).map(|_| Mailbox::new()).unzip();
    let controller = Controller::new(quorum.clone(), applied);
    let node = Arc::new(Node {
        id,
        max_open_files: host.max_open_files,
        settings,
        controller,
        volumes,
        mailboxes,
    });
    start_shards(&node, host, deliveries).await?;

    let steward = Steward::start(node.clone(), quorum.images()).await?;
    for volume in &node.volumes {
        tokio::spawn(volumes::keep_checkpoints(volume.clone()));
        tokio::spawn(volumes::keep_purging(volume.clone()));
    }
    Ok((node, quorum, steward))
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

fn announce(node: &Node, host: &Host, address: SocketAddr) {
    let shards = node.mailboxes.len();
    let cores = host::describe(&host.cores[..shards.min(host.cores.len())]);
    let dirs: Vec<_> =
        node.volumes.iter().map(|volume| volume.path.display().to_string()).collect();
    let banner = format!(
        "Spliceway {} is ready\n  listening on  {address}\n  cores         {cores} ({shards} shard{})\n  data          {}\n",
        env!("CARGO_PKG_VERSION"),
        if shards == 1 { "" } else { "s" },
        dirs.join(","),
    );
    let _nobody_is_reading = std::io::stdout().write_all(banner.as_bytes());
}

/// Answers the requests in flight, then syncs every log, so that the next start scans nothing.
async fn stop(node: &Node) {
    let stopping =
        node.mailboxes.iter().map(|mailbox| mailbox.call(async |shard| shard.stop_serving().await));
    for stopped in stopping.collect::<Vec<_>>() {
        stopped.await;
    }
    let mut flushing = Vec::new();
    for (mailbox, volume) in node
        .mailboxes
        .iter()
        .flat_map(|mailbox| node.volumes.iter().map(move |volume| (mailbox, volume.clone())))
    {
        flushing.push(
            mailbox.call(async move |shard| partition::flush_for_shutdown(&shard, &volume).await),
        );
    }
    let mut unsynced = 0;
    for flushed in flushing {
        unsynced += flushed.await;
    }
    if unsynced > 0 {
        tracing::warn!("{unsynced} partitions could not be synced; the next start recovers them");
    }
    for volume in &node.volumes {
        if let Err(error) = volume.save_checkpoints().await {
            tracing::warn!("{error}");
        }
    }
}

struct Signals([Signal; 2]);

impl Signals {
    fn new() -> Result<Self> {
        Ok(Self([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]))
    }

    async fn next(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}
