//! The time from the start of a lone consumer in a new group to its first record.

use std::marker::PhantomData;
use std::slice::from_mut;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use spliceway_protocol::batch::Batch;

use super::repeated;
use crate::cluster::{Edge, PATIENCE, Topic};
use crate::compare::broker::Broker;
use crate::compare::drill::Drill;
use crate::compare::process::{Process, tethered};
use crate::compare::rig::{Placement, Rig};
use crate::compare::row::{Better, Measure};
use crate::compare::sample::Sample;
use crate::interrupt::wait_for;
use crate::load::{Generator, Pace};
use crate::member::{Member, offsets_in, rebalance};
use crate::workload::Workload;

/// One partition with a record.
const LIKE: Workload = Workload::Start;

pub trait Consumer {
    /// Joins `group`, and returns the time until it had a record of `topic`.
    fn time(rig: &Rig, broker: &Broker, group: &str, topic: &str) -> Result<Duration>;
}

/// Makes the requests that any client must, and never pauses between them.
pub struct Bare;

impl Consumer for Bare {
    fn time(_: &Rig, broker: &Broker, group: &str, topic: &str) -> Result<Duration> {
        let start = Instant::now();
        let mut bootstrap = broker.session()?;
        let topic = bootstrap.leaders(topic)?;
        let mut member = Member::connect(&mut bootstrap, group)?;
        member.enrol(&topic)?;
        rebalance(from_mut(&mut member), &topic)?;
        let committed = offsets_in(member.session.call(&member.offsets(&topic))?)?;
        ensure!(committed == [-1], "a new group has the offsets {committed:?}");
        let (partition, first) = topic.offsets(Edge::Start)?.pop_first().context("no partition")?;
        Batch::split_from(&mut topic.read(partition, first, 1)?)?.context("there is no record")?;
        let elapsed = start.elapsed();
        member.leave()?;
        Ok(elapsed)
    }
}

/// librdkafka with its defaults, from the launch of its process.
pub struct Kcat;

impl Consumer for Kcat {
    fn time(rig: &Rig, broker: &Broker, group: &str, topic: &str) -> Result<Duration> {
        const MARK: &str = "first-record";
        let mut command = tethered("kcat", rig.generator_cores(Placement::Apart))?;
        command.args(["-G", group, "-b", &broker.address(), "-X", "auto.offset.reset=earliest"]);
        command.args(["-q", "-u", "-f", MARK, topic]);
        let dir = rig.new_dir()?;
        let start = Instant::now();
        let kcat = Process::spawn(&mut command, &dir.path().join("output"))?;
        wait_for("kcat's first record", PATIENCE, || {
            ensure!(kcat.ended()?.is_none(), "kcat ended:\n{}", kcat.last_output());
            Ok(kcat.last_output().contains(MARK).then(|| start.elapsed()))
        })
    }
}

pub struct FirstRecord<C> {
    topic: Topic,
    groups_made: usize,
    consumer: PhantomData<C>,
}

impl<C: Consumer> FirstRecord<C> {
    pub fn open(_: &Rig, broker: &Broker) -> Result<Self> {
        let topic = broker.new_topic(LIKE.partitions(), &[])?;
        Generator::producing(&topic, LIKE.producers(), 1)?.run(Pace::ONE_LAP, |_| {})?;
        Ok(Self { topic, groups_made: 0, consumer: PhantomData })
    }
}

impl<C: Consumer> Drill for FirstRecord<C> {
    const MEASURE: Measure =
        Measure { unit: "ms", better: Better::Lower, work: None, target: None };

    fn run(&mut self, rig: &Rig, broker: &Broker, duration: Duration) -> Result<Sample> {
        repeated(broker, duration, || {
            self.groups_made += 1;
            let topic = &self.topic.name;
            C::time(rig, broker, &format!("{topic}-{}", self.groups_made), topic)
        })
    }
}
