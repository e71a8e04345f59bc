//! How many members have each of some things, so that no question about a group visits them all.

use std::borrow::Borrow;
use std::collections::BTreeMap;

/// Holds no key whose count is zero.
pub(super) struct Counts<K>(BTreeMap<K, usize>);

impl<K> Default for Counts<K> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

/// Whether a member is being counted in or out.
#[derive(Clone, Copy)]
pub(super) enum Sign {
    Plus,
    Minus,
}

impl Sign {
    pub fn apply(self, total: &mut usize, amount: usize) {
        match self {
            Self::Plus => *total += amount,
            Self::Minus => *total -= amount,
        }
    }
}

impl<K: Ord> Counts<K> {
    pub fn of<Q: Ord + ?Sized>(&self, key: &Q) -> usize
    where
        K: Borrow<Q>,
    {
        self.0.get(key).copied().unwrap_or(0)
    }

    /// In order.
    pub fn keys(&self) -> impl Iterator<Item = &K> {
        self.0.keys()
    }

    pub fn keys_from(&self, first: K) -> impl Iterator<Item = &K> {
        self.0.range(first..).map(|(key, _)| key)
    }

    pub fn count<Q>(&mut self, sign: Sign, key: &Q)
    where
        Q: Ord + ToOwned<Owned = K> + ?Sized,
        K: Borrow<Q>,
    {
        match (self.0.get_mut(key), sign) {
            (None, Sign::Plus) => _ = self.0.insert(key.to_owned(), 1),
            (None, Sign::Minus) => unreachable!("what a member has was counted"),
            (Some(1), Sign::Minus) => _ = self.0.remove(key),
            (Some(count), _) => sign.apply(count, 1),
        }
    }
}
