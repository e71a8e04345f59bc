//! Judges a history. It takes the lines once, in order, and keeps a few words for each record and
//! each commit, and nothing for a read that tells it nothing new.

mod ledger;
mod offsets;
mod report;
#[cfg(test)]
mod tests;
mod verdict;

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Seek};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::event::{AUDITOR, Entry, Event, HARNESS, HEADING, Place, Process, RecordId, VERSION};
use ledger::{Audience, Ledger, Outcome, PartitionId, Sighting, TransactionId};
use offsets::{Floors, Offsets, Register};
pub use report::Report;
use report::{Kind, Line};

pub fn check_file(path: &Path) -> Result<Report> {
    let checked = File::open(path).map_err(Into::into).and_then(|it| check(BufReader::new(it)));
    checked.with_context(|| format!("cannot check {}", path.display()))
}

fn check(mut history: impl BufRead + Seek) -> Result<Report> {
    let mut lines = (&mut history).lines();
    let heading = lines.next().transpose()?.unwrap_or_default();
    let version = heading.strip_prefix(HEADING).and_then(|it| it.trim().parse::<u32>().ok());
    let version = version.context("it is not a history")?;
    ensure!(version == VERSION, "it has version {version}, and this program reads {VERSION}");

    let mut checker = Checker::default();
    for (line, text) in (2..).zip(lines) {
        let text = text?;
        let taken = Entry::parse(&text).and_then(|entry| checker.take(line, entry));
        taken.with_context(|| format!("line {line}, `{text}`"))?;
    }
    let Checker { ledger, offsets, mut report, .. } = checker;
    verdict::judge(&ledger, &offsets, &mut report);
    history.rewind()?;
    report.quote(history)?;
    Ok(report)
}

/// What a process is in the middle of.
#[derive(Default)]
struct Actor {
    audience: Audience,
    is_auditor: bool,
    transaction: Option<TransactionId>,
    /// The offsets in that transaction.
    offers: Vec<(Register, i64)>,
    /// When it last offered an offset outside a transaction.
    offered_at: u64,
    /// What had been committed when it last asked.
    asked: Floors,
    last_reads: HashMap<PartitionId, Sighting>,
}

#[derive(Default)]
struct Checker {
    actors: HashMap<Process, Actor>,
    ledger: Ledger,
    offsets: Offsets,
    report: Report,
}

impl Checker {
    fn take(&mut self, line: Line, entry: Entry) -> Result<()> {
        let Self { actors, ledger, report, .. } = self;
        match entry.event {
            Event::Partition(name, cleanup) => ledger.declare(name, cleanup),
            Event::Follow { audience, partition } => ledger.follow(audience, partition)?,
            Event::Note if entry.process == HARNESS => report.note(line),
            Event::Note | Event::Error => {}
            Event::Stall(what) => report.add(Kind::NoProgress, [line], || what.into()),
            Event::Start { audience } => {
                let is_auditor = audience == AUDITOR;
                if is_auditor {
                    ledger.audit = Some(line);
                }
                let actor =
                    Actor { audience: ledger.audience(audience)?, is_auditor, ..Actor::default() };
                actors.insert(entry.process, actor);
                report.tally.processes += 1;
            }
            Event::Stranded => report.tally.stranded += 1,
            Event::Exit => drop(actors.remove(&entry.process)),
            Event::Send { .. } | Event::Ack { .. } => self.take_write(line, entry)?,
            Event::Begin | Event::Commit | Event::Committed | Event::Abort | Event::Aborted => {
                self.take_transaction(line, entry)?;
            }
            Event::Read { at, id, key } => self.take_read(line, entry.process, at, id, key)?,
            Event::Garbled(Place { partition, offset }) => {
                report.add(Kind::Corrupt, [line], || format!("{partition} at {offset} is garbled"));
            }
            Event::Rewind => actor(actors, entry.process)?.last_reads.clear(),
            Event::Bounds { partition, start, end } => ledger.bound(partition, start..end, line)?,
            Event::Ask => actor(actors, entry.process)?.asked = self.offsets.floors(),
            Event::Offer { group, at }
            | Event::Stored { group, at }
            | Event::Told { group, at } => {
                let register =
                    self.offsets.register(group, at.partition, ledger.find(at.partition)?);
                self.take_offset(line, entry, register, at.offset)?;
            }
        }
        Ok(())
    }

