//! KRaft's roles and its dynamic quorum are ignored only where the result is the cluster that the
//! file describes. Otherwise the nodes of one cluster would each quietly found their own.

use std::collections::BTreeMap;
use std::net::UdpSocket;

use super::{Address, Settings};

const ROLES: &str = "process.roles";
const BOOTSTRAP: &str = "controller.quorum.bootstrap.servers";

const LIST_VOTERS: &str = "list the voters with their ids, as in voters=1@host1:9093,2@host2:9093";

pub(super) fn check(settings: &Settings, ignored: &BTreeMap<String, String>) -> Result<(), String> {
    let items = |key| {
        let items = ignored.get(key).into_iter().flat_map(|list| list.split(','));
        items.map(str::trim).filter(|item| !item.is_empty()).collect::<Vec<_>>()
    };
    let roles = items(ROLES);
    if !roles.is_empty() && !roles.contains(&"broker") {
        return Err(format!(
            "{ROLES} lacks broker, and every Spliceway node is one: make three brokers the voters"
        ));
    }
    if settings.voters.is_some() {
        return Ok(());
    }
    match items(BOOTSTRAP)[..] {
        _ if roles == ["broker"] => {
            Err(format!("with {ROLES}=broker this node belongs to a cluster: {LIST_VOTERS}"))
        }
        [] => Ok(()),
        [only] if Address::parse(only).is_some_and(|address| is_this_node(settings, &address)) => {
            Ok(())
        }
        _ => Err(format!("{BOOTSTRAP} names other nodes, but not their ids: {LIST_VOTERS}")),
    }
}

/// Several nodes may share a host, and only an address of this host can be bound.
fn is_this_node(settings: &Settings, controller: &Address) -> bool {
    let port = format!(":{}", controller.port);
    settings.listeners.iter().flatten().any(|listener| listener.ends_with(&port))
        && UdpSocket::bind((controller.host.as_str(), 0)).is_ok()
}
