//! Records as lines.

use std::io::{self, BufWriter, IsTerminal, StdoutLock, Write};
use std::time::{Duration, SystemTime};

use super::reader::Fetched;
use crate::cli::record::{Data, Header, Message};
use crate::cli::text::plain;

/// The end of the year 9999, after which a time has no form in RFC 3339.
const LAST_MS: i64 = 253_402_300_799_999;

#[derive(clap::Args)]
pub struct Style {
    /// Print each key, and this text, before the value
    #[arg(short = 'K', long, value_name = "TEXT", conflicts_with = "json")]
    key_separator: Option<String>,
    /// Print each record's partition, offset and time first, separated by tabs
    #[arg(short, long, conflicts_with = "json")]
    verbose: bool,
}

pub struct Printer<'a> {
    out: BufWriter<StdoutLock<'static>>,
    topic: &'a str,
    style: &'a Style,
    as_json: bool,
    is_terminal: bool,
}

impl<'a> Printer<'a> {
    pub fn new(topic: &'a str, style: &'a Style, as_json: bool) -> Self {
        let out = io::stdout().lock();
        Self { is_terminal: out.is_terminal(), out: BufWriter::new(out), topic, style, as_json }
    }

    pub fn print(&mut self, fetched: Fetched<'_>) -> anyhow::Result<()> {
        if self.as_json {
            self.json(fetched)?
        } else {
            self.text(fetched)?
        }
        Ok(writeln!(self.out)?)
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }

    fn json(&mut self, Fetched { partition, batch, record }: Fetched<'_>) -> io::Result<()> {
        let header = |(key, value): (_, Option<_>)| Header {
            key: Data::from(key),
            value: value.map(Data::from),
        };
        let message = Message {
            topic: self.topic.into(),
            partition: Some(partition),
            offset: record.offset.0,
            timestamp: Some(record.timestamp_in(batch)),
            key: record.key.map(Data::from),
            value: record.value.map(Data::from),
            headers: record.headers.into_iter().map(header).collect(),
        };
        Ok(serde_json::to_writer(&mut self.out, &message)?)
    }

    fn text(&mut self, Fetched { partition, batch, record }: Fetched<'_>) -> io::Result<()> {
        if self.style.verbose {
            let time = time(record.timestamp_in(batch));
            write!(self.out, "{partition}\t{}\t{time}\t", record.offset)?;
        }
        if let Some(separator) = &self.style.key_separator {
            self.bytes(record.key)?;
            self.out.write_all(separator.as_bytes())?;
        }
        self.bytes(record.value)
    }

    /// A pipe gets them as they are.
    fn bytes(&mut self, bytes: Option<&[u8]>) -> io::Result<()> {
        let bytes = bytes.unwrap_or_default();
        if !self.is_terminal {
            return self.out.write_all(bytes);
        }
        bytes.utf8_chunks().try_for_each(|chunk| {
            write!(self.out, "{}{}", plain(chunk.valid()), chunk.invalid().escape_ascii())
        })
    }
}

fn time(ms: i64) -> String {
    if !(0..=LAST_MS).contains(&ms) {
        return "-".into();
    }
    let time = SystemTime::UNIX_EPOCH + Duration::from_millis(ms as u64);
    humantime::format_rfc3339_millis(time).to_string()
}
