//! What can be seen of a broker from outside: its files, and its process.

use std::fs;
use std::path::{Path, PathBuf};

use super::{Broker, Topic};

/// What is in a directory, in order.
#[track_caller]
pub fn entries(dir: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

/// A field of the `status` file in the `/proc` directory of a process or thread.
#[track_caller]
pub fn status_field(task: &Path, name: &str) -> String {
    let status = fs::read_to_string(task.join("status")).unwrap();
    let value = status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
    value.expect("the field exists").trim().into()
}

impl Broker {
    pub fn partition_dir(&self, topic: &Topic, partition: i32) -> PathBuf {
        self.data_dir().join(format!("{}-{partition}", topic.name))
    }

    /// A partition's `.log` files, oldest first.
    pub fn segments(&self, topic: &Topic, partition: i32) -> Vec<PathBuf> {
        let mut files = entries(&self.partition_dir(topic, partition));
        files.retain(|path| path.extension().is_some_and(|extension| extension == "log"));
        files
    }

    pub fn proc_dir(&self) -> PathBuf {
        format!("/proc/{}", self.pid()).into()
    }

    /// A kind of memory, such as `RssAnon`.
    pub fn memory_bytes(&self, kind: &str) -> usize {
        let kibibytes = status_field(&self.proc_dir(), kind);
        kibibytes.trim_end_matches(" kB").parse::<usize>().unwrap() << 10
    }

    /// How many of its descriptors lead to something whose name contains `pattern`.
    pub fn descriptors(&self, pattern: &str) -> usize {
        let targets = entries(&self.proc_dir().join("fd")).into_iter().flat_map(fs::read_link);
        targets.filter(|target| target.to_string_lossy().contains(pattern)).count()
    }
}

/// Each of `parts` must be in a command's `output`.
#[track_caller]
pub fn assert_shows(output: &str, parts: &[&str]) {
    for part in parts {
        assert!(output.contains(part), "{part:?} is not in:\n{output}");
    }
}
