//! Child processes: pinned, measured, and never left behind.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, kill_process, kill_process_group,
    set_parent_process_death_signal, waitid,
};

use super::host::{Cores, number_in};

/// The hidden command that every child starts as. It takes its cores, asks to be killed if its
/// parent dies, however that happens, and becomes the real program.
#[derive(clap::Args)]
pub struct Tether {
    #[arg(long, value_delimiter = ',', required = true)]
    cores: Vec<usize>,
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

impl Tether {
    pub fn run(self) -> Result<()> {
        set_parent_process_death_signal(Some(Signal::KILL))?;
        Cores::from(self.cores).pin(None)?;
        let error = Command::new(&self.command[0]).args(&self.command[1..]).exec();
        Err(error).with_context(|| format!("cannot run {}", self.command[0].display()))
    }
}

pub fn tethered(program: impl AsRef<OsStr>, cores: &Cores) -> Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["tether", "--cores", &cores.list(), "--"]).arg(program);
    Ok(command)
}

pub struct Thread {
    pub id: Pid,
    pub name: String,
    pub cpu_time: Duration,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Status(i32),
    Signal(i32),
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Status(status) => write!(f, "status {status}"),
            Self::Signal(signal) => write!(f, "signal {signal}"),
        }
    }
}

/// Dropping it kills it as `kill -9` does, with any children of its own.
pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    /// Call this from the main thread: the child's life is tied to the thread that starts it.
    pub fn spawn(command: &mut Command, log: &Path) -> Result<Self> {
        let output = File::options().create(true).append(true).open(log);
        let output = output.with_context(|| format!("cannot write {}", log.display()))?;
        command.process_group(0).stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
        Ok(Self { child: command.spawn()?, log: log.into() })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    fn read(&self, file: &str) -> Result<String> {
        let path = format!("/proc/{}/{file}", self.child.id());
        fs::read_to_string(&path).with_context(|| format!("cannot read {path}"))
    }

    /// How it has ended, if it has. It stays unreaped, so its id cannot be reused.
    pub fn ending(&self) -> Result<Option<Ending>> {
        let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        Ok(waitid(WaitId::Pid(self.pid()), peek)?.and_then(|status| {
            let signal = status.terminating_signal().map(Ending::Signal);
            signal.or(status.exit_status().map(Ending::Status))
        }))
    }

    /// Whether it succeeded, if it has ended.
    pub fn ended(&self) -> Result<Option<bool>> {
        Ok(self.ending()?.map(|ending| ending == Ending::Status(0)))
    }

    pub fn last_output(&self) -> String {
        const LINES: usize = 12;
        let output = fs::read(&self.log).unwrap_or_default();
        let output = String::from_utf8_lossy(&output);
        let lines: Vec<_> = output.lines().collect();
        lines[lines.len().saturating_sub(LINES)..].join("\n")
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill_process(self.pid(), signal)?)
    }

    /// User and system time of every thread that it ever had, io_uring's workers included.
    pub fn cpu_time(&self) -> Result<Duration> {
        let pid = nix::unistd::Pid::from_raw(self.child.id() as i32);
        Ok(nix::time::clock_getcpuclockid(pid)?.now()?.into())
    }

    /// Resident memory, less file pages.
    pub fn resident_bytes(&self) -> Result<u64> {
        let status = self.read("status")?;
        Ok((number_in(&status, "RssAnon")? + number_in(&status, "RssShmem")?) * 1024)
    }

    pub fn disk_read_bytes(&self) -> Result<u64> {
        number_in(&self.read("io")?, "read_bytes")
    }

    pub fn threads(&self) -> Result<Vec<Thread>> {
        let thread = |entry: fs::DirEntry| {
            let id: i32 = entry.file_name().to_str()?.parse().ok()?;
            let schedule = self.read(&format!("task/{id}/schedstat")).unwrap_or_default();
            let nanos = schedule.split(' ').next().and_then(|nanos| nanos.parse().ok());
            let name = self.read(&format!("task/{id}/comm")).ok()?;
            let cpu_time = Duration::from_nanos(nanos.unwrap_or(0));
            Some(Thread { id: Pid::from_raw(id)?, name, cpu_time })
        };
        let tasks = fs::read_dir(format!("/proc/{}/task", self.child.id()))?;
        Ok(tasks.flatten().filter_map(thread).collect())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Err(error) = kill_process_group(self.pid(), Signal::KILL) {
            eprintln!("cannot end process {}: {error}", self.child.id());
        } else if let Err(error) = self.child.wait() {
            eprintln!("cannot wait for process {}: {error}", self.child.id());
        }
    }
}
