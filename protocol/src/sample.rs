//! Messages with made-up values, for tests and fuzzing.

use std::iter::repeat_with;

use bytes::Bytes;
use fastrand::Rng;

use crate::wire::Records;
use crate::{ErrorCode, Request, Uuid};

/// What a value is wanted for. The elements of an array have the array's field.
#[derive(Debug, Default, Clone, Copy)]
pub struct Field {
    /// The name of its struct.
    pub owner: &'static str,
    pub name: &'static str,
}

/// Chooses the values.
pub trait Source {
    /// For an integer of so many bits, to which the result is cut.
    fn integer(&mut self, field: Field, bits: u32) -> i64;
    fn float(&mut self, field: Field) -> f64;
    fn flag(&mut self, field: Field) -> bool;
    fn text(&mut self, field: Field) -> String;
    fn id(&mut self, field: Field) -> Uuid;
    fn bytes(&mut self, field: Field) -> Bytes;
    fn is_null(&mut self, field: Field) -> bool;
    fn count(&mut self, field: Field) -> usize;
}

pub trait Sample: Sized {
    fn sample_for(field: Field, source: &mut impl Source) -> Self;

    fn sample(source: &mut impl Source) -> Self {
        Self::sample_for(Field::default(), source)
    }
}

/// Work that needs the types of an API. See [`ApiKey::visit`](crate::ApiKey::visit).
pub trait Visitor {
    type Output;

    fn visit<R: Request<Response: Sample + 'static> + Sample + 'static>(self) -> Self::Output;
}

macro_rules! samples {
    (|$field:ident, $source:ident| $($type:ty => $value:expr,)*) => {$(
        impl Sample for $type {
            fn sample_for($field: Field, $source: &mut impl Source) -> Self {
                $value
            }
        }
    )*};
}

samples! {
    |field, source|
    bool => source.flag(field),
    i8 => source.integer(field, Self::BITS) as Self,
    i16 => source.integer(field, Self::BITS) as Self,
    u16 => source.integer(field, Self::BITS) as Self,
    i32 => source.integer(field, Self::BITS) as Self,
    i64 => source.integer(field, Self::BITS),
    f64 => source.float(field),
    String => source.text(field),
    Uuid => source.id(field),
    ErrorCode => Self(Sample::sample_for(field, source)),
    Bytes => source.bytes(field),
    Records => Self::Bytes(source.bytes(field)),
}

impl<T: Sample> Sample for Option<T> {
    fn sample_for(field: Field, source: &mut impl Source) -> Self {
        (!source.is_null(field)).then(|| T::sample_for(field, source))
    }
}

impl<T: Sample> Sample for Vec<T> {
    fn sample_for(field: Field, source: &mut impl Source) -> Self {
        (0..source.count(field)).map(|_| T::sample_for(field, source)).collect()
    }
}

/// Random values, whatever the field.
impl Source for Rng {
    fn integer(&mut self, _: Field, _: u32) -> i64 {
        self.i64(..)
    }

    fn float(&mut self, _: Field) -> f64 {
        self.f64()
    }

    fn flag(&mut self, _: Field) -> bool {
        self.bool()
    }

    /// Some are long enough for a length of two varint bytes.
    fn text(&mut self, _: Field) -> String {
        let length = [0, 5, 5, 130][self.usize(..4)];
        repeat_with(|| self.alphanumeric()).take(length).collect()
    }

    fn id(&mut self, _: Field) -> Uuid {
        Uuid(self.u128(..).to_be_bytes())
    }

    fn bytes(&mut self, field: Field) -> Bytes {
        self.text(field).into()
    }

    fn is_null(&mut self, _: Field) -> bool {
        self.u8(..4) == 0
    }

    fn count(&mut self, _: Field) -> usize {
        self.usize(..3)
    }
}
