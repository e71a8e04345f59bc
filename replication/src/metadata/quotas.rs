//! The byte rates that clients are held to, on each broker.

use std::collections::BTreeMap;

use imbl::OrdMap;

use super::image::entry_bytes;

/// One part of a [`QuotaEntity`].
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum QuotaName {
    /// Each name that has no quota of its own.
    Default,
    Named(String),
}

/// Whom a quota is for. All who differ only in a part that is absent share it.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct QuotaEntity {
    pub user: Option<QuotaName>,
    pub client_id: Option<QuotaName>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Flow {
    Produce,
    Consume,
}

/// Bytes a second.
pub type Rates = BTreeMap<Flow, u64>;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Quotas {
    pub(crate) rates: OrdMap<QuotaEntity, Rates>,
    bytes: usize,
}

impl QuotaEntity {
    fn bytes(&self) -> usize {
        let parts = self.user.iter().chain(&self.client_id);
        entry_bytes(parts.filter_map(|part| match part {
            QuotaName::Default => None,
            QuotaName::Named(name) => Some(name),
        }))
    }
}

impl Quotas {
    pub(crate) fn new(rates: OrdMap<QuotaEntity, Rates>) -> Self {
        Self { bytes: rates.keys().map(QuotaEntity::bytes).sum(), rates }
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.rates.is_empty()
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&QuotaEntity, &Rates)> {
        self.rates.iter()
    }

    pub fn rate(&self, entity: &QuotaEntity, flow: Flow) -> Option<u64> {
        self.rates.get(entity)?.get(&flow).copied()
    }

    pub(super) fn set(&mut self, entity: &QuotaEntity, changes: &BTreeMap<Flow, Option<u64>>) {
        let mut rates =
            self.rates.remove(entity).inspect(|_| self.bytes -= entity.bytes()).unwrap_or_default();
        for (flow, rate) in changes {
            match rate {
                Some(rate) => rates.insert(*flow, *rate),
                None => rates.remove(flow),
            };
        }
        if !rates.is_empty() {
            self.bytes += entity.bytes();
            self.rates.insert(entity.clone(), rates);
        }
    }
}
