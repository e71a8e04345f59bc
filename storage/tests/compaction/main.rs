//! Compaction on a simulated disk.

#[path = "../support/mod.rs"]
pub mod support;

mod choosing;
mod cleaner;
mod failures;
mod leftovers;
mod model;
mod records;
mod repairs;
mod segments;
mod transaction_model;
mod transactions;
