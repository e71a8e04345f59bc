//! Typed identifiers. Messages carry raw integers; `from_wire` turns their `-1` into `None`.

use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

macro_rules! id {
    ($(#[$doc:meta])* $name:ident($raw:ty)) => {
        $(#[$doc])*
        #[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub $raw);

        impl $name {
            pub fn from_wire(raw: $raw) -> Option<Self> {
                (raw >= 0).then_some(Self(raw))
            }

            pub fn to_wire(id: Option<Self>) -> $raw {
                id.map_or(-1, |id| id.0)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

id!(
    /// A record's place in its partition.
    Offset(i64)
);
id!(
    /// Counts the leaderships of a partition.
    LeaderEpoch(i32)
);
id!(
    /// A node's `node.id`.
    BrokerId(i32)
);
id!(
    /// Names an idempotent producer.
    ProducerId(i64)
);

/// Saturates, because either side may come from a client or a damaged file.
impl Add<i64> for Offset {
    type Output = Self;

    fn add(self, records: i64) -> Self {
        Self(self.0.saturating_add(records))
    }
}

impl Sub for Offset {
    type Output = i64;

    fn sub(self, earlier: Self) -> i64 {
        self.0.saturating_sub(earlier.0)
    }
}

/// One life of a producer. A later epoch fences the earlier ones.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Producer {
    pub id: ProducerId,
    pub epoch: i16,
}

impl Producer {
    pub const fn new(id: i64, epoch: i16) -> Self {
        Self { id: ProducerId(id), epoch }
    }
}

/// A topic, cluster or directory id, written as Kafka writes it: 22 characters of base64.
#[derive(Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Uuid(pub [u8; 16]);

impl Uuid {
    /// The wire's "no id".
    pub const ZERO: Self = Self([0; 16]);

    /// A version 4 id. Like Kafka's it never starts with a dash, which tools take for a flag.
    pub fn random() -> Self {
        loop {
            let mut id = Self::ZERO;
            getrandom::fill(&mut id.0).expect("the kernel supplies random bytes");
            id.0[6] = id.0[6] & 0x0f | 0x40;
            id.0[8] = id.0[8] & 0x3f | 0x80;
            if !id.to_string().starts_with('-') {
                return id;
            }
        }
    }
}

impl fmt::Display for Uuid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&URL_SAFE_NO_PAD.encode(self.0))
    }
}

impl fmt::Debug for Uuid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Uuid {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let bytes = URL_SAFE_NO_PAD.decode(text).ok();
        let id = bytes.and_then(|bytes| bytes.try_into().ok()).map(Self);
        id.ok_or_else(|| format!("{text:?} is not an id of 22 base64 characters"))
    }
}
