//! The ports of a node, from Kafka's `listeners` settings or from `listen` and its like.

use std::collections::BTreeSet;
use std::fmt;

use super::{Address, Given, Kind, Settings};

const MAP: &str = "listener.security.protocol.map";

/// The short way to give the first listener's address, and the list that it is short for.
const SHORT_FORMS: [(&str, &str); 2] =
    [("listen", "listeners"), ("advertise", "advertised.listeners")];

pub(super) const PROTOCOLS: &[&str] = &["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"];

pub(super) const LISTENERS: Kind =
    Kind::Items("NAME://HOST:PORT for each, with commas", |item| named(item).is_some());
pub(super) const ADVERTISED: Kind =
    Kind::Items("NAME://HOST:PORT for each, with commas, and no wildcard or port 0", |item| {
        named(item).is_some_and(|(_, at)| at.port != 0 && (at.host.is_empty() || !at.is_wildcard()))
    });
pub(super) const NAMES: Kind = Kind::Items("names, with commas", is_name);
pub(super) const PROTOCOL_MAP: Kind = Kind::Items(
    "NAME:PROTOCOL for each, with commas; a protocol is PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL",
    |item| mapping(item).is_some(),
);
pub(super) const HOST_COUNTS: Kind =
    Kind::Items("HOST:COUNT for each, with commas", |item| host_count(item).is_some());

/// One of Kafka's four security protocols.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Protocol {
    pub has_tls: bool,
    pub has_sasl: bool,
}

impl Protocol {
    pub const PLAINTEXT: Self = Self { has_tls: false, has_sasl: false };

    fn parse(name: &str) -> Option<Self> {
        let name = PROTOCOLS.iter().find(|known| known.eq_ignore_ascii_case(name))?;
        Some(Self { has_tls: name.ends_with("SSL"), has_sasl: name.starts_with("SASL") })
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(PROTOCOLS[usize::from(self.has_tls) + 2 * usize::from(self.has_sasl)])
    }
}

/// A listener, as the settings describe it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Port {
    /// In capitals.
    pub name: String,
    pub protocol: Protocol,
    pub listen: Address,
    /// The flag or key that gives `listen`.
    pub source: &'static str,
    /// Its host may be empty, and its port 0, to leave that part to be found out.
    pub advertise: Option<Address>,
}

#[derive(Debug, Clone)]
pub struct Ports {
    /// Never empty.
    pub clients: Vec<Port>,
    /// `None` for a node that runs alone.
    pub nodes: Option<Port>,
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-'))
}

/// Reads `NAME://HOST:PORT`, whose host may be empty.
fn named(item: &str) -> Option<(String, Address)> {
    let (name, address) = item.split_once("://").filter(|(name, _)| is_name(name))?;
    let address = match address.strip_prefix(':') {
        Some(port) => Address { host: String::new(), port: port.parse().ok()? },
        None => Address::parse(address)?,
    };
    Some((name.to_uppercase(), address))
}

fn mapping(item: &str) -> Option<(String, Protocol)> {
    let (name, protocol) = item.split_once(':').filter(|(name, _)| is_name(name.trim()))?;
    Some((name.trim().to_uppercase(), Protocol::parse(protocol.trim())?))
}

fn host_count(item: &str) -> Option<(&str, usize)> {
    let (host, count) = item.rsplit_once(':').filter(|(host, _)| !host.is_empty())?;
    Some((host.trim().trim_matches(['[', ']']), count.trim().parse().ok()?))
}

fn named_once(key: &str, items: &Option<Vec<String>>) -> Result<Vec<(String, Address)>, String> {
    let all: Vec<_> = items.iter().flatten().filter_map(|item| named(item)).collect();
    let mut names = BTreeSet::new();
    match all.iter().find(|(name, _)| !names.insert(name)) {
        Some((name, _)) => Err(format!("{key} has {name} twice")),
        None => Ok(all),
    }
}

/// A list replaces its short form in weaker sources. In its own, one of them would be overlooked.
pub(super) fn replace_short_forms(weaker: &mut Given, source: &Given) -> Vec<String> {
    let listed = SHORT_FORMS.into_iter().filter(|(_, list)| source.0.contains_key(list));
    let conflicts = listed.filter(|(short, _)| {
        weaker.0.remove(short);
        source.0.contains_key(short)
    });
    conflicts.map(|(short, list)| format!("give either {short} or {list}, not both")).collect()
}

impl Settings {
    pub fn ports(&self) -> Ports {
        self.find_ports().expect("the settings were checked when they were read")
    }

    /// The hosts that `max.connections.per.ip.overrides` names, with their limits.
    pub fn connection_overrides(&self) -> impl Iterator<Item = (&str, usize)> {
        self.max_connections_per_ip_overrides.iter().flatten().filter_map(|item| host_count(item))
    }

    /// Every name that these settings know as a listener's, on this node or another.
    pub(super) fn listener_names(&self) -> impl Iterator<Item = String> {
        let ports = self.find_ports().into_iter().flat_map(|ports| ports.clients);
        let others = self.mappings().map(|(name, _)| name);
        ports.map(|port| port.name).chain(others).chain(self.controller_listener_names.clone())
    }

