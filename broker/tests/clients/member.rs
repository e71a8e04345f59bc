//! A client program that runs as a member of a group.

use std::process::{Command, Stdio};

use rustix::process::Signal;

use crate::harness::Process;

/// A record as a member printed it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Delivery {
    pub partition: i32,
    pub offset: i64,
    pub key: String,
    pub value: String,
}

/// Killed when dropped. A failing test shows the end of its log.
pub struct Member {
    name: String,
    process: Process,
}

impl Member {
    pub fn spawn(name: String, command: &Command) -> Self {
        Self { name, process: Process::spawn(&[], command, Stdio::null()) }
    }

    /// What it has read so far, in order.
    pub fn deliveries(&self) -> Vec<Delivery> {
        let parse = |line: &str| {
            let fields: Vec<_> = line.strip_suffix('\n')?.split('\t').collect();
            let [_, offset, _, partition, key, value, _] = fields[..] else {
                panic!("{} printed {line:?}", self.name)
            };
            let (partition, offset) = (partition.parse().unwrap(), offset.parse().unwrap());
            Some(Delivery { partition, offset, key: key.into(), value: value.into() })
        };
        self.process.stdout().split_inclusive('\n').filter_map(parse).collect()
    }

    /// Has it close its consumer, which commits and leaves the group.
    #[track_caller]
    pub fn stop(&mut self) {
        self.process.signal(Signal::TERM);
        let status = self.process.wait(&self.name);
        assert!(status.success(), "{} did not stop cleanly: {status}", self.name);
    }

    /// `kill -9`.
    #[track_caller]
    pub fn kill(&mut self) {
        self.process.signal(Signal::KILL);
        self.process.wait(&self.name);
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let state = self.process.exit_status().map_or("running".into(), |end| end.to_string());
            eprintln!("--- the log of {} ({state}) ---\n{}", self.name, self.process.stderr_tail());
        }
    }
}
