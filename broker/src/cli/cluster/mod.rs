//! `spliceway cluster`: looking at a cluster and moving its partitions, over Kafka's protocol.

mod admin;
mod console;
mod mover;
mod plan;
mod report;
mod status;
mod text;
mod throttle;
mod view;

use anyhow::{anyhow, bail, ensure};
use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use indicatif::HumanBytes;
use spliceway_protocol::BrokerId;

use super::Failure;
use crate::settings::{Address, read_size};
use admin::Admin;
use console::Console;
use mover::Mover;
use plan::Plan;
use status::Status;
use throttle::Throttle;
use view::View;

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
        "rebalance" => Job::new(admin, arguments).rebalance(),
        _ => {
            let node = BrokerId(*arguments.get_one("NODE").expect("it is required"));
            Job::new(admin, arguments).drain(node)
        }
    };
    outcome.map_err(Failure::Run)
}

fn status(admin: &mut Admin, as_json: bool) -> anyhow::Result<()> {
    let status = Status::read(admin)?;
    Console::Stdout.say(if as_json { status.json().to_string() } else { status.text() });
    Ok(())
}

/// One run of a command that moves partitions.
struct Job {
    admin: Admin,
    console: Console,
    as_json: bool,
    is_dry_run: bool,
    rate: Option<u64>,
    max_moves: u16,
}

impl Job {
    fn new(admin: Admin, arguments: &ArgMatches) -> Self {
        let as_json = arguments.get_flag("json");
        Self {
            admin,
            console: if as_json { Console::Stderr } else { Console::Stdout },
            as_json,
            is_dry_run: arguments.get_flag("dry-run"),
            rate: arguments.get_one("throttle").copied(),
            max_moves: *arguments.get_one("max-moves").expect("it has a default"),
        }
    }

    fn rebalance(mut self) -> anyhow::Result<()> {
        let view = self.survey()?;
        report::left_alone(&view).iter().for_each(|line| self.console.say(line));
        self.follow(&plan::rebalance(&view), view)?;
        if !self.is_dry_run {
            self.console.say("The cluster is balanced.");
        }
        Ok(())
    }

    /// Moves what can move even if the rest cannot, since each copy of a dead broker's data counts.
    fn drain(mut self, broker: BrokerId) -> anyhow::Result<()> {
        let view = self.survey()?;
        let known = view.all_brokers();
        ensure!(
            known.contains(&broker),
            "no broker has the id {broker}, only {}",
            text::ids(&known)
        );
        let plan = plan::drain(&view, broker);
        let stranded = report::stranded(&plan, broker);
        if stranded.is_some() && !plan.moves.is_empty() {
            let count = report::partitions(plan.stranded.len());
            self.console.say(format!("The plan leaves out {count} that cannot move."));
        }
        self.follow(&plan, view)?;
        if let Some(why) = stranded {
            bail!(why);
        }
        if !self.is_dry_run {
            let mut late = View::read(&mut self.admin)?.partitions;
            late.retain(|partition| partition.replicas.contains(&broker));
            let names = text::some_of(late.iter().map(|partition| &partition.name));
            ensure!(late.is_empty(), "broker {broker} was given {names} meanwhile; drain it again");
            self.console.say(format!("Broker {broker} has no replicas."));
        }
        Ok(())
    }

    fn survey(&mut self) -> anyhow::Result<View> {
        let mut view = View::read(&mut self.admin)?;
        for broker in view.measure(&mut self.admin) {
            self.console.say(format!("Broker {broker} does not answer, so sizes may be too low."));
        }
        Ok(view)
    }

    /// Even an empty plan has work: an interrupted run may have stopped after its last move.
    fn follow(&mut self, plan: &Plan, view: View) -> anyhow::Result<()> {
        if self.as_json {
            Console::Stdout.say(report::json(plan));
        }
        match plan.moves.is_empty() {
            true if plan.stranded.is_empty() => self.console.say("Nothing needs to move."),
            true => {}
            false => self.console.say(report::plan(&view, plan)),
        }
        if self.is_dry_run {
            return Ok(());
        }
        let mut throttle = Throttle::resume(&self.admin)?;
        if let Err(error) = self.carry_out(plan, view, &mut throttle) {
            let note = "moves that have started go on, and the throttle stays until a run finishes";
            return Err(if throttle.pending().is_some() {
                anyhow!("{error:#}\n{note}")
            } else {
                error
            });
        }
        if throttle.pending().is_some() {
            let failures = throttle.restore(&mut self.admin)?;
            ensure!(failures.is_empty(), "{}\nrun this again to restore them", failures.join("\n"));
            self.console.say("Restored the earlier throttle settings.");
        }
        let elected = mover::elect_preferred(&mut self.admin)?;
        if elected > 0 {
            self.console
                .say(format!("Elected the preferred leader of {}.", report::partitions(elected)));
        }
        Ok(())
    }

    fn carry_out(
        &mut self,
        plan: &Plan,
        view: View,
        throttle: &mut Throttle,
    ) -> anyhow::Result<()> {
        if let Some(rate) = self.rate {
            throttle.impose(&mut self.admin, &view, &plan.moves, rate)?;
            if let Some(file) = throttle.pending() {
                let (rate, file) = (HumanBytes(rate), file.display());
                self.console
                    .say(format!("Throttled to {rate}/s. The earlier settings are in {file}."));
            }
        }
        Mover::new(&mut self.admin, throttle, self.console, &plan.moves, self.max_moves.into())
            .run(view)
    }
}
