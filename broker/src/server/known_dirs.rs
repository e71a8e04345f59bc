//! The data directories that this node has used.
//!
//! A disk that is not mounted looks just like a new one. Without this list its partitions would
//! start again, empty, and give out offsets that their records already have.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};

use crate::volume::Volume;

/// In `metadata.log.dir`: the header, and a path on each further line.
const FILE_NAME: &str = "known-data-dirs";
const HEADER: &str = "version=1";

pub struct KnownDirs {
    metadata_dir: PathBuf,
    dirs: Vec<PathBuf>,
}

impl KnownDirs {
    pub fn read(metadata_dir: &Path) -> Result<Self> {
        let mut known = Self { metadata_dir: std::path::absolute(metadata_dir)?, dirs: Vec::new() };
        let file = known.file();
        // If the directory cannot be used at all, opening it says why.
        if !file.exists() {
            return Ok(known);
        }
        let bytes = fs::read(&file).with_context(|| format!("cannot read {}", file.display()))?;
        let mut lines = bytes.split(|&byte| byte == b'\n').filter(|line| !line.is_empty());
        if lines.next() != Some(HEADER.as_bytes()) {
            bail!("{} does not start with {HEADER}: is it from a newer release?", file.display());
        }
        known.dirs = lines.map(|line| OsStr::from_bytes(line).into()).collect();
        Ok(known)
    }

    pub fn file(&self) -> PathBuf {
        self.metadata_dir.join(FILE_NAME)
    }

    /// True if `dir` has been used, and is now absent or empty.
    pub fn is_missing(&self, dir: &Path) -> bool {
        let is_empty = || match fs::read_dir(dir) {
            Ok(mut entries) => {
                entries.all(|entry| entry.is_ok_and(|e| e.file_name() == "lost+found"))
            }
            Err(error) => error.kind() == io::ErrorKind::NotFound,
        };
        self.dirs.iter().any(|known| known == dir) && is_empty()
    }

    /// Lists, durably, those of `volumes` that are in use or have been.
    pub fn update(&self, volumes: &[Arc<Volume>]) -> io::Result<()> {
        let used = volumes.iter().filter(|v| !v.has_failed() || self.dirs.contains(&v.path));
        let mut dirs: Vec<_> = used.map(|volume| volume.path.clone()).collect();
        // That one cannot go missing without the list.
        dirs.retain(|dir| *dir != self.metadata_dir);
        if dirs == self.dirs {
            return Ok(());
        }
        let mut bytes = format!("{HEADER}\n").into_bytes();
        for dir in dirs {
            bytes.extend(dir.as_os_str().as_bytes().iter().chain(b"\n"));
        }
        let temporary = self.file().with_extension("tmp");
        let mut file = File::create(&temporary)?;
        file.write_all(&bytes)?;
        file.sync_data()?;
        fs::rename(temporary, self.file())?;
        File::open(&self.metadata_dir)?.sync_all()
    }
}
