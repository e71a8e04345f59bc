//! The building blocks of the stored format, and of the messages between nodes.
//!
//! Integers are big-endian. A string or a collection is a `u32` count and then its bytes or
//! elements, an option is a byte 0 or a byte 1 and then its value, a struct is its fields in
//! order, and an enum is a tag byte and then the fields of that variant.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use imbl::{OrdMap, OrdSet};

/// Why bytes could not be decoded.
pub(super) type Malformed = &'static str;

const TRUNCATED: Malformed = "a value runs past the end of its frame";

/// A value with a stored form.
pub(super) trait Stored: Sized {
    fn put(&self, out: &mut Vec<u8>);

    /// Decodes a value from the front of `input`, and advances past it.
    fn take(input: &mut &[u8]) -> Result<Self, Malformed>;

    fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.put(&mut bytes);
        bytes
    }
}

/// Stores a struct as the listed fields, in that order.
macro_rules! stored_struct {
    ($type:ty { $($field:tt),* }) => {
        impl Stored for $type {
            fn put(&self, out: &mut Vec<u8>) {
                $(self.$field.put(out);)*
            }

            fn take(input: &mut &[u8]) -> Result<Self, Malformed> {
                Ok(Self { $($field: Stored::take(input)?),* })
            }
        }
    };
}

/// Stores an enum as the listed tags, each followed by the fields of its variant. A former tag is
/// only read, by a function that knows its layout.
macro_rules! stored_enum {
    (
        $type:ty { $($tag:literal => $variant:ident $(($only:ident))? $({ $($field:ident),* })?,)* }
        $(formerly { $($former:literal => $take:ident,)* })?
    ) => {
        impl Stored for $type {
            fn put(&self, out: &mut Vec<u8>) {
                match self {$(
                    Self::$variant $(($only))? $({ $($field),* })? => {
                        out.push($tag);
                        $($only.put(out);)?
                        $($($field.put(out);)*)?
                    }
                )*}
            }

            fn take(input: &mut &[u8]) -> Result<Self, Malformed> {
                match u8::take(input)? {
                    $($tag => {
                        $(let $only = Stored::take(input)?;)?
                        $($(let $field = Stored::take(input)?;)*)?
                        Ok(Self::$variant $(($only))? $({ $($field),* })?)
                    })*
                    $($($former => $take(input),)*)?
                    _ => Err(concat!("an unknown kind of ", stringify!($type))),
                }
            }
        }
    };
}

pub(super) use {stored_enum, stored_struct};

impl<const N: usize> Stored for [u8; N] {
    fn put(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self);
    }

    fn take(input: &mut &[u8]) -> Result<Self, Malformed> {
        let (head, rest) = input.split_first_chunk().ok_or(TRUNCATED)?;
        *input = rest;
        Ok(*head)
    }
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Stored for $type {
            fn put(&self, out: &mut Vec<u8>) {
                self.to_be_bytes().put(out);
            }

            fn take(input: &mut &[u8]) -> Result<Self, Malformed> {
                Stored::take(input).map(Self::from_be_bytes)
            }
        }
    )*};
}

integers!(u8, i8, u32, u64, i32, i64);

impl Stored for bool {
    fn put(&self, out: &mut Vec<u8>) {
        out.push(u8::from(*self));
    }

    fn take(input: &mut &[u8]) -> Result<Self, Malformed> {
        match u8::take(input)? {
            flag @ (0 | 1) => Ok(flag == 1),
            _ => Err("a flag is neither 0 nor 1"),
        }
    }
}

impl Stored for String {
    fn put(&self, out: &mut Vec<u8>) {
        put_count(self.len(), out);
        out.extend_from_slice(self.as_bytes());
    }

    fn take(input: &mut &[u8]) -> Result<Self, Malformed> {
        let length = u32::take(input)? as usize;
        let bytes = input.split_off(..length).ok_or(TRUNCATED)?;
        str::from_utf8(bytes).map(str::to_owned).map_err(|_| "a string is not UTF-8")
    }
}

impl<T: Stored> Stored for Option<T> {
    fn put(&self, out: &mut Vec<u8>) {
        self.is_some().put(out);
        if let Some(value) = self {
            value.put(out);
        }
    }

