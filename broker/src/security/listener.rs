//! What each listener asks of its callers.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::thread::CpuSet;
use rustls::pki_types::CertificateDer;
use rustls::{Connection, ServerConnection};
use spliceway_protocol::sasl::Mechanism;
use spliceway_replication::Guard;

use super::nodes::NodeGuard;
use super::sasl::Sasl;
use super::tls::{Demand, Tls};
use super::{Login, Principal};
use crate::settings::{Port, Ports, Protocol, Settings};
use crate::volume::Lane;

/// A listener for clients.
pub struct Listener {
    pub port: Port,
    /// Its own limit, within that of the node.
    pub max_connections: Option<usize>,
    /// The largest frame of a caller that has not logged in.
    pub max_login_bytes: usize,
    tls: Option<Arc<Tls>>,
    sasl: Option<Arc<Sasl>>,
}

impl Listener {
    fn new(settings: &Settings, port: Port, hashing: &Arc<Lane>) -> Result<Self> {
        let (name, protocol) = (&port.name, port.protocol);
        let own = settings.for_listener(name);
        // KIP-684: a listener with SASL asks for certificates only if it is told to by name.
        let demand = match protocol.has_sasl && !settings.is_given_for(name, "ssl.client.auth") {
            true => Demand::Nothing,
            false => Demand::of(&own),
        };
        let tls = protocol.has_tls.then(|| Tls::new(&own, demand)).transpose()?;
        let sasl = protocol.has_sasl.then(|| Sasl::new(settings, name, hashing.clone()));
        Ok(Self {
            max_connections: own.max_connections,
            max_login_bytes: own.sasl_server_max_receive_size,
            tls: tls.map(Arc::new),
            sasl: sasl.transpose()?.map(Arc::new),
            port,
        })
    }

    /// Our end of a new connection's TLS.
    pub fn session(&self) -> io::Result<Option<Box<Connection>>> {
        let session = self.tls.as_ref().map(|tls| ServerConnection::new(tls.keys().server));
        Ok(session.transpose().map_err(io::Error::other)?.map(|it| Box::new(it.into())))
    }

    pub fn login(&self) -> Option<Login> {
        self.sasl.clone().map(Login::new)
    }

    /// Who a caller is by the certificate that it has shown, if any.
    pub fn principal(&self, certificate: Option<&CertificateDer>) -> Result<Principal, String> {
        match self.tls.as_ref().zip(certificate) {
            Some((tls, certificate)) => tls.principal(certificate),
            None => Ok(Principal::anonymous()),
        }
    }

    /// What is wrong with letting the network reach it.
    fn weakness(&self) -> Option<&'static str> {
        match (&self.sasl, &self.tls) {
            (None, Some(tls)) if tls.demands_certificate() => None,
            (None, _) => Some("without authentication: whoever reaches it is served"),
            (Some(sasl), None) if sasl.mechanisms.iter().any(|it| it.0 == Mechanism::Plain) => {
                Some("with PLAIN and without TLS: passwords cross the network as they are")
            }
            (Some(_), _) => None,
        }
    }
}

/// Every listener of a node.
pub struct Listeners {
    pub clients: Vec<Arc<Listener>>,
    /// `None` for a node that runs alone.
    pub nodes: Option<Port>,
    guard: Option<Arc<NodeGuard>>,
}

impl Listeners {
    /// Reads their keys and checks their settings.
    pub fn new(settings: &Settings, cores: CpuSet) -> Result<Self> {
        let Ports { clients, nodes } = settings.ports();
        let protocols: Vec<_> = clients.iter().chain(&nodes).map(|port| port.protocol).collect();
        if settings.gives_any("ssl.") && !protocols.iter().any(|it| it.has_tls) {
            tracing::warn!("there are ssl settings, but no listener uses SSL or SASL_SSL");
        }
        if settings.gives_any("sasl.") && !protocols.iter().any(|it| it.has_sasl) {
            tracing::warn!("there are sasl settings, but no listener uses SASL");
        }
        let place = |port: &Port| format!("on the listener {}", port.name);
        let hashing = Arc::new(Lane::new("passwords", 1, cores)?);
        let listener = |port: Port| {
            let place = place(&port);
            Listener::new(settings, port, &hashing).map(Arc::new).context(place)
        };
        let guarded = nodes.as_ref().filter(|port| port.protocol != Protocol::PLAINTEXT);
        let guard = guarded.map(|port| NodeGuard::new(settings, port).with_context(|| place(port)));
        Ok(Self {
            guard: guard.transpose()?.map(Arc::new),
            clients: clients.into_iter().map(listener).collect::<Result<_>>()?,
            nodes,
        })
    }

    /// What checks the connections between nodes, if anything does.
    pub fn guard(&self) -> Option<Arc<dyn Guard>> {
        self.guard.clone().map(|guard| guard as _)
    }

    /// Warns of each listener that the network reaches unchecked, given where they are bound.
    pub fn warn_of_exposure(
        &self,
        clients: impl Iterator<Item = SocketAddr>,
        nodes: Option<SocketAddr>,
    ) {
        let open = "without authentication: whoever reaches it can pose as a node";
        let weaknesses = self.clients.iter().map(|it| (&it.port, it.weakness())).zip(clients);
        let own = self.nodes.iter().map(|port| (port, self.guard.is_none().then_some(open)));
        for ((port, weakness), at) in weaknesses.chain(own.zip(nodes)) {
            if let Some(weakness) = weakness.filter(|_| !at.ip().to_canonical().is_loopback()) {
                tracing::warn!("{} listens beyond loopback, on {at}, {weakness}", port.name);
            }
        }
    }

    /// Keeps keys and certificates in step with their files.
    pub fn follow_files(&self, interval: Duration) {
        let clients = self.clients.iter().map(|it| (&it.port, it.tls.as_ref()));
        let nodes = self.nodes.iter().zip(self.guard.iter().map(|guard| guard.tls()));
        for (port, tls) in clients.chain(nodes) {
            if let Some(tls) = tls {
                tokio::spawn(follow(port.name.clone(), tls.clone(), interval));
            }
        }
    }
}

async fn follow(name: String, tls: Arc<Tls>, interval: Duration) {
    loop {
        tokio::time::sleep(interval).await;
        let tls = tls.clone();
        match tokio::task::spawn_blocking(move || tls.reload()).await {
            Ok(Some(Ok(()))) => tracing::info!("{name} has reloaded its certificates"),
            Ok(Some(Err(error))) => tracing::warn!("{name} keeps its old certificates: {error}"),
            Ok(None) | Err(_) => {}
        }
    }
}
