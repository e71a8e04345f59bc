//! `spliceway cluster`: looking at a cluster and moving its partitions, over Kafka's protocol.

mod admin;
mod console;
mod job;
mod mover;
mod plan;
mod report;
mod status;
mod text;
mod throttle;
mod view;

use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use spliceway_protocol::BrokerId;

use super::Failure;
use crate::settings::{Address, read_size};
use admin::Admin;
use console::Console;
use job::{Goal, Job};
use status::Status;

const AFTER_HELP: &str = "\
Prints the plan and carries it out, without asking. If it is interrupted, the moves that it has \
started go on, still throttled; run it again to finish.";

pub(super) fn command() -> Command {
    let flag = |name| Arg::new(name).long(name).action(ArgAction::SetTrue);
    let option = |name, value| Arg::new(name).long(name).value_name(value);
    let bootstrap = option("bootstrap-server", "HOST:PORT")
        .global(true)
        .value_delimiter(',')
        .value_parser(address)
        .default_value("127.0.0.1:9092")
        .help("Any broker of the cluster, or several with commas");
    let moving = [
        flag("dry-run").help("Only show the plan"),
        option("throttle", "RATE")
            .value_parser(rate)
            .help("Bytes a second that each broker may send, and receive, for moves, as in 50MiB"),
        option("max-moves", "N")
            .value_parser(value_parser!(u16).range(1..))
            .default_value("10")
            .help("How many partitions are copied at a time"),
        flag("json").help("Print the plan for kafka-reassign-partitions, and the rest on stderr"),
    ];
    let status = Command::new("status")
        .about("Show the brokers, the quorum, and the partitions that are not at rest")
        .arg(flag("json").help("Print JSON"));
    let rebalance = Command::new("rebalance")
        .about("Even out replicas and preferred leaders over the live brokers");
    let node = Arg::new("NODE").required(true).value_parser(value_parser!(i32).range(0..));
    let drain = Command::new("drain")
        .about("Move every replica off a broker, which may be dead")
        .arg(node.help("The broker's id"));
    Command::new("cluster")
        .about("Inspect a running cluster, and move its partitions")
        .subcommand_required(true)
        .arg_required_else_help(true)
        .arg(bootstrap)
        .subcommand(status)
        .subcommands([rebalance, drain].map(|it| it.args(&moving).after_help(AFTER_HELP)))
}

fn address(text: &str) -> Result<String, &'static str> {
    Address::parse(text.trim()).map(|address| address.to_string()).ok_or("expected HOST:PORT")
}

fn rate(text: &str) -> Result<u64, &'static str> {
    let size = read_size(text.strip_suffix("/s").unwrap_or(text));
    size.ok_or("expected a positive number of bytes a second, such as 500kB or 50MiB")
}

pub(super) fn run(arguments: &ArgMatches) -> Result<(), Failure> {
    let (name, arguments) = arguments.subcommand().expect("a subcommand is required");
    let bootstrap = arguments.get_many("bootstrap-server").into_iter().flatten().cloned();
    let mut admin = Admin::connect(bootstrap.collect()).map_err(Failure::Run)?;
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
