//! Who is at the other end of a connection, and keeping others from listening in.

mod jaas;
mod listener;
mod login;
mod mapping;
mod nodes;
mod principal;
mod sasl;
mod subject;
mod tls;

pub use listener::{Listener, Listeners};
pub use login::{Login, LoginError};
pub use principal::Principal;
