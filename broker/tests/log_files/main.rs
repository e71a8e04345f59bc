//! A partition's files: Kafka's tools read ours, we read Kafka's, and `spliceway log` reads both.

mod commands;
mod groups;
#[path = "../harness/mod.rs"]
mod harness;
mod interchange;
mod reference;
mod workload;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The files of a directory, by name.
type Files = BTreeMap<String, Vec<u8>>;

fn partition_dir(data_dir: &Path, topic: &str) -> PathBuf {
    data_dir.join(format!("{topic}-0"))
}

fn read_files(dir: &Path) -> Files {
    let entries = fs::read_dir(dir).unwrap().map(Result::unwrap);
    entries
        .map(|it| (it.file_name().into_string().unwrap(), fs::read(it.path()).unwrap()))
        .collect()
}

fn write_files(dir: &Path, files: &Files) {
    fs::create_dir_all(dir).unwrap();
    files.iter().for_each(|(name, bytes)| fs::write(dir.join(name), bytes).unwrap());
}

/// `spliceway log WORDS... PATH`.
fn log_command(words: &[&str], path: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_spliceway"));
    command.arg("log").args(words).arg(path);
    command
}
