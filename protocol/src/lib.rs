//! Kafka's wire protocol and record format, with no knowledge of sockets, files or the broker.
//!
//! This API is internal to Spliceway and may change in any release.

#![forbid(unsafe_code)]

#[macro_use]
mod declare;

mod api;
pub mod batch;
pub mod client;
mod error_code;
mod format;
pub mod frame;
pub mod group;
mod ids;
pub mod messages;
#[cfg(any(test, feature = "samples"))]
pub mod sample;
pub mod sasl;
#[cfg(test)]
mod tests;
pub mod tls;
pub mod transaction;
pub mod wire;

pub use api::{ApiKey, Request};
pub use error_code::ErrorCode;
pub use ids::{BrokerId, LeaderEpoch, Offset, Producer, ProducerId, Uuid};