    fn take(input: &mut &[u8]) -> Result<Self, Malformed> {
        bool::take(input)?.then(|| T::take(input)).transpose()
    }
}

impl Stored for () {
    fn put(&self, _: &mut Vec<u8>) {}

    fn take(_: &mut &[u8]) -> Result<Self, Malformed> {
        Ok(())
    }
}

impl<A: Stored, B: Stored> Stored for (A, B) {
    fn put(&self, out: &mut Vec<u8>) {
        self.0.put(out);
        self.1.put(out);
    }

    fn take(input: &mut &[u8]) -> Result<Self, Malformed> {
        Ok((A::take(input)?, B::take(input)?))
    }
}

impl<T: Stored + Copy> Stored for Range<T> {
    fn put(&self, out: &mut Vec<u8>) {
        (self.start, self.end).put(out);
    }

    fn take(input: &mut &[u8]) -> Result<Self, Malformed> {
        Ok(T::take(input)?..T::take(input)?)
    }
}

impl<T: Stored, E: Stored> Stored for Result<T, E> {
    fn put(&self, out: &mut Vec<u8>) {
        self.is_ok().put(out);
        match self {
            Ok(value) => value.put(out),
            Err(error) => error.put(out),
        }
    }

    fn take(input: &mut &[u8]) -> Result<Self, Malformed> {
        Ok(if bool::take(input)? { Ok(T::take(input)?) } else { Err(E::take(input)?) })
    }
}

macro_rules! pointers {
    ($($pointer:ident),*) => {$(
        impl<T: Stored> Stored for $pointer<T> {
            fn put(&self, out: &mut Vec<u8>) {
                T::put(self, out);
            }

            fn take(input: &mut &[u8]) -> Result<Self, Malformed> {
                T::take(input).map(Self::new)
            }
        }
    )*};
}

pointers!(Arc, Box);

macro_rules! sequences {
    ($($type:ty $(where T: $bound:ident)?),*) => {$(
        impl<T: Stored $(+ $bound)?> Stored for $type {
            fn put(&self, out: &mut Vec<u8>) {
                put_all(self.iter(), out);
            }

            fn take(input: &mut &[u8]) -> Result<Self, Malformed> {
                // Collecting results reserves nothing, so a false count allocates nothing.
                (0..u32::take(input)?).map(|_| T::take(input)).collect()
            }
        }
    )*};
}

sequences!(Vec<T>, Arc<[T]>, BTreeSet<T> where T: Ord);

impl<K: Stored + Ord, V: Stored> Stored for BTreeMap<K, V> {
    fn put(&self, out: &mut Vec<u8>) {
        put_entries(self.iter(), out);
    }

    fn take(input: &mut &[u8]) -> Result<Self, Malformed> {
        (0..u32::take(input)?).map(|_| Ok((K::take(input)?, V::take(input)?))).collect()
    }
}

impl<K: Stored + Ord + Clone, V: Stored + Clone> Stored for OrdMap<K, V> {
    fn put(&self, out: &mut Vec<u8>) {
        put_entries(self.iter(), out);
    }

    fn take(input: &mut &[u8]) -> Result<Self, Malformed> {
        Vec::<(K, V)>::take(input).map(Self::from_iter)
    }
}

impl<T: Stored + Ord + Clone> Stored for OrdSet<T> {
    fn put(&self, out: &mut Vec<u8>) {
        put_all(self.iter(), out);
    }

    fn take(input: &mut &[u8]) -> Result<Self, Malformed> {
        Vec::<T>::take(input).map(Self::from_iter)
    }
}

fn put_entries<'a, K: Stored + 'a, V: Stored + 'a>(
    entries: impl ExactSizeIterator<Item = (&'a K, &'a V)>,
    out: &mut Vec<u8>,
) {
    put_count(entries.len(), out);
    for (key, value) in entries {
        key.put(out);
        value.put(out);
    }
}

/// Stores elements as a collection of them is stored.
pub(super) fn put_all<'a, T: Stored + 'a>(
    elements: impl ExactSizeIterator<Item = &'a T>,
    out: &mut Vec<u8>,
) {
    put_count(elements.len(), out);
    elements.for_each(|element| element.put(out));
}

/// A count that does not fit makes its frame too long to be written.
pub(super) fn put_count(count: usize, out: &mut Vec<u8>) {
    (count as u32).put(out);
}
