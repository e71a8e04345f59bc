//! One scenario on one cluster: the writes, the fault, the repair and the audit.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use spliceway_protocol::Offset;
use spliceway_protocol::batch::{Batch, RecordIter};

use super::arena::Arena;
use super::journal::{Client, Journal, Label};
use super::pressure;
use super::scenario::{NODES, PARTITIONS, Plan, Scenario, others};
use super::writers::Writers;
use crate::cluster::{Edge, Layout, Topic};
use crate::compare::host::Cores;
use crate::compare::node;
use crate::compare::process::{Process, tethered};
use crate::interrupt::{self, wait_for};
use crate::load::unix_time;
use crate::units::{MB, MIB};
use crate::workload::Workload;

/// How long the clients write before the fault, and after they have got over it.
const MARGIN: Duration = Duration::from_millis(1500);
/// The length of [`Scenario::NoFault`].
const QUIET: Duration = Duration::from_secs(10);
/// A fault is undone after this long even if a client is still stuck. It is more than twice the
/// default request timeout, and less than the time after which a client gives a record up.
const LONGEST_FAULT: Duration = Duration::from_secs(75);
/// For what a whole cluster should do at once.
const AMPLE: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Default, Serialize)]
pub struct Trial {
    /// The longest silence of any partition during the fault.
    pub gap_ms: BTreeMap<Client, f64>,
    /// Clients whose gap lasted until the fault was undone.
    pub stuck: Vec<Client>,
    /// The same from the repair until the node was back in sync.
    pub return_gap_ms: BTreeMap<Client, f64>,
    /// Partitions whose leader or leader epoch changed during the fault.
    pub leaders_changed: usize,
    /// All were read back.
    pub acknowledged: usize,
    pub client_errors: BTreeMap<String, usize>,
    /// The background load just before the fault.
    pub load_mb_per_second: Option<f64>,
}

/// `turn` counts the trials so far.
pub fn run(arena: &mut Arena, scenario: Scenario, turn: usize, loaded: bool) -> Result<Trial> {
    let quorum_leader = arena.quorum_leader()?;
    let plan = scenario.plan(quorum_leader, turn);
    let topic = arena.new_topic(Layout::Assigned(plan.replicas.clone()), &[])?;
    let (brokers, log) = (arena.addresses().join(","), arena.log("client"));
    let mut writers = arena.stage.client.start(&brokers, &topic.name, PARTITIONS, &log)?;
    writers.expect_writes(AMPLE)?;

    let mut trial = Trial::default();
    let load = loaded.then(|| Load::start(arena)).transpose()?;
    match &load {
        Some(load) => trial.load_mb_per_second = Some(load.rate()?),
        None => interrupt::sleep(MARGIN)?,
    }
    ensure!(arena.quorum_leader()? == quorum_leader, "the quorum's leader changed with no fault");
    let faulty = endure(arena, &plan, &topic, &mut writers, &mut trial)?;
    // A returning node might never catch up with a load that takes all it can get.
    let load_topic = load.map(|load| load.topic);

    plan.fault.iter().try_for_each(|&(fault, victim)| arena.repair(fault, victim))?;
    arena.await_whole(&topic)?;
    writers.expect_writes(AMPLE)?;
    let returning = faulty.end..unix_time();
    let journal = writers.finish()?;
    audit(arena, &topic, &journal)?;
    for topic in load_topic.iter().chain([&topic]) {
        node::delete_topic(arena.nodes(), topic)?;
    }
    Ok(Trial {
        gap_ms: gaps(&journal, &faulty),
        return_gap_ms: plan.fault.map(|_| gaps(&journal, &returning)).unwrap_or_default(),
        acknowledged: journal.acknowledged(),
        client_errors: journal.errors,
        ..trial
    })
}

