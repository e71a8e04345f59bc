//! The command line.

mod cluster;
mod count;
mod doctor;
mod log;
mod serve;
mod top;

use std::process::ExitCode;

use clap::Command;

/// Why a command did not succeed.
enum Failure {
    /// It was asked wrongly, and did nothing. Exits with 2, as clap does.
    Usage(anyhow::Error),
    /// It tried. Exits with 1.
    Run(anyhow::Error),
}

fn command() -> Command {
    Command::new("spliceway")
        .version(env!("CARGO_PKG_VERSION"))
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .max_term_width(100)
        .subcommand_required(true)
        .arg_required_else_help(true)
        .subcommand(serve::command())
        .subcommand(cluster::command())
        .subcommand(log::command())
        .subcommand(top::command())
        .subcommand(doctor::command())
}

pub fn run() -> ExitCode {
    let outcome = match command().get_matches().subcommand() {
        Some(("serve", arguments)) => serve::run(arguments),
        Some(("cluster", arguments)) => cluster::run(arguments),
        Some(("log", arguments)) => log::run(arguments),
        Some(("top", arguments)) => top::run(arguments),
        Some(("doctor", arguments)) => doctor::run(arguments),
        _ => unreachable!("clap accepts only the subcommands that it was given"),
    };
    let (error, code) = match outcome {
        Ok(()) => return ExitCode::SUCCESS,
        Err(Failure::Run(error)) => (error, 1),
        Err(Failure::Usage(error)) => (error, 2),
    };
    eprintln!("error: {}", format!("{error:#}").replace('\n', "\n       "));
    ExitCode::from(code)
}
