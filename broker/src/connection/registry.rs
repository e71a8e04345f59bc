//! A shard's connections and their deadlines. One sweep serves them all, so that a request costs
//! no timer.

use std::cell::{Cell, OnceCell, RefCell};
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use slab::Slab;
use spliceway_protocol::BrokerId;
use tokio::sync::{Mutex, Notify};

use crate::api::Guard;
use crate::cluster::Contact;
use crate::engine::{self, Signal, Socket};
use crate::metrics::Source;
use crate::security::{Listener, Login, Principal};
use crate::shard::Shard;

const MAX_SWEEP_INTERVAL: Duration = Duration::from_secs(1);

/// While memory or files are short, those that hold them get this share of their usual time.
const CONTENDED_DEADLINE_DIVISOR: u32 = 10;

/// How long a stopping broker waits for the requests that it has started.
const STOP_GRACE: Duration = Duration::from_secs(2);

/// A frame that the client has started, and that the connection is ready to read on.
#[derive(Clone, Copy)]
pub(super) struct Unfinished {
    pub(super) since: Instant,
    pub(super) holds_memory: bool,
}

/// The part of a connection that others may look at.
pub struct Peer {
    pub socket: Socket,
    pub remote: SocketAddr,
    pub local: SocketAddr,
    /// `None` for a client, whatever its requests claim.
    pub follower: Option<Follower>,
    /// `None` for a follower.
    pub(super) listener: Option<Arc<Listener>>,
    /// On a listener with SASL.
    pub login: Option<Login>,
    pub(super) principal: OnceCell<Principal>,
    pub guard: Guard,
    pub(super) unfinished: Cell<Option<Unfinished>>,
    pub(super) held_bytes: Cell<usize>,
    pub(super) held_files: Cell<usize>,
    /// Raised when the broker stops, or gives up on this client.
    pub(super) interrupt: Signal,
    /// Raised only for the latter.
    pub(super) given_up: Signal,
    /// A response is promised, and nothing may be sent before it.
    pub(super) is_owed: Cell<bool>,
    pub(super) paid: Signal,
}

/// Another broker, which has come by the cluster's port.
pub struct Follower {
    pub id: BrokerId,
    pub contact: Arc<Contact>,
}

#[derive(Default)]
pub struct Connections {
    pub(super) peers: RefCell<Slab<Rc<Peer>>>,
    /// The sum of what the peers hold.
    pub(super) held_bytes: Cell<usize>,
    sweeping: Cell<bool>,
    emptied: Notify,
    /// Held for a step of a TLS handshake.
    pub(super) handshaking: Mutex<()>,
}

impl Connections {
    pub(super) fn add(&self, shard: &Rc<Shard>, peer: Rc<Peer>) -> usize {
        if !self.sweeping.replace(true) {
            let shard = shard.clone();
            engine::spawn(async move { shard.connections.sweep(&shard).await });
        }
        self.peers.borrow_mut().insert(peer)
    }

    pub(super) fn get(&self, key: usize) -> Option<Rc<Peer>> {
        self.peers.borrow().get(key).cloned()
    }

    pub fn count(&self) -> usize {
        self.peers.borrow().len()
    }

    pub(super) fn remove(&self, key: usize) {
        let mut peers = self.peers.borrow_mut();
        peers.remove(key);
        if peers.is_empty() {
            self.emptied.notify_waiters();
        }
    }

    async fn sweep(&self, shard: &Shard) {
        let settings = &shard.node.settings;
        let (frame_timeout, max_idle) =
            (settings.request_frame_timeout, settings.connections_max_idle);
        while !self.peers.borrow().is_empty() {
            engine::sleep(MAX_SWEEP_INTERVAL.min(frame_timeout.min(max_idle) / 4)).await;
            let (now, contended) = (Instant::now(), shard.memory.is_contended());
            let is_overdue = |frame: Unfinished| {
                let divisor =
                    if contended && frame.holds_memory { CONTENDED_DEADLINE_DIVISOR } else { 1 };
                now.saturating_duration_since(frame.since) > frame_timeout / divisor
            };
            for (_, peer) in self.peers.borrow().iter() {
                if peer.unfinished.get().is_some_and(is_overdue) {
                    tracing::info!(
                        "closing {}: its request did not arrive within request.frame.timeout.ms",
                        peer.remote
                    );
                    peer.disconnect();
                } else if peer.socket.idle_for(now) > max_idle {
                    peer.disconnect();
                }
            }
            self.free_files(shard, frame_timeout / CONTENDED_DEADLINE_DIVISOR);
        }
        self.sweeping.set(false);
    }

    pub async fn close_all(&self) {
        let emptied = self.emptied.notified();
        if self.peers.borrow().is_empty() {
            return;
        }
        self.peers.borrow().iter().for_each(|(_, peer)| peer.interrupt.raise());
        tokio::select! {
            () = emptied => {}
            () = engine::sleep(STOP_GRACE) => self.peers.borrow().iter().for_each(|(_, peer)| peer.disconnect()),
        }
    }
}

impl Peer {
    /// Who the caller is. It is settled before its first request other than ApiVersions and SASL.
    pub fn principal(&self) -> &Principal {
        static ANONYMOUS: LazyLock<Principal> = LazyLock::new(Principal::anonymous);
        self.principal.get().unwrap_or_else(|| &ANONYMOUS)
    }

    /// The listener that a client has come by.
    pub fn listener(&self) -> Option<&Listener> {
        self.listener.as_deref()
    }

    pub fn source(&self) -> Source {
        if self.follower.is_some() { Source::Broker } else { Source::Client }
    }

    pub(super) fn disconnect(&self) {
        self.unfinished.set(None);
        self.socket.shut_down();
        self.interrupt.raise();
        self.given_up.raise();
    }

    pub async fn interrupted(&self) {
        self.interrupt.raised().await;
    }

    /// Resolves when a long wait has lost its point: the client has left, or the broker is stopping.
    /// A follower also ends its wait by sending anything more.
    pub async fn leaving(&self) {
        let gone = async {
            if self.socket.has_more().await && self.follower.is_none() {
                std::future::pending().await
            }
        };
        tokio::select! {
            biased;
            () = gone => {}
            () = self.interrupt.raised() => {}
        }
    }
}
