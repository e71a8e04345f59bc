//! What groups keep in opaque bytes: the records of `__consumer_offsets`, and the subscriptions and
//! assignments that classic consumers pass through the coordinator.

mod embedded;
mod record;
mod values;

use bytes::Bytes;

pub use embedded::{CONSUMER_PROTOCOL_TYPE, MemberAssignment, NamedPartitions, Subscription};
pub use record::GroupRecord;
pub use values::*;

use crate::wire::{DecodeError, Reader, Version, Wire, Writer};

/// The topic that holds every group.
pub const OFFSETS_TOPIC: &str = "__consumer_offsets";

/// The partition that holds a group, by Java's hash of its id, as tools expect.
pub fn partition_of(group_id: &str, partitions: usize) -> usize {
    let add = |hash: i32, unit: u16| hash.wrapping_mul(31).wrapping_add(unit.into());
    group_id.encode_utf16().fold(0, add).checked_abs().unwrap_or(0) as usize % partitions
}

/// The versions of a value that starts with its version.
#[derive(Clone, Copy)]
struct Format {
    newest: i16,
    first_flexible: i16,
}

impl Format {
    /// A newer version only adds fields at the end, so it is read as the newest that we know.
    fn version(self, number: i16) -> Version {
        let number = number.clamp(0, self.newest);
        Version { number, flexible: number >= self.first_flexible }
    }

    fn encode(self, number: i16, value: &impl Wire, buffer: &mut Vec<u8>) {
        let mut writer = Writer::new(buffer, self.version(number));
        writer.version().number.encode(&mut writer);
        value.encode(&mut writer);
    }

    fn decode<T: Wire>(self, bytes: &Bytes) -> Result<T, DecodeError> {
        let mut reader = Reader::new(bytes, self.version(0));
        let number = i16::decode(&mut reader)?;
        reader.set_version(self.version(number));
        T::decode(&mut reader)
    }
}
