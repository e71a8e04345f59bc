//! Child processes that never outlive the tests.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::unix::fs::FileExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{LazyLock, mpsc};
use std::thread;

use rustix::process::{Pid, Signal};

use super::eventually_ok;

/// How much of a server's log a failed test shows.
const SHOWN_LOG_LINES: usize = 60;

/// A running program whose output goes to files, so that it never blocks on a pipe.
pub struct Process {
    child: Child,
    stdout: File,
    stderr: File,
}

impl Process {
    /// Starts `command`, through `wrapper` if that names a program. The kernel kills it when this
    /// process ends, however that happens.
    pub fn spawn(wrapper: &[OsString], command: &Command, stdin: Stdio) -> Self {
        // A change of user clears the death signal, so the wrapper goes first.
        let tether = ["setpriv", "--pdeathsig", "KILL"].map(OsStr::new);
        let mut words = wrapper.iter().map(OsString::as_os_str).chain(tether);
        let mut tethered = Command::new(words.next().unwrap());
        tethered.args(words).arg(command.get_program()).args(command.get_args());
        for (key, value) in command.get_envs() {
            match value {
                Some(value) => tethered.env(key, value),
                None => tethered.env_remove(key),
            };
        }
        if let Some(directory) = command.get_current_dir() {
            tethered.current_dir(directory);
        }
        let (stdout, stderr) = (tempfile::tempfile().unwrap(), tempfile::tempfile().unwrap());
        tethered.stdin(stdin).stdout(stdout.try_clone().unwrap());
        tethered.stderr(stderr.try_clone().unwrap());
        let child = spawn_from_lasting_thread(tethered);
        let child = child.unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        Self { child, stdout, stderr }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn stdout(&self) -> String {
        contents(&self.stdout)
    }

    pub fn stderr(&self) -> String {
        contents(&self.stderr)
    }

    pub fn stderr_tail(&self) -> String {
        let log = self.stderr();
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(SHOWN_LOG_LINES)..].join("\n")
    }

    /// `None` while it runs.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap()
    }

    /// The state that the kernel shows, such as `T` for stopped and `Z` for ended.
    pub fn state(&self) -> Option<char> {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.pid())).ok()?;
        stat.rsplit_once(") ")?.1.chars().next()
    }

    pub fn signal(&mut self, signal: Signal) {
        if self.exit_status().is_none() {
            rustix::process::kill_process(Pid::from_child(&self.child), signal).unwrap();
        }
    }

    #[track_caller]
    pub fn wait(&mut self, name: &str) -> ExitStatus {
        eventually_ok(&format!("{name} exits"), || {
            self.exit_status().ok_or_else(|| self.stderr_tail())
        })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Both fail only if it is gone already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The death signal fires when the spawning thread ends, and a test's threads end early.
fn spawn_from_lasting_thread(command: Command) -> io::Result<Child> {
    type Job = (Command, mpsc::Sender<io::Result<Child>>);
    static JOBS: LazyLock<mpsc::Sender<Job>> = LazyLock::new(|| {
        let (sender, jobs) = mpsc::channel::<Job>();
        thread::spawn(move || {
            for (mut command, reply) in jobs {
                reply.send(command.spawn()).unwrap();
            }
        });
        sender
    });
    let (reply, spawned) = mpsc::channel();
    JOBS.send((command, reply)).unwrap();
    spawned.recv().unwrap()
}

/// Leaves the file's position alone, since the child shares it.
fn contents(file: &File) -> String {
    let mut bytes = vec![0; file.metadata().unwrap().len() as usize];
    file.read_exact_at(&mut bytes, 0).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}

/// Runs `command` to its end, and returns its standard output. It must succeed.
#[track_caller]
pub fn run(command: &mut Command) -> String {
    run_with_input(command, b"")
}

#[track_caller]
pub fn run_with_input(command: &mut Command, input: &[u8]) -> String {
    match try_run(command, input) {
        Ok(output) => output,
        Err(output) => panic!("{command:?} failed:\n{output}"),
    }
}

/// The standard output of a command that succeeds, or all the output of one that fails.
#[track_caller]
pub fn try_run(command: &mut Command, input: &[u8]) -> Result<String, String> {
    let mut stdin = tempfile::tempfile().unwrap();
    stdin.write_all(input).unwrap();
    stdin.rewind().unwrap();
    let mut process = Process::spawn(&[], command, stdin.into());
    match process.wait(&format!("{command:?}")) {
        status if status.success() => Ok(process.stdout()),
        status => Err(format!("{}{}({status})", process.stdout(), process.stderr())),
    }
}

/// A command for a program that needs root, such as `mount`.
pub fn as_root(program: &str) -> Command {
    if rustix::process::geteuid().is_root() {
        return Command::new(program);
    }
    let mut sudo = Command::new("sudo");
    sudo.args(["--non-interactive", program]);
    sudo
}
