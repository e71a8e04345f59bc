//! The machine: its cores, its memory and its files.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fmt, io};

use anyhow::{Context, Result, ensure};
use crc32c::Crc32cWriter;
use memmap2::MmapMut;
use rustix::fs::{Advice, fadvise, syncfs};
use rustix::io::Errno;
use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use serde::{Deserialize, Serialize};

use crate::units::MIB;

/// How much memory is warmed in small pages, beside all that is in huge ones.
const MAX_SCRAP_BYTES: usize = 256 * MIB;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cores(Vec<usize>);

impl Cores {
    pub fn allowed() -> Result<Self> {
        let set = sched_getaffinity(None)?;
        Ok(Self((0..CpuSet::MAX_CPU).filter(|&core| set.is_set(core)).collect()))
    }

    /// The generator's half and the broker's. The generator gets an odd core out.
    pub fn halves(&self) -> Result<(Self, Self)> {
        ensure!(self.count() >= 2, "a comparison needs two cores, and only one is allowed");
        let (lower, upper) = self.0.split_at(self.count().div_ceil(2));
        Ok((Self(lower.into()), Self(upper.into())))
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn list(&self) -> String {
        self.0.iter().map(usize::to_string).collect::<Vec<_>>().join(",")
    }

    /// Pins a thread, or the calling one. Threads and processes that it starts inherit the cores.
    pub fn pin(&self, thread: Option<Pid>) -> Result<()> {
        let mut set = CpuSet::new();
        self.0.iter().for_each(|&core| set.set(core));
        match sched_setaffinity(thread, &set) {
            Ok(()) | Err(Errno::SRCH) => Ok(()),
            Err(error) => Err(error).with_context(|| format!("cannot pin to {}", self.list())),
        }
    }
}

impl From<Vec<usize>> for Cores {
    fn from(cores: Vec<usize>) -> Self {
        Self(cores)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Machine {
    pub cpu: String,
    pub memory_gib: f64,
    pub kernel: String,
    pub broker_cores: Cores,
    pub generator_cores: Cores,
}

impl Machine {
    pub fn describe(broker_cores: Cores, generator_cores: Cores) -> Result<Self> {
        let cpu = fs::read_to_string("/proc/cpuinfo")?;
        let memory_kib = number_in(&fs::read_to_string("/proc/meminfo")?, "MemTotal")?;
        Ok(Self {
            cpu: field_in(&cpu, "model name").unwrap_or(std::env::consts::ARCH).into(),
            memory_gib: memory_kib as f64 / f64::from(1 << 20),
            kernel: rustix::system::uname().release().to_string_lossy().into(),
            broker_cores,
            generator_cores,
        })
    }
}

impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, {:.0} GiB, Linux {}", self.cpu, self.memory_gib, self.kernel)
    }
}

/// The value on the `name: value` line of a file in `/proc`.
fn field_in<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    fields.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim())
}

pub fn number_in(text: &str, name: &str) -> Result<u64> {
    let number = field_in(text, name).and_then(|value| value.split(' ').next()?.parse().ok());
    number.with_context(|| format!("/proc does not report {name}"))
}

/// The time that all cores have spent on anything, writeback and interrupts included.
pub fn machine_cpu_time() -> Result<Duration> {
    const BUSY_COLUMNS: [usize; 5] = [1, 2, 3, 6, 7];
    let stat = fs::read_to_string("/proc/stat")?;
    let columns: Vec<_> = stat.split_whitespace().take(8).collect();
    let busy = BUSY_COLUMNS.iter().map(|&column| columns.get(column)?.parse::<u64>().ok());
    let ticks = busy.sum::<Option<u64>>().context("/proc/stat is not as expected")?;
    Ok(Duration::from_secs_f64(ticks as f64 / rustix::param::clock_ticks_per_second() as f64))
}

/// Touches and frees memory, which the page cache then takes first. A hypervisor reclaims pages
/// that lie unused, and whoever touches them next runs many times slower.
pub fn warm_memory(bytes: usize) -> Result<()> {
    let touch = |bytes: usize, advice| {
        let mut map = MmapMut::map_anon(bytes).context("cannot warm memory")?;
        let _unsupported = map.advise(advice);
        map.iter_mut().step_by(rustix::param::page_size()).for_each(|byte| *byte = 1);
        anyhow::Ok(std::hint::black_box(map))
    };
    // Small pages come from the kernel's scraps, and a large write is given none of those.
    let _scraps = touch(bytes.min(MAX_SCRAP_BYTES), memmap2::Advice::NoHugePage)?;
    touch(bytes, memmap2::Advice::HugePage).map(drop)
}

/// Finishes the file system's pending work, so that the next run does not pay for it.
pub fn sync_file_system(dir: &Path) -> Result<()> {
    Ok(syncfs(File::open(dir)?)?)
}

/// The directories of a topic's partitions, also those that await deletion.
pub fn partition_dirs(data_dir: &Path, topic: &str) -> Result<Vec<PathBuf>> {
    let prefix = format!("{topic}-");
    let entries = fs::read_dir(data_dir)?.flatten();
    let own = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(&prefix));
    Ok(own.map(|entry| entry.path()).collect())
}

/// A checksum of all that each partition of a topic holds, wherever its segments begin.
pub fn log_checksums(data_dir: &Path, topic: &str) -> Result<BTreeMap<OsString, u32>> {
    let checksum = |dir: PathBuf| {
        let files = fs::read_dir(&dir)?.flatten().map(|entry| entry.path());
        let mut segments: Vec<_> =
            files.filter(|it| it.extension() == Some("log".as_ref())).collect();
        segments.sort();
        let mut sum = Crc32cWriter::new(io::sink());
        for segment in segments {
            io::copy(&mut File::open(segment)?, &mut sum)?;
        }
        Ok((dir.file_name().unwrap_or_default().into(), sum.crc32c()))
    };
    partition_dirs(data_dir, topic)?.into_iter().map(checksum).collect()
}

/// Drops a topic's files from the page cache.
pub fn evict(data_dir: &Path, topic: &str) -> Result<()> {
    for dir in partition_dirs(data_dir, topic)? {
        for entry in fs::read_dir(dir)? {
            let file = File::open(entry?.path())?;
            file.sync_all()?;
            fadvise(&file, 0, None, Advice::DontNeed)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn checksums_follow_the_records_and_not_the_files() {
        let checksums = |files: &[(&str, &str)]| {
            let data = tempfile::tempdir().unwrap();
            let dir = data.path().join("t-0");
            fs::create_dir(&dir).unwrap();
            files.iter().for_each(|(name, bytes)| fs::write(dir.join(name), bytes).unwrap());
            log_checksums(data.path(), "t").unwrap()
        };
        let whole = checksums(&[("0.log", "abcd")]);
        assert_eq!(checksums(&[("2.log", "cd"), ("0.log", "ab"), ("0.index", "x")]), whole);
        assert_ne!(checksums(&[("0.log", "abce")]), whole);
        assert_ne!(checksums(&[("0.log", "abc")]), whole);
    }
}
