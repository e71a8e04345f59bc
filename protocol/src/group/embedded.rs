//! The metadata of the classic protocol type `consumer`.

use bytes::Bytes;

use crate::format::Format;
use crate::wire::DecodeError;

pub const CONSUMER_PROTOCOL_TYPE: &str = "consumer";

const FORMAT: Format = Format { newest: 3, first_flexible: i16::MAX };

message! {
    struct Subscription {
        topics: Vec<String>,
        user_data: Option<Bytes>,
        owned_partitions: Vec<NamedPartitions> [1..],
        generation_id: i32 [2..] = -1,
        rack_id: Option<String> [3..],
    }

    struct MemberAssignment {
        assigned_partitions: Vec<NamedPartitions>,
        user_data: Option<Bytes>,
    }

    struct NamedPartitions {
        topic: String,
        partitions: Vec<i32>,
    }
}

impl Subscription {
    pub fn from_bytes(bytes: &Bytes) -> Result<Self, DecodeError> {
        FORMAT.decode(bytes)
    }

    /// Reads only the topics, which every version starts with.
    pub fn topics_in(bytes: &Bytes) -> Result<Vec<String>, DecodeError> {
        Format { newest: 0, ..FORMAT }.decode(bytes)
    }

    /// The version of an encoded subscription, which is the one to answer its sender in.
    pub fn version_of(bytes: &Bytes) -> i16 {
        bytes.first_chunk().map_or(0, |version| i16::from_be_bytes(*version))
    }

    pub fn to_bytes(&self, version: i16) -> Bytes {
        let mut buffer = Vec::new();
        FORMAT.encode(version, self, &mut buffer);
        buffer.into()
    }
}

impl MemberAssignment {
    /// No bytes at all is how a leader assigns nothing.
    pub fn from_bytes(bytes: &Bytes) -> Result<Self, DecodeError> {
        if bytes.is_empty() { Ok(Self::default()) } else { FORMAT.decode(bytes) }
    }

    pub fn to_bytes(&self, version: i16) -> Bytes {
        let mut buffer = Vec::new();
        FORMAT.encode(version, self, &mut buffer);
        buffer.into()
    }
}
