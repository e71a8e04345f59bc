//! Properties of plans for seeded random clusters.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::*;
use crate::cli::cluster::view::Broker;

const SEEDS: u64 = 300;

/// A broker for each letter, in the rack of that name. A dash has none.
fn cluster(racks: &str) -> View {
    let broker = |rack: char| Broker {
        address: String::new(),
        rack: (rack != '-').then(|| rack.into()),
        is_live: true,
    };
    let brokers = (1..).map(BrokerId).zip(racks.chars().map(broker)).collect();
    View { brokers, partitions: Vec::new() }
}

fn add_topic(view: &mut View, assignments: impl IntoIterator<Item = Vec<i32>>) {
    let topic = format!("t{:05}", view.partitions.len());
    for (index, replicas) in (0..).zip(assignments) {
        let replicas: Vec<_> = replicas.into_iter().map(BrokerId).collect();
        view.partitions.push(Partition {
            name: PartitionName { topic: topic.clone(), index },
            target: replicas.clone(),
            adding: Vec::new(),
            in_sync: replicas.clone(),
            leader: Some(replicas[0]),
            replicas,
            size: 100,
        });
    }
}

/// As a controller would place it on the first `brokers`.
fn add_even_topic(view: &mut View, brokers: i32, partitions: i32, factor: i32) {
    let first = view.partitions.len() as i32;
    let place = |index| (0..factor).map(|n| (first + index + n) % brokers + 1).collect();
    add_topic(view, (0..partitions).map(place));
}

/// Topics with `factor` replicas, or with any number, heaped on some of the brokers.
fn lopsided(rng: &mut Rng, racks: &str, factor: Option<usize>) -> View {
    let mut view = cluster(racks);
    for _ in 0..rng.usize(1..6) {
        let factor = factor.unwrap_or(rng.usize(1..=4)).min(racks.len());
        let mut brokers: Vec<_> = (1..=rng.usize(factor..=racks.len()) as i32).collect();
        let partitions = rng.usize(1..15);
        let place = |_| {
            rng.shuffle(&mut brokers);
            brokers[..factor].to_vec()
        };
        add_topic(&mut view, (0..partitions).map(place));
    }
    view
}

/// With uneven racks, dead brokers and offline partitions.
fn troubled(rng: &mut Rng) -> View {
    let racks: String =
        (0..rng.usize(1..9)).filter_map(|_| rng.choice(['a', 'b', 'c', '-'])).collect();
    let mut view = lopsided(rng, &racks, None);
    view.brokers.values_mut().for_each(|broker| broker.is_live = rng.usize(..6) > 0);
    for partition in &mut view.partitions {
        partition.leader = partition.replicas.iter().copied().find(|id| view.brokers[id].is_live);
    }
    view
}

fn for_each_seed(check: impl Fn(u64, &mut Rng)) {
    (0..SEEDS).for_each(|seed| check(seed, &mut Rng::with_seed(seed)));
}

fn position(view: &View, planned: &Move) -> usize {
    view.partitions.iter().position(|partition| partition.name == planned.partition).unwrap()
}

fn after(view: &View, moves: &[Move]) -> View {
    let mut next = view.clone();
    for planned in moves {
        let partition = &mut next.partitions[position(view, planned)];
        (partition.replicas, partition.target) = (planned.to.clone(), planned.to.clone());
        partition.adding.clear();
    }
    next
}

fn start(view: &mut View, planned: &Move) {
    let position = position(view, planned);
    let partition = &mut view.partitions[position];
    let removing = planned.from.iter().filter(|broker| !planned.to.contains(broker));
    partition.replicas = planned.to.iter().chain(removing).copied().collect();
    (partition.target, partition.adding) = (planned.to.clone(), planned.added().collect());
}

fn copies(plan: &Plan) -> usize {
    plan.moves.iter().flat_map(Move::added).count()
}

/// For each live broker, how many of `partitions` have it among their first `places` replicas.
fn loads(view: &View, partitions: &[Partition], places: usize) -> Vec<usize> {
    let holds = |id, partition: &Partition| partition.target.iter().take(places).any(|&b| b == id);
    view.live_brokers().map(|id| partitions.iter().filter(|p| holds(id, p)).count()).collect()
}

fn gap(loads: Vec<usize>) -> usize {
    loads.iter().max().unwrap() - loads.iter().min().unwrap()
}

