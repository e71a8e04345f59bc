//! Real clients subscribe, share partitions, commit and resume, with each protocol and assignor.

use std::thread;

use crate::harness::{Broker, Membership};
use crate::programs::Program::{self, *};
use crate::team::Team;

/// A classic member learns of a rebalance by its heartbeat, which by default takes seconds.
const BRISK: &str = "heartbeat.interval.ms=200";
const COOPERATIVE: &str = "partition.assignment.strategy=cooperative-sticky";
const CONSUMER_PROTOCOL: &str = "group.protocol=consumer";

/// The clients that speak the protocol of KIP-848.
const MODERN: [Program; 3] = [Java, ConfluentKafka, FranzGo];

/// In the consumer protocol it is the broker that sets the pace of heartbeats.
fn brisk_broker() -> Broker {
    let builder = Broker::builder().set("group.consumer.min.heartbeat.interval.ms", 200);
    builder.set("group.consumer.heartbeat.interval.ms", 200).start()
}

/// Gives each program a group and a topic. They run together, since they mostly wait.
fn for_each(broker: &Broker, programs: &[Program], test: impl Fn(Program, &mut Team) + Sync) {
    let (address, test) = (broker.address(), &test);
    thread::scope(|scope| {
        for &program in programs {
            let name = format!("{program:?}");
            let thread = thread::Builder::new().name(name.clone());
            let run = move || {
                let mut team = Team::new(address, &name);
                test(program, &mut team);
                team.disband();
            };
            thread.spawn_scoped(scope, run).unwrap();
        }
    });
}

/// One member starts on a backlog, a second joins it, both stop in turn, and a third resumes.
/// Returns the group with two members.
fn share_and_resume(program: Program, team: &mut Team, settings: &[&str]) -> Membership {
    team.write();
    team.join(program, settings);
    team.work();
    team.join(program, settings);
    let pair = team.work();
    team.leave();
    team.work();
    team.disband();
    team.write();
    team.join(program, settings);
    team.work();
    pair
}

/// A third member joins two. Returns the group with all three.
#[track_caller]
fn grow_without_needless_moves(program: Program, team: &mut Team, settings: &[&str]) -> Membership {
    team.join(program, settings);
    team.join(program, settings);
    let pair = team.work();
    team.join(program, settings);
    let trio = team.work();
    for before in &pair.members {
        let after = trio.members.iter().find(|share| share.member == before.member);
        let kept = after.is_some_and(|after| after.partitions.is_subset(&before.partitions));
        assert!(kept, "{pair:?} became {trio:?}");
    }
    trio
}

#[test]
fn every_client_shares_commits_and_resumes_with_its_defaults() {
    for_each(&Broker::start(), &Program::ALL, |program, team| {
        let pair = share_and_resume(program, team, &[]);
        let assignor = match program {
            FranzGo => "cooperative-sticky",
            Aiokafka => "roundrobin",
            KafkaJs => "RoundRobinAssigner",
            _ => "range",
        };
        assert_eq!((pair.protocol, pair.assignor.as_str()), ("classic", assignor));
    });
}

#[test]
fn cooperative_members_keep_the_partitions_that_need_not_move() {
    for_each(&Broker::start(), &[Java, Kcat, KafkaPython, Sarama], |program, team| {
        let trio = grow_without_needless_moves(program, team, &[BRISK, COOPERATIVE]);
        assert_eq!(trio.assignor, "cooperative-sticky");
    });
}

#[test]
fn different_clients_agree_on_an_assignor_that_all_have() {
    for_each(&Broker::start(), &[Java], |leader, team| {
        team.join(leader, &[BRISK]);
        team.work();
        for program in [Kcat, ConfluentKafka, KafkaPython, Sarama] {
            team.join(program, &[BRISK]);
        }
        assert_eq!(team.work().assignor, "range");
    });
}

/// The first member, which leads a classic group, stops and starts again.
fn restart_a_static_member(program: Program, team: &mut Team, setting: &str) {
    team.join(program, &[setting, "group.instance.id=a"]);
    team.work();
    team.join(program, &[setting, "group.instance.id=b"]);
    let before = team.work();
    team.leave();
    team.write();
    team.join(program, &[setting, "group.instance.id=a"]);
    team.catch_up();
    let after = team.work();
    assert_eq!(after.generation, before.generation, "{before:?} became {after:?}");
    let stayed = before.members.iter().filter(|share| after.members.contains(share));
    assert_eq!(stayed.count(), 1, "{before:?} became {after:?}");
}

#[test]
fn a_static_member_returns_without_a_rebalance() {
    // franz-go asks for a rebalance when it returns as the leader.
    let programs = [Java, ConfluentKafka, KafkaPython, Aiokafka, Sarama];
    for_each(&Broker::start(), &programs, |program, team| {
        restart_a_static_member(program, team, BRISK);
    });
}

#[test]
fn a_static_member_of_the_consumer_protocol_returns_without_a_rebalance() {
    // franz-go does not say that it is going, so its instance id stays taken for a session.
    for_each(&brisk_broker(), &[Java, ConfluentKafka], |program, team| {
        restart_a_static_member(program, team, CONSUMER_PROTOCOL);
    });
}

#[test]
fn the_uniform_assignor_moves_only_what_it_must() {
    for_each(&brisk_broker(), &MODERN, |program, team| {
        let trio = grow_without_needless_moves(program, team, &[CONSUMER_PROTOCOL]);
        assert_eq!((trio.protocol, trio.assignor.as_str()), ("consumer", "uniform"));
    });
}

#[test]
fn the_range_assignor_shares_a_topic_that_a_pattern_names() {
    for_each(&brisk_broker(), &MODERN, |program, team| {
        team.subscription = format!("^{}[a-z]", &team.topic.name[..team.topic.name.len() - 1]);
        let settings = [CONSUMER_PROTOCOL, "group.remote.assignor=range"];
        let pair = share_and_resume(program, team, &settings);
        assert_eq!((pair.protocol, pair.assignor.as_str()), ("consumer", "range"));
    });
}

#[test]
fn a_running_group_moves_to_the_consumer_protocol_and_back() {
    for_each(&brisk_broker(), &MODERN, |program, team| {
        team.join(program, &[BRISK]);
        team.join(program, &[BRISK]);
        assert_eq!(team.work().protocol, "classic");
        // The group is a classic one only while no member speaks the consumer protocol.
        for (setting, protocol) in [
            (CONSUMER_PROTOCOL, "consumer"),
            (CONSUMER_PROTOCOL, "consumer"),
            (BRISK, "consumer"),
            (BRISK, "classic"),
        ] {
            team.leave();
            team.write();
            team.join(program, &[setting]);
            assert_eq!(team.work().protocol, protocol);
        }
    });
}
