//! Listing what a file holds.

use std::path::Path;
use std::sync::Arc;

use spliceway_protocol::batch::{BatchHeader, Decompressor, Record};
use spliceway_protocol::{Offset, ProducerId};

use super::{IndexFile, MAX_DECOMPRESSED_BYTES, Target, offsets_of, unsuitable};
use crate::disk::{Access, Disk, File, Folder, Patience};
use crate::producers::snapshot;
use crate::segment::index::{Entry, OffsetEntry, TimeEntry};
use crate::segment::{Aborted, FileKind, Scanner, aborts};
use crate::{Damage, StorageError};

pub enum Item<'a> {
    /// The items that follow are in this file.
    File(&'a Path),
    Batch {
        position: u64,
        header: &'a BatchHeader,
        crc_matches: bool,
    },
    Record {
        record: Record<'a>,
        batch: &'a BatchHeader,
    },
    OffsetEntry {
        offset: Offset,
        position: u32,
    },
    TimeEntry {
        timestamp: i64,
        offset: Offset,
    },
    Aborted(Aborted),
    /// A batch that a snapshot remembers.
    Producer {
        id: ProducerId,
        epoch: i16,
        last_sequence: i32,
        base_offset: Offset,
        last_offset: Offset,
        timestamp: i64,
        transaction_start: Option<Offset>,
    },
}

/// Visits the content of a file, or of the segments of a partition's directory. Ends with an error
/// at damage that hides what follows, or when `visit` fails.
pub fn dump<E: From<StorageError>>(
    disk: &Arc<dyn Disk>,
    path: &Path,
    with_records: bool,
    mut visit: impl FnMut(Item<'_>) -> Result<(), E>,
) -> Result<(), E> {
    let Target { folder, file } = Target::at(disk, path)?;
    let files = match file {
        Some(file) => vec![file],
        None => offsets_of(&folder, FileKind::Log)?.iter().map(|&at| (FileKind::Log, at)).collect(),
    };
    if files.is_empty() {
        return Err(unsuitable(path, "it holds no segments; name a partition's directory").into());
    }
    files.into_iter().try_for_each(|file| dump_file(&folder, file, with_records, &mut visit))
}

fn dump_file<E: From<StorageError>>(
    folder: &Folder,
    (kind, base): (FileKind, Offset),
    with_records: bool,
    visit: &mut impl FnMut(Item<'_>) -> Result<(), E>,
) -> Result<(), E> {
    let file = folder.open(&kind.name(base), Access::Read)?;
    visit(Item::File(file.path()))?;
    match kind {
        FileKind::Log => dump_batches(&file, with_records, visit),
        FileKind::OffsetIndex => dump_index(&file, |OffsetEntry { offset, position }| {
            visit(Item::OffsetEntry { offset: base + offset.into(), position })
        }),
        FileKind::TimeIndex => dump_index(&file, |TimeEntry { timestamp, offset }| {
            visit(Item::TimeEntry { timestamp, offset: base + offset.into() })
        }),
        FileKind::Snapshot => {
            let entries = snapshot::read_entries(folder, &kind.name(base))?;
            entries.into_iter().try_for_each(
                |snapshot::Entry { id, epoch, written, transaction_start, .. }| {
                    visit(Item::Producer {
                        id,
                        epoch,
                        last_sequence: written.last_sequence,
                        base_offset: written.base_offset(),
                        last_offset: written.last_offset,
                        timestamp: written.timestamp,
                        transaction_start,
                    })
                },
            )
        }
        FileKind::TransactionIndex => aborts::visit_all(&file, |entry| visit(Item::Aborted(entry))),
    }
}

fn dump_batches<E: From<StorageError>>(
    file: &File,
    with_records: bool,
    visit: &mut impl FnMut(Item<'_>) -> Result<(), E>,
) -> Result<(), E> {
    let mut decompressor = Decompressor::new(MAX_DECOMPRESSED_BYTES);
    let mut scanner = Scanner::new(file, 0..file.size()?, Patience::Wait);
    while let Some(batch) = scanner.next()? {
        let crc_matches = match scanner.check_crc(&batch) {
            Err(StorageError::Damaged { .. }) => false,
            checked => checked.map(|()| true)?,
        };
        visit(Item::Batch { position: batch.position, header: &batch.header, crc_matches })?;
        if with_records && crc_matches {
            for record in scanner.records(&batch, &mut decompressor)? {
                visit(Item::Record { record: record?, batch: &batch.header })?;
            }
        }
    }
    Ok(())
}

fn dump_index<T: Entry, E: From<StorageError>>(
    file: &File,
    visit: impl FnMut(T) -> Result<(), E>,
) -> Result<(), E> {
    let index = IndexFile::parse(file.read_range(0, file.size()?)?);
    index.entries.iter().copied().try_for_each(visit)?;
    if !index.rest.is_empty() && !index.is_padded() {
        let position = (index.entries.len() * T::BYTES) as u64;
        return Err(file.damaged(position, Damage::TornEntry).into());
    }
    Ok(())
}