/// Keeps up the fault until the clients have got over it. Returns the time that it lasted.
fn endure(
    arena: &mut Arena,
    plan: &Plan,
    topic: &Topic,
    writers: &mut Writers,
    trial: &mut Trial,
) -> Result<Range<Duration>> {
    let witness = plan.fault.map_or(NODES[0], |(_, victim)| others(victim)[0]);
    let before = arena.session(witness)?.partitions(&topic.name)?;
    for (partition, replicas) in before.iter().zip(&plan.replicas) {
        let as_made =
            partition.leader_id == replicas[0] && partition.isr_nodes.len() == NODES.len();
        ensure!(as_made, "a leader or an ISR changed with no fault: {partition:?}");
    }
    let start = unix_time();
    match plan.fault {
        Some((fault, victim)) => arena.inflict(fault, victim)?,
        None => interrupt::sleep(QUIET)?,
    }
    trial.stuck = writers.await_writes(LONGEST_FAULT)?;
    interrupt::sleep(MARGIN)?;
    let after = arena.session(witness)?.partitions(&topic.name)?;
    let changes = before.iter().zip(&after).filter(|(old, new)| {
        (old.leader_id, old.leader_epoch) != (new.leader_id, new.leader_epoch)
    });
    trial.leaders_changed = changes.count();
    Ok(start..unix_time())
}

fn gaps(journal: &Journal, window: &Range<Duration>) -> BTreeMap<Client, f64> {
    let gap = |client| (client, journal.longest_gap(client, window).as_secs_f64() * 1e3);
    Client::BOTH.map(gap).into()
}

fn audit(arena: &Arena, topic: &Topic, journal: &Journal) -> Result<()> {
    for partition in 0..PARTITIONS {
        // Leadership may be on its way back to the node that was lost.
        let stored =
            persist(|| read(&arena.session(NODES[0])?.leaders(&topic.name)?, partition as i32))?;
        journal.audit(partition, &stored).with_context(|| format!("partition {partition}"))?;
    }
    persist(|| node::compare_replicas(arena.nodes(), topic))
}

/// Repeats `attempt` until it succeeds, and in the end fails as it did.
fn persist<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let start = Instant::now();
    wait_for("the cluster to settle", Duration::MAX, || match attempt() {
        Err(_) if start.elapsed() < AMPLE => Ok(None),
        outcome => outcome.map(Some),
    })
}

fn read(topic: &Topic, partition: i32) -> Result<Vec<(Offset, Label)>> {
    let (mut stored, mut next) = (Vec::new(), Offset(0));
    let end = topic.offsets_now(Edge::End)?[&partition];
    while next < end {
        let (mut batches, from) = (topic.read(partition, next, MIB as i32)?, next);
        while let Some(Batch { header, body }) = Batch::split_from(&mut batches)? {
            for record in RecordIter::new(&header, &body) {
                let record = record?;
                let value = String::from_utf8_lossy(record.value.unwrap_or_default());
                let label =
                    Label::parse(&value).with_context(|| format!("nobody sent {value:?}"))?;
                stored.push((record.offset, label));
            }
            next = header.next_offset();
        }
        ensure!(next > from, "partition {partition} ends at {end}, and has nothing at {from}");
    }
    Ok(stored)
}

/// The background load, on a topic of its own.
struct Load {
    topic: Topic,
    _process: Process,
}

impl Load {
    fn start(arena: &mut Arena) -> Result<Self> {
        let layout =
            Layout::Spread { partitions: pressure::LIKE.partitions(), replicas: Some(NODES.len()) };
        // Retention bounds what it leaves on the disk.
        let topic = arena.new_topic(layout, Workload::Drain.topic_configs())?;
        let mut command = tethered(std::env::current_exe()?, &Cores::allowed()?)?;
        command.args(["pressure", "--topic", &topic.name]).args(arena.addresses());
        Ok(Self { topic, _process: Process::spawn(&mut command, &arena.log("load"))? })
    }

    /// In MB a second, once it has had time to get going.
    fn rate(&self) -> Result<f64> {
        let records = || {
            anyhow::Ok(self.topic.offsets_now(Edge::End)?.values().map(|end| end.0).sum::<i64>())
        };
        wait_for("the background load", AMPLE, || Ok((records()? > 0).then_some(())))?;
        interrupt::sleep(MARGIN)?;
        let (before, start) = (records()?, Instant::now());
        interrupt::sleep(MARGIN)?;
        let bytes =
            (records()? - before) as usize * pressure::LIKE.producers().payload.bytes_per_record();
        Ok(bytes as f64 / MB / start.elapsed().as_secs_f64())
    }
}
