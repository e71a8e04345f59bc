//! The checks that have to wait until all outcomes are in.
//!
//! A record is *owed* to consumers if it was acknowledged or read, or if its transaction's commit
//! was acknowledged or any record of that was read. Any other record may be there or not.

use std::collections::{BTreeMap, HashMap};

use super::super::event::{Cleanup, RecordId};
use super::ledger::{Ledger, Outcome, Partition, PartitionId, Record, Transaction};
use super::offsets::{Committed, Offsets};
use super::report::{Kind, Line, Report};

pub fn judge(ledger: &Ledger, offsets: &Offsets, report: &mut Report) {
    let judge = Judge::new(ledger);
    judge.count(report);
    judge.isolation(report);
    judge.order(report);
    ledger.partitions.iter().for_each(|partition| judge.gaps(partition, report));
    if ledger.partitions.iter().any(|it| it.bounds.is_none()) {
        return report.add(Kind::NoProgress, ledger.audit, || "the final read is missing".into());
    }
    ledger.partitions.iter().for_each(|partition| retention(partition, report));
    judge.presence(report);
    offsets.iter().filter(|it| it.is_transactional).for_each(|it| judge.copies(it, report));
}

/// What consumers saw of a transaction.
#[derive(Clone, Copy, Default)]
struct Seen {
    read: Option<Line>,
    found: Option<RecordId>,
}

struct Judge<'a> {
    ledger: &'a Ledger,
    seen: Vec<Seen>,
    /// The offset of each key's last owed record, in compacted partitions.
    latest: HashMap<(PartitionId, u32), i64>,
}

impl<'a> Judge<'a> {
    fn new(ledger: &'a Ledger) -> Self {
        let seen = vec![Seen::default(); ledger.transactions.len()];
        let mut judge = Self { ledger, seen, latest: HashMap::new() };
        for (id, record) in ledger.records() {
            if let Some(seen) = record.transaction.map(|it| &mut judge.seen[it]) {
                seen.read = seen.read.or(record.read);
                seen.found = seen.found.or(record.is_found.then_some(id));
            }
        }
        for partition in ledger.partitions.iter().filter(|it| it.cleanup == Cleanup::Compact) {
            for (&offset, &id) in &partition.slots {
                if judge.is_owed(&ledger[id]) {
                    judge.latest.insert((ledger[id].partition, ledger[id].key), offset);
                }
            }
        }
        judge
    }

    fn transaction(&self, record: &Record) -> Option<(&Transaction, Seen)> {
        record.transaction.map(|it| (&self.ledger.transactions[it], self.seen[it]))
    }

    fn is_owed(&self, record: &Record) -> bool {
        match self.transaction(record) {
            None => record.acknowledged.or(record.read).is_some(),
            Some((transaction, seen)) => match transaction.outcome {
                Outcome::Committed => true,
                Outcome::Unknown => seen.read.is_some(),
                Outcome::Aborted => false,
            },
        }
    }

    /// A record at an unknown offset may lie before any other.
    fn is_replaced(&self, record: &Record) -> bool {
        let latest = self.latest.get(&(record.partition, record.key));
        latest.is_some_and(|&latest| record.place.is_none_or(|it| it.offset < latest))
    }

    fn evidence(&self, record: &Record) -> Vec<Line> {
        let ending =
            self.transaction(record).map(|(it, seen)| [it.commit, Some(it.last), seen.read]);
        record.lines().chain(ending.into_iter().flatten().flatten()).collect()
    }

    fn describe(&self, id: RecordId) -> String {
        let record = &self.ledger[id];
        let at = record.place.map(|it| format!(" at {}", it.offset)).unwrap_or_default();
        format!("{id} in {}{at}", self.ledger.partitions[record.partition].name)
    }

    fn count(&self, report: &mut Report) {
        let tally = &mut report.tally;
        for (_, record) in self.ledger.records() {
            tally.sent += 1;
            tally.acknowledged += u64::from(record.acknowledged.is_some());
            tally.found += u64::from(record.is_found);
        }
        for transaction in &self.ledger.transactions {
            *match transaction.outcome {
                Outcome::Committed => &mut tally.committed,
                Outcome::Aborted => &mut tally.aborted,
                Outcome::Unknown => &mut tally.undecided,
            } += 1;
        }
    }

    fn isolation(&self, report: &mut Report) {
        for (id, record) in self.ledger.records() {
            let (Some(read), Some((transaction, _))) = (record.read, self.transaction(record))
            else {
                continue;
            };
            let (kind, fault) = match transaction.outcome {
                Outcome::Aborted => (Kind::AbortedRead, "though its transaction did not commit"),
                _ if Some(read) < transaction.commit => {
                    (Kind::UncommittedRead, "before its commit")
                }
                _ => continue,
            };
            report.add(kind, self.evidence(record), || {
                format!("{} was read {fault}", self.describe(id))
            });
        }
    }

    /// A producer's records lie in each partition in the order in which it sent them.
    fn order(&self, report: &mut Report) {
        let mut last = HashMap::new();
        for (id, record) in self.ledger.records() {
            let Some(place) = record.place else { continue };
            let earlier = last.insert((id.process, record.partition), (id, place.offset));
            if let Some((earlier, _)) = earlier.filter(|&(_, offset)| offset > place.offset) {
                report.add(
                    Kind::Reordered,
                    self.ledger[earlier].lines().chain(record.lines()),
                    || format!("{} was sent after {}", self.describe(id), self.describe(earlier)),
                );
            }
        }
    }

