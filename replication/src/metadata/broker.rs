//! The brokers of a cluster, and the rules by which they come and go.

use std::collections::BTreeMap;
use std::fmt;

use spliceway_protocol::{BrokerId, Uuid};

use super::change::Departure;
use super::{Image, Rejection};
use crate::safeguard::Safeguard;

/// Tells the registrations of all brokers apart. Later ones are greater.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct BrokerEpoch(pub i64);

/// One run of a broker. What it held says nothing about what its next run holds (KIP-903).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Incarnation {
    pub id: BrokerId,
    pub epoch: BrokerEpoch,
}

/// What a broker says about itself at each start.
#[derive(Debug, Default, Clone, PartialEq, Eq)]
pub struct Registration {
    pub id: BrokerId,
    /// New at each start.
    pub process: Uuid,
    /// New with each disk.
    pub directory: Uuid,
    pub rack: Option<String>,
    /// The host and port that clients connect to, by the name of their listener.
    pub endpoints: BTreeMap<String, (String, i32)>,
    /// Where other nodes connect. Empty for a node that runs alone.
    pub cluster_address: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BrokerState {
    /// Only active brokers lead, or are in an ISR.
    Active,
    /// Silent, until it is heard from again.
    Fenced,
    /// On its way out. Only a new registration brings it back.
    Stopped,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Broker {
    pub registration: Registration,
    pub epoch: BrokerEpoch,
    pub state: BrokerState,
}

impl Broker {
    pub fn id(&self) -> BrokerId {
        self.registration.id
    }

    pub fn incarnation(&self) -> Incarnation {
        Incarnation { id: self.id(), epoch: self.epoch }
    }

    pub fn is_active(&self) -> bool {
        self.state == BrokerState::Active
    }
}

impl fmt::Display for BrokerState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Active => "active",
            Self::Fenced => "fenced",
            Self::Stopped => "stopped",
        })
    }
}

impl Image {
    pub(super) fn register(
        &mut self,
        registration: &Registration,
        replaces: Option<BrokerEpoch>,
        stopped_cleanly: bool,
    ) -> Result<(), Rejection> {
        let (id, old) = (registration.id, self.broker(registration.id));
        if old.map(|old| old.epoch) != replaces {
            return Err(Rejection::Stale);
        }
        let departure = match old {
            _ if !Safeguard::UncleanStops.holds() => Departure::Intact,
            Some(old) if old.registration.directory != registration.directory => Departure::Wiped,
            Some(_) if stopped_cleanly => Departure::Intact,
            Some(_) => Departure::Damaged,
            None => Departure::Wiped,
        };
        self.last_broker_epoch.0 = self.last_broker_epoch.0.saturating_add(1);
        let (registration, epoch) = (registration.clone(), self.last_broker_epoch);
        self.brokers.insert(id, Broker { registration, epoch, state: BrokerState::Active });
        self.change_partitions_of(id, |change| change.restart(id, departure));
        Ok(())
    }

    pub(super) fn set_broker_state(
        &mut self,
        broker: Incarnation,
        state: BrokerState,
    ) -> Result<(), Rejection> {
        let known = self.brokers.get_mut(&broker.id).filter(|known| {
            known.epoch == broker.epoch && ![state, BrokerState::Stopped].contains(&known.state)
        });
        known.ok_or(Rejection::Stale)?.state = state;
        self.change_partitions_of(broker.id, |change| {
            if state != BrokerState::Active {
                change.depart(broker.id, Departure::Intact);
            }
        });
        Ok(())
    }

    /// Its replicas stay assigned, and a recovery still waits for them.
    pub(super) fn unregister(&mut self, id: BrokerId) -> Result<(), Rejection> {
        if self.broker(id).ok_or(Rejection::UnknownBroker(id))?.is_active() {
            return Err(Rejection::BrokerIsActive(id));
        }
        self.brokers.remove(&id);
        Ok(())
    }
}
