//! Accepting connections, and dealing them out to the shards.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use spliceway_replication::FollowerStream;
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::task::JoinSet;

use super::admission::AddressLimits;
use crate::connection::{self, Arrival, Follower};
use crate::engine;
use crate::node::Node;
use crate::security::{Listener, Listeners};
use crate::settings::{Address, Port, Settings};
use crate::shard::ShardId;

const BACKLOG: u32 = 4096;

/// The pause after a failed `accept`, which is usually for want of descriptors.
const RETRY_AFTER: Duration = Duration::from_millis(100);

/// One for each shard of each other broker.
const MAX_FOLLOWER_CONNECTIONS: usize = 16_384;

/// The sockets of all listeners.
pub struct Sockets {
    pub clients: Vec<Entrance>,
    pub nodes: Option<(TcpListener, SocketAddr)>,
}

/// A listener for clients, with its socket.
pub struct Entrance {
    pub listener: Arc<Listener>,
    pub address: SocketAddr,
    socket: TcpListener,
}

impl Sockets {
    pub fn bind(listeners: &Listeners, settings: &Settings) -> Result<Self> {
        let open = |port: &Port| bind(&port.listen, port.source, settings);
        let entrance = |listener: &Arc<Listener>| {
            let (socket, address) = open(&listener.port)?;
            Ok(Entrance { listener: listener.clone(), address, socket })
        };
        Ok(Self {
            clients: listeners.clients.iter().map(entrance).collect::<Result<_>>()?,
            nodes: listeners.nodes.as_ref().map(open).transpose()?,
        })
    }
}

/// Listens on `listen`, which is the value of `flag`.
pub fn bind(
    listen: &Address,
    flag: &str,
    settings: &Settings,
) -> Result<(TcpListener, SocketAddr)> {
    let bound = if listen.host.is_empty() {
        let on = |ip: IpAddr| listen_on((ip, listen.port).into(), settings);
        on(Ipv6Addr::UNSPECIFIED.into()).or_else(|_without_ipv6| on(Ipv4Addr::UNSPECIFIED.into()))
    } else {
        let resolved = (listen.host.as_str(), listen.port).to_socket_addrs();
        let addresses = resolved.with_context(|| format!("cannot resolve {flag} {listen}"))?;
        let address = addresses
            .min_by_key(SocketAddr::is_ipv6)
            .with_context(|| format!("{flag} {listen} has no address"))?;
        listen_on(address, settings)
    };
    bound.map_err(|error| {
        let advice = match error.kind() {
            io::ErrorKind::AddrInUse => "stop the process that has the port, or choose another",
            io::ErrorKind::PermissionDenied => "choose a port from 1024 up",
            _ => "choose an address of this host",
        };
        anyhow!("cannot listen on {listen} ({error}): {advice} with {flag}")
    })
}

fn listen_on(address: SocketAddr, settings: &Settings) -> io::Result<(TcpListener, SocketAddr)> {
    let socket = if address.is_ipv6() { TcpSocket::new_v6() } else { TcpSocket::new_v4() }?;
    if address.is_ipv6() {
        rustix::net::sockopt::set_ipv6_v6only(&socket, false)?;
    }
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
    let bound = socket.local_addr()?;
    Ok((socket.listen(BACKLOG)?, bound))
}

/// What the listeners for clients share.
struct Dealer {
    node: Arc<Node>,
    permits: Arc<Semaphore>,
    addresses: Arc<AddressLimits>,
    /// Each connection holds a clone of its shard's counter.
    counters: Vec<(ShardId, Arc<()>)>,
}

/// Gives each connection to the shard that has the fewest. At `max_connections`, or at a listener's
/// own limit, new ones wait.
pub async fn accept(
    entrances: Vec<Entrance>,
    node: Arc<Node>,
    max_connections: usize,
    addresses: Arc<AddressLimits>,
) -> ! {
    let permits = Arc::new(Semaphore::new(max_connections));
    let counters = node.shards().map(|shard| (shard, Arc::new(()))).collect();
    let dealer = Arc::new(Dealer { node, permits, addresses, counters });
    let _aborted_when_dropped: JoinSet<_> =
        entrances.into_iter().map(|entrance| dealer.clone().deal(entrance)).collect();
    std::future::pending().await
}

impl Dealer {
    async fn deal(self: Arc<Self>, Entrance { listener, socket, .. }: Entrance) {
        let own =
            Arc::new(Semaphore::new(listener.max_connections.unwrap_or(Semaphore::MAX_PERMITS)));
        let mut last_refused = None;
        loop {
            let (stream, address) = next_connection(&socket).await;
            let seat = match self.addresses.admit(address) {
                Ok(seat) => seat,
                Err(_) if last_refused.replace(address) == Some(address) => continue,
                Err(limit) => {
                    tracing::info!("refusing {address}: max.connections.per.ip allows it {limit}");
                    continue;
                }
            };
            // Not before the connection is there, or an idle listener would keep one from the others.
            let permits = (permit(&own).await, permit(&self.permits).await);
            let fewest = self.counters.iter().min_by_key(|(_, counter)| Arc::strong_count(counter));
            let (shard, counter) = fewest.expect("there is a shard");
            let arrival = Arrival::Client(stream, listener.clone());
            serve_on(&self.node, *shard, arrival, (permits, seat, counter.clone()));
        }
    }
}

async fn next_connection(socket: &TcpListener) -> (TcpStream, IpAddr) {
    let mut has_failed = false;
    loop {
        match socket.accept().await.and_then(|(stream, from)| Ok((stream.into_std()?, from))) {
            Ok((stream, from)) => return (stream, from.ip().to_canonical()),
            Err(_) if has_failed => {}
            Err(error) => tracing::warn!("cannot accept a connection: {error}"),
        }
        has_failed = true;
        tokio::time::sleep(RETRY_AFTER).await;
    }
}

async fn permit(permits: &Arc<Semaphore>) -> OwnedSemaphorePermit {
    if permits.available_permits() == 0 {
        tracing::debug!("max.connections is reached");
    }
    permits.clone().acquire_owned().await.expect("the semaphore is never closed")
}

/// Pairs the shards of a follower with ours. With as many on both, they tend to own the same
/// partitions, and a fetch stays on one core.
pub async fn accept_followers(node: Arc<Node>, mut streams: mpsc::Receiver<FollowerStream>) {
    let permits = Arc::new(Semaphore::new(MAX_FOLLOWER_CONNECTIONS));
    while let Some(FollowerStream { stream, follower: id, shard }) = streams.recv().await {
        if let Ok(permit) = permits.clone().try_acquire_owned() {
            let follower = Follower { id, contact: node.cluster.contact(id) };
            let shard = ShardId(shard % node.mailboxes.len());
            serve_on(&node, shard, Arrival::Follower(stream, follower), permit);
        }
    }
}

/// Keeps `token` for as long as the connection lasts.
fn serve_on(node: &Node, shard: ShardId, arrival: Arrival, token: impl Send + 'static) {
    node.mailbox(shard).tell(|shard| {
        let serving = connection::serve(shard.clone(), arrival);
        engine::spawn(async move {
            let _gone_already = serving.await;
            drop(token);
        });
    });
}