/// The replicas in each rack, fullest first.
fn rack_shares(view: &View, replicas: &[BrokerId]) -> Vec<usize> {
    let mut shares = BTreeMap::<_, usize>::new();
    replicas.iter().for_each(|id| *shares.entry(&view.brokers[id].rack).or_default() += 1);
    let mut shares: Vec<_> = shares.into_values().collect();
    shares.sort_by(|a, b| b.cmp(a));
    shares
}

fn keeps_racks(view: &View, planned: &Move) -> bool {
    let (before, after) = (rack_shares(view, &planned.from), rack_shares(view, &planned.to));
    after.len() >= before.len() && after <= before
}

#[track_caller]
fn assert_sound(view: &View, planned: &Move, seed: u64) {
    assert_eq!(BTreeSet::from_iter(&planned.to).len(), planned.from.len(), "seed {seed}");
    assert!(planned.added().all(|broker| view.is_live(broker)), "seed {seed}");
    assert!(view.partition(&planned.partition).unwrap().leader.is_some(), "seed {seed}");
}

#[test]
fn a_rebalance_keeps_racks_and_dead_brokers_and_a_second_one_plans_nothing() {
    for_each_seed(|seed, rng| {
        let view = troubled(rng);
        let plan = rebalance(&view);
        for planned in &plan.moves {
            assert_sound(&view, planned, seed);
            assert!(keeps_racks(&view, planned), "seed {seed}: {planned:?}");
            let mut dead = planned.from.iter().filter(|&&broker| !view.is_live(broker));
            assert!(dead.all(|broker| planned.to.contains(broker)), "seed {seed}");
        }
        assert_eq!(rebalance(&after(&view, &plan.moves)), Plan::default(), "seed {seed}");
    });
}

#[test]
fn without_racks_the_totals_and_every_topic_end_within_one() {
    for_each_seed(|seed, rng| {
        let racks = "-".repeat(rng.usize(1..9));
        let view = lopsided(rng, &racks, None);
        let view = after(&view, &rebalance(&view).moves);
        let topics = view.partitions.chunk_by(|a, b| a.name.topic == b.name.topic);
        for partitions in topics.chain([&view.partitions[..]]) {
            assert!(gap(loads(&view, partitions, usize::MAX)) <= 1, "seed {seed}");
        }
    });
}

#[test]
fn with_equal_racks_replicas_and_leaders_end_within_one() {
    for_each_seed(|seed, rng| {
        let racks = rng.choice(["-----", "abab", "abcabc", "aabbcc", "aaabbbccc"]).unwrap();
        let factor = rng.usize(1..=3);
        let view = lopsided(rng, racks, Some(factor));
        let view = after(&view, &rebalance(&view).moves);
        assert!(gap(loads(&view, &view.partitions, usize::MAX)) <= 1, "seed {seed}");
        assert!(gap(loads(&view, &view.partitions, 1)) <= 1, "seed {seed}");
    });
}

#[test]
fn new_brokers_get_their_share_and_little_else_is_copied() {
    for_each_seed(|seed, rng| {
        let (old, new) = (rng.usize(3..7), rng.usize(1..4));
        let mut view = cluster(&"-".repeat(old));
        (0..rng.usize(1..8)).for_each(|_| add_even_topic(&mut view, old as i32, rng.i32(1..30), 3));
        let mut view = after(&view, &rebalance(&view).moves);
        view.brokers = cluster(&"-".repeat(old + new)).brokers;
        let plan = rebalance(&view);
        let view = after(&view, &plan.moves);
        let share: usize = loads(&view, &view.partitions, usize::MAX)[old..].iter().sum();
        assert!(copies(&plan) <= share + 2, "seed {seed}: {} for {share}", copies(&plan));
    });
}

#[test]
fn a_way_is_found_where_racks_forbid_the_direct_move() {
    // Broker 1 has two and broker 4 none, but each partition of 1 is in the rack of 4 already.
    let mut view = cluster("abccca");
    add_topic(&mut view, [vec![1, 3], vec![1, 5], vec![2, 6]]);
    let plan = rebalance(&view);
    assert_eq!(copies(&plan), 2);
    let view = after(&view, &plan.moves);
    assert_eq!(loads(&view, &view.partitions, usize::MAX), [1; 6]);
}

