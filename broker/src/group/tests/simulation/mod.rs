//! Groups under random faults. Members of every kind come, go, crash, pause, change their topics
//! and change their protocol, while messages get lost, topics change and the coordinator fails.
//!
//! Throughout, no partition has two owners and no acknowledged commit is lost. When the faults end
//! every group settles, and then a failover disturbs nobody.
//!
//! `SPLICEWAY_SEEDS=500..501` runs other seeds.

mod client;
mod world;

use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;
use spliceway_protocol::messages::{ConsumerGroupHeartbeatRequest, LeavingMember};
use spliceway_replication::PartitionId;

use super::requests::{caller, consumer_beat};
use super::stage::{SESSION, Stage};
use crate::coordinator::for_each_seed;
use client::{Client, Kind, Partitions};
use world::{GROUPS, Seat, World};

const SEEDS: Range<u64> = 0..150;
const TOPICS: [&str; 3] = ["orders", "refunds", "stock"];
const FAULTY_TICKS: usize = 600;
const TICKS_TO_SETTLE: usize = 600;

/// The kinds of client that one run draws from.
const MIXES: [&[Kind]; 4] = [
    &[Kind::Eager, Kind::Cooperative],
    &[Kind::Consumer],
    &[Kind::Eager, Kind::Cooperative, Kind::Consumer],
    &[Kind::Cooperative, Kind::Cooperative, Kind::Eager, Kind::Eager, Kind::Consumer],
];

#[test]
fn partitions_have_one_owner_and_groups_settle() {
    for_each_seed(SEEDS, run);
}

fn run(seed: u64) {
    let kinds = MIXES[seed as usize % MIXES.len()];
    let mut world = start(Rng::with_seed(seed));
    for at in 0..world.seats.len() {
        restart(&mut world, at, kinds);
    }
    let fault_interval = world.rng.u8(3..40);
    for _ in 0..FAULTY_TICKS {
        if world.rng.u8(..fault_interval) == 0 {
            disturb(&mut world, kinds);
        }
        world.tick();
    }

    world.loss = 0;
    (0..TICKS_TO_SETTLE).for_each(|_| world.tick());
    let settled = assert_settled(&world);
    world.fail_over();
    (0..TICKS_TO_SETTLE / 4).for_each(|_| world.tick());
    assert_eq!(assert_settled(&world), settled, "a failover caused a rebalance");

    let budget = world.stage.config.budget.clone();
    drop(world);
    assert_eq!(budget.used(), 0);
}

fn start(mut rng: Rng) -> World {
    let mut stage = Stage::with(|config| {
        config.initial_rebalance_delay = Duration::from_millis(rng.u64(..2) * 1500);
        config.assignment_interval = Duration::from_millis(rng.u64(..2) * 1000);
        config.may_downgrade = rng.u8(..4) > 0;
        rng.shuffle(&mut config.assignors);
    });
    stage.set_topic("refunds", 3);
    let seat = |at| {
        let instance = (rng.u8(..3) == 0).then(|| format!("instance-{at}"));
        Seat::new(Client::new(GROUPS[usize::from(at >= 5)], Kind::Eager, instance, &mut rng))
    };
    let seats = (0..7).map(seat).collect();
    let mut world = World::new(stage, rng, seats);
    world.loss = world.rng.u8(..15);
    world
}

fn disturb(world: &mut World, kinds: &[Kind]) {
    let at = world.rng.usize(..world.seats.len());
    match world.rng.u8(..12) {
        0 => world.seats[at].is_running = false,
        1 | 2 => leave(world, at),
        3..=5 => restart(world, at, kinds),
        6 => world.seats[at].client.due = world.stage.elapsed + SESSION * world.rng.u32(1..8) / 3,
        7 => resubscribe(world, at),
        8 => change_topics(world),
        _ => world.fail_over(),
    }
    world.collect();
}

fn restart(world: &mut World, at: usize, kinds: &[Kind]) {
    let old = world.seats[at].client.clone();
    let kind = match *world.rng.choice(kinds).unwrap() {
        // A restarted static member would not know that its leader is waiting for it to join again.
        Kind::Cooperative if old.instance.is_some() => Kind::Eager,
        kind => kind,
    };
    let mut client = Client::new(old.group, kind, old.instance, &mut world.rng);
    (client.topics, client.has_news) = (old.topics, old.has_news);
    world.seats[at] = Seat::new(client);
    world.seats[at].is_running = true;
    if world.seats[at].client.topics.is_empty() || world.rng.u8(..4) == 0 {
        resubscribe(world, at);
    }
}

fn leave(world: &mut World, at: usize) {
    let (now, seat) = (world.stage.now(), &mut world.seats[at]);
    let (client, coordinator) = (&seat.client, &mut world.stage.coordinator);
    if !std::mem::take(&mut seat.is_running) {
        return;
    }
    if client.kind == Kind::Consumer {
        let request = ConsumerGroupHeartbeatRequest {
            group_id: client.group.into(),
            instance_id: client.instance.clone(),
            ..consumer_beat(&client.member_id, if client.instance.is_some() { -2 } else { -1 })
        };
        _ = coordinator.consumer_heartbeat(now, &caller(1), request);
    } else {
        let member = LeavingMember { member_id: client.member_id.clone(), ..<_>::default() };
        coordinator.leave(now, client.group, &[member]);
    }
}

fn resubscribe(world: &mut World, at: usize) {
    let count = world.rng.usize(1..=TOPICS.len());
    let client = &mut world.seats[at].client;
    client.topics = world.rng.choose_multiple(TOPICS.map(String::from), count);
    client.notice_change();
}

/// The classic protocol names topics only by name, so none is created again after its removal.
fn change_topics(world: &mut World) {
    let name = *world.rng.choice(&TOPICS).unwrap();
    match world.stage.topics.shapes.get(name).map(|shape| shape.partitions) {
        Some(_) if name == "refunds" && world.rng.bool() => world.stage.remove_topic(name),
        None if name == "refunds" => {}
        partitions => world.stage.set_topic(name, partitions.unwrap_or(0) + 2),
    }
    world.seats.iter_mut().for_each(|seat| seat.client.notice_change());
}

/// Each partition that a group reads has an owner that reads it. Returns who has what, and since
/// which generation.
fn assert_settled(world: &World) -> Vec<(String, i32, Partitions)> {
    let running = || world.seats.iter().filter(|seat| seat.is_running).map(|seat| &seat.client);
    let readable = |client: &Client| -> Partitions {
        let shapes = client.topics.iter().filter_map(|name| world.stage.topics.shapes.get(name));
        shapes
            .flat_map(|shape| {
                (0..shape.partitions).map(|index| PartitionId { topic: shape.id, index })
            })
            .collect()
    };
    for group in GROUPS {
        let members: Vec<_> = running().filter(|client| client.group == group).collect();
        let state = world.stage.state_of(group);
        let endings: &[_] = if members.is_empty() { &["Empty", "none"] } else { &["Stable"] };
        assert!(endings.iter().any(|end| state.ends_with(end)), "{group} is {state}: {members:#?}");
        let wanted: Partitions = members.iter().flat_map(|client| readable(client)).collect();
        let owned: Partitions = members.iter().flat_map(|client| client.owned.clone()).collect();
        assert_eq!(owned, wanted, "{group} is {state}: {members:#?}");
        for client in members {
            assert!(
                client.lease > world.stage.elapsed && client.owned.is_subset(&readable(client)),
                "{client:?}"
            );
        }
    }
    running()
        .map(|client| (client.member_id.clone(), client.generation, client.owned.clone()))
        .collect()
}
