//! The encoding of what coordinators keep in their topics, and of what groups pass through them.

use bytes::Bytes;

use crate::wire::{DecodeError, Reader, Version, Wire, Writer};

/// The encoding of a record's key.
pub(crate) const KEY: Version = Version { number: 0, flexible: false };

/// The versions of a value that starts with its version.
#[derive(Clone, Copy)]
pub(crate) struct Format {
    pub newest: i16,
    pub first_flexible: i16,
}

impl Format {
    /// A newer version only adds fields at the end, so it is read as the newest that we know.
    fn version(self, number: i16) -> Version {
        let number = number.clamp(0, self.newest);
        Version { number, flexible: number >= self.first_flexible }
    }

    pub fn encode(self, number: i16, value: &impl Wire, buffer: &mut Vec<u8>) {
        let mut writer = Writer::new(buffer, self.version(number));
        writer.version().number.encode(&mut writer);
        value.encode(&mut writer);
    }

    pub fn decode<T: Wire>(self, bytes: &Bytes) -> Result<T, DecodeError> {
        let mut reader = Reader::new(bytes, self.version(0));
        let number = i16::decode(&mut reader)?;
        reader.set_version(self.version(number));
        T::decode(&mut reader)
    }
}
