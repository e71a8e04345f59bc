//! What an authenticated caller may do, and how fast: ACLs, stored users and quotas.

pub mod hosts;
mod identity;
pub mod initial_users;
mod operations;
pub mod quota;
mod rights;
pub mod scram;

pub use identity::{Identity, Resource};
pub use operations::Operations;
pub use rights::Rights;
