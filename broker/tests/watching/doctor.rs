//! `spliceway doctor`, whose verdict must be that of a real start.

use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use crate::harness::{Broker, Process, assert_shows, entries, run};
use crate::spliceway;

/// The findings of the checks that fail, with a limit such as `--nofile=64`.
fn failures(limit: &str, arguments: &[&str]) -> String {
    let mut command = Command::new("prlimit");
    command.args([limit, env!("CARGO_BIN_EXE_spliceway"), "doctor", "--json", "--shards", "2"]);
    let mut doctor = Process::spawn(&[], command.args(arguments), Stdio::null());
    let succeeded = doctor.wait("the doctor").success();
    let report: Value = serde_json::from_str(&doctor.stdout()).unwrap();

    let dir = TempDir::new().unwrap();
    let broker = Broker::builder().wrapper(["prlimit", limit]).data_dir(dir.path());
    let starts = arguments.iter().fold(broker, |it, argument| it.arg(argument)).try_start().is_ok();
    assert_eq!((&report["can_start"], succeeded), (&starts.into(), starts), "{report}");
    let checks = report["checks"].as_array().unwrap().iter();
    checks.filter(|check| check["status"] == "failure").map(Value::to_string).collect()
}

#[test]
fn it_fails_exactly_when_a_start_does() {
    let plenty = "--nofile=1024";
    assert_eq!(failures(plenty, &[]), "");
    assert_shows(&failures("--nofile=40", &[]), &["descriptors", "LimitNOFILE="]);
    assert_shows(&failures("--memlock=65536", &[]), &["64.00 KiB", "LimitMEMLOCK="]);
    assert_shows(&failures(plenty, &["--cores", "8000"]), &["choose --cores among"]);
    assert_shows(&failures(plenty, &["--set", "shrads=1"]), &["did you mean shards?"]);
    let keyless = [
        "--listener-security-protocol-map",
        "PLAINTEXT:SSL",
        "--ssl-keystore-location",
        "missing.pem",
    ];
    assert_shows(&failures(plenty, &keyless), &["on the listener PLAINTEXT"]);
    let file = tempfile::NamedTempFile::new().unwrap();
    let below_a_file = file.path().join("metadata");
    let arguments = ["--metadata-log-dir", below_a_file.to_str().unwrap()];
    assert_shows(&failures(plenty, &arguments), &["cannot be written"]);
}

#[test]
fn it_warns_of_data_in_memory_and_writes_nothing() {
    let dir = TempDir::new_in("/dev/shm").unwrap();
    let report = run(spliceway(&["doctor", "--set", "num.io.threads=8"]).current_dir(&dir));
    assert_shows(
        &report,
        &["ok    io_uring", "ignoring num.io.threads", "WARN  directory    ./data is on tmpfs"],
    );
    assert!(entries(dir.path()).is_empty());
}