    fn take_write(&mut self, line: Line, Entry { process, event, .. }: Entry) -> Result<()> {
        let transaction = actor(&mut self.actors, process)?.transaction;
        match event {
            Event::Send { number, partition, key, original } => {
                let id = RecordId { process, number };
                self.ledger.send(id, partition, key, transaction, line)?;
                original.map_or(Ok(()), |original| self.ledger.copy(id, original))
            }
            Event::Ack { number, at } => self.ledger.acknowledge(
                RecordId { process, number },
                at.offset,
                line,
                &mut self.report,
            ),
            _ => Ok(()),
        }
    }

    fn take_transaction(&mut self, line: Line, Entry { process, event, .. }: Entry) -> Result<()> {
        let actor = actor(&mut self.actors, process)?;
        if let Event::Begin = event {
            actor.transaction = Some(self.ledger.begin(line));
            actor.offers.clear();
        }
        let transaction =
            &mut self.ledger.transactions[actor.transaction.context("none is open")?];
        let offers = actor.offers.iter().copied();
        match event {
            Event::Commit => {
                (transaction.commit, transaction.outcome) = (Some(line), Outcome::Unknown);
                offers.for_each(|(it, offset)| self.offsets[it].prepare(offset, line));
            }
            Event::Committed => {
                transaction.outcome = Outcome::Committed;
                offers.for_each(|(it, offset)| self.offsets[it].raise(offset, line));
            }
            Event::Aborted if transaction.commit.is_some() => {
                transaction.outcome = Outcome::Aborted;
                offers.for_each(|(it, offset)| self.offsets[it].withdraw(offset));
            }
            _ => {}
        }
        transaction.last = line;
        if let Event::Committed | Event::Aborted = event {
            actor.transaction = None;
        }
        Ok(())
    }

    fn take_read(
        &mut self,
        line: Line,
        process: Process,
        at: Place,
        id: RecordId,
        key: u32,
    ) -> Result<()> {
        let Self { actors, ledger, report, .. } = self;
        let (actor, partition) = (actor(actors, process)?, ledger.find(at.partition)?);
        let this = Sighting { offset: at.offset, line };
        report.tally.reads += 1;
        match ledger.record_mut(id).filter(|it| (it.partition, it.key) == (partition, key)) {
            Some(record) => {
                record.read.get_or_insert(line);
                record.received_by |= actor.audience;
                record.is_found |= actor.is_auditor;
                ledger.place(id, this, report);
            }
            None => report.add(Kind::Corrupt, [line], || {
                format!("nobody sent {id} with key {key} to {}", at.partition)
            }),
        }
        match actor.last_reads.insert(partition, this) {
            Some(last) if last.offset >= this.offset => {
                report.add(Kind::Reordered, [last.line, line], || {
                    format!("{} gave offset {} after {}", at.partition, this.offset, last.offset)
                });
            }
            // What the final read skips is lost.
            Some(last) if !actor.is_auditor => ledger.partitions[partition].step(last, this),
            _ => {}
        }
        Ok(())
    }

    fn take_offset(
        &mut self,
        line: Line,
        entry: Entry,
        register: Register,
        offset: i64,
    ) -> Result<()> {
        let (actor, now) = (actor(&mut self.actors, entry.process)?, entry.millis);
        let committed = &mut self.offsets[register];
        match entry.event {
            Event::Offer { .. } if actor.transaction.is_some() => {
                committed.is_transactional = true;
                actor.offers.push((register, offset));
            }
            Event::Offer { .. } => {
                actor.offered_at = now;
                committed.offer(offset, line, now);
            }
            Event::Stored { .. } => {
                self.report.tally.offsets_stored += 1;
                committed.store(offset, line, now.saturating_sub(actor.offered_at));
            }
            _ => {
                let told = Sighting { offset, line };
                self.report.tally.offsets_fetched += 1;
                committed.tell(told, actor.asked.of(register), now, &mut self.report);
                if actor.is_auditor {
                    committed.last = Some(told);
                }
            }
        }
        Ok(())
    }
}

fn actor(actors: &mut HashMap<Process, Actor>, process: Process) -> Result<&mut Actor> {
    actors.get_mut(&process).context("that process is not running")
}
