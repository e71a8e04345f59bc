//! Looking at log files from outside a broker. Nothing here writes or takes a lock.

mod dump;
mod index_check;
mod verify;

use std::io;
use std::path::Path;
use std::sync::Arc;

use spliceway_protocol::Offset;

pub use dump::{Item, dump};
pub(crate) use index_check::IndexCheck;
pub use verify::{Finding, Totals, verify};

use crate::disk::{Disk, Folder};
use crate::error::IfFound;
use crate::segment::FileKind;
use crate::segment::index::Entry;
use crate::{Result, StorageError};

/// The most that the records of one batch may take once decompressed.
const MAX_DECOMPRESSED_BYTES: usize = 1 << 30;

/// What a path names: a directory, or one file of it.
struct Target {
    folder: Folder,
    file: Option<(FileKind, Offset)>,
}

impl Target {
    fn at(disk: &Arc<dyn Disk>, path: &Path) -> Result<Self> {
        let folder = Folder::new(disk.clone(), path);
        if folder.list().if_found()?.is_some() {
            return Ok(Self { folder, file: None });
        }
        let file = path.file_name().and_then(|name| FileKind::parse(name.to_str()?));
        match (path.parent(), file) {
            (Some(parent), Some(_)) => Ok(Self { folder: Folder::new(disk.clone(), parent), file }),
            _ => Err(unsuitable(
                path,
                "its name is not 20 digits and .log, .index, .timeindex, .txnindex or .snapshot",
            )),
        }
    }
}

fn unsuitable(path: &Path, reason: &str) -> StorageError {
    StorageError::io("inspect", path, io::Error::other(reason))
}

/// The offsets in the names of a directory's files of one kind, in order.
fn offsets_of(folder: &Folder, wanted: FileKind) -> Result<Vec<Offset>> {
    let files = folder.list()?.into_iter().filter_map(|name| FileKind::parse(&name));
    let mut offsets: Vec<_> = files.filter(|&(kind, _)| kind == wanted).map(|(_, at)| at).collect();
    offsets.sort_unstable();
    Ok(offsets)
}

/// The content of an index file.
struct IndexFile<E> {
    entries: Vec<E>,
    /// The bytes after them.
    rest: Vec<u8>,
}

impl<E: Entry> IndexFile<E> {
    /// Zeros at the end are not entries: Kafka sizes an active index in advance.
    fn parse(mut bytes: Vec<u8>) -> Self {
        let used = bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        let count = used.div_ceil(E::BYTES).min(bytes.len() / E::BYTES);
        let rest = bytes.split_off(count * E::BYTES);
        Self { entries: bytes.chunks_exact(E::BYTES).map(E::decode).collect(), rest }
    }

    fn is_padded(&self) -> bool {
        self.rest.len().is_multiple_of(E::BYTES) && !self.rest.is_empty()
    }
}
