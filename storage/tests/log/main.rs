//! The log on a simulated disk.

#[path = "../support/mod.rs"]
pub mod support;

mod copying;
mod cost;
mod damage;
mod data_dir;
mod fixtures;
mod full_disk;
mod healing;
mod inspect;
mod model;
mod recovery;
mod upkeep;
