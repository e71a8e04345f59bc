//! Decoding of untrusted bytes.

use bytes::Bytes;

use super::{Prefix, Records, Version, Wire};

/// The most array elements in one message. An element can take one byte on the wire and a hundred
/// in memory, so the size of a frame alone does not bound what decoding it allocates.
pub const MAX_ELEMENTS: usize = 500_000;

/// In a request, an element counts once more for every this many bytes of the longest string before
/// it. Handlers look a name up, or copy it, for each partition that follows.
const STRING_BYTES_PER_ELEMENT: usize = 256;

/// Elements reserved on the word of a length prefix. The rest must be decoded to get room.
const MAX_RESERVED_ELEMENTS: usize = 1024;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("the message ends before its last field")]
    Truncated,
    #[error("a length of {claimed} does not fit the {remaining} bytes that remain")]
    FalseLength { claimed: usize, remaining: usize },
    #[error(
        "the message has more than {MAX_ELEMENTS} array elements, or too many for its longest name"
    )]
    TooManyElements,
    #[error("a field that may not be null is null")]
    UnexpectedNull,
    #[error("a string is longer than 32,767 bytes")]
    StringTooLong,
    #[error("a varint is longer than 5 bytes")]
    VarintTooLong,
    #[error("API key {0} is unknown")]
    UnknownApi(i16),
}

/// A cursor over one message. Record data is sliced out of the frame, not copied.
pub struct Reader<'a> {
    frame: &'a Bytes,
    rest: &'a [u8],
    version: Version,
    elements_left: usize,
    /// `None` unless this is a request.
    longest_string: Option<usize>,
}

impl<'a> Reader<'a> {
    pub fn new(frame: &'a Bytes, version: Version) -> Self {
        Self { frame, rest: frame, version, elements_left: MAX_ELEMENTS, longest_string: None }
    }

    pub(crate) fn for_request(self) -> Self {
        Self { longest_string: Some(0), ..self }
    }

    #[inline]
    pub fn version(&self) -> Version {
        self.version
    }

    pub fn remaining(&self) -> usize {
        self.rest.len()
    }

    pub(crate) fn set_version(&mut self, version: Version) {
        self.version = version;
    }

    #[inline]
    pub(crate) fn array<const N: usize>(&mut self) -> Result<[u8; N], DecodeError> {
        let (head, rest) = self.rest.split_first_chunk().ok_or(DecodeError::Truncated)?;
        self.rest = rest;
        Ok(*head)
    }

    #[inline]
    pub(crate) fn take(&mut self, length: usize) -> Result<&'a [u8], DecodeError> {
        let remaining = self.rest.len();
        self.rest.split_off(..length).ok_or(DecodeError::FalseLength { claimed: length, remaining })
    }

    #[inline]
    fn varint(&mut self) -> Result<u32, DecodeError> {
        let mut value = 0;
        for shift in (0..32).step_by(7) {
            let [byte] = self.array()?;
            value |= u32::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(DecodeError::VarintTooLong)
    }

    /// A length prefix, where `None` is null.
    #[inline]
    pub(crate) fn length(&mut self, prefix: Prefix) -> Result<Option<usize>, DecodeError> {
        Ok(match prefix {
            _ if self.version.flexible => (self.varint()? as usize).checked_sub(1),
            Prefix::Short => usize::try_from(i16::decode(self)?).ok(),
            Prefix::Int => usize::try_from(i32::decode(self)?).ok(),
        })
    }

    /// Like Kafka, replaces bytes that are not UTF-8.
    pub(super) fn string(&mut self, length: usize) -> Result<String, DecodeError> {
        let text = String::from_utf8_lossy(self.take(length)?);
        if text.len() > i16::MAX as usize {
            return Err(DecodeError::StringTooLong);
        }
        self.longest_string = self.longest_string.map(|longest| longest.max(length));
        Ok(text.into_owned())
    }

    /// A copy, because groups keep these for long, and a slice would keep its whole frame.
    pub(super) fn bytes(&mut self, length: usize) -> Result<Bytes, DecodeError> {
        self.take(length).map(Bytes::copy_from_slice)
    }

    pub(super) fn records(&mut self, length: usize) -> Result<Records, DecodeError> {
        Ok(Records::Bytes(self.frame.slice_ref(self.take(length)?)))
    }

    pub(super) fn elements<T: Wire>(&mut self, count: usize) -> Result<Vec<T>, DecodeError> {
        if count > self.rest.len() {
            return Err(DecodeError::FalseLength { claimed: count, remaining: self.rest.len() });
        }
        let weight = 1 + self.longest_string.unwrap_or(0) / STRING_BYTES_PER_ELEMENT;
        let left = self.elements_left.checked_sub(count * weight);
        self.elements_left = left.ok_or(DecodeError::TooManyElements)?;
        let mut elements = Vec::with_capacity(count.min(MAX_RESERVED_ELEMENTS));
        for _ in 0..count {
            elements.push(T::decode(self)?);
        }
        Ok(elements)
    }

    #[inline]
    pub(crate) fn tagged_field_count(&mut self) -> Result<u32, DecodeError> {
        if self.version.flexible { self.varint() } else { Ok(0) }
    }

    /// The next tagged field's tag and content.
    pub(crate) fn tagged_field(&mut self) -> Result<(u32, &'a [u8]), DecodeError> {
        let tag = self.varint()?;
        let length = self.varint()? as usize;
        Ok((tag, self.take(length)?))
    }

    /// Decodes the content of a tagged field, against this message's limit on elements.
    pub(crate) fn nested<T: Wire>(&mut self, content: &'a [u8]) -> Result<T, DecodeError> {
        let rest = std::mem::replace(&mut self.rest, content);
        let value = T::decode(self);
        self.rest = rest;
        value
    }

    pub(crate) fn skip_tagged_fields(&mut self) -> Result<(), DecodeError> {
        for _ in 0..self.tagged_field_count()? {
            self.tagged_field()?;
        }
        Ok(())
    }
}
