//! Checking every byte of a file, a partition or a data directory.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use spliceway_protocol::Offset;
use spliceway_protocol::batch::Decompressor;

use super::index_check::IndexCheck;
use super::{MAX_DECOMPRESSED_BYTES, Target, offsets_of, unsuitable};
use crate::data_dir::{self, Checkpoint};
use crate::disk::{Access, Disk, File, Folder, Patience};
use crate::epochs::Epochs;
use crate::error::IfFound;
use crate::producers::snapshot;
use crate::segment::{FileKind, Located, Scanner, aborts};
use crate::{Damage, PartitionName, Result, StorageError};

/// After this many bad batches in a row, the rest of a segment counts as one fault.
const MAX_SUSPECTS: usize = 1000;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Finding {
    pub path: PathBuf,
    pub position: u64,
    pub text: String,
    /// False for what a crash or a running broker normally leaves behind.
    pub is_damage: bool,
}

impl Finding {
    fn excused(self, reason: &str) -> Self {
        let text = if self.is_damage { format!("{}; {reason}", self.text) } else { self.text };
        Self { text, is_damage: false, ..self }
    }
}

/// What was read.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct Totals {
    pub segments: u64,
    pub batches: u64,
    pub records: u64,
    pub snapshots: u64,
}

/// Reports each finding. Fails only if something cannot be read.
pub fn verify(
    disk: &Arc<dyn Disk>,
    path: &Path,
    mut report: impl FnMut(Finding),
) -> Result<Totals> {
    let Target { folder, file } = Target::at(disk, path)?;
    let mut verifier = Verifier {
        report: &mut report,
        only: None,
        totals: Totals::default(),
        decompressor: Decompressor::new(MAX_DECOMPRESSED_BYTES),
    };
    if let Some((kind, base)) = file {
        verifier.only = Some(folder.open(&kind.name(base), Access::Read)?.path().into());
        verifier.file(&folder, kind, base, recorded_point(disk, &folder))?;
    } else if !offsets_of(&folder, FileKind::Log)?.is_empty() {
        verifier.partition(&folder, recorded_point(disk, &folder))?;
    } else if data_dir::is_data_dir(&folder)? {
        verifier.data_dir(&folder)?;
    } else {
        return Err(unsuitable(path, "it holds neither segments nor partitions"));
    }
    Ok(verifier.totals)
}

/// The recovery point of a partition, if it lies in a data directory that says.
fn recorded_point(disk: &Arc<dyn Disk>, partition: &Folder) -> Option<Offset> {
    let name = PartitionName::parse(partition.path().file_name()?.to_str()?)?;
    let parent = Folder::new(disk.clone(), partition.path().parent()?);
    Checkpoint::RecoveryPoint.read(&parent).ok()?.remove(&name)
}

/// A partition's segments, and how far they were synced.
struct Layout<'a> {
    folder: &'a Folder,
    bases: Vec<Offset>,
    point: Offset,
}

impl<'a> Layout<'a> {
    /// Judges as recovery does.
    fn read(folder: &'a Folder, recorded: Option<Offset>) -> Result<Self> {
        let bases = offsets_of(folder, FileKind::Log)?;
        let is_ours = data_dir::has_identity(folder)?;
        let point = recorded.filter(|_| is_ours).or(bases.last().copied()).unwrap_or_default();
        Ok(Self { folder, bases, point })
    }

    fn base_after(&self, base: Offset) -> Option<Offset> {
        self.bases.get(self.bases.partition_point(|&other| other <= base)).copied()
    }
}

struct Verifier<'a> {
    report: &'a mut dyn FnMut(Finding),
    /// The one file that was asked about.
    only: Option<PathBuf>,
    totals: Totals,
    decompressor: Decompressor,
}

/// Splits damage from a failure to read.
fn finding_of<T>(result: Result<T>) -> Result<Result<T, Finding>> {
    match result {
        Err(StorageError::Damaged { path, position, damage }) => {
            Ok(Err(Finding { path, position, text: damage.to_string(), is_damage: true }))
        }
        result => result.map(Ok),
    }
}

