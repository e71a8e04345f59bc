//! The partition log, in Kafka's files: segments, indexes, producer state, recovery, retention
//! and compaction. It knows nothing of requests, sockets or replicas.
//!
//! A [`Log`] is state in memory, and none of its `&self` or `&mut self` methods touches the disk.
//! Whatever must is returned as a job: a `Send` value with a blocking `run`, whose result goes
//! back to the log. The owner of a log therefore never waits for a disk, and chooses who does.
//!
//! This API is internal to Spliceway and may change in any release.

mod compaction;
mod config;
mod data_dir;
pub mod disk;
mod epochs;
mod error;
mod handles;
pub mod inspect;
mod log;
mod producers;
mod segment;
mod text_format;

pub use compaction::{
    Abort, Cleaned, Cleaning, CleaningError, CleaningLimits, CleaningStep, Install, Installed,
    Mended, Repair, RepairError, Repaired, Replacement,
};
pub use config::LogConfig;
pub use data_dir::{DataDir, PartitionName};
pub use error::{Damage, Result, StorageError};
pub use handles::Handles;
pub use log::{
    Admission, Append, AppendError, Appended, Check, Checked, Copies, CopyError, CopyStep,
    CutLookup, CutPoint, DataSync, Expiry, Filth, Flush, Log, Lookup, NewSegment, Read, Region,
    Removal, Rewind, Roll, TimeLookup, TimestampedOffset, Writeback,
};
pub use producers::{ActiveProducer, Progress};
pub use segment::{Aborted, Flaw};
