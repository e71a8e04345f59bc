//! Numbers in sentences.

use std::fmt::{self, Display};

/// A number, and its noun in the singular and the plural.
pub struct Count(pub u64, pub &'static str, pub &'static str);

impl Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.0, if self.0 == 1 { self.1 } else { self.2 })
    }
}