impl Verifier<'_> {
    fn found(&mut self, finding: Finding) {
        if self.only.as_ref().is_none_or(|only| *only == finding.path) {
            (self.report)(finding);
        }
    }

    fn check<T>(&mut self, result: Result<T>) -> Result<Option<T>> {
        Ok(finding_of(result)?.map_err(|finding| self.found(finding)).ok())
    }

    fn data_dir(&mut self, folder: &Folder) -> Result<()> {
        let points = self.check(Checkpoint::RecoveryPoint.read(folder))?.unwrap_or_default();
        self.check(Checkpoint::LogStart.read(folder))?;
        self.check(Checkpoint::Cleaned.read(folder))?;
        self.check(Checkpoint::Committed.read(folder))?;
        data_dir::partitions_in(folder)?.iter().try_for_each(|name| {
            self.partition(&folder.child(&name.to_string()), points.get(name).copied())
        })
    }

    fn partition(&mut self, folder: &Folder, recorded: Option<Offset>) -> Result<()> {
        let layout = Layout::read(folder, recorded)?;
        layout.bases.iter().try_for_each(|&base| self.segment(&layout, base))?;
        let snapshots = offsets_of(folder, FileKind::Snapshot)?;
        snapshots.iter().try_for_each(|&offset| self.snapshot(&layout, offset))?;
        self.check(Epochs::read(folder)).map(drop)
    }

    fn file(
        &mut self,
        folder: &Folder,
        kind: FileKind,
        offset: Offset,
        recorded: Option<Offset>,
    ) -> Result<()> {
        let layout = Layout::read(folder, recorded)?;
        match kind {
            FileKind::Snapshot => self.snapshot(&layout, offset),
            _ => self.segment(&layout, offset),
        }
    }

    fn snapshot(&mut self, layout: &Layout<'_>, offset: Offset) -> Result<()> {
        self.totals.snapshots += 1;
        let name = FileKind::Snapshot.name(offset);
        match finding_of(snapshot::read_entries(layout.folder, &name))? {
            Err(finding) if offset > layout.point && !layout.bases.is_empty() => {
                self.found(finding.excused("it was not synced, and the next start deletes it"));
            }
            Err(finding) => self.found(finding),
            Ok(entries) => {
                if let Some(at) = entries.iter().position(|it| it.written.last_offset >= offset) {
                    let text = format!("the entry is of a batch after offset {offset}");
                    let (path, position) = (layout.folder.path().join(name), snapshot::place(at));
                    self.found(Finding { path, position, text, is_damage: true });
                }
            }
        }
        Ok(())
    }

    fn segment(&mut self, layout: &Layout<'_>, base: Offset) -> Result<()> {
        self.totals.segments += 1;
        // The indexes come first: beside a running broker, they then speak of no later batch.
        let mut indexes = IndexCheck::new(layout.folder, base)?;
        let file = layout.folder.open(&FileKind::Log.name(base), Access::Read)?;
        let (size, next_base) = (file.size()?, layout.base_after(base));
        let (end, tail) = self.batches(&file, size, (base, next_base), &mut indexes)?;

        let wholly_synced = next_base.is_some_and(|next| next <= layout.point);
        let mut index_findings = indexes.finish(tail.is_empty());
        let unsynced = !wholly_synced && (end > layout.point || !tail.is_empty());
        match tail.first() {
            Some(first) if !wholly_synced && end >= layout.point => {
                let (bytes, point) = (size - first.position, layout.point);
                self.found(first.clone().excused(&format!(
                    "these {bytes} bytes follow the recovery point, offset {point}, and the next \
                     start ends the log at offset {end}"
                )));
            }
            Some(_) => tail.into_iter().for_each(|finding| self.found(finding)),
            None if !wholly_synced && end < layout.point => {
                let missing = Damage::Missing { end, synced: layout.point };
                self.check::<()>(Err(file.damaged(size, missing)))?;
            }
            None => {}
        }
        let name = FileKind::TransactionIndex.name(base);
        if let Some(file) = layout.folder.open(&name, Access::Read).if_found()? {
            index_findings.extend(finding_of(aborts::visit_all(&file, |_| Ok(())))?.err());
        }
        for finding in index_findings {
            let reason = "the segment was not synced, and the next start indexes it again";
            self.found(if unsynced { finding.excused(reason) } else { finding });
        }
        Ok(())
    }

    /// The offset after the last intact batch, and what is wrong with the bytes after it.
    fn batches(
        &mut self,
        file: &File,
        size: u64,
        (base, next_base): (Offset, Option<Offset>),
        indexes: &mut IndexCheck,
    ) -> Result<(Offset, Vec<Finding>)> {
        let mut scanner = Scanner::new(file, 0..size, Patience::Wait);
        let (mut end, mut suspects) = (base, Vec::new());
        loop {
            let batch = match finding_of(scanner.next())? {
                Ok(Some(batch)) => batch,
                last => {
                    suspects.extend(last.err());
                    break;
                }
            };
            self.totals.batches += 1;
            indexes.observe(&batch);
            let checked = batch.check_offsets(file, base, end, next_base);
            match finding_of(checked.and_then(|()| scanner.check_crc(&batch)))? {
                Err(finding) if suspects.len() < MAX_SUSPECTS => suspects.push(finding),
                Err(_) => break,
                Ok(()) => {
                    suspects.drain(..).for_each(|finding| self.found(finding));
                    let records = self.records(file, &mut scanner, &batch);
                    self.check(records)?;
                    end = batch.header.next_offset();
                }
            }
        }
        Ok((end, suspects))
    }

    fn records(&mut self, file: &File, scanner: &mut Scanner<'_>, batch: &Located) -> Result<()> {
        let mut allowed = batch.header.base_offset..=batch.header.last_offset();
        for record in scanner.records(batch, &mut self.decompressor)? {
            let offset = record?.offset;
            if !allowed.contains(&offset) {
                let text = format!("the record of offset {offset} is out of order");
                return Err(file.damaged(batch.position, Damage::Content(text)));
            }
            allowed = offset + 1..=*allowed.end();
            self.totals.records += 1;
        }
        Ok(())
    }
}
