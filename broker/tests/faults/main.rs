//! A real broker under crashes, bad input, awkward clients and tight limits.

#[path = "../harness/mod.rs"]
mod harness;

mod back_pressure;
mod bad_input;
mod balance;
mod commits;
mod consumer;
mod crashes;
mod extremes;
mod fetching;
mod framing;
mod limits;
mod log_life;
mod long_polls;
mod raw;
mod scale;
mod starting;
