//! Drives kcat as if it had the interface of the other client programs.

use std::net::SocketAddr;
use std::process::Command;

use crate::harness::{run, run_with_input};
use crate::programs::{Job, Line, NULL};

fn kcat(mode: &str, address: SocketAddr, topic: &str) -> Command {
    let mut command = Command::new("kcat");
    command.args([mode, "-b", &address.to_string(), "-t", topic]);
    command
}

fn has_null(line: &Line) -> bool {
    line.key == NULL || line.value == NULL
}

/// kcat writes null by taking every empty field for it, so a record cannot have both.
pub fn can_write(line: &Line) -> bool {
    !has_null(line) || !(line.key.is_empty() || line.value.is_empty())
}

/// The partition, the headers and the meaning of an empty field hold for a whole run.
pub fn produce(address: SocketAddr, job: &Job, lines: &[Line]) {
    let alike = |a: &Line, b: &Line| {
        (a.partition, &a.headers, has_null(a)) == (b.partition, &b.headers, has_null(b))
    };
    for run in lines.chunk_by(alike) {
        let mut command = kcat("-P", address, &job.topic);
        command.args(["-K", "\t", "-p", &run[0].partition.to_string()]);
        command.args(has_null(&run[0]).then_some("-Z"));
        command.args(job.setting.iter().flat_map(|setting| ["-X", setting]));
        for header in run[0].headers.split_terminator(',') {
            command.args(["-H", header.strip_suffix("=NULL").unwrap_or(header)]);
        }
        let input = run.iter().map(|line| format!("{}\t{}\n", line.key, line.value));
        run_with_input(&mut command, input.collect::<String>().replace(NULL, "").as_bytes());
    }
}

pub fn consume(address: SocketAddr, topic: &str, count: usize) -> Vec<String> {
    let mut command = kcat("-C", address, topic);
    command.args(["-o", "beginning", "-c", &count.to_string()]);
    // Null shows only as a length of -1, so the key and the value each follow their length.
    command.args(["-f", "%t\t%o\t%T\t%p\t%K:%k\t%S:%s\t%h\n"]);
    let field = |field| match str::split_once(field, ':') {
        Some(("-1", _)) => NULL,
        Some((_, content)) => content,
        None => field,
    };
    let output = run(&mut command);
    output.lines().map(|line| line.split('\t').map(field).collect::<Vec<_>>().join("\t")).collect()
}

pub fn join(address: SocketAddr, group: &str, topic: &str, settings: &[&str]) -> Command {
    let mut command = Command::new("kcat");
    command.args(["-G", group, "-b", &address.to_string(), "-X", "auto.offset.reset=earliest"]);
    command.args(settings.iter().flat_map(|setting| ["-X", setting]));
    command.args(["-u", "-f", "%t\t%o\t%T\t%p\t%k\t%s\t%h\n", topic]);
    command
}
