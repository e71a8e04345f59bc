//! The partition log.

mod config;

pub use config::LogConfig;
