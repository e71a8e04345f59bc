//! Runs each job at its usual size and at ten times that, and compares what the broker spends.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use super::jobs::{JOBS, Job};
use super::{measured, roomy, with_acls};
use crate::harness::{Broker, Group, entries, transactor};

/// Ten times the job may cost this many times as much. Caches and trees add a little, and a cost
/// that grows with the square would come to a hundred.
const MAX_FACTOR: f64 = 20.0;

/// Less than this is noise.
const LEAST: Cost = Cost { cpu: Duration::from_millis(10), bytes: 2 << 20 };

/// The least of so many runs counts.
const RUNS: usize = 3;

#[derive(Clone, Copy)]
struct Cost {
    cpu: Duration,
    bytes: usize,
}

fn cpu_by_thread(broker: &Broker) -> BTreeMap<PathBuf, Duration> {
    let spent = |thread: PathBuf| {
        let text = fs::read_to_string(thread.join("schedstat")).ok()?;
        Some((thread, Duration::from_nanos(text.split(' ').next()?.parse().ok()?)))
    };
    entries(&broker.proc_dir().join("task")).into_iter().filter_map(spent).collect()
}

/// On a broker of its own, whose coordinators have started.
fn run(job: &Job, size: usize) -> Cost {
    let builder = with_acls(roomy(measured(Broker::builder()))).long_sessions();
    let builder = builder.set("offsets.topic.num.partitions", 2);
    let broker = builder.set("transaction.state.log.num.partitions", 2).start();
    for id in ["a", "b"] {
        Group::new(id, [broker.address()]).offsets();
        transactor::Transactor::new(id, transactor::Generation::Implicit)
            .start(&mut broker.connect());
    }
    let (before, resident) = (cpu_by_thread(&broker), broker.memory_bytes("VmRSS"));
    (job.run)(&broker, size);
    let spent = |(thread, total): (PathBuf, Duration)| {
        total.saturating_sub(before.get(&thread).copied().unwrap_or_default())
    };
    let cpu = cpu_by_thread(&broker).into_iter().map(spent).sum();
    Cost { cpu, bytes: broker.memory_bytes("VmHWM").saturating_sub(resident) }
}

fn least_cost(job: &Job, size: usize) -> Cost {
    let least = |a: Cost, b: Cost| Cost { cpu: a.cpu.min(b.cpu), bytes: a.bytes.min(b.bytes) };
    (0..RUNS).map(|_| run(job, size)).reduce(least).unwrap()
}

/// Prints the job's row, and says whether it passes.
fn grows_in_step(job: &Job) -> bool {
    let (usual, large) = (least_cost(job, job.usual), least_cost(job, 10 * job.usual));
    let [ms, large_ms] = [usual, large].map(|cost| cost.cpu.as_millis());
    let [mb, large_mb] = [usual, large].map(|cost| cost.bytes as f64 / 1e6);
    println!("| {} | {} | {ms} | {large_ms} | {mb:.1} | {large_mb:.1} |", job.name, job.usual);
    large.cpu.div_duration_f64(usual.cpu.max(LEAST.cpu)) <= MAX_FACTOR
        && large.bytes as f64 / usual.bytes.max(LEAST.bytes) as f64 <= MAX_FACTOR
}

/// `scripts/growth` sets `GROWTH_JOBS` to a part of their names. Without it nothing is measured,
/// and each job only checks its answers, at a small size.
#[test]
fn jobs_cost_in_step_with_their_size() {
    let Ok(wanted) = std::env::var("GROWTH_JOBS") else {
        return JOBS.iter().for_each(|job| _ = run(job, job.usual / 50));
    };
    let jobs = Vec::from_iter(JOBS.iter().filter(|job| job.name.contains(&wanted)));
    assert!(!jobs.is_empty(), "no job has {wanted:?} in its name");
    println!("| Job | Usual size | CPU, ms | At ten times | Memory, MB | At ten times |");
    println!("|---|---|---|---|---|---|");
    let failed = Vec::from_iter(jobs.iter().filter(|job| !grows_in_step(job)).map(|job| job.name));
    assert!(failed.is_empty(), "these cost over {MAX_FACTOR} times as much: {failed:?}");
}
