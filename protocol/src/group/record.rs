//! The records of `__consumer_offsets`, byte for byte as Kafka writes them.

use bytes::Bytes;

use super::values::*;
use crate::format::{Format, KEY};
use crate::wire::{DecodeError, Reader, Wire, Writer};

const CLASSIC: Format = Format { newest: 4, first_flexible: 4 };
const CONSUMER: Format = Format { newest: 0, first_flexible: 0 };

/// The one version of an offset that can carry its own expiry.
const OFFSET_WITH_EXPIRY: i16 = 1;
const OFFSET_WITH_TOPIC_ID: i16 = 4;
const CLASSIC_GROUP_VERSION: i16 = 3;

/// A change to one group. `None` is a tombstone. The strings are member ids unless named.
#[derive(Debug, Clone, PartialEq)]
pub enum GroupRecord {
    Offset { topic: String, partition: i32, value: Option<StoredOffset> },
    Classic(Option<StoredClassicGroup>),
    Epoch(Option<StoredEpoch>),
    Member(String, Option<StoredMember>),
    TargetEpoch(Option<StoredTargetEpoch>),
    Target(String, Option<StoredTarget>),
    Progress(String, Option<StoredProgress>),
    Matches { regex: String, value: Option<StoredMatches> },
}

impl GroupRecord {
    pub fn is_tombstone(&self) -> bool {
        matches!(
            self,
            Self::Offset { value: None, .. }
                | Self::Classic(None)
                | Self::Epoch(None)
                | Self::Member(_, None)
                | Self::TargetEpoch(None)
                | Self::Target(_, None)
                | Self::Progress(_, None)
                | Self::Matches { value: None, .. }
        )
    }

    fn key_type(&self) -> i16 {
        match self {
            Self::Offset { .. } => 1,
            Self::Classic(_) => 2,
            Self::Epoch(_) => 3,
            Self::Member(..) => 5,
            Self::TargetEpoch(_) => 6,
            Self::Target(..) => 7,
            Self::Progress(..) => 8,
            Self::Matches { .. } => 16,
        }
    }

    /// The group and its change, or `None` for a type of record that means nothing here, such as
    /// those of share groups.
    pub fn decode(
        key: &Bytes,
        value: Option<&Bytes>,
    ) -> Result<Option<(String, Self)>, DecodeError> {
        fn read<T: Wire>(format: Format, value: Option<&Bytes>) -> Result<Option<T>, DecodeError> {
            value.map(|value| format.decode(value)).transpose()
        }
        let key = &mut Reader::new(key, KEY);
        let (key_type, group) = (i16::decode(key)?, String::decode(key));
        let record = match key_type {
            0 | 1 => Self::Offset {
                topic: Wire::decode(key)?,
                partition: Wire::decode(key)?,
                value: read(CLASSIC, value)?,
            },
            2 => Self::Classic(read(CLASSIC, value)?),
            3 => Self::Epoch(read(CONSUMER, value)?),
            5 => Self::Member(Wire::decode(key)?, read(CONSUMER, value)?),
            6 => Self::TargetEpoch(read(CONSUMER, value)?),
            7 => Self::Target(Wire::decode(key)?, read(CONSUMER, value)?),
            8 => Self::Progress(Wire::decode(key)?, read(CONSUMER, value)?),
            16 => Self::Matches { regex: Wire::decode(key)?, value: read(CONSUMER, value)? },
            _ => return Ok(None),
        };
        Ok(Some((group?, record)))
    }

    pub fn encode_key(&self, group: &str, buffer: &mut Vec<u8>) {
        let key = &mut Writer::new(buffer, KEY);
        self.key_type().encode(key);
        key.string(group);
        match self {
            Self::Offset { topic, partition, .. } => {
                key.string(topic);
                partition.encode(key);
            }
            Self::Member(name, _)
            | Self::Target(name, _)
            | Self::Progress(name, _)
            | Self::Matches { regex: name, .. } => key.string(name),
            Self::Classic(_) | Self::Epoch(_) | Self::TargetEpoch(_) => {}
        }
    }

    /// Writes nothing for a tombstone, and at least a version for anything else.
    pub fn encode_value(&self, buffer: &mut Vec<u8>) {
        fn write(format: Format, version: i16, value: &Option<impl Wire>, buffer: &mut Vec<u8>) {
            if let Some(value) = value {
                format.encode(version, value, buffer);
            }
        }
        match self {
            Self::Offset { value, .. } => {
                let expires = value.as_ref().is_some_and(|value| value.expire_timestamp != -1);
                let version = if expires { OFFSET_WITH_EXPIRY } else { OFFSET_WITH_TOPIC_ID };
                write(CLASSIC, version, value, buffer);
            }
            Self::Classic(value) => write(CLASSIC, CLASSIC_GROUP_VERSION, value, buffer),
            Self::Epoch(value) => write(CONSUMER, 0, value, buffer),
            Self::Member(_, value) => write(CONSUMER, 0, value, buffer),
            Self::TargetEpoch(value) => write(CONSUMER, 0, value, buffer),
            Self::Target(_, value) => write(CONSUMER, 0, value, buffer),
            Self::Progress(_, value) => write(CONSUMER, 0, value, buffer),
            Self::Matches { value, .. } => write(CONSUMER, 0, value, buffer),
        }
    }
}
