//! The value of a setting, and the types that it turns into.

use std::collections::BTreeMap;
use std::fmt;
use std::net::{IpAddr, Ipv6Addr};
use std::path::PathBuf;
use std::time::Duration;

use spliceway_protocol::BrokerId;
use tracing::level_filters::LevelFilter;

use super::kind::{Unit, voter};

/// The longest name that DNS allows.
const MAX_HOST_BYTES: usize = 253;

/// A host name or IP address, and a port. An IPv6 host has no brackets. Only `listeners` allows an
/// empty one, for every interface.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

impl Address {
    pub fn parse(text: &str) -> Option<Self> {
        let (host, port) = text.rsplit_once(':')?;
        let in_name = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_');
        let host = match host.strip_prefix('[') {
            Some(rest) => rest.strip_suffix(']').filter(|ip| ip.parse::<Ipv6Addr>().is_ok())?,
            None if (1..=MAX_HOST_BYTES).contains(&host.len()) && host.chars().all(in_name) => host,
            None => return None,
        };
        Some(Self { host: host.into(), port: port.parse().ok()? })
    }

    pub fn is_wildcard(&self) -> bool {
        self.host.is_empty() || self.host.parse().is_ok_and(|ip: IpAddr| ip.is_unspecified())
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

/// A password or a key. Nothing that prints settings can show it.
#[derive(Clone, PartialEq)]
pub struct Secret(pub(super) String);

impl Secret {
    pub fn reveal(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[hidden]")
    }
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Value {
    Number(i64, Unit),
    Ratio(f64),
    Bool(bool),
    Text(String),
    Secret(Secret),
    List(Vec<String>),
    Cores(Vec<usize>),
    Address(Address),
}

impl Value {
    /// Topics count all time in milliseconds, whichever broker setting it came from.
    pub(super) fn for_topic(self) -> Self {
        match self {
            Self::Number(number, unit @ (Unit::Minutes | Unit::Hours)) => {
                let millis = number * (unit.worth() / Unit::Millis.worth());
                Self::Number(millis.max(-1), Unit::Millis)
            }
            other => other,
        }
    }
}

/// The form that Kafka's clients parse.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number, _) => number.fmt(f),
            Self::Ratio(ratio) => write!(f, "{ratio:?}"),
            Self::Bool(flag) => flag.fmt(f),
            Self::Text(text) => text.fmt(f),
            Self::Secret(secret) => write!(f, "{secret:?}"),
            Self::List(items) => items.join(",").fmt(f),
            Self::Cores(cores) => {
                cores.iter().map(usize::to_string).collect::<Vec<_>>().join(",").fmt(f)
            }
            Self::Address(address) => address.fmt(f),
        }
    }
}

/// A type that a setting can have. It panics if the table gives it a value of another kind.
pub(super) trait FromValue {
    fn from_value(value: Option<Value>) -> Self;
}

/// Kafka writes "none" as a negative number.
impl<T: FromValue> FromValue for Option<T> {
    fn from_value(value: Option<Value>) -> Self {
        let value = value.filter(|value| !matches!(value, Value::Number(..0, _)));
        value.map(|value| T::from_value(Some(value)))
    }
}

macro_rules! from_value {
    ($($($type:ty),+: $pattern:pat => $result:expr;)*) => {$($(
        impl FromValue for $type {
            fn from_value(value: Option<Value>) -> Self {
                match value {
                    Some($pattern) => $result,
                    other => panic!("{other:?} is no {}", stringify!($type)),
                }
            }
        }
    )+)*};
}

from_value! {
    i16, i32, u32, u64, usize: Value::Number(n, _) => n.try_into().expect("the range fits");
    i64: Value::Number(number, _) => number;
    BrokerId: number @ Value::Number(..) => Self(i32::from_value(Some(number)));
    Duration: Value::Number(n, unit) => Self::from_micros(n.saturating_mul(unit.worth()) as u64);
    f64: Value::Ratio(ratio) => ratio;
    bool: Value::Bool(flag) => flag;
    String: Value::Text(text) => text;
    Secret: Value::Secret(secret) => secret;
    PathBuf: Value::Text(path) => path.into();
    LevelFilter: Value::Text(level) => level.parse().expect("the table lists only levels");
    Vec<String>: Value::List(items) => items;
    Vec<PathBuf>: Value::List(paths) => paths.into_iter().map(PathBuf::from).collect();
    Vec<usize>: Value::Cores(cores) => cores;
    Address: Value::Address(address) => address;
    BTreeMap<BrokerId, Address>: Value::List(items) => items.iter().filter_map(|it| voter(it)).collect();
}
