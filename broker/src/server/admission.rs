//! The limit on connections from one address.

use std::net::{IpAddr, ToSocketAddrs};
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::{Context, Result};
use foldhash::HashMap;

use crate::settings::Settings;

pub struct AddressLimits {
    usual: Option<usize>,
    overrides: HashMap<IpAddr, usize>,
    counts: Mutex<HashMap<IpAddr, usize>>,
}

/// Counts one connection of an address, until it is dropped.
pub struct Seat(Arc<AddressLimits>, IpAddr);

impl AddressLimits {
    pub fn new(settings: &Settings) -> Result<Arc<Self>> {
        let mut overrides = HashMap::default();
        for (host, limit) in settings.connection_overrides() {
            let addresses = (host, 0).to_socket_addrs().with_context(|| {
                format!("cannot resolve {host}, in max.connections.per.ip.overrides")
            })?;
            overrides.extend(addresses.map(|address| (address.ip().to_canonical(), limit)));
        }
        Ok(Arc::new(Self {
            usual: settings.max_connections_per_ip,
            overrides,
            counts: <_>::default(),
        }))
    }

    /// Fails with the limit that `address` has reached.
    pub fn admit(self: &Arc<Self>, address: IpAddr) -> Result<Seat, usize> {
        let limit = self.overrides.get(&address).copied().or(self.usual).unwrap_or(usize::MAX);
        let mut counts = self.counts();
        if counts.get(&address).copied().unwrap_or(0) >= limit {
            return Err(limit);
        }
        *counts.entry(address).or_default() += 1;
        Ok(Seat(self.clone(), address))
    }

    fn counts(&self) -> MutexGuard<'_, HashMap<IpAddr, usize>> {
        self.counts.lock().expect("a panic aborts the process")
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let (mut counts, address) = (self.0.counts(), self.1);
        if let Some(count @ 2..) = counts.remove(&address) {
            counts.insert(address, count - 1);
        }
    }
}
