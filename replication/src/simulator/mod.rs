//! A seeded simulation of a cluster, around the state machines that brokers run.
//!
//! A plain ordered log stands in for Raft. Each run has one partition and a time of faults, and
//! must then heal. `SIMULATOR_SEEDS=100000` sets the number of runs, and `SIMULATOR_SEED=7` repeats
//! one and prints its events.

mod faults;
mod history;
mod log;
mod network;
mod node;
mod world;

use std::thread;

use crate::safeguard::{MISSING, Safeguard};
use world::World;

const SEEDS: u64 = 500;

/// What went wrong in a run.
type Violation = String;

fn variable(name: &str) -> Option<u64> {
    Some(std::env::var(name).ok()?.parse().expect(name))
}

#[test]
fn acknowledged_records_survive_and_the_cluster_heals() {
    let one = variable("SIMULATOR_SEED");
    let seeds = one.map_or(0..variable("SIMULATOR_SEEDS").unwrap_or(SEEDS), |seed| seed..seed + 1);
    let threads = thread::available_parallelism().unwrap().get();
    thread::scope(|scope| {
        for first in 0..threads {
            let seeds = seeds.clone().skip(first).step_by(threads);
            scope.spawn(move || {
                for seed in seeds {
                    let run = std::panic::catch_unwind(|| World::new(seed, one.is_some()).run());
                    if let Err(violation) = run.unwrap_or_else(|_| Err("a panic".into())) {
                        panic!("{violation}: repeat this with SIMULATOR_SEED={seed}");
                    }
                }
            });
        }
    });
}

/// Without `safeguard`, some run must lose or change a committed record.
fn assert_needed(safeguard: Safeguard) {
    MISSING.set(Some(safeguard));
    let mut failures =
        (0..4 * SEEDS).filter_map(|seed| Some((seed, World::new(seed, false).run().err()?)));
    let (seed, violation) = failures
        .find(|(_, violation)| violation.contains("committed record"))
        .expect("the simulation does not notice");
    println!("without {safeguard:?}, seed {seed}: {violation}");
}

#[test]
fn it_fails_without_truncation_by_epoch() {
    assert_needed(Safeguard::EpochTruncation);
}

#[test]
fn it_fails_without_the_rule_for_pending_isr_changes() {
    assert_needed(Safeguard::PendingIsr);
}

#[test]
fn it_fails_without_the_rule_for_unclean_stops() {
    assert_needed(Safeguard::UncleanStops);
}
