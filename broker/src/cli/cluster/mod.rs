//! `spliceway cluster`: looking at a cluster and moving its partitions, over Kafka's protocol.

mod console;
mod job;
mod mover;
mod plan;
mod report;
mod status;
mod throttle;
mod view;

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches, value_parser};
use spliceway_protocol::BrokerId;

use super::Failure;
use super::client::{Admin, ClientOptions};
use crate::settings::read_size;
use console::Console;
use job::{Goal, Job};
use status::Status;

const AFTER_HELP: &str = "\
Prints the plan and carries it out, without asking. If it is interrupted, the moves that it has \
started go on, still throttled; run it again to finish. With --json, the plan is printed for \
kafka-reassign-partitions, and the rest goes to standard error.";

pub(super) fn command() -> Command {
    let flag = |name| Arg::new(name).long(name).action(ArgAction::SetTrue);
    let option = |name, value| Arg::new(name).long(name).value_name(value);
    let moving = [
        flag("dry-run").help("Only show the plan"),
        option("throttle", "RATE")
            .value_parser(rate)
            .help("Bytes a second that each broker may send, and receive, for moves, as in 50MiB"),
        option("max-moves", "N")
            .value_parser(value_parser!(u16).range(1..))
            .default_value("10")
            .help("How many partitions are copied at a time"),
    ];
    let status = Command::new("status")
        .about("Show the brokers, the quorum, and the partitions that are not at rest");
    let rebalance = Command::new("rebalance")
        .about("Even out replicas and preferred leaders over the live brokers");
    let node = Arg::new("NODE").required(true).value_parser(value_parser!(i32).range(0..));
    let drain = Command::new("drain")
        .about("Move every replica off a broker, which may be dead")
        .arg(node.help("The broker's id"));
    ClientOptions::augment_args(Command::new("cluster"))
        .about("Inspect a running cluster, and move its partitions")
        .subcommand_required(true)
        .arg_required_else_help(true)
        .subcommand(status)
        .subcommands([rebalance, drain].map(|it| it.args(&moving).after_help(AFTER_HELP)))
}

fn rate(text: &str) -> Result<u64, &'static str> {
    let size = read_size(text.strip_suffix("/s").unwrap_or(text));
    size.ok_or("expected a positive number of bytes a second, such as 500kB or 50MiB")
}

pub(super) fn run(arguments: &ArgMatches) -> Result<(), Failure> {
    let (name, arguments) = arguments.subcommand().expect("a subcommand is required");
    let options = ClientOptions::from_arg_matches(arguments).expect("clap has checked them");
    let mut admin = options.connect()?;
    let outcome = match name {
        "status" => status(&mut admin, arguments.get_flag("json")),
        "rebalance" => job(admin, Goal::Rebalance, arguments).run(),
        _ => {
            let node = BrokerId(*arguments.get_one("NODE").expect("it is required"));
            job(admin, Goal::Drain(node), arguments).run()
        }
    };
    outcome.map_err(Failure::Run)
}

fn status(admin: &mut Admin, as_json: bool) -> anyhow::Result<()> {
    let status = Status::read(admin)?;
    Console::Stdout.say(if as_json { status.json().to_string() } else { status.text() });
    Ok(())
}

fn job(admin: Admin, goal: Goal, arguments: &ArgMatches) -> Job {
    Job {
        admin,
        goal,
        console: if arguments.get_flag("json") { Console::Stderr } else { Console::Stdout },
        is_dry_run: arguments.get_flag("dry-run"),
        rate: arguments.get_one("throttle").copied(),
        max_moves: usize::from(*arguments.get_one::<u16>("max-moves").expect("it has a default")),
    }
}
