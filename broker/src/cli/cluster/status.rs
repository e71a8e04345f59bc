//! `spliceway cluster status`.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use spliceway_protocol::BrokerId;
use spliceway_protocol::messages::DescribeQuorumRequest;

use super::view::{Partition, View};
use crate::cli::client::Admin;
use crate::cli::text::{ids, numbers, table};

/// How many partitions in trouble the text lists. The JSON has all.
const MAX_LISTED: usize = 50;

#[derive(Default)]
struct Quorum {
    leader: Option<BrokerId>,
    /// Empty if the broker cannot tell, for want of a leader.
    voters: BTreeSet<BrokerId>,
}

impl Quorum {
    /// Takes a refusal for an answer, because a status is wanted most when there is no leader.
    fn read(admin: &mut Admin) -> anyhow::Result<Self> {
        let response = admin.retry(|link| link.call(&DescribeQuorumRequest::of_metadata()))?;
        let described = response.topics.into_iter().flat_map(|topic| topic.partitions).next();
        Ok(described.map_or_else(Self::default, |quorum| Self {
            leader: BrokerId::from_wire(quorum.leader_id).filter(|_| !quorum.error_code.is_error()),
            voters: quorum.current_voters.iter().map(|voter| BrokerId(voter.replica_id)).collect(),
        }))
    }

    fn is_voter(&self, broker: BrokerId) -> Option<bool> {
        (!self.voters.is_empty()).then(|| self.voters.contains(&broker))
    }
}

#[derive(Clone, Copy)]
enum Condition {
    UnderReplicated,
    Offline,
    Moving,
}

impl Condition {
    const ALL: [Self; 3] = [Self::UnderReplicated, Self::Offline, Self::Moving];

    fn name(self) -> &'static str {
        match self {
            Self::UnderReplicated => "under-replicated",
            Self::Offline => "offline",
            Self::Moving => "moving",
        }
    }

    fn holds_for(self, partition: &Partition) -> bool {
        match self {
            // As in Kafka, a copy that a move has yet to make is not missing.
            Self::UnderReplicated => {
                partition.leader.is_some() && partition.in_sync.len() < partition.settled().len()
            }
            Self::Offline => partition.leader.is_none(),
            Self::Moving => partition.is_moving(),
        }
    }
}

pub struct Status {
    cluster_id: String,
    view: View,
    quorum: Quorum,
}

impl Status {
    pub fn read(admin: &mut Admin) -> anyhow::Result<Self> {
        let (view, quorum) = (View::read(admin)?, Quorum::read(admin)?);
        Ok(Self { cluster_id: admin.cluster_id().into(), view, quorum })
    }

    pub fn text(&self) -> String {
        let quorum = match self.quorum.leader {
            Some(leader) => format!("led by {leader}, with voters {}", ids(&self.quorum.voters)),
            None => "no leader, so topics and leaders cannot change".into(),
        };
        let counts = Condition::ALL.map(|it| format!("{} {}", self.with(it).count(), it.name()));
        let summary = format!(
            "Cluster     {}\nQuorum      {quorum}\nPartitions  {}: {}",
            self.cluster_id,
            self.view.partitions.len(),
            counts.join(", ")
        );
        let parts = [Some(summary), Some(self.broker_table()), self.partition_table()];
        parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
    }

    pub fn json(&self) -> Value {
        let broker = |id: BrokerId| {
            let (registered, (replicas, leaders)) = (self.view.brokers.get(&id), self.load(id));
            json!({
                "id": id.0,
                "address": registered.map(|broker| &broker.address),
                "rack": registered.and_then(|broker| broker.rack.as_ref()),
                "live": self.view.is_live(id),
                "voter": self.quorum.is_voter(id),
                "replicas": replicas,
                "leaders": leaders,
            })
        };
        let partition = |partition: &Partition| {
            json!({
                "topic": partition.name.topic,
                "partition": partition.name.index,
                "leader": partition.leader.map(|leader| leader.0),
                "replicas": numbers(&partition.replicas),
                "in_sync": numbers(&partition.in_sync),
                "target": numbers(&partition.target),
            })
        };
        let mut status = json!({
            "cluster_id": self.cluster_id,
            "quorum_leader": self.quorum.leader.map(|leader| leader.0),
            "brokers": self.brokers().map(broker).collect::<Value>(),
            "partitions": self.view.partitions.len(),
        });
        for condition in Condition::ALL {
            status[condition.name().replace('-', "_")] =
                self.with(condition).map(partition).collect();
        }
        status
    }

    fn broker_table(&self) -> String {
        let row = |id: BrokerId| {
            let (registered, (replicas, leaders)) = (self.view.brokers.get(&id), self.load(id));
            let state =
                registered.map_or("unregistered", |b| if b.is_live { "live" } else { "down" });
            [
                id.to_string(),
                registered.map_or("-", |broker| &broker.address).into(),
                registered.and_then(|broker| broker.rack.as_deref()).unwrap_or("-").into(),
                state.into(),
                self.quorum.is_voter(id).map_or("?", |is| if is { "yes" } else { "no" }).into(),
                replicas.to_string(),
                leaders.to_string(),
            ]
        };
        let header = ["BROKER", "ADDRESS", "RACK", "STATE", "VOTER", "REPLICAS", "LEADERS"];
        table(header, self.brokers().map(row))
    }

    fn partition_table(&self) -> Option<String> {
        let row = |partition: &Partition| {
            let conditions = Condition::ALL.into_iter().filter(|it| it.holds_for(partition));
            let state = conditions.map(|condition| match condition {
                Condition::Moving => format!("moving to {}", ids(&partition.target)),
                other => other.name().into(),
            });
            let state = state.reduce(|first, next| format!("{first}, {next}"))?;
            let Partition { name, leader, in_sync, .. } = partition;
            Some([name.to_string(), ids(leader), ids(partition.settled()), ids(in_sync), state])
        };
        let mut partitions: Vec<_> = self.view.partitions.iter().collect();
        partitions.sort_by_key(|partition| partition.leader.is_some());
        let mut rows = partitions.into_iter().filter_map(row).peekable();
        rows.peek()?;
        let header = ["PARTITION", "LEADER", "REPLICAS", "IN SYNC", "STATE"];
        let listed = table(header, rows.by_ref().take(MAX_LISTED));
        Some(match rows.count() {
            0 => listed,
            more => format!("{listed}\nand {more} more, which --json lists"),
        })
    }

    /// A voter is listed even after it has been unregistered as a broker.
    fn brokers(&self) -> impl Iterator<Item = BrokerId> {
        (&self.view.all_brokers() | &self.quorum.voters).into_iter()
    }

    /// How many partitions it has, and how many it leads.
    fn load(&self, broker: BrokerId) -> (usize, usize) {
        let held = self.view.partitions.iter().filter(|p| p.replicas.contains(&broker));
        (held.clone().count(), held.filter(|p| p.leader == Some(broker)).count())
    }

    fn with(&self, condition: Condition) -> impl Iterator<Item = &Partition> {
        self.view.partitions.iter().filter(move |partition| condition.holds_for(partition))
    }
}
