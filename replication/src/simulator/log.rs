//! A log in memory, of which a crash keeps what was synced and some of the rest.

use spliceway_protocol::{LeaderEpoch, Offset};

use crate::{Correction, LogView};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Entry {
    pub epoch: LeaderEpoch,
    /// Unique in a run.
    pub value: u32,
}

#[derive(Default)]
pub struct Log {
    start: Offset,
    entries: Vec<Entry>,
    epochs: Vec<(LeaderEpoch, Offset)>,
    synced: Offset,
    /// The checkpoint of the high watermark.
    pub committed: Offset,
}

impl Log {
    pub fn view(&self) -> LogView<'_> {
        LogView { start: self.start, end: self.end(), synced: self.synced, epochs: &self.epochs }
    }

    pub fn end(&self) -> Offset {
        self.start + self.entries.len() as i64
    }

    pub fn get(&self, offset: Offset) -> Option<Entry> {
        self.entries.get(usize::try_from(offset - self.start).ok()?).copied()
    }

    pub fn read(&self, offset: Offset) -> &[Entry] {
        &self.entries[(offset - self.start) as usize..]
    }

    pub fn begin_epoch(&mut self, epoch: LeaderEpoch) {
        let end = self.end();
        self.epochs.retain(|&(other, start)| other <= epoch && start < end);
        if self.epochs.last().is_none_or(|(last, _)| *last != epoch) {
            self.epochs.push((epoch, end));
        }
    }

    pub fn append(&mut self, entry: Entry) {
        self.begin_epoch(entry.epoch);
        self.entries.push(entry);
    }

    pub fn sync(&mut self, high_watermark: Offset) {
        (self.synced, self.committed) = (self.end(), high_watermark);
    }

    pub fn delete_before(&mut self, offset: Offset) {
        if offset > self.start {
            self.entries.drain(..(offset - self.start) as usize);
            self.start = offset;
            (self.synced, self.committed) = (self.synced.max(offset), self.committed.max(offset));
            let first =
                self.epochs.partition_point(|(_, start)| *start <= offset).saturating_sub(1);
            self.epochs.drain(..first);
            self.epochs.iter_mut().for_each(|(_, start)| *start = offset.max(*start));
        }
    }

    pub fn correct(&mut self, correction: Correction) {
        match correction {
            Correction::Truncate(end) if end > self.start => self.truncate(end),
            Correction::Truncate(start) | Correction::Restart(start) => {
                *self = Self { start, synced: start, committed: start, ..Self::default() };
            }
        }
    }

    fn truncate(&mut self, end: Offset) {
        self.entries.truncate((end - self.start) as usize);
        self.epochs.retain(|(_, start)| *start < end);
        (self.synced, self.committed) = (self.synced.min(end), self.committed.min(end));
    }

    pub fn lose_power(&mut self, rng: &mut fastrand::Rng) {
        self.truncate(Offset(rng.i64(self.synced.0..=self.end().0)));
    }
}
