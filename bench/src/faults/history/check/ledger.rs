//! What is known of each record, transaction and offset of a partition.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Context, Result, ensure};

use super::super::event::{Cleanup, Place, Process, RecordId};
use super::report::{Kind, Line, Report};

pub type PartitionId = usize;
pub type TransactionId = usize;
/// One bit for each, so that several make a set.
pub type Audience = u32;

/// An offset, and the line that shows it.
#[derive(Debug, Clone, Copy)]
pub struct Sighting {
    pub offset: i64,
    pub line: Line,
}

pub struct Record {
    pub partition: PartitionId,
    pub key: u32,
    pub transaction: Option<TransactionId>,
    pub sent: Line,
    pub acknowledged: Option<Line>,
    /// The first time.
    pub read: Option<Line>,
    pub place: Option<Sighting>,
    pub received_by: Audience,
    /// By the final read.
    pub is_found: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    /// Also while no commit has been asked for, since nobody else can ask.
    Aborted,
    Unknown,
    Committed,
}

pub struct Transaction {
    pub outcome: Outcome,
    /// The request to commit.
    pub commit: Option<Line>,
    /// The last that its producer said of it.
    pub last: Line,
}

/// Offsets that a consumer passed over between two records.
pub struct Gap {
    pub lines: [Line; 2],
    /// The highest offset that was known by then.
    pub top: i64,
}

pub struct Partition {
    pub name: String,
    pub cleanup: Cleanup,
    pub followers: Audience,
    /// The first record that was seen at each offset.
    pub slots: BTreeMap<i64, RecordId>,
    /// By their first offset and the one after their last. Most hold markers and aborted records,
    /// and all consumers share those.
    pub gaps: BTreeMap<(i64, i64), Gap>,
    pub bounds: Option<(Range<i64>, Line)>,
}

impl Partition {
    pub fn step(&mut self, from: Sighting, to: Sighting) {
        if from.offset + 1 < to.offset {
            let top = self.slots.last_key_value().map_or(to.offset, |(&top, _)| top);
            let gap = Gap { lines: [from.line, to.line], top };
            self.gaps.entry((from.offset + 1, to.offset)).or_insert(gap);
        }
    }
}

pub struct Copy {
    pub id: RecordId,
    pub of: (PartitionId, i64),
}

#[derive(Default)]
pub struct Ledger {
    pub partitions: Vec<Partition>,
    pub transactions: Vec<Transaction>,
    pub copies: Vec<Copy>,
    /// Where the final read starts.
    pub audit: Option<Line>,
    records: BTreeMap<Process, Vec<Record>>,
    audiences: Vec<String>,
}

impl Ledger {
    pub fn declare(&mut self, name: &str, cleanup: Cleanup) {
        let (name, slots, gaps) = (name.into(), BTreeMap::new(), BTreeMap::new());
        self.partitions.push(Partition { name, cleanup, followers: 0, slots, gaps, bounds: None });
    }

    pub fn find(&self, partition: &str) -> Result<PartitionId> {
        let found = self.partitions.iter().position(|it| it.name == partition);
        found.context("that partition was not declared")
    }

    pub fn audience(&mut self, name: &str) -> Result<Audience> {
        let index = self.audiences.iter().position(|it| it == name).unwrap_or_else(|| {
            self.audiences.push(name.into());
            self.audiences.len() - 1
        });
        Audience::checked_shl(1, index as u32).context("there are too many audiences")
    }

    pub fn names(&self, set: Audience) -> String {
        let members = self.audiences.iter().enumerate().filter(|(index, _)| set >> index & 1 == 1);
        members.map(|(_, name)| name.as_str()).collect::<Vec<_>>().join(", ")
    }

    pub fn follow(&mut self, audience: &str, partition: &str) -> Result<()> {
        let (audience, partition) = (self.audience(audience)?, self.find(partition)?);
        self.partitions[partition].followers |= audience;
        Ok(())
    }

    pub fn bound(&mut self, partition: &str, bounds: Range<i64>, line: Line) -> Result<()> {
        let partition = self.find(partition)?;
        self.partitions[partition].bounds = Some((bounds, line));
        Ok(())
    }

    pub fn begin(&mut self, line: Line) -> TransactionId {
        self.transactions.push(Transaction { outcome: Outcome::Aborted, commit: None, last: line });
        self.transactions.len() - 1
    }

    pub fn send(
        &mut self,
        id: RecordId,
        partition: &str,
        key: u32,
        transaction: Option<TransactionId>,
        sent: Line,
    ) -> Result<()> {
        let partition = self.find(partition)?;
        let records = self.records.entry(id.process).or_default();
        ensure!(records.len() == id.number as usize, "expected record {}", records.len());
        let (acknowledged, read, place, received_by, is_found) = (None, None, None, 0, false);
        records.push(Record {
            partition,
            key,
            transaction,
            sent,
            acknowledged,
            read,
            place,
            received_by,
            is_found,
        });
        Ok(())
    }

    pub fn copy(&mut self, id: RecordId, original: Place) -> Result<()> {
        self.copies.push(Copy { id, of: (self.find(original.partition)?, original.offset) });
        Ok(())
    }

    pub fn acknowledge(
        &mut self,
        id: RecordId,
        offset: i64,
        line: Line,
        report: &mut Report,
    ) -> Result<()> {
        self.record_mut(id).context("that record was not sent")?.acknowledged = Some(line);
        if offset >= 0 {
            self.place(id, Sighting { offset, line }, report);
        }
        Ok(())
    }

    /// A record has one offset, and an offset one record, whatever becomes of its transaction.
    pub fn place(&mut self, id: RecordId, this: Sighting, report: &mut Report) {
        let Some(record) = self.record_mut(id) else { return };
        let (partition, first) = (record.partition, *record.place.get_or_insert(this));
        if first.offset == this.offset && first.line != this.line {
            return;
        }
        let slots = &mut self.partitions[partition].slots;
        let is_new = !slots.contains_key(&this.offset);
        let occupant = *slots.entry(this.offset).or_insert(id);
        let name = &self.partitions[partition].name;
        if occupant != id {
            let lines = self[occupant].lines().chain([this.line]);
            report.add(Kind::TwoValues, lines, || {
                format!("{name} has both {occupant} and {id} at {}", this.offset)
            });
        }
        if first.offset != this.offset && (is_new || occupant != id) {
            report.add(Kind::Duplicated, self[id].lines().chain([this.line]), || {
                format!("{id} is in {name} at both {} and {}", first.offset, this.offset)
            });
        }
    }

    pub fn record_mut(&mut self, id: RecordId) -> Option<&mut Record> {
        self.records.get_mut(&id.process)?.get_mut(id.number as usize)
    }

    /// Each process's records come in the order in which it sent them.
    pub fn records(&self) -> impl Iterator<Item = (RecordId, &Record)> {
        self.records.iter().flat_map(|(&process, records)| {
            (0..).map(move |number| RecordId { process, number }).zip(records)
        })
    }
}

impl std::ops::Index<RecordId> for Ledger {
    type Output = Record;

    fn index(&self, id: RecordId) -> &Record {
        &self.records[&id.process][id.number as usize]
    }
}

impl Record {
    pub fn lines(&self) -> impl Iterator<Item = Line> + use<> {
        [Some(self.sent), self.acknowledged, self.read].into_iter().flatten()
    }
}
