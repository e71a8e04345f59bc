//! `spliceway doctor`: whether this host suits a broker, and what to change. It changes nothing.

mod cpu;
mod disks;
mod kernel;
mod limits;
mod listeners;

use std::fmt;
use std::io::{self, Write};

use anyhow::anyhow;
use clap::{Arg, ArgAction, ArgMatches, Command};
use serde::Serialize;

use super::{Failure, serve};
use crate::server::host;
use crate::settings::{Settings, Sources};

/// Of the flags of `serve`, which all work, those that `--help` shows.
const SHOWN_FLAGS: [&str; 5] = ["config", "set", "log.dirs", "cores", "shards"];

const AFTER_HELP: &str = "\
It takes every flag and variable of `spliceway serve`, and judges the host for those settings. Run \
it as the broker's user, in its container or unit. It exits with 1 if a check fails.";

pub(super) fn command() -> Command {
    let json = Arg::new("json").long("json").action(ArgAction::SetTrue).help("Print JSON");
    let settings = serve::arguments().map(|flag| {
        let is_shown = SHOWN_FLAGS.contains(&flag.get_id().as_str());
        flag.hide(!is_shown).help_heading(None)
    });
    Command::new("doctor")
        .about("Check this host and the settings, and say what to change")
        .arg(json)
        .args(settings)
        .after_help(AFTER_HELP)
}

pub(super) fn run(arguments: &ArgMatches) -> Result<(), Failure> {
    let findings = examine(serve::sources(arguments)).map_err(Failure::Run)?;
    let failures = findings.iter().filter(|finding| finding.status == Status::Failure).count();
    let text = if arguments.get_flag("json") {
        format!("{:#}\n", serde_json::json!({ "can_start": failures == 0, "checks": findings }))
    } else {
        findings.iter().map(Finding::to_string).collect()
    };
    let _nobody_is_reading = io::stdout().write_all(text.as_bytes());
    match failures {
        0 => Ok(()),
        _ => Err(Failure::Run(anyhow!("a broker would not start here"))),
    }
}

fn examine(sources: Sources) -> anyhow::Result<Vec<Finding>> {
    let (settings, mut findings) = read_settings(sources);
    let allowed = host::allowed_cores()?;
    let cores = settings.cores.as_ref().unwrap_or(&allowed);
    let shards = settings.shards.unwrap_or(cores.len());
    findings.extend([
        listeners::examine(&settings),
        kernel::version(),
        kernel::io_uring(&settings),
    ]);
    findings.extend([cpu::cores(cores, &allowed, shards), cpu::quota(shards.min(cores.len()))]);
    findings.extend([limits::descriptors(shards), limits::memlock(), limits::maps()]);
    findings.push(limits::pipes(&settings, shards));
    for dir in settings.directories() {
        findings.extend(disks::examine(dir));
    }
    Ok(findings)
}

/// With wrong settings, the host is judged for the defaults.
fn read_settings(sources: Sources) -> (Settings, Vec<Finding>) {
    let check = Check("settings");
    match sources.read() {
        Ok((settings, notes)) => {
            let notes = notes.into_iter().map(|note| check.ok(note));
            (settings, [check.ok("valid")].into_iter().chain(notes).collect())
        }
        Err(problems) => {
            let (defaults, _) = Sources::default().read().expect("the defaults are valid");
            let fail = |problem| Finding { status: Status::Failure, ..check.ok(problem) };
            (defaults, problems.to_string().lines().map(String::from).map(fail).collect())
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Ok,
    /// The broker would run, but slowly or at a risk.
    Warning,
    Failure,
}

#[derive(Debug, Serialize)]
struct Finding {
    check: &'static str,
    status: Status,
    found: String,
    advice: Option<String>,
}

/// The name under which findings are made.
#[derive(Clone, Copy)]
struct Check(&'static str);

impl Check {
    fn ok(self, found: impl Into<String>) -> Finding {
        Finding { check: self.0, status: Status::Ok, found: found.into(), advice: None }
    }

    fn warn(self, found: impl Into<String>, advice: impl Into<String>) -> Finding {
        Finding { status: Status::Warning, advice: Some(advice.into()), ..self.ok(found) }
    }

    fn fail(self, found: impl Into<String>, advice: impl Into<String>) -> Finding {
        Finding { status: Status::Failure, ..self.warn(found, advice) }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let status = match self.status {
            Status::Ok => "ok",
            Status::Warning => "WARN",
            Status::Failure => "FAIL",
        };
        writeln!(f, "{status:4}  {:11}  {}", self.check, self.found)?;
        self.advice.iter().try_for_each(|advice| writeln!(f, "{:19}-> {advice}", ""))
    }
}

/// The number in a file of `/proc` or `/sys`.
fn read_number(path: impl AsRef<std::path::Path>) -> Option<u64> {
    std::fs::read_to_string(path).ok()?.trim().parse().ok()
}
