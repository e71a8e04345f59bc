//! Topics, their leaders and their offsets.

use std::collections::BTreeMap;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, ensure};
use spliceway_protocol::messages::*;
use spliceway_protocol::{ErrorCode, Uuid};

use super::refusal::Refused;
use super::{Admin, Final, REQUEST_TIMEOUT_MS, address, check};
use crate::cli::count::Count;
use crate::cli::text::plain;

const PROPAGATION: Duration = Duration::from_secs(5);
const PROPAGATION_POLL: Duration = Duration::from_millis(10);

/// By partition.
pub type Offsets = BTreeMap<i32, i64>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Isolation {
    Uncommitted = 0,
    Committed = 1,
}

#[derive(Debug, Clone)]
pub struct Topic {
    pub name: String,
    pub id: Uuid,
    pub is_internal: bool,
    /// In order.
    pub partitions: Vec<MetadataPartition>,
    /// Of the partitions that have a leader.
    leaders: BTreeMap<i32, String>,
}

impl Topic {
    fn new(mut described: MetadataTopic, brokers: &[MetadataBroker]) -> Self {
        described.partitions.sort_by_key(|partition| partition.index);
        let leader = |partition: &MetadataPartition| {
            let leader = brokers.iter().find(|broker| broker.node_id == partition.leader_id)?;
            Some((partition.index, address(&leader.host, leader.port)))
        };
        Self {
            name: described.name.unwrap_or_default(),
            id: described.topic_id,
            is_internal: described.is_internal,
            leaders: described.partitions.iter().filter_map(leader).collect(),
            partitions: described.partitions,
        }
    }

    pub fn check_partition(&self, index: i32) -> anyhow::Result<()> {
        let (name, count) = (&self.name, self.partitions.len());
        let all = Count(count as u64, "partition", "partitions");
        let exists = usize::try_from(index).is_ok_and(|index| index < count);
        ensure!(exists, "there is no partition {index}: {name} has {all}, numbered from 0");
        Ok(())
    }

    /// The partitions that were asked for, or all if none was.
    pub fn select(&self, wanted: &[i32]) -> anyhow::Result<Vec<i32>> {
        wanted.iter().try_for_each(|&index| self.check_partition(index))?;
        let all = self.partitions.iter().map(|partition| partition.index);
        Ok(all.filter(|index| wanted.is_empty() || wanted.contains(index)).collect())
    }

    /// Sorts partitions by their leader's address, which is `None` for those without one.
    pub fn by_leader(
        &self,
        partitions: impl IntoIterator<Item = i32>,
    ) -> BTreeMap<Option<String>, Vec<i32>> {
        let mut led = BTreeMap::<_, Vec<_>>::new();
        for index in partitions {
            led.entry(self.leaders.get(&index).cloned()).or_default().push(index);
        }
        led
    }

    /// The error for partitions that [`Self::by_leader`] found no leader for. It may pass.
    pub fn leaderless(&self, partitions: &[i32]) -> anyhow::Error {
        anyhow!("{}-{} has no leader", self.name, partitions[0])
    }
}

impl Admin {
    /// All that the user may see, by name.
    pub fn topics(&mut self) -> anyhow::Result<Vec<Topic>> {
        let MetadataResponse { topics, brokers, .. } = self.ask(&MetadataRequest::default(), Ok)?;
        let mut topics: Vec<_> = topics.into_iter().map(|it| Topic::new(it, &brokers)).collect();
        topics.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(topics)
    }

    pub fn topic(&mut self, name: &str) -> anyhow::Result<Topic> {
        self.ask(&metadata_of(name), |response| {
            let (described, name) = (super::sole(response.topics)?, plain(name));
            if described.error_code == ErrorCode::UNKNOWN_TOPIC_OR_PARTITION {
                return Err(Final(format!("there is no topic {name}")).into());
            }
            check(described.error_code, &None).with_context(|| format!("cannot use {name}"))?;
            Ok(Topic::new(described, &response.brokers))
        })
    }

