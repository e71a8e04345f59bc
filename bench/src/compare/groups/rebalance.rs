//! The time that a large classic group takes to replace one member.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::repeated;
use crate::cluster::Topic;
use crate::compare::broker::Broker;
use crate::compare::drill::Drill;
use crate::compare::rig::Rig;
use crate::compare::row::{Better, Measure};
use crate::compare::sample::Sample;
use crate::member::{Member, hear_of_rebalance, rebalance};

const MEMBERS: usize = 100;
const PARTITIONS: usize = 200;

pub struct Rebalance {
    topic: Topic,
    members: Vec<Member>,
}

impl Rebalance {
    /// From the leaving of one member until its successor and all others have their assignments.
    fn replace_one(&mut self) -> Result<Duration> {
        let start = Instant::now();
        let (others, last) = self.members.split_at_mut(MEMBERS - 1);
        last[0].leave()?;
        last[0].enrol(&self.topic)?;
        hear_of_rebalance(others)?;
        rebalance(&mut self.members, &self.topic)?;
        let elapsed = start.elapsed();
        let mut owned: Vec<_> = self.members.iter().flat_map(|it| &it.partitions).collect();
        owned.sort_unstable();
        ensure!(
            owned.into_iter().copied().eq(0..PARTITIONS as i32),
            "not every partition has one owner"
        );
        Ok(elapsed)
    }
}

impl Rebalance {
    pub fn open(_: &Rig, broker: &Broker) -> Result<Self> {
        let (topic, mut bootstrap) = (broker.new_topic(PARTITIONS, &[])?, broker.session()?);
        let connect = |_| Member::connect(&mut bootstrap, &topic.name);
        let mut members = (0..MEMBERS).map(connect).collect::<Result<Vec<_>>>()?;
        // A group's first rebalance may wait for nobody, and later ones wait for all who have an id.
        members[0].enrol(&topic)?;
        rebalance(&mut members[..1], &topic)?;
        members[1..].iter_mut().try_for_each(|member| member.enrol(&topic))?;
        rebalance(&mut members, &topic)?;
        Ok(Self { topic, members })
    }
}

impl Drill for Rebalance {
    const MEASURE: Measure =
        Measure { unit: "ms", better: Better::Lower, work: Some("rebalances"), target: None };

    fn run(&mut self, _: &Rig, broker: &Broker, duration: Duration) -> Result<Sample> {
        repeated(broker, duration, || self.replace_one())
    }
}
