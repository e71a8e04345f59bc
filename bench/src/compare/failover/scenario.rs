//! What goes wrong, and with which node. No I/O.

use std::time::Duration;

use clap::ValueEnum;
use serde::Serialize;

pub const NODES: [i32; 3] = [1, 2, 3];
pub const PARTITIONS: usize = 6;

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Scenario {
    /// Nothing, so no leader may change
    NoFault,
    /// `kill -9` of the partitions' leader
    KillLeader,
    /// The same, and it leads the quorum too
    KillQuorumLeader,
    /// `kill -9` of a follower
    KillFollower,
    /// All packets to and from the partitions' leader are dropped
    SilenceLeader,
    /// The same, and it leads the quorum too
    SilenceQuorumLeader,
    /// All packets to and from a follower are dropped
    SilenceFollower,
    /// The partitions' leader is cut off from the other nodes, and clients still reach it
    IsolateLeader,
    /// SIGTERM to the partitions' leader
    StopLeader,
    /// The same, and it leads the quorum too
    StopQuorumLeader,
    /// SIGTERM to a follower
    StopFollower,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    Kill,
    Silence,
    Isolate,
    Stop,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Victim {
    Leader,
    QuorumLeader,
    Follower,
}

/// A scenario, with its nodes chosen.
#[derive(Debug)]
pub struct Plan {
    pub fault: Option<(Fault, i32)>,
    /// For each partition, with its leader first.
    pub replicas: Vec<Vec<i32>>,
}

impl Scenario {
    pub fn name(self) -> String {
        self.to_possible_value().expect("no scenario is skipped").get_name().into()
    }

    fn parts(self) -> Option<(Fault, Victim)> {
        Some(match self {
            Self::NoFault => return None,
            Self::KillLeader => (Fault::Kill, Victim::Leader),
            Self::KillQuorumLeader => (Fault::Kill, Victim::QuorumLeader),
            Self::KillFollower => (Fault::Kill, Victim::Follower),
            Self::SilenceLeader => (Fault::Silence, Victim::Leader),
            Self::SilenceQuorumLeader => (Fault::Silence, Victim::QuorumLeader),
            Self::SilenceFollower => (Fault::Silence, Victim::Follower),
            Self::IsolateLeader => (Fault::Isolate, Victim::Leader),
            Self::StopLeader => (Fault::Stop, Victim::Leader),
            Self::StopQuorumLeader => (Fault::Stop, Victim::QuorumLeader),
            Self::StopFollower => (Fault::Stop, Victim::Follower),
        })
    }

    /// The gap that Spliceway aims to stay under, at a client with short timeouts.
    pub fn target(self) -> Option<Duration> {
        Some(Duration::from_millis(match self.parts()? {
            (Fault::Kill, Victim::QuorumLeader) => 3000,
            (Fault::Kill, _) => 2000,
            (Fault::Silence | Fault::Isolate, _) => 6000,
            (Fault::Stop, _) => 300,
        }))
    }

    /// The victim leads every partition or none. `turn` varies it among the nodes that would do.
    pub fn plan(self, quorum_leader: i32, turn: usize) -> Plan {
        let Some((fault, role)) = self.parts() else {
            return Plan { fault: None, replicas: replicas_led_by(&NODES) };
        };
        let victim = match role {
            Victim::QuorumLeader => quorum_leader,
            Victim::Leader | Victim::Follower => others(quorum_leader)[turn % (NODES.len() - 1)],
        };
        let leaders = if role == Victim::Follower { others(victim) } else { vec![victim] };
        Plan { fault: Some((fault, victim)), replicas: replicas_led_by(&leaders) }
    }
}

pub fn others(node: i32) -> Vec<i32> {
    NODES.into_iter().filter(|&other| other != node).collect()
}

/// The leaders take turns, and so do their successors.
fn replicas_led_by(leaders: &[i32]) -> Vec<Vec<i32>> {
    let replicas = |partition: usize| {
        let leader = leaders[partition % leaders.len()];
        let mut followers = others(leader);
        followers.rotate_left(partition / leaders.len() % (NODES.len() - 1));
        [vec![leader], followers].concat()
    };
    (0..PARTITIONS).map(replicas).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_victim_has_the_role_that_its_scenario_names() {
        for &scenario in &Scenario::value_variants()[1..] {
            for (quorum_leader, turn) in NODES.into_iter().flat_map(|node| [(node, 0), (node, 1)]) {
                let (name, plan) = (scenario.name(), scenario.plan(quorum_leader, turn));
                let (_, victim) = plan.fault.unwrap();
                assert_eq!(victim == quorum_leader, name.contains("quorum"), "{name}");
                for mut replicas in plan.replicas {
                    assert_eq!(replicas[0] == victim, name.ends_with("leader"), "{name}");
                    replicas.sort_unstable();
                    assert_eq!(replicas, NODES);
                }
            }
        }
    }

    #[test]
    fn both_survivors_inherit_partitions() {
        let plan = Scenario::KillQuorumLeader.plan(2, 0);
        assert_eq!(plan.replicas[..2], [[2, 1, 3], [2, 3, 1]]);
    }
}
