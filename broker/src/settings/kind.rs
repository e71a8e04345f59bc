//! What each kind of setting accepts, and how to say so.

use std::collections::BTreeSet;

use indexmap::IndexSet;
use spliceway_protocol::BrokerId;

use super::throttles::replica;
use super::value::{Address, FromValue, Secret, Value};

/// The upper bounds of Kafka's two integer types.
pub(super) const INT: i64 = i32::MAX as i64;
pub(super) const LONG: i64 = i64::MAX;

/// Linux supports no more cores than this.
const MAX_CORES: usize = 8192;

/// Suffixes, largest first, with their worth in bytes and in microseconds.
const SIZES: &[(&str, i64)] =
    &[("TiB", 1 << 40), ("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10), ("B", 1)];
const DECIMAL_SIZES: &[(&str, i64)] =
    &[("TB", 1_000_000_000_000), ("GB", 1_000_000_000), ("MB", 1_000_000), ("kB", 1000)];
const TIMES: &[(&str, i64)] = &[
    ("d", 86_400_000_000),
    ("h", 3_600_000_000),
    ("min", 60_000_000),
    ("s", 1_000_000),
    ("ms", 1000),
    ("us", 1),
];

/// What a bare number means.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    Count,
    Bytes,
    Micros,
    Millis,
    Seconds,
    Minutes,
    Hours,
}

#[derive(Debug, Clone, Copy)]
pub enum Kind {
    Number {
        unit: Unit,
        min: i64,
        max: i64,
    },
    GzipLevel,
    Ratio,
    Bool,
    OneOf(&'static [&'static str]),
    AnyOf(&'static [&'static str]),
    /// A list: how to describe it, and which items it may have.
    Items(&'static str, fn(&str) -> bool),
    Text,
    /// Text that is never shown.
    Secret,
    Path,
    Paths,
    Cores,
    ListenAddress,
    PublicAddress,
    Voters,
    Replicas,
    Principals,
}

pub(super) const fn count(min: i64, max: i64) -> Kind {
    Unit::Count.between(min, max)
}

pub(super) const fn bytes(min: i64, max: i64) -> Kind {
    Unit::Bytes.between(min, max)
}

pub(super) const fn millis(min: i64, max: i64) -> Kind {
    Unit::Millis.between(min, max)
}

impl Unit {
    pub(super) const fn between(self, min: i64, max: i64) -> Kind {
        Kind::Number { unit: self, min, max }
    }

    /// One of this unit, in bytes or microseconds.
    pub(super) fn worth(self) -> i64 {
        match self {
            Self::Count | Self::Bytes | Self::Micros => 1,
            Self::Millis => 1000,
            Self::Seconds => 1_000_000,
            Self::Minutes => 60_000_000,
            Self::Hours => 3_600_000_000,
        }
    }

    fn suffixes(self) -> &'static [(&'static str, i64)] {
        match self {
            Self::Count => &[],
            Self::Bytes => SIZES,
            Self::Micros | Self::Millis | Self::Seconds | Self::Minutes | Self::Hours => TIMES,
        }
    }

    /// Reads `256MiB` or `1.5 h`, if that is a whole number of this unit.
    fn read_suffixed(self, text: &str) -> Option<i64> {
        let (number, suffix) = text.split_at(text.find(char::is_alphabetic)?);
        let decimal = if self == Self::Bytes { DECIMAL_SIZES } else { &[] };
        let mut suffixes = self.suffixes().iter().chain(decimal);
        let (_, worth) = suffixes.find(|(name, _)| name.eq_ignore_ascii_case(suffix))?;

        let number = number.trim_end();
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits: u64 = format!("{whole}{fraction}").parse().ok()?;
        let scale = 10_i64.checked_pow(fraction.len().try_into().ok()?)?;
        let amount = i128::from(digits) * i128::from(*worth);
        let divisor = i128::from(scale) * i128::from(self.worth());
        (amount % divisor == 0).then_some(amount / divisor)?.try_into().ok()
    }

    /// Writes `number` with the largest suffix that divides it.
    fn write(self, number: i64) -> String {
        let amount = i128::from(number) * i128::from(self.worth());
        let fits = |worth: i64| worth > self.worth() && amount % i128::from(worth) == 0;
        match self.suffixes().iter().find(|(_, worth)| number > 0 && fits(*worth)) {
            Some((suffix, worth)) => format!("{}{suffix}", amount / i128::from(*worth)),
            None => number.to_string(),
        }
    }
}

