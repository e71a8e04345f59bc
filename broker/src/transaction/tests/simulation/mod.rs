//! Transactions under random faults. Producers of both generations commit, abort, give up, stall
//! and are replaced while they still run. Messages get lost, late and repeated, and the coordinator
//! and the partitions fail over and lose what they had not committed.
//!
//! When the faults end, no transaction hangs and every producer gets on. Each transaction is then
//! visible whole or not at all, as its producer was told.
//!
//! `SPLICEWAY_SEEDS=500..501` runs other seeds.

mod client;
mod partition;
mod world;

use fastrand::Rng;

use super::{CHECK_INTERVAL, TIMEOUT};
use crate::coordinator::for_each_seed;
use client::Told;
use world::{IDS, World};

const FAULTY_STEPS: usize = 4000;
const STEPS_TO_SETTLE: usize = 1500;

/// A rule that is taken out, to show that the checks notice.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Flaw {
    TrustsWrites,
    TrustsOldVerifications,
    TrustsLateMarkers,
    MarksBeforeCommitting,
}

#[test]
fn transactions_are_atomic_and_none_hangs() {
    for_each_seed(0..300, |seed| run(seed, None).unwrap());
}

#[test]
fn the_checks_notice_each_missing_rule() {
    let cases = [
        (Flaw::TrustsWrites, "hangs"),
        (Flaw::TrustsOldVerifications, "hangs"),
        (Flaw::TrustsLateMarkers, "is visible"),
        (Flaw::MarksBeforeCommitting, "is visible"),
    ];
    for (flaw, symptom) in cases {
        let shows = |seed| run(seed, Some(flaw)).is_err_and(|error| error.contains(symptom));
        assert!((0..3000).any(shows), "{flaw:?} went unnoticed");
    }
}

fn run(seed: u64, flaw: Option<Flaw>) -> Result<(), String> {
    let mut world = World::new(Rng::with_seed(seed), flaw);
    (0..FAULTY_STEPS).for_each(|_| world.step());
    world.heal();
    world.clients.clear();
    // Until the last late request has arrived, one may begin a transaction that has to time out.
    while world.has_messages() {
        world.step();
    }
    for _ in 0..3 {
        world.stage.advance(TIMEOUT + CHECK_INTERVAL);
        (0..STEPS_TO_SETTLE).for_each(|_| world.step());
    }
    if let Some(at) = world.partitions.iter().position(|partition| partition.has_open_transaction())
    {
        return Err(format!("a transaction hangs in partition {at}"));
    }
    check_progress(&mut world)?;
    world.clients.clear();
    (0..STEPS_TO_SETTLE).for_each(|_| world.step());
    check_atomicity(&world)
}

fn check_progress(world: &mut World) -> Result<(), String> {
    let before = world.history.len();
    IDS.into_iter().for_each(|id| world.start_client(id));
    for _ in 0..10 {
        (0..STEPS_TO_SETTLE).for_each(|_| world.step());
        let committed = world.history[before..].iter().filter(|it| it.told == Told::Committed);
        if IDS.into_iter().all(|id| committed.clone().any(|it| it.id == id)) {
            return Ok(());
        }
    }
    Err("a producer commits nothing after the faults".into())
}

fn check_atomicity(world: &World) -> Result<(), String> {
    let mut visible = vec![Vec::new(); world.history.len()];
    for (index, partition) in (0..).zip(&world.partitions) {
        partition
            .committed_transactions()
            .into_iter()
            .for_each(|number| visible[number].push(index));
    }
    for (transaction, visible) in world.history.iter().zip(visible) {
        let is_right = match transaction.told {
            Told::Committed => visible == transaction.partitions,
            Told::Nothing => visible == transaction.partitions || visible.is_empty(),
            Told::NeverAskedToCommit => visible.is_empty(),
        };
        if !is_right {
            return Err(format!("{transaction:?} is visible in {visible:?}"));
        }
    }
    Ok(())
}
