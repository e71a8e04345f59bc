//! Commits a second, from many groups of one member each.

use std::time::Duration;

use anyhow::Result;

use crate::compare::broker::Broker;
use crate::compare::drill::{Drill, metered};
use crate::compare::rig::Rig;
use crate::compare::row::{Better, Measure};
use crate::compare::sample::Sample;
use crate::load::{Committers, Tally};
use crate::member::{Member, rebalance};

const GROUPS: usize = 1000;

/// Each commit has an offset for every one.
const PARTITIONS: usize = 4;

pub struct Commits(Committers);

impl Commits {
    pub fn open(_: &Rig, broker: &Broker) -> Result<Self> {
        let (topic, mut bootstrap) = (broker.new_topic(PARTITIONS, &[])?, broker.session()?);
        let enrol = |number| {
            let mut member = Member::connect(&mut bootstrap, &format!("{}-{number}", topic.name))?;
            member.enrol(&topic).map(|()| member)
        };
        let mut members = (0..GROUPS).map(enrol).collect::<Result<Vec<_>>>()?;
        rebalance(&mut members, &topic)?;
        Ok(Self(Committers::new(members, &topic)?))
    }
}

impl Drill for Commits {
    const MEASURE: Measure = Measure {
        unit: "commits/s",
        better: Better::Higher,
        work: Some("commits"),
        target: Some(3.0),
    };

    fn run(&mut self, _: &Rig, broker: &Broker, duration: Duration) -> Result<Sample> {
        let mut tally = Tally::default();
        let mut sample = metered(broker, || {
            tally = self.0.run(duration)?;
            Ok(tally.requests as f64)
        })?;
        sample.note("p99 ms", tally.latency_ms().p99);
        self.0.verify(&mut broker.session()?)?;
        Ok(sample)
    }
}
