//! What a cluster must reach by itself, once the faults have stopped.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::fault::PartitionName;
use super::health::{self, Partitions};
use super::replicas::{self, Replica};
use super::testbed::Testbed;
use crate::interrupt;

pub const PATIENCE: Duration = Duration::from_secs(120);

const PAUSE: Duration = Duration::from_millis(200);

/// The most that one attempt counts for, so that a machine which stood still is not blamed.
const LONGEST_ATTEMPT: Duration = Duration::from_secs(10);

/// Files change while they are read, so a difference has to show this often. It is not waited out,
/// because retention and compaction would remove a real one too.
const SIGHTINGS: usize = 3;

/// The error is an anomaly of the cluster, and not a failure to test it.
pub type Verdict<T> = std::result::Result<T, String>;

/// Repeats `attempt` until it gives a verdict. Its errors say what is still awaited.
fn persist<T>(
    testbed: &mut Testbed,
    mut attempt: impl FnMut(&mut Testbed) -> Result<Verdict<T>>,
) -> Result<Verdict<T>> {
    let (mut waited, crashes) = (Duration::ZERO, testbed.crashes.len());
    loop {
        let start = Instant::now();
        testbed.tend()?;
        match attempt(testbed) {
            Ok(verdict) => return Ok(verdict),
            Err(reason) if waited > PATIENCE || testbed.crashes.len() > crashes => {
                return Ok(Err(format!("not healed after {waited:.0?}: {reason:#}")));
            }
            Err(_) => interrupt::sleep(PAUSE)?,
        }
        waited += start.elapsed().min(LONGEST_ATTEMPT);
    }
}

pub fn await_whole(testbed: &mut Testbed) -> Result<Verdict<Partitions>> {
    persist(testbed, |testbed| health::whole(testbed).map(Ok))
}

/// Waits until no replica is damaged, and compares them all. Returns how many records they hold.
pub fn await_equal_replicas(testbed: &mut Testbed) -> Result<Verdict<u64>> {
    let partitions = match await_whole(testbed)? {
        Ok(partitions) => partitions,
        Err(anomaly) => return Ok(Err(anomaly)),
    };
    let mut records = 0;
    for name in partitions.keys() {
        let (mut sightings, mut known) = (0, partitions.get(name).cloned());
        let compared = persist(testbed, |testbed| {
            // After a failed attempt: a replica that is being repaired may be short of records.
            let state = match known.take() {
                Some(state) => state,
                None => health::whole(testbed)?.remove(name).context("a partition is gone")?,
            };
            match compare(testbed, name, state.leader_id, &state.replica_nodes)? {
                Err(difference) if sightings + 1 < SIGHTINGS => {
                    sightings += 1;
                    Err(difference)
                }
                compared => Ok(compared.map_err(|it| format!("replicas of {name} differ: {it:#}"))),
            }
        })?;
        match compared {
            Ok(count) => records += count,
            Err(anomaly) => return Ok(Err(anomaly)),
        }
    }
    Ok(Ok(records))
}

/// The outer error is for replicas that cannot be compared yet.
fn compare(
    testbed: &Testbed,
    name: &PartitionName,
    leader: i32,
    nodes: &[i32],
) -> Result<Result<u64>> {
    let (cleanup, committed) = (health::cleanup_of(&name.topic)?, health::committed(name, leader)?);
    let read = |&node: &i32| Replica::read(node, &testbed.data_dir(node).join(name.to_string()));
    let replicas = nodes.iter().map(read).collect::<Result<Vec<_>>>()?;
    Ok(replicas::compare(&replicas, committed, cleanup))
}
