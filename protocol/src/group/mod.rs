//! What groups keep in opaque bytes: the records of `__consumer_offsets`, and the subscriptions and
//! assignments that classic consumers pass through the coordinator.

mod embedded;
mod record;
mod values;

pub use embedded::{CONSUMER_PROTOCOL_TYPE, MemberAssignment, NamedPartitions, Subscription};
pub use record::GroupRecord;
pub use values::*;

/// The topic that holds every group.
pub const OFFSETS_TOPIC: &str = "__consumer_offsets";

/// The partition that holds a group, by Java's hash of its id, as tools expect.
pub fn partition_of(group_id: &str, partitions: usize) -> usize {
    let add = |hash: i32, unit: u16| hash.wrapping_mul(31).wrapping_add(unit.into());
    group_id.encode_utf16().fold(0, add).checked_abs().unwrap_or(0) as usize % partitions
}
