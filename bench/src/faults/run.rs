//! A run: rounds of faults under load, each followed by healing, until the time is up or something
//! is found.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};

use super::fault::Kind;
use super::healing::{self, PATIENCE, Verdict};
use super::history::{Clients, Load, Report, TOPICS};
use super::node::{CLIENT_PORT, Recipe, address};
use super::plan::{Planner, REPLICAS, Round};
use super::testbed::{Effect, Testbed};
use crate::cluster::{Layout, Session};
use crate::interrupt;

const ROUND: Duration = Duration::from_secs(30);

/// How often the nodes are looked after between two actions.
const TICK: Duration = Duration::from_millis(20);

#[derive(Default)]
struct Tally {
    faults: BTreeMap<Kind, usize>,
    rounds: usize,
    /// In the last comparison of the replicas.
    records_compared: u64,
    /// Those that show in the cluster, and not in the history.
    anomalies: Vec<String>,
}

pub struct Run {
    /// Before the cluster, so that the clients end first.
    load: Load,
    testbed: Testbed,
    planner: Planner,
    began: Instant,
    tally: Tally,
}

impl Run {
    pub fn start(
        recipe: Recipe,
        clients: &Clients,
        seed: u64,
        kinds: &[Kind],
        dir: &Path,
    ) -> Result<Self> {
        let nodes = recipe.nodes;
        let mut testbed = Testbed::start(recipe, dir)?;
        let await_whole = |testbed: &mut Testbed| {
            healing::await_whole(testbed)?.map_err(|reason| {
                anyhow!("the cluster did not start: {}", testbed.crashes.first().unwrap_or(&reason))
            })
        };
        await_whole(&mut testbed)?;
        let bootstrap: Vec<_> = (1..=nodes).map(|node| address(node, CLIENT_PORT)).collect();
        let mut session = Session::open(&bootstrap[0].to_string())?;
        for topic in TOPICS {
            let (partitions, replicas) = (topic.partitions as usize, Some(REPLICAS));
            let layout = Layout::Spread { partitions, replicas };
            session.create_topic(topic.name, layout, topic.settings)?;
        }
        let load = Load::start(clients, &bootstrap, seed, dir)?;
        ensure!(load.require_progress(PATIENCE)?, "the clients get nowhere even without faults");
        // By now the clients have made the coordinators' topics.
        let partitions = await_whole(&mut testbed)?.into_keys().collect();
        let planner = Planner::new(seed, nodes, partitions, kinds.into());
        Ok(Self { load, testbed, planner, began: Instant::now(), tally: Tally::default() })
    }

    pub fn last_for(mut self, duration: Duration) -> Result<Summary> {
        let mut is_healed = true;
        while self.began.elapsed() < duration && is_healed && self.testbed.crashes.is_empty() {
            let round = self.planner.round(duration.min(ROUND));
            self.tally.rounds += 1;
            self.say(&format!("round {}: node {} may lose data", self.tally.rounds, round.fragile));
            self.inflict(&round)?;
            let verdict = self.heal()?;
            is_healed = verdict.is_ok();
            self.say(verdict.as_ref().err().map_or("healed", |anomaly| anomaly));
            self.tally.anomalies.extend(verdict.err());
        }
        self.finish()
    }

    fn say(&self, text: &str) {
        let seconds = self.began.elapsed().as_secs_f64();
        println!("{:3}:{:04.1}  {text}", (seconds / 60.0) as u64, seconds % 60.0);
        self.load.note(text);
    }

    fn inflict(&mut self, round: &Round) -> Result<()> {
        let mut previous = Duration::ZERO;
        for step in round.steps() {
            // From the last action's end, so that a slow one does not squeeze those after it.
            let due = Instant::now() + (step.at - std::mem::replace(&mut previous, step.at));
            while Instant::now() < due {
                interrupt::check()?;
                self.testbed.tend()?;
                std::thread::sleep(TICK);
            }
            let Some(fault) = step.starts else {
                self.testbed.apply(step.action)?;
                continue;
            };
            self.load.surge();
            match self.testbed.apply(step.action)? {
                Effect::Done => self.say(&fault.to_string()),
                Effect::DoneAt(place) => self.say(&format!("{fault}, {place}")),
                Effect::Missed => continue,
            }
            *self.tally.faults.entry(fault.kind).or_default() += 1;
        }
        Ok(())
    }

    fn heal(&mut self) -> Result<Verdict<()>> {
        // Only a node that has crashed is still down.
        self.testbed.start_all()?;
        if let Err(anomaly) = healing::await_whole(&mut self.testbed)? {
            return Ok(Err(anomaly));
        }
        if !self.load.require_progress(PATIENCE)? {
            return Ok(Err("the cluster looks whole, but clients make no progress".into()));
        }
        let records = healing::await_equal_replicas(&mut self.testbed)?;
        Ok(records.map(|records| self.tally.records_compared = records))
    }

    fn finish(self) -> Result<Summary> {
        let Self { load, mut testbed, began, mut tally, .. } = self;
        let duration = began.elapsed();
        let report = load.finish(PATIENCE);
        interrupt::check()?;
        let unchecked =
            |error| tally.anomalies.push(format!("cannot check the history: {error:#}"));
        let report = report.map_err(unchecked).ok();
        testbed.tend()?;
        tally.anomalies.append(&mut testbed.crashes);
        for node in testbed.nodes() {
            tally.anomalies.extend(node.panic()?);
        }
        Ok(Summary { duration, tally, report })
    }
}

pub struct Summary {
    duration: Duration,
    tally: Tally,
    report: Option<Report>,
}

impl Summary {
    pub fn anomalies(&self) -> usize {
        self.tally.anomalies.len() + self.report.as_ref().map_or(0, |it| it.anomalies.len())
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Tally { faults, rounds, records_compared, anomalies } = &self.tally;
        let (total, minutes) = (faults.values().sum::<usize>(), self.duration.as_secs_f64() / 60.0);
        writeln!(f, "Faults: {total} in {minutes:.1} minutes. Rounds: {rounds}")?;
        faults.iter().try_for_each(|(kind, count)| writeln!(f, "  {kind:18} {count:5}"))?;
        writeln!(f, "Records in the last comparison of replicas: {records_compared}")?;
        if let Some(report) = &self.report {
            writeln!(f, "{}", report.to_string().trim_end())?;
        }
        anomalies.iter().try_for_each(|anomaly| writeln!(f, "Anomaly: {anomaly}"))?;
        write!(f, "Anomalies in all: {}", self.anomalies())
    }
}
