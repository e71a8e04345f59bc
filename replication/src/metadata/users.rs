//! The users, and what is kept in place of their passwords (RFC 5802).

use std::collections::BTreeMap;
use std::fmt;

use imbl::{OrdMap, OrdSet};

use super::Rejection;
use super::image::entry_bytes;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ScramMechanism {
    Sha256 = 1,
    Sha512 = 2,
}

impl ScramMechanism {
    pub const ALL: [Self; 2] = [Self::Sha256, Self::Sha512];

    pub fn from_wire(code: i8) -> Option<Self> {
        Self::ALL.into_iter().find(|mechanism| mechanism.to_wire() == code)
    }

    pub fn to_wire(self) -> i8 {
        self as i8
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Sha256 => "SCRAM-SHA-256",
            Self::Sha512 => "SCRAM-SHA-512",
        }
    }
}

#[derive(Clone, PartialEq, Eq)]
pub struct ScramCredential {
    pub salt: Vec<u8>,
    pub stored_key: Vec<u8>,
    pub server_key: Vec<u8>,
    pub iterations: u32,
}

/// The keys would let a reader of the log guess passwords offline.
impl fmt::Debug for ScramCredential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScramCredential")
            .field("iterations", &self.iterations)
            .finish_non_exhaustive()
    }
}

/// Those of one user.
pub type Credentials = BTreeMap<ScramMechanism, ScramCredential>;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Users {
    pub(crate) by_name: OrdMap<String, Credentials>,
    pub(crate) introduced: OrdSet<String>,
    bytes: usize,
}

fn user_bytes(name: &str, credentials: &Credentials) -> usize {
    let sizes =
        credentials.values().map(|it| it.salt.len() + it.stored_key.len() + it.server_key.len());
    credentials.len() * entry_bytes([name]) + sizes.sum::<usize>()
}

impl Users {
    pub(crate) fn new(by_name: OrdMap<String, Credentials>, introduced: OrdSet<String>) -> Self {
        let bytes = by_name.iter().map(|(name, credentials)| user_bytes(name, credentials)).sum();
        Self { by_name, introduced, bytes }
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn credential(&self, user: &str, mechanism: ScramMechanism) -> Option<&ScramCredential> {
        self.credentials(user)?.get(&mechanism)
    }

    /// Never empty: a user is gone with its last credential.
    pub fn credentials(&self, user: &str) -> Option<&Credentials> {
        self.by_name.get(user)
    }

    /// In order.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &String> {
        self.by_name.keys()
    }

    /// Whether a starting broker has ever brought this name, whatever has become of the user.
    pub fn was_introduced(&self, user: &str) -> bool {
        self.introduced.contains(user)
    }

    pub(super) fn set(
        &mut self,
        user: &str,
        mechanism: ScramMechanism,
        credential: Option<&ScramCredential>,
    ) {
        let mut credentials = self.by_name.remove(user).unwrap_or_default();
        self.bytes -= user_bytes(user, &credentials);
        match credential {
            Some(credential) => credentials.insert(mechanism, credential.clone()),
            None => credentials.remove(&mechanism),
        };
        if !credentials.is_empty() {
            self.bytes += user_bytes(user, &credentials);
            self.by_name.insert(user.into(), credentials);
        }
    }

    pub(super) fn introduce(
        &mut self,
        user: &str,
        credentials: &Credentials,
    ) -> Result<(), Rejection> {
        if self.introduced.insert(user.into()).is_some() {
            return Err(Rejection::Stale);
        }
        self.by_name.entry(user.into()).or_insert_with(|| {
            self.bytes += user_bytes(user, credentials);
            credentials.clone()
        });
        Ok(())
    }
}
