//! Who is at the other end of a connection, and keeping others from listening in.

mod principal;

pub use principal::Principal;
