//! What has been committed, and what each replica therefore owes.

use std::collections::BTreeMap;

use spliceway_protocol::{BrokerId, LeaderEpoch, Offset};

use super::Violation;
use super::log::{Entry, Log};

struct Committed {
    entry: Entry,
    /// That of the leader which acknowledged it.
    epoch: LeaderEpoch,
    /// The members of the ISR of that time which have had it ever since.
    holders: Vec<BrokerId>,
}

/// A record is owed for as long as one of its holders has it, and it is not deleted.
#[derive(Default)]
pub struct History {
    owed: BTreeMap<Offset, Committed>,
    deleted_before: Offset,
    pub latest_value: u32,
}

impl History {
    pub fn commit(
        &mut self,
        offset: Offset,
        entry: Entry,
        epoch: LeaderEpoch,
        holders: Vec<BrokerId>,
    ) {
        self.latest_value = self.latest_value.max(entry.value);
        if offset >= self.deleted_before && !holders.is_empty() {
            self.owed.entry(offset).or_insert(Committed { entry, epoch, holders });
        }
    }

    pub fn delete_before(&mut self, offset: Offset) {
        self.deleted_before = self.deleted_before.max(offset);
        self.owed = self.owed.split_off(&offset);
    }

    /// A fault has left `broker` only the records below `end`.
    pub fn lose(&mut self, broker: BrokerId, end: Offset) {
        self.owed.retain(|offset, record| {
            record.holders.retain(|holder| *holder != broker || *offset < end);
            !record.holders.is_empty()
        });
    }

    /// A replica's high watermark has passed `offset`.
    pub fn check_agreement(
        &self,
        broker: BrokerId,
        offset: Offset,
        log: &Log,
    ) -> Result<(), Violation> {
        match (self.owed.get(&offset), log.get(offset)) {
            (Some(record), Some(found)) if found != record.entry => {
                Err(format!("broker {broker} has another value for the committed record {offset}"))
            }
            _ => Ok(()),
        }
    }

    /// A leader must have all that was committed up to its epoch.
    pub fn check_leader(
        &self,
        broker: BrokerId,
        epoch: LeaderEpoch,
        log: &Log,
    ) -> Result<(), Violation> {
        let mut owed = self.owed.iter().filter(|(_, record)| record.epoch <= epoch);
        match owed.find(|(offset, record)| log.get(**offset) != Some(record.entry)) {
            Some((offset, Committed { holders, .. })) => Err(format!(
                "broker {broker} leads epoch {epoch} without the committed record {offset}, which {holders:?} held"
            )),
            None => Ok(()),
        }
    }
}