impl Kind {
    /// Reads a value as an operator writes it: numbers may have a unit, or be `max`.
    pub(super) fn read_with_units(self, text: &str) -> Option<Value> {
        let Self::Number { unit, max, .. } = self else {
            return self.read(text);
        };
        let number = if text.trim() == "max" { Some(max) } else { unit.read_suffixed(text.trim()) };
        number.map_or_else(|| self.read(text), |number| self.number(number))
    }

    /// Reads a value as Kafka does. Clients parse what was set over the wire, so it has no units.
    pub(super) fn read(self, text: &str) -> Option<Value> {
        let text = text.trim();
        match self {
            Self::Number { .. } => self.number(text.parse().ok()?),
            Self::GzipLevel => count(1, 9).read(text).or_else(|| count(-1, -1).read(text)),
            Self::Ratio => text.parse().ok().filter(|x| (0.0..=1.0).contains(x)).map(Value::Ratio),
            Self::Bool => text.to_ascii_lowercase().parse().ok().map(Value::Bool),
            Self::OneOf(words) => words.contains(&text).then(|| Value::Text(text.into())),
            Self::AnyOf(words) => list(text, |item| words.contains(&item)),
            Self::Items(_, is_valid) => list(text, is_valid),
            Self::Secret => (!text.is_empty()).then(|| Value::Secret(Secret(text.into()))),
            Self::Text | Self::Path => is_plain(text).then(|| Value::Text(text.into())),
            Self::Paths => list(text, is_plain).filter(|_| !text.is_empty()),
            Self::Cores => cores(text).map(Value::Cores),
            Self::ListenAddress => Address::parse(text).map(Value::Address),
            Self::PublicAddress => Address::parse(text).filter(is_reachable).map(Value::Address),
            Self::Voters => {
                list(text, |item| voter(item).is_some()).filter(|_| has_distinct_voters(text))
            }
            Self::Principals => text.split(';').all(is_principal).then(|| Value::Text(text.into())),
            Self::Replicas => list(text, |item| text == "*" || replica(item).is_some()),
        }
    }

    fn number(self, number: i64) -> Option<Value> {
        match self {
            Self::Number { unit, min, max } if (min..=max).contains(&number) => {
                Some(Value::Number(number, unit))
            }
            _ => None,
        }
    }

    /// The values that [`Self::read_with_units`] accepts, to follow the word "expected".
    pub fn expected_with_units(self) -> String {
        self.describe(Unit::write)
    }

    /// The suffixes that a value may have, to follow [`Self::expected_with_units`].
    pub(super) fn suffix_hint(self) -> String {
        match self {
            Self::Number { unit, .. } if unit != Unit::Count => {
                let names: Vec<_> = unit.suffixes().iter().rev().map(|(name, _)| *name).collect();
                format!(" (suffixes: {})", names.join(", "))
            }
            _ => String::new(),
        }
    }

    /// The values that [`Self::read`] accepts.
    pub(super) fn expected(self) -> String {
        self.describe(|_, number| number.to_string())
    }

