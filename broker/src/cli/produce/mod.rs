//! `spliceway produce`.

mod input;
mod partitioner;
mod producer;

use std::io::{self, IsTerminal};

use anyhow::{Context, anyhow};
use clap::builder::{NonEmptyStringValueParser, PossibleValuesParser, TypedValueParser};
use serde_json::json;
use spliceway_protocol::batch::Codec;

use super::Failure;
use super::client::{ClientOptions, Report};
use super::count::Count;
use super::record::{Header, Message};
use super::text::key_and_value;
use input::{Format, Input};
use producer::Producer;

#[derive(clap::Args)]
pub struct Produce {
    topic: String,
    /// What a line holds
    #[arg(short, long, default_value = "text")]
    format: Format,
    /// Take what comes before this text, in each line, as the key
    #[arg(short = 'K', long, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new())]
    key_separator: Option<String>,
    /// The key of records that have none
    #[arg(short, long, conflicts_with = "key_separator")]
    key: Option<String>,
    /// Add a header to every record; may be repeated
    #[arg(short = 'H', long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    header: Vec<(String, String)>,
    /// Write only to this partition. Otherwise a key goes where Kafka's Java client would put it
    #[arg(short, long, value_name = "N")]
    partition: Option<i32>,
    /// How to compress batches
    #[arg(short = 'z', long, value_name = "CODEC", default_value = "none", value_parser = codec())]
    compression: Codec,
    #[command(flatten)]
    client: ClientOptions,
}

fn codec() -> impl TypedValueParser<Value = Codec> {
    PossibleValuesParser::new(Codec::ALL.map(Codec::name))
        .map(|name| Codec::ALL.into_iter().find(|codec| codec.name() == name).unwrap_or_default())
}

impl Produce {
    pub(super) fn run(self) -> Result<(), Failure> {
        if self.format == Format::Json && self.key_separator.is_some() {
            return Err(Failure::Usage(anyhow!("--key-separator is only for --format text")));
        }
        let mut admin = self.client.connect()?;
        let topic = admin.topic(&self.topic)?;
        topic.select(self.partition.as_slice())?;
        let mut producer = Producer::new(admin, topic, self.compression)?;
        if io::stdin().is_terminal() {
            eprintln!("Type a record on each line, and end with Ctrl-D.");
        }
        let outcome = self.copy(&mut producer);
        let records = Count(producer.acknowledged(), "record", "records");
        outcome.with_context(|| format!("stopped after {records}"))?;
        let text = format!("Wrote {records} to {}.", self.topic);
        let json = json!({ "topic": self.topic, "records": records.0 });
        Ok(self.client.print(Report { text, json })?)
    }

    /// The lines before a bad one are all written, and none after it.
    fn copy(&self, producer: &mut Producer) -> anyhow::Result<()> {
        let mut input = Input::new(io::stdin().lock(), self.format, self.key_separator.clone());
        loop {
            let queued = input.next().and_then(|message| {
                message.map(|message| producer.queue(self.completed(message))).transpose()
            });
            if !matches!(queued, Ok(Some(()))) || !input.has_line() {
                producer.flush()?;
            }
            if queued.with_context(|| format!("line {}", input.line_number()))?.is_none() {
                return Ok(());
            }
        }
    }

    fn completed(&self, mut message: Message) -> Message {
        let data = |text: &String| text.as_bytes().into();
        let header = |(key, value): &(_, _)| Header { key: data(key), value: Some(data(value)) };
        message.headers.extend(self.header.iter().map(header));
        message.key = message.key.or_else(|| self.key.as_ref().map(data));
        message.partition = self.partition.or(message.partition);
        message
    }
}
