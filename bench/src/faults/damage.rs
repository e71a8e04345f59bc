//! Flips bits in a segment, as a failing disk would.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use fastrand::Rng;

use super::replicas::{Segment, segments_in};

/// The magic byte. The offset and the leader epoch before it are outside a batch's CRC, so that no
/// consumer could tell that they had changed.
const CHECKED_FROM: usize = 16;

/// Damages one byte of one batch of any partition in `data_dir`, and says where, if there is any.
pub fn flip_bits(data_dir: &Path, seed: u64) -> Result<Option<String>> {
    let mut rng = Rng::with_seed(seed);
    let entries = fs::read_dir(data_dir)?.flatten().map(|entry| entry.path());
    let mut partitions: Vec<PathBuf> = entries.filter(|path| is_partition(path)).collect();
    partitions.sort();
    rng.shuffle(&mut partitions);
    for partition in partitions {
        let mut segments = segments_in(&partition).unwrap_or_default();
        rng.shuffle(&mut segments);
        for (_, path) in segments {
            // The broker deletes and replaces files meanwhile.
            let Ok(file) = File::options().read(true).write(true).open(&path) else { continue };
            if let Some(position) = flip_in(&file, &mut rng)? {
                let name = path.strip_prefix(data_dir)?.display();
                return Ok(Some(format!("byte {position} of {name}")));
            }
        }
    }
    Ok(None)
}

/// Not one that is being deleted, whose name ends in a word.
fn is_partition(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.rsplit_once('-').is_some_and(|(_, index)| index.parse::<u32>().is_ok())
}

fn flip_in(file: &File, rng: &mut Rng) -> Result<Option<usize>> {
    let segment = Segment::read(file)?;
    if segment.batches.is_empty() {
        return Ok(None);
    }
    let chosen = rng.usize(..segment.batches.len());
    let start: usize = segment.batches[..chosen].iter().map(|batch| batch.header.size()).sum();
    let bytes = segment.batches[chosen].to_bytes();
    let within = rng.usize(CHECKED_FROM..bytes.len());
    file.write_all_at(&[bytes[within] ^ rng.u8(1..)], (start + within) as u64)?;
    Ok(Some(start + within))
}
