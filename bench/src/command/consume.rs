//! `spliceway-bench consume`.

use anyhow::{Context, Result};

use super::Common;
use crate::cluster::Session;
use crate::load::{ConsumerShape, Generator, Pace, Reading};
use crate::units::{parse_count, parse_size};

#[derive(clap::Args)]
pub struct Consume {
    #[command(flatten)]
    common: Common,
    /// Consumers that share the partitions, each with a connection to every leader it needs
    #[arg(long, value_name = "N", default_value = "4", value_parser = parse_count)]
    connections: usize,
    /// The most to ask for in one fetch
    #[arg(long, value_name = "SIZE", default_value = "1MiB", value_parser = parse_size)]
    fetch_size: usize,
    /// What to read
    #[arg(long, default_value = "once")]
    read: Reading,
}

impl Consume {
    pub fn run(self) -> Result<()> {
        let shape = ConsumerShape {
            connections: self.connections,
            fetch_bytes: self.fetch_size.try_into().ok().context("a fetch must be under 2GiB")?,
            reading: self.read,
        };
        let name = self.common.topic.as_deref().unwrap_or("bench");
        let topic = Session::open(&self.common.bootstrap_server)?.topic(name)?;
        let generator = Generator::consuming(&topic, shape, self.common.threads)?;
        self.common.drive(generator, Pace::UNLIMITED, |tallies| tallies.consumed)
    }
}
