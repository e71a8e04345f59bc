//! Accepting connections, and dealing them out to the shards.

use std::io;
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use spliceway_replication::FollowerStream;
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::{Semaphore, mpsc};

use crate::connection::{self, Follower};
use crate::engine;
use crate::node::Node;
use crate::settings::{Address, Settings};
use crate::shard::ShardId;

const BACKLOG: u32 = 4096;

/// The pause after a failed `accept`, which is usually for want of descriptors.
const RETRY_AFTER: Duration = Duration::from_millis(100);

/// One for each shard of each other broker.
const MAX_FOLLOWER_CONNECTIONS: usize = 16_384;

/// Listens on `listen`, which is the value of `flag`.
pub fn bind(listen: &Address, flag: &str, settings: &Settings) -> Result<TcpListener> {
    let resolved = (listen.host.as_str(), listen.port).to_socket_addrs();
    let addresses = resolved.with_context(|| format!("cannot resolve {flag} {listen}"))?;
    let address = addresses
        .min_by_key(SocketAddr::is_ipv6)
        .with_context(|| format!("{flag} {listen} has no address"))?;
    listen_on(address, settings).map_err(|error| {
        let advice = match error.kind() {
            io::ErrorKind::AddrInUse => "stop the process that has the port, or choose another",
            io::ErrorKind::PermissionDenied => "choose a port from 1024 up",
            _ => "choose an address of this host",
        };
        anyhow!("cannot listen on {listen} ({error}): {advice} with {flag}")
    })
}

fn listen_on(address: SocketAddr, settings: &Settings) -> io::Result<TcpListener> {
    let socket = if address.is_ipv6() { TcpSocket::new_v6() } else { TcpSocket::new_v4() }?;
    // Not SO_REUSEPORT, with which a second broker would silently share the port.
    socket.set_reuseaddr(true)?;
    // Accepted sockets inherit these, in time for the window scale of their handshake.
    if let Some(bytes) = settings.socket_send_buffer_bytes {
        socket.set_send_buffer_size(bytes as u32)?;
    }
    if let Some(bytes) = settings.socket_receive_buffer_bytes {
        socket.set_recv_buffer_size(bytes as u32)?;
    }
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Gives each connection to the shard that has the fewest. At `max_connections`, new ones wait in
/// the backlog.
pub async fn accept(listener: TcpListener, node: &Node, max_connections: usize) -> ! {
    let permits = Arc::new(Semaphore::new(max_connections));
    // Each connection holds a clone of its shard's counter.
    let counters: Vec<_> = node.shards().map(|shard| (shard, Arc::new(()))).collect();
    loop {
        if permits.available_permits() == 0 {
            tracing::debug!("max.connections ({max_connections}) is reached");
        }
        let permit = permits.clone().acquire_owned().await.expect("the semaphore is never closed");
        let stream = match listener.accept().await.and_then(|(stream, _)| stream.into_std()) {
            Ok(stream) => stream,
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(RETRY_AFTER).await;
                continue;
            }
        };
        let (shard, counter) = counters
            .iter()
            .min_by_key(|(_, counter)| Arc::strong_count(counter))
            .expect("there is a shard");
        serve_on(node, *shard, stream, None, (permit, counter.clone()));
    }
}

/// Pairs the shards of a follower with ours. With as many on both, they tend to own the same
/// partitions, and a fetch stays on one core.
pub async fn accept_followers(node: Arc<Node>, mut streams: mpsc::Receiver<FollowerStream>) {
    let permits = Arc::new(Semaphore::new(MAX_FOLLOWER_CONNECTIONS));
    while let Some(FollowerStream { stream, follower: id, shard }) = streams.recv().await {
        if let Ok(permit) = permits.clone().try_acquire_owned() {
            let follower = Follower { id, contact: node.cluster.contact(id) };
            serve_on(&node, ShardId(shard % node.mailboxes.len()), stream, Some(follower), permit);
        }
    }
}

/// Keeps `token` for as long as the connection lasts.
fn serve_on(
    node: &Node,
    shard: ShardId,
    stream: TcpStream,
    follower: Option<Follower>,
    token: impl Send + 'static,
) {
    node.mailbox(shard).tell(|shard| {
        let serving = connection::serve(shard.clone(), stream, follower);
        engine::spawn(async move {
            let _gone_already = serving.await;
            drop(token);
        });
    });
}
