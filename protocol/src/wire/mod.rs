//! Kafka's primitive types, in the classic and the flexible (KIP-482) encoding.

mod reader;
mod writer;

use std::ops::RangeBounds;

use bytes::Bytes;

pub use reader::{DecodeError, MAX_ELEMENTS, Reader};
pub use writer::{Gap, Writer};

use crate::{ErrorCode, Uuid};

/// A version of one API, and whether it uses the flexible encoding.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Version {
    pub number: i16,
    pub flexible: bool,
}

/// Where a field stands in one version of its struct.
#[derive(PartialEq, Eq)]
pub(crate) enum Place {
    Inline,
    Tagged(u32),
    Absent,
}

impl Place {
    #[inline]
    pub(crate) fn within(self, versions: impl RangeBounds<i16>, version: Version) -> Self {
        if versions.contains(&version.number) { self } else { Self::Absent }
    }
}

/// A value with a wire form.
pub trait Wire: Sized {
    fn decode(reader: &mut Reader<'_>) -> Result<Self, DecodeError>;
    fn encode(&self, writer: &mut Writer<'_>);
}

/// The width of a length prefix in the classic encoding.
#[derive(Clone, Copy)]
pub(crate) enum Prefix {
    Short,
    Int,
}

macro_rules! numbers {
    ($($type:ty),*) => {$(
        impl Wire for $type {
            #[inline]
            fn decode(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
                reader.array().map(Self::from_be_bytes)
            }

            #[inline]
            fn encode(&self, writer: &mut Writer<'_>) {
                writer.put(&self.to_be_bytes());
            }
        }
    )*};
}

numbers!(i8, i16, u16, i32, i64, f64);

impl Wire for bool {
    fn decode(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        Ok(i8::decode(reader)? != 0)
    }

    fn encode(&self, writer: &mut Writer<'_>) {
        i8::from(*self).encode(writer);
    }
}

impl Wire for ErrorCode {
    fn decode(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        i16::decode(reader).map(Self)
    }

    #[inline]
    fn encode(&self, writer: &mut Writer<'_>) {
        if self.is_error() && !writer.first_error.is_error() {
            writer.first_error = *self;
        }
        self.0.encode(writer);
    }
}

impl Wire for Uuid {
    fn decode(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        reader.array().map(Self)
    }

    fn encode(&self, writer: &mut Writer<'_>) {
        writer.put(&self.0);
    }
}

/// Implements [`Wire`] for a length-prefixed type and for its nullable form.
macro_rules! prefixed {
    ($(<$element:ident>)? for $type:ty, $prefix:ident, $read:expr, $write:expr) => {
        impl$(<$element: Wire>)? Wire for Option<$type> {
            fn decode(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
                let length = reader.length(Prefix::$prefix)?;
                length.map(|length| $read(reader, length)).transpose()
            }

            fn encode(&self, writer: &mut Writer<'_>) {
                match self {
                    Some(value) => value.encode(writer),
                    None => writer.length(Prefix::$prefix, None),
                }
            }
        }

        impl$(<$element: Wire>)? Wire for $type {
            fn decode(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
                Option::<Self>::decode(reader)?.ok_or(DecodeError::UnexpectedNull)
            }

            fn encode(&self, writer: &mut Writer<'_>) {
                $write(writer, self);
            }
        }
    };
}

prefixed!(for String, Short, Reader::string, Writer::string);
prefixed!(for Bytes, Int, Reader::bytes, Writer::bytes);
prefixed!(for Records, Int, Reader::records, Writer::records);
prefixed!(<T> for Vec<T>, Int, Reader::elements, Writer::elements);

/// The record batches of one partition in a Produce request or a Fetch response.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Records {
    Bytes(Bytes),
    /// This many bytes, which the sender supplies itself: the encoder leaves a [`Gap`] for them.
    External(usize),
}

impl Records {
    pub const EMPTY: Self = Self::Bytes(Bytes::new());

    /// The bytes in memory, which is all of them for a decoded message.
    pub fn into_bytes(self) -> Bytes {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::External(_) => Bytes::new(),
        }
    }
}