#[test]
fn uneven_leaders_are_mended_without_copying() {
    let mut view = cluster("---");
    add_topic(&mut view, vec![vec![1, 2, 3]; 6]);
    let plan = rebalance(&view);
    assert_eq!((plan.moves.len(), copies(&plan)), (4, 0));
}

#[test]
fn an_interrupted_rebalance_adopts_its_moves_and_ends_balanced() {
    for_each_seed(|seed, rng| {
        let view = troubled(rng);
        let first = rebalance(&view).moves;
        let (done, rest) = first.split_at(rng.usize(..=first.len()));
        let started: Vec<_> = rest.iter().filter(|it| it.bytes() > 0).take(3).collect();
        let mut view = after(&view, done);
        started.iter().for_each(|planned| start(&mut view, planned));
        let second = rebalance(&view).moves;
        for (adopted, started) in second[..started.len()].iter().zip(started) {
            assert!(adopted.is_under_way && adopted.partition == started.partition, "seed {seed}");
        }
        assert_eq!(rebalance(&after(&view, &second)), Plan::default(), "seed {seed}");
    });
}

#[test]
fn a_drain_moves_only_that_brokers_replicas_and_accounts_for_each() {
    for_each_seed(|seed, rng| {
        let view = troubled(rng);
        let broker = rng.choice(view.all_brokers()).unwrap();
        let plan = drain(&view, broker);
        for planned in &plan.moves {
            assert_sound(&view, planned, seed);
            assert!(planned.from.contains(&broker) && planned.added().count() == 1, "seed {seed}");
            assert!([broker, planned.to[0]].contains(&planned.from[0]), "seed {seed}");
            let is_crowded = plan.crowded.contains(&planned.partition);
            assert_eq!(keeps_racks(&view, planned), !is_crowded, "seed {seed}");
        }
        let view = after(&view, &plan.moves);
        let left = view.partitions.iter().filter(|partition| partition.target.contains(&broker));
        assert!(left.map(|it| &it.name).eq(plan.stranded.iter().map(|it| &it.1)), "seed {seed}");
        for (obstacle, name) in &plan.stranded {
            let partition = view.partition(name).unwrap();
            let is_real = match obstacle {
                Obstacle::NoRoom => view.live_brokers().all(|id| partition.target.contains(&id)),
                Obstacle::Offline => partition.leader.is_none(),
            };
            assert!(is_real, "seed {seed}");
        }
        assert_eq!(drain(&view, broker).moves, [], "seed {seed}");
    });
}

#[test]
fn a_drain_stays_in_the_rack_and_shares_out_the_replicas() {
    let mut view = cluster("abcaab");
    add_even_topic(&mut view, 3, 12, 3);
    let view = after(&view, &drain(&view, BrokerId(1)).moves);
    assert_eq!(loads(&view, &view.partitions, usize::MAX), [0, 12, 12, 6, 6, 0]);
    assert_eq!(loads(&view, &view.partitions, 1), [0, 4, 4, 2, 2, 0]);
}

#[test]
fn draining_the_destination_of_a_move_sends_it_back() {
    let mut view = cluster("----");
    add_topic(&mut view, [vec![1, 2]]);
    let outward = drain(&view, BrokerId(2)).moves.remove(0);
    start(&mut view, &outward);
    let plan = drain(&view, outward.added().next().unwrap());
    assert_eq!((&plan.moves[0].to, copies(&plan)), (&outward.from, 0));
}

#[test]
fn a_move_to_a_broker_that_has_died_is_redirected() {
    let mut view = cluster("----");
    add_topic(&mut view, [vec![1, 2]]);
    let first = drain(&view, BrokerId(2)).moves.remove(0);
    start(&mut view, &first);
    view.brokers.get_mut(&BrokerId(3)).unwrap().is_live = false;
    view.abandon_stalled_moves();
    assert_eq!(first.to, [1, 3].map(BrokerId));
    assert_eq!(drain(&view, BrokerId(2)).moves[0].to, [1, 4].map(BrokerId));
}

#[test]
fn a_cluster_of_thousands_of_partitions_doubles() {
    let mut view = cluster("abcabc");
    (0..20).for_each(|_| add_even_topic(&mut view, 3, 100, 3));
    assert_eq!(copies(&rebalance(&view)), 3000);
}
