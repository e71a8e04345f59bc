//! The name under which a caller is authorised.

use std::fmt;
use std::sync::Arc;

/// A caller as ACLs name it, such as `User:alice`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Principal(Arc<str>);

impl Principal {
    pub fn user(name: &str) -> Self {
        Self(format!("User:{name}").into())
    }

    /// Whoever has not said who they are.
    pub fn anonymous() -> Self {
        Self::user("ANONYMOUS")
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Principal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}
