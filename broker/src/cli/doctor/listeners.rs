//! The listeners' keys, certificates and logins. No port is tried: a broker may be running.

use super::{Check, Finding};
use crate::security::Listeners;
use crate::settings::Settings;

pub(super) fn examine(settings: &Settings) -> Finding {
    let check = Check("listeners");
    let cores = rustix::thread::sched_getaffinity(None).unwrap_or_default();
    match Listeners::new(settings, cores) {
        Ok(Listeners { clients, nodes, .. }) => {
            let ports = clients.iter().map(|listener| &listener.port).chain(&nodes);
            let ports: Vec<_> =
                ports.map(|it| format!("{} on {}", it.protocol, it.listen)).collect();
            check.ok(ports.join(", "))
        }
        Err(error) => check.fail(format!("{error:#}"), "see docs/security.md"),
    }
}
