//! The broker's log: one line for each event, as text or as JSON.

use std::fmt::{self, Debug};
use std::io::{self, IsTerminal};
use std::{env, panic, process};

use serde_json::{Map, Value};
use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::time::{FormatTime, SystemTime};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

use crate::settings::Settings;

pub fn start(settings: &Settings) {
    let (level, is_json) = (settings.log_level, settings.logs_json());
    // openraft reports every attempt to reach a node that is down as an error.
    let raft = if level >= LevelFilter::DEBUG { LevelFilter::WARN } else { LevelFilter::OFF };
    let filter = Targets::new().with_default(level).with_target("openraft", raft);
    let colour = io::stderr().is_terminal() && env::var_os("NO_COLOR").is_none();
    let format = tracing_subscriber::fmt::layer()
        .with_writer(io::stderr)
        // Reporting that standard error is closed, on standard error, would panic.
        .log_internal_errors(false)
        .event_format(if is_json { Format::Json } else { Format::Text { colour } });
    tracing_subscriber::registry().with(format).with(filter).init();
    if is_json {
        panic::set_hook(Box::new(|panic| {
            tracing::error!("{panic}");
            process::abort();
        }));
    }
}

/// Makes text from a client safe to show: it can neither start a line nor steer a terminal.
pub fn printable(text: &str) -> String {
    let reorders = |c| matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || reorders(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown
}

/// A message of several lines, as one line of the JSON log.
pub fn json_notice(text: &str) -> String {
    let lines = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
    let message = lines.collect::<Vec<_>>().join(" | ");
    json_line(Level::INFO, Fields { message, others: Map::new() })
}

enum Format {
    Text { colour: bool },
    Json,
}

impl<S, N> FormatEvent<S, N> for Format
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        _: &FmtContext<'_, S, N>,
        mut writer: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let (level, mut fields) = (*event.metadata().level(), Fields::default());
        event.record(&mut fields);
        writer.write_str(&match *self {
            Self::Text { colour } => text_line(level, fields, colour),
            Self::Json => json_line(level, fields),
        })
    }
}

#[derive(Default)]
struct Fields {
    message: String,
    others: Map<String, Value>,
}

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.record_str(field, &format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        match field.name() {
            "message" => self.message = value.into(),
            name => drop(self.others.insert(name.into(), value.into())),
        }
    }
}

fn timestamp() -> String {
    let mut text = String::new();
    SystemTime.format_time(&mut Writer::new(&mut text)).expect("a string takes all");
    text
}

fn text_line(level: Level, Fields { mut message, others }: Fields, colour: bool) -> String {
    message.extend(others.iter().map(|(name, value)| format!(" {name}={value}")));
    let (start, end) = match level {
        Level::ERROR if colour => ("\x1b[31m", "\x1b[0m"),
        Level::WARN if colour => ("\x1b[33m", "\x1b[0m"),
        _ => ("", ""),
    };
    format!("{} {start}{level:>5}{end} {}\n", timestamp(), printable(&message))
}

fn json_line(level: Level, Fields { message, others: mut object }: Fields) -> String {
    object.insert("time".into(), timestamp().into());
    object.insert("level".into(), level.as_str().to_lowercase().into());
    object.insert("thread".into(), std::thread::current().name().into());
    object.insert("message".into(), message.into());
    format!("{}\n", Value::Object(object))
}

#[cfg(test)]
mod tests {
    use super::*;

    const NAME: &str = "é \"a\"\r\n2026-01-01T00:00:00Z ERROR forged\x1b[2J\u{9b}\u{202e}";

    fn fields() -> Fields {
        Fields { message: NAME.into(), others: Map::from_iter([("group".into(), NAME.into())]) }
    }

    #[test]
    fn a_name_cannot_forge_a_line_or_steer_a_terminal() {
        let line = text_line(Level::INFO, fields(), false);
        let shown =
            r#" INFO é "a"\r\n2026-01-01T00:00:00Z ERROR forged\u{1b}[2J\u{9b}\u{202e} group="#;
        assert!(line.contains(shown), "{line}");
        assert_eq!(line.matches(char::is_control).collect::<Vec<_>>(), ["\n"]);
    }

    #[test]
    fn json_keeps_a_name_as_it_is() {
        let line = json_line(Level::WARN, fields());
        let parsed: Value = serde_json::from_str(&line).unwrap();
        assert_eq!([&parsed["message"], &parsed["group"], &parsed["level"]], [NAME, NAME, "warn"]);
        assert_eq!(line.lines().count(), 1);
    }
}
