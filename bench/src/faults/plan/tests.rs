use std::collections::BTreeSet;

use clap::ValueEnum;

use super::*;

const LENGTH: Duration = Duration::from_secs(30);

fn planner(seed: u64, nodes: i32) -> Planner {
    let partitions = (0..6).map(|index| PartitionName { topic: "events".into(), index });
    Planner::new(seed, nodes, partitions.collect(), Kind::value_variants().into())
}

fn many_rounds() -> impl Iterator<Item = Round> {
    let planners = (0..20).flat_map(|seed| [planner(seed, 3), planner(seed, 5)]);
    planners.flat_map(|mut planner| (0..10).map(move |_| planner.round(LENGTH)))
}

#[test]
fn only_one_node_loses_data_and_no_move_is_replaced_or_leaves_too_few_replicas() {
    for round in many_rounds() {
        let mut moved = BTreeSet::new();
        for step in round.steps() {
            match step.action {
                Action::CutPower(node) | Action::Wipe(node) | Action::Flip { node, .. } => {
                    assert_eq!(*node, round.fragile);
                }
                Action::Move { partition, to } => {
                    assert!(moved.insert(partition));
                    assert!(BTreeSet::from_iter(to).len() >= MIN_ISR);
                }
                _ => {}
            }
        }
    }
}

#[test]
fn each_action_finds_its_node_in_a_state_for_it_and_all_are_undone_in_time() {
    for round in many_rounds() {
        let [mut down, mut paused, mut full, mut wiped, mut jumped] =
            [const { BTreeSet::new() }; 5];
        let mut blocked = 0;
        for step in round.steps() {
            let is_up = |node| !down.contains(&node) && !paused.contains(&node);
            let is_sound = |node| !full.contains(&node) && !wiped.contains(&node);
            let fits = match *step.action {
                Action::Kill(node) => is_up(node) && down.insert(node),
                Action::Start(node) => down.remove(&node),
                Action::Restart(node) => is_up(node),
                Action::Pause(node) => is_up(node) && paused.insert(node),
                Action::Resume(node) => paused.remove(&node),
                Action::CutPower(node) => paused.remove(&node) && down.insert(node),
                Action::Wipe(node) => {
                    is_up(node) && is_sound(node) && down.insert(node) && wiped.insert(node)
                }
                Action::Fill(node) => is_sound(node) && full.insert(node),
                Action::Free(node) => full.remove(&node),
                Action::Flip { node, .. } => is_sound(node),
                Action::SetClock { node, ahead_seconds: 0 } => jumped.remove(&node),
                Action::SetClock { node, .. } => jumped.insert(node),
                Action::Block(ref flows) => {
                    blocked += flows.len();
                    !flows.is_empty()
                }
                Action::Unblock(ref flows) => {
                    blocked -= flows.len();
                    true
                }
                Action::Move { .. } => true,
            };
            assert!(fits && step.at <= LENGTH, "{:?} in {:#?}", step.action, round.faults);
        }
        assert_eq!(down.len() + paused.len() + full.len() + jumped.len() + blocked, 0);
    }
}

#[test]
fn faults_are_many_and_overlap() {
    for round in many_rounds() {
        let span = |fault: &Fault| fault.steps[0].0..fault.steps[0].0 + fault.duration();
        let starts_within = |one, other| one != other && span(other).contains(&span(one).start);
        let faults = &round.faults;
        assert!(faults.len() >= 12, "{faults:#?}");
        assert!(faults.iter().any(|one| faults.iter().any(|other| starts_within(one, other))));
    }
}

#[test]
fn the_first_round_has_every_kind() {
    for seed in 0..50 {
        let faults = planner(seed, 3).round(LENGTH).faults;
        let kinds: BTreeSet<_> = faults.iter().map(|fault| fault.kind).collect();
        assert_eq!(Vec::from_iter(kinds), Kind::value_variants(), "seed {seed}");
    }
}

#[test]
fn the_seed_decides_the_faults() {
    let faults = |seed| planner(seed, 5).round(LENGTH).faults;
    assert_eq!(faults(1), faults(1));
    assert_ne!(faults(1), faults(2));
}
