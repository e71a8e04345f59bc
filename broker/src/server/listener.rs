//! Accepting connections, and dealing them out to the shards.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::Semaphore;

use crate::node::Node;
use crate::settings::Settings;
use crate::{connection, engine};

const BACKLOG: u32 = 4096;

/// The pause after a failed `accept`, which is usually for want of descriptors.
const RETRY_AFTER: Duration = Duration::from_millis(100);

pub fn bind(settings: &Settings) -> Result<TcpListener> {
    let listen = &settings.listen;
    let resolved = (listen.host.as_str(), listen.port).to_socket_addrs();
    let addresses = resolved.with_context(|| format!("cannot resolve --listen {listen}"))?;
    let address = addresses
        .min_by_key(SocketAddr::is_ipv6)
        .with_context(|| format!("--listen {listen} has no address"))?;
    listen_on(address, settings).map_err(|error| {
        let advice = match error.kind() {
            io::ErrorKind::AddrInUse => {
                "stop the process that has the port, or choose another with --listen"
            }
            io::ErrorKind::PermissionDenied => "choose a port from 1024 up with --listen",
            _ => "choose an address of this host with --listen",
        };
        anyhow!("cannot listen on {listen} ({error}): {advice}")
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
        let counted = (permit, counter.clone());
        node.mailbox(*shard).tell(|shard| {
            let serving = connection::serve(shard.clone(), stream);
            engine::spawn(async move {
                let _gone_already = serving.await;
                drop(counted);
            });
        });
    }
}
