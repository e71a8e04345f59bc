//! Reads a replica's segments, without the broker's own code for that.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use spliceway_protocol::Offset;
use spliceway_protocol::batch::Batch;

/// A batch's CRC covers all from here on.
const CRC_END: usize = 21;

/// The segments of a partition's directory with their base offsets, in order.
pub fn segments_in(dir: &Path) -> io::Result<Vec<(Offset, PathBuf)>> {
    let mut segments = Vec::new();
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        let name = entry.file_name();
        let base = name.to_str().and_then(|name| name.strip_suffix(".log")?.parse().ok());
        segments.extend(base.map(|base| (Offset(base), entry.path())));
    }
    segments.sort();
    Ok(segments)
}

pub struct Segment {
    /// Those before any damage. One that is still being written is left out.
    pub batches: Vec<Batch>,
    /// Where the first batch starts that cannot be parsed, or fails its CRC.
    damaged_at: Option<usize>,
}

impl Segment {
    pub fn read(mut file: &File) -> io::Result<Self> {
        let mut content = Vec::new();
        file.read_to_end(&mut content)?;
        let content = Bytes::from(content);
        let (mut rest, mut batches) = (content.clone(), Vec::new());
        loop {
            let start = content.len() - rest.len();
            let crc =
                |batch: &Batch| crc32c::crc32c(&content[start..][CRC_END..batch.header.size()]);
            match Batch::split_from(&mut rest) {
                Ok(Some(batch)) if crc(&batch) == batch.header.crc => batches.push(batch),
                Ok(None) => return Ok(Self { batches, damaged_at: None }),
                _ => return Ok(Self { batches, damaged_at: Some(start) }),
            }
        }
    }
}

#[derive(Clone)]
pub struct Replica {
    pub node: i32,
    /// The base offset of its first segment.
    pub start: Offset,
    pub batches: Vec<Batch>,
}

impl Replica {
    /// Fails on damage, and if the broker removes a file meanwhile.
    pub fn read(node: i32, dir: &Path) -> Result<Self> {
        let segments =
            segments_in(dir).with_context(|| format!("cannot list {}", dir.display()))?;
        let (start, _) = *segments.first().with_context(|| format!("{dir:?} has no segment"))?;
        let mut batches = Vec::new();
        for (_, path) in segments {
            let segment = File::open(&path).and_then(|file| Segment::read(&file));
            let segment = segment.with_context(|| format!("cannot read {}", path.display()))?;
            if let Some(position) = segment.damaged_at {
                bail!("{} is damaged in the batch at byte {position}", path.display());
            }
            batches.extend(segment.batches);
        }
        Ok(Self { node, start, batches })
    }

    pub(super) fn end(&self) -> Offset {
        self.batches.last().map_or(self.start, |batch| batch.header.next_offset())
    }

    /// The batches with offsets in that range.
    pub(super) fn between(&self, from: Offset, to: Offset) -> &[Batch] {
        let batches =
            &self.batches[..self.batches.partition_point(|it| it.header.base_offset < to)];
        &batches[batches.partition_point(|it| it.header.last_offset() < from)..]
    }
}
