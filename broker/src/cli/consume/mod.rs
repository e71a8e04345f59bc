//! `spliceway consume`.

mod printer;
mod reader;

use clap::value_parser;
use spliceway_protocol::messages::ListOffsetsPartition;

use super::Failure;
use super::client::{Admin, ClientOptions, Committed, Isolation, Offsets, Position, Topic};
use super::group::Membership;
use printer::{Printer, Style};
use reader::Reader;

#[derive(clap::Args)]
pub struct Consume {
    topic: String,
    /// Where to begin: start, end, an offset, -N from the end, an age such as 15m, or a time such
    /// as 2026-01-31T08:00:00Z
    #[arg(long, value_name = "POSITION", default_value = "start", allow_negative_numbers = true)]
    from: Position,
    /// Wait for more records, instead of stopping at the end
    #[arg(short, long)]
    follow: bool,
    /// Stop after this many records
    #[arg(short = 'n', long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    max_records: Option<u64>,
    /// Only these partitions, with commas
    #[arg(short, long, value_name = "N", value_delimiter = ',')]
    partition: Vec<i32>,
    /// Resume at this group's offsets, where it has any, and commit what is printed. The group must
    /// have no members
    #[arg(short, long)]
    group: Option<String>,
    /// Which records of transactions to read
    #[arg(long, value_name = "LEVEL", default_value = "committed")]
    isolation: Isolation,
    #[command(flatten)]
    style: Style,
    #[command(flatten)]
    client: ClientOptions,
}

impl Consume {
    pub(super) fn run(self) -> Result<(), Failure> {
        let admin = &mut self.client.connect()?;
        let mut topic = admin.topic(&self.topic)?;
        let partitions = topic.select(&self.partition)?;
        let positions = self.first_offsets(admin, &mut topic, &partitions)?;
        let latest = ListOffsetsPartition::LATEST;
        let ends =
            (!self.follow).then(|| admin.offsets(&mut topic, &partitions, latest, self.isolation));
        let limit = self.max_records.unwrap_or(u64::MAX);
        let reader = Reader::new(self.isolation, positions, ends.transpose()?, limit);
        Ok(self.print_all(admin, topic, reader)?)
    }

    fn first_offsets(
        &self,
        admin: &mut Admin,
        topic: &mut Topic,
        partitions: &[i32],
    ) -> anyhow::Result<Offsets> {
        let mut offsets = self.from.resolve(admin, topic, partitions, self.isolation)?;
        if let Some(group) = &self.group {
            Membership::ensure_idle(admin, group)?;
            let committed = admin.committed(group, true)?.remove(&topic.name).unwrap_or_default();
            offsets.extend(committed.into_iter().filter(|(index, _)| partitions.contains(index)));
        }
        Ok(offsets)
    }

    /// Commits only what has been flushed, so an interruption may repeat records, but loses none.
    fn print_all(
        &self,
        admin: &mut Admin,
        mut topic: Topic,
        mut reader: Reader,
    ) -> anyhow::Result<()> {
        let mut printer = Printer::new(&self.topic, &self.style, self.client.json);
        let mut committed = Committed::new();
        loop {
            let outcome = reader.poll(admin, &mut topic, |fetched| printer.print(fetched));
            printer.flush()?;
            outcome?;
            let reached = Committed::from([(topic.name.clone(), reader.positions().clone())]);
            if let Some(group) = self.group.as_ref().filter(|_| reached != committed) {
                admin.commit(group, &reached)?;
                committed = reached;
            }
            if reader.is_done() {
                return Ok(());
            }
        }
    }
}
