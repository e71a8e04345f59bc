//! The command line.

mod acl;
mod client;
mod cluster;
mod consume;
mod count;
mod doctor;
mod group;
mod log;
mod produce;
mod record;
mod serve;
mod text;
mod top;
mod topic;
mod user;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Command, FromArgMatches, Subcommand};
use clap_complete::Shell;

/// Why a command did not succeed.
enum Failure {
    /// It was asked wrongly, and did nothing. Exits with 2, as clap does.
    Usage(anyhow::Error),
    /// It tried. Exits with 1.
    Run(anyhow::Error),
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Self::Run(error)
    }
}

#[derive(Subcommand)]
enum Tool {
    /// List, describe, create, alter and delete topics
    Topic(topic::Topics),
    /// List and describe consumer groups, show their lag, and reset their offsets
    Group(group::Groups),
    /// Write the lines of standard input to a topic
    Produce(produce::Produce),
    /// Print the records of a topic
    Consume(consume::Consume),
    /// List, add and remove access rules
    Acl(acl::Acls),
    /// List SCRAM users, set their passwords, and delete them
    User(user::Users),
    /// Print a script that completes commands and options in a shell
    Completions { shell: Shell },
}

impl Tool {
    fn run(self) -> Result<(), Failure> {
        match self {
            Self::Topic(topics) => topics.run(),
            Self::Group(groups) => groups.run(),
            Self::Produce(produce) => produce.run(),
            Self::Consume(consume) => consume.run(),
            Self::Acl(acls) => acls.run(),
            Self::User(users) => users.run(),
            Self::Completions { shell } => Ok(print_completions(shell)?),
        }
    }
}

fn print_completions(shell: Shell) -> anyhow::Result<()> {
    // The generator panics at a failed write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command(), "spliceway", &mut script);
    Ok(io::stdout().write_all(&script)?)
}

fn command() -> Command {
    let command = Command::new("spliceway")
        .version(env!("CARGO_PKG_VERSION"))
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .max_term_width(100)
        .subcommand_required(true)
        .arg_required_else_help(true)
        .subcommand(serve::command());
    Tool::augment_subcommands(command)
        .subcommand(cluster::command())
        .subcommand(log::command())
        .subcommand(top::command())
        .subcommand(doctor::command())
}

pub fn run() -> ExitCode {
    let matches = command().get_matches();
    let outcome = match matches.subcommand() {
        Some(("serve", arguments)) => serve::run(arguments),
        Some(("cluster", arguments)) => cluster::run(arguments),
        Some(("log", arguments)) => log::run(arguments),
        Some(("top", arguments)) => top::run(arguments),
        Some(("doctor", arguments)) => doctor::run(arguments),
        _ => Tool::from_arg_matches(&matches).expect("clap has checked the arguments").run(),
    };
    let (error, code) = match outcome {
        Ok(()) => return ExitCode::SUCCESS,
        Err(Failure::Run(error)) if is_closed_pipe(&error) => return ExitCode::SUCCESS,
        Err(Failure::Run(error)) => (error, 1),
        Err(Failure::Usage(error)) => (error, 2),
    };
    eprintln!("error: {}", format!("{error:#}").replace('\n', "\n       "));
    ExitCode::from(code)
}

/// Whoever reads the output has had enough, as `head` does.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(|error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe)
}

#[test]
fn the_options_are_consistent() {
    command().debug_assert();
}