    /// Gives the live brokers a moment to hear of a new topic, so that the next command finds it.
    pub fn await_topic(&mut self, name: &str) {
        let (request, deadline) = (metadata_of(name), Instant::now() + PROPAGATION);
        let is_unknown =
            |it: &MetadataTopic| it.error_code == ErrorCode::UNKNOWN_TOPIC_OR_PARTITION;
        for broker in self.live_brokers().unwrap_or_default() {
            while Instant::now() < deadline
                && self
                    .call_broker(broker, &request)
                    .is_ok_and(|it| it.topics.iter().any(is_unknown))
            {
                thread::sleep(PROPAGATION_POLL);
            }
        }
    }

    /// Repeats `attempt`, looking up the topic's leaders again after each failure.
    pub fn with_leaders<T>(
        &mut self,
        topic: &mut Topic,
        mut attempt: impl FnMut(&mut Self, &Topic) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let mut is_stale = false;
        self.persist(|admin| {
            if std::mem::replace(&mut is_stale, true) {
                let found = admin.topic(&topic.name)?;
                if found.id != topic.id {
                    return Err(Final(format!("{} was deleted and made anew", topic.name)).into());
                }
                *topic = found;
            }
            // A leader may not have heard of a new topic. If it is gone, the next lookup says so.
            attempt(admin, topic).map_err(|error| match error.downcast_ref::<Refused>() {
                Some(refused) if refused.is_of_unknown_topic() => anyhow!("{error:#}"),
                _ => error,
            })
        })
    }

    /// The offsets for a time, or for a constant of [`ListOffsetsPartition`].
    pub fn offsets(
        &mut self,
        topic: &mut Topic,
        partitions: &[i32],
        timestamp: i64,
        isolation: Isolation,
    ) -> anyhow::Result<Offsets> {
        self.with_leaders(topic, |admin, topic| {
            let mut offsets = Offsets::new();
            for (leader, led) in topic.by_leader(partitions.iter().copied()) {
                let leader = leader.ok_or_else(|| topic.leaderless(&led))?;
                for found in admin.list_offsets(&leader, topic, &led, timestamp, isolation)? {
                    check(found.error_code, &None).with_context(|| {
                        format!("cannot look into {}-{}", topic.name, found.index)
                    })?;
                    offsets.insert(found.index, found.offset);
                }
            }
            ensure!(partitions.iter().all(|it| offsets.contains_key(it)), "an offset is missing");
            Ok(offsets)
        })
    }

    /// Leaves out what cannot be had at once, since a description is wanted most during a failure.
    pub fn known_offsets(&mut self, topic: &Topic, timestamp: i64) -> Offsets {
        let led = topic.by_leader(topic.partitions.iter().map(|partition| partition.index));
        let answers = led.into_iter().filter_map(|(leader, led)| {
            self.list_offsets(&leader?, topic, &led, timestamp, Isolation::Uncommitted).ok()
        });
        let known = answers.flatten().filter(|found| !found.error_code.is_error());
        known.map(|found| (found.index, found.offset)).collect()
    }

    fn list_offsets(
        &mut self,
        leader: &str,
        topic: &Topic,
        partitions: &[i32],
        timestamp: i64,
        isolation: Isolation,
    ) -> anyhow::Result<Vec<ListedPartition>> {
        let lookup = |&index| ListOffsetsPartition { index, timestamp, ..Default::default() };
        let partitions = partitions.iter().map(lookup).collect();
        let request = ListOffsetsRequest {
            isolation_level: isolation as i8,
            topics: vec![ListOffsetsTopic { name: topic.name.clone(), partitions }],
            timeout_ms: REQUEST_TIMEOUT_MS,
            ..Default::default()
        };
        let listed = self.call_at(leader, &request)?.topics;
        Ok(listed.into_iter().flat_map(|topic| topic.partitions).collect())
    }
}

fn metadata_of(name: &str) -> MetadataRequest {
    let asked = MetadataRequestTopic { name: Some(name.into()), ..Default::default() };
    let topics = Some(vec![asked]);
    MetadataRequest { topics, allow_auto_topic_creation: false, ..Default::default() }
}
