//! The layout of Kafka's checkpoint files: a version, a count, and that many lines of fields.

use std::fmt::{Display, Write};

use crate::disk::Folder;
use crate::{Damage, Result, StorageError};

const VERSION: i64 = 0;

pub(crate) fn encode(lines: impl ExactSizeIterator<Item = impl Display>) -> String {
    let mut text = format!("{VERSION}\n{}\n", lines.len());
    for line in lines {
        writeln!(text, "{line}").expect("writing to a string cannot fail");
    }
    text
}

/// The entries of a file, or `None` if it is missing.
pub(crate) fn read<T, const FIELDS: usize>(
    folder: &Folder,
    name: &str,
    parse: impl Fn([&str; FIELDS]) -> Option<T>,
) -> Result<Option<Vec<T>>> {
    let Some(bytes) = folder.read(name)? else {
        return Ok(None);
    };
    let path = folder.path().join(name);
    let text = String::from_utf8_lossy(&bytes);
    let damaged = |line: &str, expected: &str| StorageError::Damaged {
        path: path.clone(),
        position: (line.as_ptr().addr() - text.as_ptr().addr()) as u64,
        damage: Damage::Content(format!("expected {expected}")),
    };
    let mut lines = text.lines();
    let mut number = |expected| {
        let line = lines.next().unwrap_or(&text[text.len()..]);
        line.trim().parse::<i64>().map_err(|_| damaged(line, expected))
    };
    let version = number("a version")?;
    if version > VERSION {
        return Err(StorageError::NewerFormat { path, version });
    }
    let count = number("a count")?;
    let entry = |line| {
        let fields: Vec<_> = str::split_whitespace(line).collect();
        fields.try_into().ok().and_then(&parse).ok_or_else(|| damaged(line, "an entry"))
    };
    let entries = lines.map(entry).collect::<Result<Vec<T>>>()?;
    // Without the last newline, the last number may have lost digits.
    if entries.len() as i64 != count || !text.ends_with('\n') {
        return Err(damaged(&text[text.len()..], &format!("{count} entries")));
    }
    Ok(Some(entries))
}
