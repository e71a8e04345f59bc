//! Comparing the entries of a segment's indexes with its batches, in one pass.

use std::path::PathBuf;

use spliceway_protocol::Offset;
use spliceway_protocol::batch::NO_TIMESTAMP;

use super::{Finding, IndexFile};
use crate::disk::Folder;
use crate::segment::index::{Entry, OffsetEntry, TimeEntry};
use crate::segment::{Located, newest_record};
use crate::{Damage, Result};

pub(crate) struct IndexCheck {
    base: Offset,
    offsets: Checked<OffsetEntry>,
    times: Checked<TimeEntry>,
    /// How many entries of the offset index have had their position compared.
    positioned: usize,
    newest: i64,
    /// What the time index must reach: it gets an entry whenever the offset index does.
    newest_indexed: i64,
}

impl IndexCheck {
    pub(crate) fn new(folder: &Folder, base: Offset) -> Result<Self> {
        Ok(Self {
            base,
            offsets: Checked::read(folder, base)?,
            times: Checked::read(folder, base)?,
            positioned: 0,
            newest: NO_TIMESTAMP,
            newest_indexed: NO_TIMESTAMP,
        })
    }

    pub(crate) fn observe(&mut self, batch: &Located) {
        let (base, header) = (self.base, &batch.header);
        self.newest = self.newest.max(newest_record(header));
        self.compare_positions(batch);
        while let Some((at, entry)) = self.offsets.next_up_to(header.last_offset() - base) {
            let offset = base + entry.offset.into();
            if offset != header.last_offset() || at >= self.positioned {
                let position = entry.position;
                self.offsets.fault(at, format!("offset {offset} is not at position {position}"));
            }
        }
        while let Some((at, entry)) = self.times.next_up_to(header.last_offset() - base) {
            if entry.timestamp != header.max_timestamp || entry.timestamp < self.newest {
                let (offset, timestamp) = (base + entry.offset.into(), entry.timestamp);
                let text = format!("{timestamp} is not the newest timestamp at offset {offset}");
                self.times.fault(at, text);
            }
        }
    }

    fn compare_positions(&mut self, batch: &Located) {
        while let Some(&entry) = self.offsets.entries.get(self.positioned)
            && u64::from(entry.position) < batch.end()
        {
            if u64::from(entry.position) == batch.position {
                self.newest_indexed = self.newest;
            } else {
                let text = format!("no batch starts at position {}", entry.position);
                self.offsets.fault(self.positioned, text);
            }
            self.positioned += 1;
        }
    }

    /// Unless the scan `reached_end`, the entries after it cannot be judged.
    pub(crate) fn finish(mut self, reached_end: bool) -> Vec<Finding> {
        if reached_end {
            self.offsets.expect_end(self.base);
            self.times.expect_end(self.base);
        }
        let last = self.times.entries.last().map_or(NO_TIMESTAMP, |entry| entry.timestamp);
        if self.times.findings.is_empty() && last < self.newest_indexed {
            let text = format!("the entries end before timestamp {}", self.newest_indexed);
            self.times.fault(self.times.entries.len(), text);
        }
        self.offsets.into_findings().chain(self.times.into_findings()).collect()
    }
}

struct Checked<E> {
    path: PathBuf,
    /// Up to the first pair that is out of order.
    entries: Vec<E>,
    /// How many have had their offset compared.
    compared: usize,
    findings: Vec<Finding>,
}

impl<E: Entry> Checked<E> {
    fn read(folder: &Folder, base: Offset) -> Result<Self> {
        let name = E::KIND.name(base);
        let path = folder.path().join(&name);
        let mut checked = Self { path, entries: Vec::new(), compared: 0, findings: Vec::new() };
        match folder.read(&name)? {
            Some(bytes) => checked.take(IndexFile::parse(bytes)),
            None => checked.note(0, "the file is missing; the next start rebuilds it"),
        }
        Ok(checked)
    }

    fn take(&mut self, mut file: IndexFile<E>) {
        if file.is_padded() {
            self.note(file.entries.len(), "zeros follow, as in an index that Kafka has open");
        } else if !file.rest.is_empty() {
            self.fault(file.entries.len(), Damage::TornEntry.to_string());
        }
        if let Some(at) = file.entries.windows(2).position(|pair| !pair[1].can_follow(&pair[0])) {
            self.fault(at, "this entry and the next are out of order".into());
            file.entries.truncate(at);
        }
        self.entries = file.entries;
    }

    fn next_up_to(&mut self, offset: i64) -> Option<(usize, E)> {
        let at = self.compared;
        let entry = self.entries.get(at).filter(|entry| i64::from(entry.offset()) <= offset)?;
        self.compared += 1;
        Some((at, *entry))
    }

    fn expect_end(&mut self, base: Offset) {
        if let Some((at, entry)) = self.next_up_to(i64::MAX) {
            let offset = base + entry.offset().into();
            self.fault(at, format!("offset {offset} is past the end of the segment"));
        }
    }

    fn fault(&mut self, entry: usize, text: String) {
        let (path, position) = (self.path.clone(), (entry * E::BYTES) as u64);
        self.findings.push(Finding { path, position, text, is_damage: true });
    }

    fn note(&mut self, entry: usize, text: &str) {
        let (path, position) = (self.path.clone(), (entry * E::BYTES) as u64);
        self.findings.push(Finding { path, position, text: text.into(), is_damage: false });
    }

    /// One for each entry, in order.
    fn into_findings(mut self) -> impl Iterator<Item = Finding> {
        self.findings.sort_by_key(|finding| finding.position);
        self.findings.dedup_by_key(|finding| finding.position);
        self.findings.into_iter()
    }
}
