//! The committed offsets of groups, which clients only ever move forward.
//!
//! There is one way back that no broker can close. A commit outside a transaction has no sequence
//! number, so a stray copy of one, on a connection that its client gave up, may arrive after later
//! commits. A member may then resume from there, and commit what it reads again.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};

use super::ledger::{PartitionId, Sighting};
use super::report::{Kind, Line, Report};

/// A commit that is acknowledged sooner was not given up on one connection and repeated on another.
const PROMPT_MILLIS: u64 = 1_000;
/// For how long a stray copy may be on its way: the longest that TCP waits to send again.
const STRAY_MILLIS: u64 = 120_000;

/// Stands for a group and a partition.
#[derive(Clone, Copy)]
pub struct Register(usize);

/// The highest offset known to be committed in each register.
#[derive(Default)]
pub struct Floors(Vec<Option<Sighting>>);

impl Floors {
    pub fn of(&self, register: Register) -> Option<Sighting> {
        self.0.get(register.0).copied().flatten()
    }
}

/// All requests to commit one offset.
#[derive(Default)]
struct Offers {
    first: Line,
    /// Those that were not in a transaction that aborted.
    standing: u32,
    /// Those outside transactions that had no prompt acknowledgement.
    strays: u32,
    last_offered_at: u64,
    last_stored: Line,
}

#[derive(Default)]
pub struct Committed {
    pub group: String,
    pub partition: PartitionId,
    partition_name: String,
    pub is_transactional: bool,
    /// What the final read found.
    pub last: Option<Sighting>,
    floor: Option<Sighting>,
    offers: BTreeMap<i64, Offers>,
}

impl Committed {
    /// The offset is in a transaction whose commit has been asked for.
    pub fn prepare(&mut self, offset: i64, line: Line) {
        self.offers
            .entry(offset)
            .or_insert(Offers { first: line, ..Offers::default() })
            .standing += 1;
    }

    pub fn withdraw(&mut self, offset: i64) {
        self.offers.entry(offset).and_modify(|it| it.standing = it.standing.saturating_sub(1));
    }

    pub fn offer(&mut self, offset: i64, line: Line, now: u64) {
        self.prepare(offset, line);
        self.offers.entry(offset).and_modify(|offers| {
            offers.strays += 1;
            offers.last_offered_at = now;
        });
    }

    pub fn store(&mut self, offset: i64, line: Line, waited_millis: u64) {
        self.offers.entry(offset).and_modify(|offers| {
            offers.strays = offers.strays.saturating_sub((waited_millis < PROMPT_MILLIS).into());
            offers.last_stored = line;
        });
        self.raise(offset, line);
    }

    pub fn raise(&mut self, offset: i64, line: Line) {
        if self.floor.is_none_or(|floor| floor.offset < offset) {
            self.floor = Some(Sighting { offset, line });
        }
    }

    /// `floor` dates from before the question, since a commit after that may or may not show.
    pub fn tell(&mut self, told: Sighting, floor: Option<Sighting>, now: u64, report: &mut Report) {
        let Self { group, partition_name: partition, .. } = &*self;
        let offers = self.offers.get(&told.offset).filter(|it| it.standing > 0);
        if told.offset >= 0 && offers.is_none() {
            return report.add(Kind::UncommittedOffset, [told.line], || {
                format!("{group} has offset {} in {partition}, which nobody committed", told.offset)
            });
        }
        match floor.filter(|floor| told.offset < floor.offset) {
            None => self.raise(told.offset, told.line),
            Some(floor) => {
                if !self.may_have_strayed(told.offset, floor.offset, now) {
                    let lines =
                        [floor.line, told.line].into_iter().chain(offers.map(|it| it.first));
                    report.add(Kind::OffsetWentBack, lines, || {
                        let (from, to) = (floor.offset, told.offset);
                        format!("{group} went back from {from} to {to} in {partition}")
                    });
                }
                self.floor = Some(told);
            }
        }
    }

    fn may_have_strayed(&self, to: i64, from: i64, now: u64) -> bool {
        let is_astray = |it: &Offers| it.strays > 0 && now <= it.last_offered_at + STRAY_MILLIS;
        let (Some(lower), Some(higher)) = (self.offers.get(&to), self.offers.get(&from)) else {
            return false;
        };
        let came_later = lower.last_stored > higher.first;
        is_astray(lower) || came_later && self.offers.range(..to).any(|(_, it)| is_astray(it))
    }
}

#[derive(Default)]
pub struct Offsets(Vec<Committed>);

impl Offsets {
    pub fn register(&mut self, group: &str, name: &str, partition: PartitionId) -> Register {
        let known = self.0.iter().position(|it| it.partition == partition && it.group == group);
        Register(known.unwrap_or_else(|| {
            let (group, partition_name) = (group.into(), name.into());
            self.0.push(Committed { group, partition, partition_name, ..Committed::default() });
            self.0.len() - 1
        }))
    }

    pub fn floors(&self) -> Floors {
        Floors(self.0.iter().map(|it| it.floor).collect())
    }

    pub fn iter(&self) -> impl Iterator<Item = &Committed> {
        self.0.iter()
    }
}

impl Index<Register> for Offsets {
    type Output = Committed;

    fn index(&self, register: Register) -> &Committed {
        &self.0[register.0]
    }
}

impl IndexMut<Register> for Offsets {
    fn index_mut(&mut self, register: Register) -> &mut Committed {
        &mut self.0[register.0]
    }
}
