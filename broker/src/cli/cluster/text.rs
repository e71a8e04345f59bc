//! Tables and lists for people to read.

use std::fmt::Display;

use spliceway_protocol::BrokerId;

/// How many names a sentence lists.
const MAX_NAMES: usize = 5;

/// Lines up `rows` below `header`.
pub fn table<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = [header.map(String::from)].into_iter().chain(rows).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: [usize; N] = std::array::from_fn(|column| width(column).unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// As in `1,2,3`, or a dash for none.
pub fn ids<'a>(brokers: impl IntoIterator<Item = &'a BrokerId>) -> String {
    let ids: Vec<_> = brokers.into_iter().map(BrokerId::to_string).collect();
    if ids.is_empty() { "-".into() } else { ids.join(",") }
}

pub fn numbers(brokers: &[BrokerId]) -> Vec<i32> {
    brokers.iter().map(|broker| broker.0).collect()
}

/// The first few of `names`, and how many more there are.
pub fn some_of(names: impl IntoIterator<Item: Display>) -> String {
    let mut names = names.into_iter();
    let first: Vec<_> = names.by_ref().take(MAX_NAMES).map(|name| name.to_string()).collect();
    match names.count() {
        0 => first.join(", "),
        more => format!("{} and {more} more", first.join(", ")),
    }
}
