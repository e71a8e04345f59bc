//! Real clients that write down all they do and see, and the checker that reads it.

mod check;
mod event;
mod load;
mod programs;
mod progress;
mod roster;
mod supervisor;

pub use check::{Report, check_file};
pub use load::Load;
pub use programs::Clients;
pub use roster::{BROKER_SETTINGS, TOPICS};
