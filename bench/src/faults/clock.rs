//! A wall clock for one process, through libfaketime. Its monotonic clock stays true, as it does
//! when a machine's clock is set.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};

const LIBRARY: &str = "faketime/libfaketimeMT.so.1";

/// How long a process may take to see a change: the library counts its cache's second in whole ones.
pub const DELAY: Duration = Duration::from_secs(2);

pub struct Clock {
    library: PathBuf,
    /// Holds the offset.
    file: PathBuf,
}

impl Clock {
    pub fn new(file: PathBuf) -> Result<Self> {
        let debian = format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH);
        let dirs = [&debian, "/usr/lib64", "/usr/lib", "/usr/local/lib"];
        let library = dirs.iter().map(|dir| Path::new(dir).join(LIBRARY)).find(|it| it.exists());
        let library =
            library.with_context(|| format!("cannot find {LIBRARY}: install faketime"))?;
        let clock = Self { library, file };
        clock.set(0)?;
        Ok(clock)
    }

    pub fn set(&self, ahead_seconds: i32) -> Result<()> {
        let next = self.file.with_extension("next");
        fs::write(&next, format!("{ahead_seconds:+}\n"))?;
        Ok(fs::rename(next, &self.file)?)
    }

    pub fn give_to(&self, command: &mut Command) {
        command.env("LD_PRELOAD", &self.library).env("FAKETIME_TIMESTAMP_FILE", &self.file);
        let flags = ["FAKETIME_CACHE_DURATION", "FAKETIME_DONT_FAKE_MONOTONIC", "NO_FAKE_STAT"];
        command.envs(flags.map(|name| (name, "1")));
        // That fix ends every wait on the monotonic clock at once, and the allocator's threads spin.
        command.env("FAKETIME_FORCE_MONOTONIC_FIX", "0");
    }
}

/// Removes what the library leaves of a killed process, and would trip over in the next of its id.
pub fn clean_up_after(process: u32) {
    for name in ["faketime_shm", "sem.faketime_sem"] {
        _ = fs::remove_file(format!("/dev/shm/{name}_{process}"));
    }
}

#[cfg(test)]
mod tests {
    use std::time::UNIX_EPOCH;

    use super::*;

    #[test]
    fn a_process_sees_the_time_that_its_clock_is_set_to() {
        let scratch = tempfile::tempdir().unwrap();
        let clock = Clock::new(scratch.path().join("clock")).unwrap();
        let now = || UNIX_EPOCH.elapsed().unwrap().as_secs() as i64;
        for ahead in [1000, -1000, 0] {
            let mut date = Command::new("date");
            clock.give_to(date.arg("+%s"));
            clock.set(ahead).unwrap();
            let (before, printed, after) = (now(), date.output().unwrap().stdout, now());
            let seen: i64 = String::from_utf8(printed).unwrap().trim().parse().unwrap();
            assert!((before..=after).contains(&(seen - i64::from(ahead))), "{seen} at {after}");
        }
    }
}
