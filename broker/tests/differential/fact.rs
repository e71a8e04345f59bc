//! Any value as a tree of named fields, read from its `Debug` form so that a new message needs no
//! code here.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Debug};
use std::str::Lines;

/// The fields that tell an element of a list from the others. Such a list is compared whatever its
/// order, which in Kafka is often that of a hash table.
const IDENTITIES: [&str; 11] = [
    "name",
    "topic_id",
    "index",
    "api_key",
    "key",
    "resource_type",
    "resource_name",
    "group_id",
    "member_id",
    "transactional_id",
    "producer_id",
];

/// Lists whose order has a meaning, although their elements have identities.
const ORDERED: [&str; 2] = ["synonyms", "records"];

/// Lists of plain values that are sets.
const SETS: [&str; 1] = ["subscribed_topic_names"];

/// Beside an error these say nothing, and in Kafka depend on which check happened to fail.
const VOID_ON_ERROR: [&str; 2] = ["aborted_transactions", "log_start_offset"];

#[derive(Clone, PartialEq)]
pub enum Fact {
    Value(String),
    Fields(BTreeMap<String, Fact>),
}

/// Given a field's name and value, gives the value to compare.
pub type Normalise<'a> = &'a dyn Fn(&str, &str) -> String;

impl Fact {
    pub fn of(value: &dyn Debug, normalise: Normalise<'_>) -> Self {
        let text = format!("{value:#?}");
        let mut lines = text.lines();
        Self::parse("", lines.next().unwrap_or_default(), &mut lines, normalise)
    }

    /// Reads the value of `field`, which starts with `head` and may continue in `lines`.
    fn parse(field: &str, head: &str, lines: &mut Lines<'_>, normalise: Normalise<'_>) -> Self {
        let Some(bracket) = head.chars().last().filter(|last| "{[(".contains(*last)) else {
            return match head.trim_end_matches(',') {
                "[]" | "{}" => Self::Fields(BTreeMap::new()),
                value => Self::Value(normalise(field, value)),
            };
        };
        let mut children = Vec::new();
        while let Some(line) =
            lines.next().map(str::trim).filter(|l| !l.starts_with(['}', ']', ')']))
        {
            let (name, head) = match bracket {
                '{' => line.split_once(": ").expect("a field has a name"),
                _ => (field, line),
            };
            children.push((name.to_owned(), Self::parse(name, head, lines, normalise)));
        }
        match bracket {
            '{' => Self::structure(children),
            // `Some` and the other wrappers add nothing.
            '(' if children.len() == 1 => children.remove(0).1,
            _ => Self::list(field, children.into_iter().map(|(_, element)| element)),
        }
    }

    fn structure(mut fields: Vec<(String, Self)>) -> Self {
        if fields.iter().any(|(name, fact)| name == "error_code" && fact.to_string() != "NONE") {
            fields.retain(|(name, _)| !VOID_ON_ERROR.contains(&name.as_str()));
        }
        fields.into_iter().collect()
    }

    fn list(field: &str, elements: impl Iterator<Item = Self>) -> Self {
        let named = elements.enumerate().map(|(position, element)| {
            let identity = element.identity().filter(|_| !ORDERED.contains(&field));
            let identity = identity.or(SETS.contains(&field).then(|| element.to_string()));
            (format!("[{}]", identity.unwrap_or(position.to_string())), element)
        });
        named.collect()
    }

    fn identity(&self) -> Option<String> {
        let Self::Fields(fields) = self else { return None };
        let values = IDENTITIES.iter().filter_map(|&name| fields.get(name)).map(Self::to_string);
        let mut values: Vec<_> = values.map(|value| value.replace('"', "")).collect();
        if values.is_empty() {
            return None;
        }
        values.retain(|value| !["", "None", "no-id"].contains(&value.as_str()));
        if fields.contains_key("topic_id") {
            values.truncate(1);
        }
        Some(values.join(" "))
    }

    pub fn insert(&mut self, name: &str, fact: Self) {
        if let Self::Fields(fields) = self {
            fields.insert(name.into(), fact);
        }
    }

    /// One line for each place where Spliceway's answer is not Kafka's, which is `self`.
    pub fn mismatches(&self, spliceway: &Self) -> Vec<String> {
        let mut found = Vec::new();
        compare("", Some(self), Some(spliceway), &mut found);
        found
    }
}

fn compare(path: &str, kafka: Option<&Fact>, spliceway: Option<&Fact>, found: &mut Vec<String>) {
    if let (Some(Fact::Fields(kafka)), Some(Fact::Fields(spliceway))) = (kafka, spliceway) {
        for name in kafka.keys().chain(spliceway.keys()).collect::<BTreeSet<_>>() {
            let separator = if name.starts_with('[') || path.is_empty() { "" } else { " " };
            compare(
                &format!("{path}{separator}{name}"),
                kafka.get(name),
                spliceway.get(name),
                found,
            );
        }
    } else if kafka != spliceway {
        let show = |fact: Option<&Fact>| fact.map_or("absent".into(), Fact::to_string);
        found.push(format!("{path} is {}, in Kafka {}", show(spliceway), show(kafka)));
    }
}

/// A name that is taken gets a prime, so duplicates are compared too.
impl FromIterator<(String, Fact)> for Fact {
    fn from_iter<I: IntoIterator<Item = (String, Fact)>>(named: I) -> Self {
        let mut fields = BTreeMap::new();
        for (mut name, fact) in named {
            while fields.contains_key(&name) {
                name.push('\'');
            }
            fields.insert(name, fact);
        }
        Self::Fields(fields)
    }
}

impl fmt::Display for Fact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Value(value) => f.write_str(value),
            Self::Fields(fields) => {
                let fields = fields.iter().map(|(name, fact)| format!("{name}={fact}"));
                write!(f, "{{{}}}", fields.collect::<Vec<_>>().join(" "))
            }
        }
    }
}

#[test]
fn lists_are_compared_by_identity_and_every_mismatch_is_found() {
    use spliceway_protocol::messages::ListedPartition;

    let listed = |partitions: &[(i32, i64)]| {
        let partition = |&(index, offset)| ListedPartition { index, offset, ..Default::default() };
        Fact::of(&partitions.iter().map(partition).collect::<Vec<_>>(), &|_, value| value.into())
    };
    let kafka = listed(&[(0, 5), (1, 6)]);
    assert!(kafka.mismatches(&listed(&[(1, 6), (0, 5)])).is_empty());
    let mismatches = kafka.mismatches(&listed(&[(1, 7), (1, 7)]));
    assert!(mismatches[0].starts_with("[0] is absent, in Kafka {"));
    assert_eq!(mismatches[1], "[1] offset is 7, in Kafka 6");
    assert!(mismatches[2].starts_with("[1]' is {"));
}
