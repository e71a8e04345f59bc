//! Records from lines.

use std::io::{BufRead, BufReader, Read};

use anyhow::{Context, anyhow, ensure};

use crate::cli::record::Message;

/// What one read brings is sent together, so this bounds a request and the memory.
const READ_BYTES: usize = 512 << 10;

/// The largest request that a broker takes by default.
const MAX_LINE_BYTES: usize = 100 << 20;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// A value, byte for byte
    Text,
    /// A whole record, as `consume --json` prints it
    Json,
}

pub struct Input<R> {
    reader: BufReader<R>,
    format: Format,
    key_separator: Option<String>,
    line_number: u64,
}

impl<R: Read> Input<R> {
    pub fn new(source: R, format: Format, key_separator: Option<String>) -> Self {
        let reader = BufReader::with_capacity(READ_BYTES, source);
        Self { reader, format, key_separator, line_number: 0 }
    }

    pub fn line_number(&self) -> u64 {
        self.line_number
    }

    /// Whether [`Self::next`] can answer without waiting.
    pub fn has_line(&self) -> bool {
        self.reader.buffer().contains(&b'\n')
    }

    pub fn next(&mut self) -> anyhow::Result<Option<Message>> {
        let mut line = Vec::new();
        self.line_number += 1;
        self.reader.by_ref().take(MAX_LINE_BYTES as u64 + 1).read_until(b'\n', &mut line)?;
        ensure!(line.len() <= MAX_LINE_BYTES, "it is longer than {} MiB", MAX_LINE_BYTES >> 20);
        if line.is_empty() {
            return Ok(None);
        }
        let content = line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(&line);
        match self.format {
            Format::Text => self.text(content).map(Some),
            Format::Json => json(content).map(Some),
        }
    }

    fn text(&self, line: &[u8]) -> anyhow::Result<Message> {
        let Some(separator) = &self.key_separator else {
            return Ok(Message { value: Some(line.into()), ..Message::default() });
        };
        let at = line.windows(separator.len()).position(|it| it == separator.as_bytes());
        let at = at.with_context(|| format!("it has no {separator:?} after its key"))?;
        let (key, value) = (&line[..at], &line[at + separator.len()..]);
        Ok(Message { key: Some(key.into()), value: Some(value.into()), ..Message::default() })
    }
}

fn json(line: &[u8]) -> anyhow::Result<Message> {
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    ensure!(line.trim_ascii_start().starts_with(b"{"), "it is not a JSON object");
    serde_json::from_slice(line)
        .map_err(|error| anyhow!("{}", error.to_string().replace(" at line 1 ", " at ")))
}