    pub(super) fn find_ports(&self) -> Result<Ports, String> {
        let (controllers, mut clients): (Vec<_>, Vec<_>) =
            named_once("listeners", &self.listeners)?
                .into_iter()
                .partition(|(name, _)| self.is_controller(name));
        let is_listed = !clients.is_empty();
        if !is_listed && !controllers.is_empty() {
            return Err("listeners has none for clients, and every node is a broker".into());
        }
        if !is_listed {
            clients.push(("PLAINTEXT".into(), self.listen.clone()));
        }
        let port = |(name, listen): (String, Address)| {
            // As in Kafka. A certificate names the host, and seldom its address.
            let advertise = Some(listen.clone()).filter(|it| is_listed && !it.is_wildcard());
            let protocol = self.protocol_of(&name)?;
            Ok(Port { name, protocol, listen, source: "listeners", advertise })
        };
        let mut clients = clients.into_iter().map(port).collect::<Result<Vec<_>, String>>()?;
        if !is_listed || self.given.0.contains_key("listen") {
            let first = &mut clients[0];
            (first.listen, first.source, first.advertise) = (self.listen.clone(), "--listen", None);
        }
        let mut ports = Ports { nodes: self.node_port(controllers, &clients)?, clients };
        self.advertise_on(&mut ports)?;
        self.check_replication(&ports)?;
        Ok(ports)
    }

    fn is_controller(&self, name: &str) -> bool {
        self.controller_listener_names.iter().any(|it| it.eq_ignore_ascii_case(name))
    }

    fn mappings(&self) -> impl Iterator<Item = (String, Protocol)> {
        self.listener_security_protocol_map.iter().flatten().filter_map(|item| mapping(item))
    }

    fn protocol_of(&self, name: &str) -> Result<Protocol, String> {
        let mut mapped = self.mappings().filter(|(it, _)| it == name).map(|(_, protocol)| protocol);
        match (mapped.next().or(Protocol::parse(name)), mapped.next()) {
            (Some(protocol), None) => Ok(protocol),
            (Some(_), Some(_)) => Err(format!("{MAP} has {name} twice")),
            (None, _) => Err(format!("{MAP} has no protocol for {name}, as in {name}:SSL")),
        }
    }

    /// Without voters, Kafka's file for a single node names a port that nobody would use.
    fn node_port(
        &self,
        listed: Vec<(String, Address)>,
        clients: &[Port],
    ) -> Result<Option<Port>, String> {
        let listed = listed.into_iter().next().filter(|_| self.voters.is_some());
        let (name, listen, source) = match (listed, self.cluster_listen.clone()) {
            (None, None) => return Ok(None),
            (Some((name, listen)), None) => (name, listen, "listeners"),
            (Some((name, _)), Some(listen)) => (name, listen, "--cluster-listen"),
            (None, Some(listen)) => {
                let name = self.controller_listener_names.first();
                let name = name.ok_or("controller.listener.names needs a name")?;
                (name.to_uppercase(), listen, "--cluster-listen")
            }
        };
        let is_open = clients.iter().all(|port| port.protocol == Protocol::PLAINTEXT);
        let protocol = match self.protocol_of(&name) {
            Err(_) if is_open && self.mappings().all(|(it, _)| it != name) => Protocol::PLAINTEXT,
            found => found.map_err(|problem| {
                format!("{problem}: whoever reaches that port unchecked can pose as a node")
            })?,
        };
        Ok(Some(Port { name, protocol, listen, source, advertise: None }))
    }

    fn advertise_on(&self, Ports { clients, nodes }: &mut Ports) -> Result<(), String> {
        for (name, address) in named_once("advertised.listeners", &self.advertised_listeners)? {
            match clients.iter_mut().chain(nodes.as_mut()).find(|port| port.name == name) {
                Some(port) => port.advertise = Some(address),
                None if self.is_controller(&name) => {}
                None => return Err(format!("advertised.listeners has {name}, and listeners not")),
            }
        }
        clients[0].advertise = self.advertise.clone().or(clients[0].advertise.take());
        Ok(())
    }

    /// Kafka replicates over a listener of the clients. Records must not get less protection here.
    fn check_replication(&self, ports: &Ports) -> Result<(), String> {
        let Some(Port { name, protocol: ours, .. }) = &ports.nodes else { return Ok(()) };
        let named = self.inter_broker_listener_name.iter().map(|it| it.to_uppercase());
        let mut asked = named.map(|it| self.protocol_of(&it)).collect::<Result<Vec<_>, _>>()?;
        asked.extend(self.security_inter_broker_protocol.as_deref().and_then(Protocol::parse));
        let is_stronger = |asked: &Protocol| {
            asked.has_tls && !ours.has_tls || asked.has_sasl && *ours == Protocol::PLAINTEXT
        };
        asked.into_iter().find(is_stronger).map_or(Ok(()), |asked| {
            Err(format!(
                "brokers are to replicate with {asked}, but they do so over {name}, which is \
                 {ours}: put {name}:{asked} in {MAP}"
            ))
        })
    }
}