    fn describe(self, write: fn(Unit, i64) -> String) -> String {
        match self {
            Self::Number { unit, min, max } => {
                let noun = match unit {
                    Unit::Count => "a whole number",
                    Unit::Bytes => "bytes",
                    Unit::Micros => "microseconds",
                    Unit::Millis => "milliseconds",
                    Unit::Seconds => "seconds",
                    Unit::Minutes => "minutes",
                    Unit::Hours => "hours",
                };
                match (min, max) {
                    (i64::MIN, LONG) => noun.into(),
                    (_, LONG) => format!("{noun}, at least {}", write(unit, min)),
                    _ => format!("{noun}, {} to {}", write(unit, min), write(unit, max)),
                }
            }
            Self::GzipLevel => "1 to 9, or -1".into(),
            Self::Ratio => "a fraction, 0 to 1".into(),
            Self::Bool => "true or false".into(),
            Self::OneOf([words @ .., ""]) => format!("one of {}, or nothing", words.join(", ")),
            Self::OneOf(words) => format!("one of {}", words.join(", ")),
            Self::AnyOf(words) => {
                let (last, others) = words.split_last().expect("there is a choice");
                format!("a comma-separated list of {} and {last}", others.join(", "))
            }
            Self::Items(description, _) => description.into(),
            Self::Secret => "text, which is never shown".into(),
            Self::Text => "text without quotes".into(),
            Self::Path => "a path without quotes".into(),
            Self::Paths => "comma-separated paths without quotes".into(),
            Self::Cores => "a list such as 0-3,8".into(),
            Self::ListenAddress => "HOST:PORT".into(),
            Self::PublicAddress => "HOST:PORT, not a wildcard or port 0".into(),
            Self::Voters => "ID@HOST:PORT for each, with commas, and no id or address twice".into(),
            Self::Principals => "User:NAME for each, with semicolons between them".into(),
            Self::Replicas => "a comma-separated list of PARTITION:BROKER, or *".into(),
        }
    }

    /// What stands for the value in `--help`.
    pub fn placeholder(self) -> &'static str {
        match self {
            Self::Number { unit: Unit::Count, .. } | Self::GzipLevel => "N",
            Self::Number { unit: Unit::Bytes, .. } => "SIZE",
            Self::Number { .. } => "TIME",
            Self::Ratio => "RATIO",
            Self::Bool => "BOOL",
            Self::OneOf(_) | Self::Text => "NAME",
            Self::Secret => "TEXT",
            Self::AnyOf(_)
            | Self::Items(..)
            | Self::Cores
            | Self::Voters
            | Self::Replicas
            | Self::Principals => "LIST",
            Self::Path => "PATH",
            Self::Paths => "DIR",
            Self::ListenAddress | Self::PublicAddress => "HOST:PORT",
        }
    }
}

/// A positive number of bytes, as an operator writes it.
pub fn read_size(text: &str) -> Option<u64> {
    bytes(1, LONG).read_with_units(text).map(|size| u64::from_value(Some(size)))
}

/// Quotes would become part of a name, which nobody who writes them intends.
pub(super) fn is_plain(text: &str) -> bool {
    !text.is_empty() && !text.starts_with(['"', '\'', '“', '‘'])
}

/// Or nothing. A list with commas would pass for one long name, and make nobody a super user.
fn is_principal(text: &str) -> bool {
    let name = text.trim().strip_prefix("User:").filter(|name| !name.is_empty());
    text.trim().is_empty() || name.is_some_and(|name| !name.contains("User:"))
}

fn is_reachable(address: &Address) -> bool {
    address.port != 0 && !address.is_wildcard()
}

/// Reads `ID@HOST:PORT`.
pub(super) fn voter(text: &str) -> Option<(BrokerId, Address)> {
    let (id, address) = text.trim().split_once('@')?;
    Some((BrokerId::from_wire(id.parse().ok()?)?, Address::parse(address).filter(is_reachable)?))
}

fn has_distinct_voters(text: &str) -> bool {
    let voters = text.split(',').filter_map(voter).map(|(id, address)| (id, address.to_string()));
    let (ids, addresses): (BTreeSet<_>, BTreeSet<_>) = voters.unzip();
    ids.len().min(addresses.len()) == text.split(',').count()
}

/// Like Kafka, drops repeated items.
fn list(text: &str, is_valid: impl Fn(&str) -> bool) -> Option<Value> {
    let items: IndexSet<_> = text.split(',').map(str::trim).filter(|_| !text.is_empty()).collect();
    let all_valid = items.iter().all(|item| is_valid(item));
    all_valid.then(|| Value::List(items.into_iter().map(String::from).collect()))
}

fn cores(text: &str) -> Option<Vec<usize>> {
    let core = |text: &str| text.trim().parse::<usize>().ok().filter(|core| *core < MAX_CORES);
    let mut cores = BTreeSet::new();
    for range in text.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        cores.extend(Some(core(first)?..=core(last)?).filter(|range| !range.is_empty())?);
    }
    Some(cores.into_iter().collect())
}
