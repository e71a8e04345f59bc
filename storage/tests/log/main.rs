//! The log on a simulated disk.

#[path = "../support/mod.rs"]
pub mod support;

mod recovery;
