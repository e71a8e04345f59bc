//! Random values for the fields of messages.

use std::iter::repeat_with;

use fastrand::Rng;

use crate::wire::Records;
use crate::{ErrorCode, Uuid};

pub(crate) trait Sample {
    fn sample(rng: &mut Rng) -> Self;
}

macro_rules! samples {
    ($($type:ty => |$rng:ident| $value:expr,)*) => {$(
        impl Sample for $type {
            fn sample($rng: &mut Rng) -> Self {
                $value
            }
        }
    )*};
}

samples! {
    bool => |rng| rng.bool(),
    i8 => |rng| rng.i8(..),
    i16 => |rng| rng.i16(..),
    u16 => |rng| rng.u16(..),
    i32 => |rng| rng.i32(..),
    i64 => |rng| rng.i64(..),
    f64 => |rng| rng.f64(),
    Uuid => |rng| Self(rng.u128(..).to_be_bytes()),
    ErrorCode => |rng| Self(rng.i16(..)),
    bytes::Bytes => |rng| String::sample(rng).into(),
    Records => |rng| Self::Bytes(String::sample(rng).into()),
}

/// Some are long enough for a length of two varint bytes.
impl Sample for String {
    fn sample(rng: &mut Rng) -> Self {
        let length = [0, 5, 5, 130][rng.usize(..4)];
        repeat_with(|| rng.alphanumeric()).take(length).collect()
    }
}

impl<T: Sample> Sample for Option<T> {
    fn sample(rng: &mut Rng) -> Self {
        (rng.u8(..4) > 0).then(|| T::sample(rng))
    }
}

impl<T: Sample> Sample for Vec<T> {
    fn sample(rng: &mut Rng) -> Self {
        (0..rng.u8(..3)).map(|_| T::sample(rng)).collect()
    }
}