    /// Finds the records that a consumer passed over, even if it got them later or they are gone.
    fn gaps(&self, partition: &Partition, report: &mut Report) {
        for (&(from, to), gap) in &partition.gaps {
            let is_missed = |&(&offset, &id): &(&i64, &RecordId)| {
                let record = &self.ledger[id];
                let may_be_gone = match partition.cleanup {
                    Cleanup::Keep => false,
                    Cleanup::Compact => self.is_replaced(record),
                    Cleanup::Expire(spared) => offset <= gap.top - spared,
                };
                self.is_owed(record) && !may_be_gone
            };
            if let Some((_, &id)) = partition.slots.range(from..to).find(is_missed) {
                let lines = self.evidence(&self.ledger[id]).into_iter().chain(gap.lines);
                report.add(Kind::NeverDelivered, lines, || {
                    format!("a consumer went from {} to {to}, past {}", from - 1, self.describe(id))
                });
            }
        }
    }

    fn presence(&self, report: &mut Report) {
        for (id, record) in self.ledger.records().filter(|(_, it)| self.is_owed(it)) {
            let partition = &self.ledger.partitions[record.partition];
            let lines =
                || self.evidence(record).into_iter().chain(partition.bounds.iter().map(|it| it.1));
            if record.is_found {
                let waiting = partition.followers & !record.received_by;
                if waiting != 0 && !self.has_expired(record) && !self.is_replaced(record) {
                    report.add(Kind::NeverDelivered, lines(), || {
                        format!(
                            "{} never reached {}",
                            self.describe(id),
                            self.ledger.names(waiting)
                        )
                    });
                }
            } else if self.has_expired(record) || self.is_replaced(record) {
                report.tally.cleaned += 1;
            } else if let Some(sibling) = self.transaction(record).and_then(|(_, seen)| seen.found)
            {
                report.add(Kind::Torn, lines().chain(self.ledger[sibling].lines()), || {
                    let (gone, kept) = (self.describe(id), self.describe(sibling));
                    format!("{gone} is gone, but {kept} of the same transaction is there")
                });
            } else if !self.came_late(record) {
                report.add(Kind::Lost, lines(), || format!("{} is gone", self.describe(id)));
            }
        }
    }

    fn has_expired(&self, record: &Record) -> bool {
        let Partition { cleanup, bounds, .. } = &self.ledger.partitions[record.partition];
        let offset = record.place.map_or(0, |it| it.offset);
        matches!((cleanup, bounds), (Cleanup::Expire(_), Some((it, _))) if offset < it.start)
    }

    /// The last request of a producer that was killed can arrive after the final read has begun.
    fn came_late(&self, record: &Record) -> bool {
        let end = self.ledger.partitions[record.partition].bounds.as_ref().map(|(it, _)| it.end);
        let is_beyond = record.place.map(|it| it.offset) >= end;
        is_beyond && record.acknowledged.is_none() && record.read > self.ledger.audit
    }

    /// Each record below the group's offset has one committed copy, and no other has any.
    fn copies(&self, committed: &Committed, report: &mut Report) {
        let Committed { group, partition: index, .. } = committed;
        let Some(last) = committed.last else {
            return report.add(Kind::NoProgress, None, || format!("{group} has no final offsets"));
        };
        let Partition { name, slots, .. } = &self.ledger.partitions[*index];
        let mut copied = BTreeMap::new();
        for copy in self.ledger.copies.iter().filter(|it| it.of.0 == *index) {
            let (record, offset) = (&self.ledger[copy.id], copy.of.1);
            if let Some(&id) = slots.get(&offset).filter(|&&it| !self.is_owed(&self.ledger[it])) {
                let lines = self.evidence(&self.ledger[id]).into_iter().chain([record.sent]);
                report.add(Kind::AbortedRead, lines, || {
                    format!("{} was copied though it was not committed", self.describe(id))
                });
            }
            if !self.is_owed(record) {
                continue;
            }
            if let Some(earlier) = copied.insert(offset, record) {
                let lines = [earlier, record].into_iter().flat_map(|it| self.evidence(it));
                report
                    .add(Kind::Duplicated, lines, || format!("{name} at {offset} has two copies"));
            }
            if offset >= last.offset {
                report.add(
                    Kind::Torn,
                    self.evidence(record).into_iter().chain([last.line]),
                    || format!("{name} at {offset} has a copy, but {group} is at {}", last.offset),
                );
            }
        }
        for (offset, &id) in slots.range(..last.offset) {
            if self.ledger[id].is_found && !copied.contains_key(offset) {
                report.add(Kind::Torn, self.ledger[id].lines().chain([last.line]), || {
                    format!("{} has no copy, but {group} is at {}", self.describe(id), last.offset)
                });
            }
        }
    }
}

/// Otherwise any loss at the start of a log would pass for retention.
fn retention(Partition { name, cleanup, bounds, .. }: &Partition, report: &mut Report) {
    if let (Cleanup::Expire(spared), Some((bounds, line))) = (cleanup, bounds)
        && bounds.start > 0
        && bounds.end - bounds.start < *spared
    {
        report.add(Kind::Lost, [*line], || {
            format!("retention left {name} only {bounds:?}, and must spare {spared} offsets")
        });
    }
}
