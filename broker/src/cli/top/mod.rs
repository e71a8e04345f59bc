//! `spliceway top`: the metrics of some nodes, live.

mod figures;
mod sample;
mod screen;
mod terminal;

use std::io::{self, IsTerminal, Write};
use std::pin::pin;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::{Arg, ArgAction, ArgMatches, Command};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::sleep;

use figures::{Figures, Interval};
use sample::Sample;
use screen::View;
use terminal::Terminal;

use super::Failure;
use crate::settings::Address;

const CTRL_C: u8 = 3;

/// Twice the time between the commits of a consumer with default settings.
const GROUP_WINDOW: Duration = Duration::from_secs(10);

const AFTER_HELP: &str = "\
P50 and P99 are of Produce requests, and SPLICE and COPY are fetched bytes a second. APPEND is the \
mean time of an append, and BEHIND the time that a group needs for its lag at its present rate.

Without a terminal, or with --json, it measures one interval, prints that and exits.";

pub(super) fn command() -> Command {
    let nodes = Arg::new("nodes")
        .value_name("HOST:PORT")
        .num_args(1..)
        .value_delimiter(',')
        .default_value("127.0.0.1:9404")
        .value_parser(address)
        .help("The --metrics-listen address of each node to show");
    let interval = Arg::new("interval")
        .long("interval")
        .value_name("SECONDS")
        .default_value("2")
        .value_parser(seconds)
        .help("Time between readings");
    let json = Arg::new("json").long("json").action(ArgAction::SetTrue).help("Print JSON");
    Command::new("top")
        .about("Show live throughput, latency and lag for each core, topic and group")
        .args([nodes, interval, json])
        .after_help(AFTER_HELP)
}

/// Also takes the URL that a broker prints at its start.
fn address(text: &str) -> Result<Address, &'static str> {
    let text =
        text.trim_start_matches("http://").trim_end_matches("/metrics").trim_end_matches('/');
    Address::parse(text).ok_or("expected HOST:PORT")
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.trim_end_matches('s').parse().ok().filter(|it| (0.1..=3600.0).contains(it));
    seconds.map(Duration::from_secs_f64).ok_or("expected seconds, 0.1 to 3600")
}

pub(super) fn run(arguments: &ArgMatches) -> Result<(), Failure> {
    let addresses = arguments.get_many::<Address>("nodes").into_iter().flatten();
    let nodes = addresses.map(|address| (address.clone(), History::default())).collect();
    let interval = *arguments.get_one("interval").expect("it has a default");
    let showing = show(Watcher { nodes, interval }, arguments.get_flag("json"));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.map_err(|error| Failure::Run(error.into()))?.block_on(showing).map_err(Failure::Run)
}

async fn show(mut watcher: Watcher, as_json: bool) -> Result<()> {
    let first = watcher.read().await;
    if first.problems.len() == watcher.nodes.len() {
        bail!("{}\ngive the address of a broker's --metrics-listen", first.problems.join("\n"));
    }
    if !as_json && io::stdin().is_terminal() && io::stdout().is_terminal() {
        return show_live(watcher, first).await;
    }
    let figures = watcher.next().await;
    let text = match as_json {
        true => serde_json::to_string_pretty(&figures)?,
        false => screen::lines(&figures, View::All, None).join("\n"),
    };
    let _nobody_is_reading = writeln!(io::stdout(), "{text}");
    Ok(())
}

async fn show_live(mut watcher: Watcher, mut figures: Figures) -> Result<()> {
    let mut resized = signal(SignalKind::window_change())?;
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let (mut terminal, mut view) = (Terminal::open()?, View::All);
    loop {
        let mut next = pin!(watcher.next());
        figures = loop {
            terminal.draw(&screen::lines(&figures, view, Some(terminal.size())))?;
            tokio::select! {
                figures = &mut next => break figures,
                key = terminal.keys.recv() => view = match key {
                    None | Some(b'q' | CTRL_C) => return Ok(()),
                    Some(b'a') => View::All,
                    Some(b'c') => View::Cores,
                    Some(b't') => View::Topics,
                    Some(b'g') => View::Groups,
                    Some(_) => view,
                },
                _ = resized.recv() => {}
                _ = terminate.recv() => return Ok(()),
                _ = interrupt.recv() => return Ok(()),
            }
        };
    }
}

struct Watcher {
    nodes: Vec<(Address, History)>,
    interval: Duration,
}

impl Watcher {
    async fn next(&mut self) -> Figures {
        sleep(self.interval).await;
        self.read().await
    }

    /// Reads all nodes at once. The first reading of a node has its levels, and rates of zero.
    async fn read(&mut self) -> Figures {
        let take = |address: Address| tokio::spawn(async move { Sample::take(&address).await });
        let readings: Vec<_> =
            self.nodes.iter().map(|(address, _)| take(address.clone())).collect();
        let mut problems = Vec::new();
        for ((address, history), reading) in self.nodes.iter_mut().zip(readings) {
            match reading.await.expect("a panic aborts the process") {
                Ok(sample) => history.add(sample),
                Err(error) => {
                    *history = History::default();
                    problems.push(format!("cannot read {address}: {error:#}"));
                }
            }
        }
        let intervals = self.nodes.iter().filter_map(|(_, history)| history.interval());
        Figures::new(&intervals.collect::<Vec<_>>(), problems)
    }
}

/// The last two samples of a node, and before them two that are a [`GROUP_WINDOW`] apart.
#[derive(Default)]
struct History(Vec<Sample>);

impl History {
    fn add(&mut self, sample: Sample) {
        self.0.push(sample);
        if let [_, anchor, spare, _, _] = &self.0[..] {
            let is_due = spare.at - anchor.at >= GROUP_WINDOW;
            self.0.remove(if is_due { 0 } else { 2 });
        }
    }

    fn interval(&self) -> Option<Interval<'_>> {
        let before = self.0.get(self.0.len().saturating_sub(2))?;
        Some(Interval { long_before: self.0.first()?, before, after: self.0.last()? })
    }
}
