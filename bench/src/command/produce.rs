//! `spliceway-bench produce`.

use anyhow::Result;
use spliceway_protocol::batch::Codec;

use super::Common;
use crate::cluster::{Layout, Session};
use crate::load::{Acks, Generator, Pace, Payload, ProducerShape};
use crate::units::{parse_count, parse_positive, parse_size};
use crate::workload::Workload;

const DEFAULT_PARTITIONS: usize = 16;

#[derive(clap::Args)]
pub struct Produce {
    #[command(flatten)]
    common: Common,
    /// Take the defaults from the producers and topic of this row of `compare`
    #[arg(long, value_name = "NAME")]
    workload: Option<Workload>,
    /// Producers, each with a connection to every leader [default: 4]
    #[arg(long, value_name = "N", value_parser = parse_count)]
    connections: Option<usize>,
    /// Unanswered requests on a connection. Above 5 turns idempotence off [default: 5]
    #[arg(long, value_name = "N", value_parser = parse_count)]
    in_flight: Option<usize>,
    /// Partitions, if the topic has to be created [default: 16]
    #[arg(long, value_name = "N", value_parser = parse_count)]
    partitions: Option<usize>,
    /// The size of each value [default: 1KiB]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    record_size: Option<usize>,
    /// The size of each key, or 0 for none [default: 0]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    key_size: Option<usize>,
    /// Keys and values in a batch before compression, or 0 for one record [default: 16KiB]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    batch_size: Option<usize>,
    /// Batches in a request, each for another partition [default: 1]
    #[arg(long, value_name = "N", value_parser = parse_count)]
    batches_per_request: Option<usize>,
    /// none, gzip, snappy, lz4 or zstd [default: none]
    #[arg(long, value_parser = parse_codec)]
    codec: Option<Codec>,
    /// Anything but `all` turns idempotence off
    #[arg(long, default_value = "all")]
    acks: Acks,
    /// Send this many records a second on a fixed schedule, and time each from when it was due
    /// [default: as fast as the broker answers]
    #[arg(long, value_name = "RECORDS", value_parser = parse_positive)]
    rate: Option<f64>,
    /// Stop after sending this much
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    max_bytes: Option<usize>,
}

fn parse_codec(text: &str) -> Result<Codec, &'static str> {
    let codec = Codec::ALL.into_iter().find(|codec| codec.name() == text);
    codec.ok_or("expected none, gzip, snappy, lz4 or zstd")
}

impl Produce {
    pub fn run(self) -> Result<()> {
        let shape = self.shape();
        shape.check()?;
        let name = self.common.topic.clone().unwrap_or_else(|| match self.workload {
            Some(workload) => format!("bench-{}", workload.name()),
            None => "bench".into(),
        });
        let partitions = self.partitions.or(self.workload.map(Workload::partitions));
        let replicas = self.workload.map(Workload::replicas).filter(|&replicas| replicas > 1);
        let layout =
            Layout::Spread { partitions: partitions.unwrap_or(DEFAULT_PARTITIONS), replicas };
        let configs = self.workload.map(Workload::topic_configs).unwrap_or_default();
        let mut session = Session::open(&self.common.bootstrap_server)?;
        if !session.create_topic(&name, layout, configs)? {
            eprintln!("{name} exists, and keeps its partitions and settings");
        }
        let generator = Generator::producing(&session.topic(&name)?, shape, self.common.threads)?;
        let max_bytes = self.max_bytes.unwrap_or(usize::MAX);
        let pace = Pace { rate: self.rate, max_bytes, ..Pace::UNLIMITED };
        self.common.drive(generator, pace, |tallies| tallies.produced)
    }

    fn shape(&self) -> ProducerShape {
        let base = self.workload.map(Workload::producers).unwrap_or_default();
        ProducerShape {
            connections: self.connections.unwrap_or(base.connections),
            in_flight: self.in_flight.unwrap_or(base.in_flight),
            batches_per_request: self.batches_per_request.unwrap_or(base.batches_per_request),
            acks: self.acks,
            payload: Payload {
                record_bytes: self.record_size.unwrap_or(base.payload.record_bytes),
                key_bytes: self.key_size.unwrap_or(base.payload.key_bytes),
                batch_bytes: self.batch_size.unwrap_or(base.payload.batch_bytes),
                codec: self.codec.unwrap_or(base.payload.codec),
            },
        }
    }
}
