//! The cluster's metadata, and the Raft quorum that agrees on it.
//!
//! Metadata changes only by applying committed [`Record`]s to an [`Image`], which is pure. The
//! [`Quorum`] commits records and publishes images, and is the one part here that does I/O.
//!
//! This API is internal to Spliceway and may change in any release.

#![forbid(unsafe_code)]

#[cfg(test)]
mod fixtures;
mod metadata;
mod quorum;

pub use metadata::{
    ConfigTarget, Configs, Image, MAX_PARTITIONS, Outcome, PartitionState, Record, Rejection,
    Topic, TopicChange,
};
pub use quorum::{Committed, FatalError, OpenError, ProposeError, Quorum};
