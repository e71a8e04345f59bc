//! The files that hold one offset for each partition of a data directory.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard, PoisonError};

use spliceway_protocol::Offset;

use super::PartitionName;
use crate::disk::Folder;
use crate::{Damage, Result, StorageError, text_format};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Checkpoint {
    /// Everything below it is synced: batches, indexes, epochs and a producer snapshot.
    RecoveryPoint,
    /// Where DeleteRecords left the start of the log.
    LogStart,
    /// Everything below it has been compacted.
    Cleaned,
    /// Everything below it was under the high watermark.
    Committed,
}

impl Checkpoint {
    const ALL: [Self; 4] = [Self::RecoveryPoint, Self::LogStart, Self::Cleaned, Self::Committed];

    /// Empty if the file is missing.
    pub(crate) fn read(self, folder: &Folder) -> Result<BTreeMap<PartitionName, Offset>> {
        let entries = text_format::read(folder, self.file_name(), |[topic, index, offset]| {
            let name = PartitionName { topic: topic.into(), index: index.parse().ok()? };
            Some((name, Offset::from_wire(offset.parse().ok()?)?))
        })?;
        Ok(entries.into_iter().flatten().collect())
    }

    fn file_name(self) -> &'static str {
        match self {
            Self::RecoveryPoint => "recovery-point-offset-checkpoint",
            Self::LogStart => "log-start-offset-checkpoint",
            Self::Cleaned => "cleaner-offset-checkpoint",
            Self::Committed => "replication-offset-checkpoint",
        }
    }
}

#[derive(Default)]
struct Table {
    offsets: BTreeMap<PartitionName, Offset>,
    changed: bool,
}

#[derive(Default)]
struct State {
    tables: [Table; Checkpoint::ALL.len()],
    /// Partitions that are gone, while the disk may still speak of them.
    forgotten: BTreeSet<PartitionName>,
}

pub(super) struct Checkpoints {
    /// Never held across I/O.
    state: Mutex<State>,
    saving: Mutex<()>,
}

impl Checkpoints {
    pub(super) fn read(folder: &Folder, present: &[PartitionName]) -> Result<Self> {
        let mut state = State::default();
        for (checkpoint, table) in Checkpoint::ALL.into_iter().zip(&mut state.tables) {
            table.offsets = match checkpoint.read(folder) {
                // The others only save work. Without log starts, deleted records would come back.
                Err(error @ StorageError::Damaged { .. }) if checkpoint != Checkpoint::LogStart => {
                    tracing::warn!("{error}; going on without it");
                    BTreeMap::new()
                }
                Err(StorageError::Damaged { path, position, damage }) => {
                    let damage = Damage::Content(format!(
                        "{damage}. Correct the file, or delete it and let the records that \
                         DeleteRecords removed return, as far as they are still on disk"
                    ));
                    return Err(StorageError::Damaged { path, position, damage });
                }
                offsets => offsets?,
            };
        }
        let mut absent: BTreeSet<_> =
            state.tables.iter().flat_map(|table| table.offsets.keys().cloned()).collect();
        absent.retain(|name| present.binary_search(name).is_err());
        let checkpoints = Self { state: Mutex::new(state), saving: Mutex::default() };
        absent.iter().for_each(|name| checkpoints.forget(name));
        Ok(checkpoints)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn get(&self, checkpoint: Checkpoint, name: &PartitionName) -> Option<Offset> {
        self.state().tables[checkpoint as usize].offsets.get(name).copied()
    }

    pub(super) fn lists(&self, name: &PartitionName) -> bool {
        self.state().tables.iter().any(|table| table.offsets.contains_key(name))
    }

    pub(super) fn raise(&self, checkpoint: Checkpoint, name: &PartitionName, offset: Offset) {
        let table = &mut self.state().tables[checkpoint as usize];
        if table.offsets.get(name).is_none_or(|&known| known < offset) {
            table.offsets.insert(name.clone(), offset);
            table.changed = true;
        }
    }

    pub(super) fn lower(&self, checkpoint: Checkpoint, name: &PartitionName, offset: Offset) {
        let table = &mut self.state().tables[checkpoint as usize];
        if let Some(known) = table.offsets.get_mut(name).filter(|known| **known > offset) {
            *known = offset;
            table.changed = true;
        }
    }

    pub(super) fn forget(&self, name: &PartitionName) {
        let mut state = self.state();
        for table in &mut state.tables {
            table.changed |= table.offsets.remove(name).is_some();
        }
        state.forgotten.insert(name.clone());
    }

    pub(super) fn is_forgotten(&self, name: &PartitionName) -> bool {
        self.state().forgotten.contains(name)
    }

    /// Makes durable all that was raised or forgotten before the call.
    pub(super) fn save(&self, folder: &Folder) -> Result<()> {
        let _saving = self.saving.lock().unwrap_or_else(PoisonError::into_inner);
        let forgotten = self.state().forgotten.clone();
        if !forgotten.is_empty() {
            folder.sync()?;
        }
        for checkpoint in Checkpoint::ALL {
            let Some(text) = self.take_change(checkpoint) else { continue };
            let saved = folder.replace(checkpoint.file_name(), text.as_bytes(), true);
            saved.inspect_err(|_| self.state().tables[checkpoint as usize].changed = true)?;
        }
        self.state().forgotten.retain(|name| !forgotten.contains(name));
        Ok(())
    }

    fn take_change(&self, checkpoint: Checkpoint) -> Option<String> {
        let table = &mut self.state().tables[checkpoint as usize];
        let lines = table
            .offsets
            .iter()
            .map(|(name, offset)| format!("{} {} {offset}", name.topic, name.index));
        std::mem::take(&mut table.changed).then(|| text_format::encode(lines))
    }
}
