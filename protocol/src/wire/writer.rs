//! Encoding, around record data that stays in its file.

use super::{Prefix, Records, Version, Wire};
use crate::ErrorCode;

/// A place in an encoded message where the sender must insert [`Records::External`] data.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Gap {
    /// The data goes before this index of the buffer.
    pub at: usize,
    pub len: usize,
}

/// Appends one message to a buffer.
pub struct Writer<'a> {
    buffer: &'a mut Vec<u8>,
    version: Version,
    gaps: Vec<Gap>,
    pub(crate) first_error: ErrorCode,
}

impl<'a> Writer<'a> {
    pub fn new(buffer: &'a mut Vec<u8>, version: Version) -> Self {
        Self { buffer, version, gaps: Vec::new(), first_error: ErrorCode::NONE }
    }

    #[inline]
    pub fn version(&self) -> Version {
        self.version
    }

    pub(crate) fn set_version(&mut self, version: Version) {
        self.version = version;
    }

    pub(crate) fn into_gaps(self) -> Vec<Gap> {
        self.gaps
    }

    #[inline]
    pub(crate) fn put(&mut self, bytes: &[u8]) {
        self.buffer.extend_from_slice(bytes);
    }

    #[inline]
    fn varint(&mut self, mut value: u32) {
        while value >= 0x80 {
            self.buffer.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.buffer.push(value as u8);
    }

    #[inline]
    pub(super) fn length(&mut self, prefix: Prefix, length: Option<usize>) {
        let length = length.map_or(-1, |length| length as i32);
        match prefix {
            _ if self.version.flexible => self.varint((length + 1) as u32),
            Prefix::Short => (length as i16).encode(self),
            Prefix::Int => length.encode(self),
        }
    }

    /// Cuts a string at the protocol's limit, which an error message that quotes input can pass.
    pub(crate) fn string(&mut self, text: &str) {
        let text = &text[..text.floor_char_boundary(i16::MAX as usize)];
        self.length(Prefix::Short, Some(text.len()));
        self.put(text.as_bytes());
    }

    pub(super) fn bytes(&mut self, bytes: &[u8]) {
        self.length(Prefix::Int, Some(bytes.len()));
        self.put(bytes);
    }

    pub(super) fn records(&mut self, records: &Records) {
        match *records {
            Records::Bytes(ref bytes) => self.bytes(bytes),
            Records::External(len) => {
                self.length(Prefix::Int, Some(len));
                self.gaps.push(Gap { at: self.buffer.len(), len });
            }
        }
    }

    pub(super) fn elements<T: Wire>(&mut self, elements: &[T]) {
        self.length(Prefix::Int, Some(elements.len()));
        for element in elements {
            element.encode(self);
        }
    }

    /// Ends a struct's other fields. That many calls of [`Self::tagged_field`] must follow.
    #[inline]
    pub(crate) fn tagged_field_count(&mut self, count: u32) {
        if self.version.flexible {
            self.varint(count);
        }
    }

    pub(crate) fn tagged_field(&mut self, tag: u32, value: &impl Wire) {
        self.varint(tag);
        let start = self.buffer.len();
        value.encode(self);
        // The length is known only now, and goes before the value.
        let length = self.buffer.len() - start;
        self.varint(length as u32);
        self.buffer[start..].rotate_left(length);
    }
}
