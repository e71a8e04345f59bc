//! One process of an application.

use std::collections::HashSet;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Stdio};

use rustix::process::Signal;

use crate::harness::languages::{QUICK_JVM, finish};
use crate::harness::{Process, kafka_script, now_ms};

/// Killed when dropped. A failing test leaves its log in a file.
pub struct App {
    name: String,
    process: Process,
}

impl App {
    pub fn spawn(name: &str, command: &Command) -> Self {
        Self { name: name.into(), process: Process::spawn(&[], command, Stdio::null()) }
    }

    /// `program` is one of Connect's, and `properties` its configuration.
    pub fn connect(program: &str, properties: &Path, arguments: &[&str]) -> Self {
        finish(&mut kafka_script(["install", "connect"]));
        let mut command = kafka_script([program]);
        command.arg(properties).args(arguments);
        Self::spawn(program, command.env("KAFKA_OPTS", QUICK_JVM.join(" ") + " -Xmx256m"))
    }

    /// The whole lines that it has printed. It must still run.
    #[track_caller]
    pub fn lines(&self) -> Vec<String> {
        self.assert_running();
        let output = self.process.stdout();
        let lines = output.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
        lines.map(String::from).collect()
    }

    #[track_caller]
    pub fn has_printed(&self, lines: &[String]) -> bool {
        let printed: HashSet<_> = self.lines().into_iter().collect();
        lines.iter().all(|line| printed.contains(line))
    }

    #[track_caller]
    pub fn assert_running(&self) {
        assert!(!matches!(self.process.state(), None | Some('Z')), "{} has ended", self.name);
    }

    /// Whether it has died of `kill -9`. It must not end otherwise.
    #[track_caller]
    pub fn is_killed(&mut self) -> bool {
        let Some(status) = self.process.exit_status() else { return false };
        assert_eq!(status.signal(), Some(Signal::KILL.as_raw()), "{}: {status}", self.name);
        true
    }

    #[track_caller]
    pub fn kill(&mut self) {
        self.assert_running();
        self.process.signal(Signal::KILL);
        self.process.wait(&self.name);
    }
}

impl Drop for App {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let name = format!("{}-{}-{}.log", self.name, now_ms(), self.process.pid());
            let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
            let _ = std::fs::write(&path, self.process.stderr());
            eprintln!("--- the end of {} ---\n{}", path.display(), self.process.stderr_tail());
        }
    }
}
