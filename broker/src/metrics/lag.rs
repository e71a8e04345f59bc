//! Consumer lag. A coordinator knows its groups' offsets, and asks the leaders where the logs end.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use foldhash::HashMap;
use spliceway_protocol::messages::{
    ListOffsetsPartition, ListOffsetsRequest, ListOffsetsResponse, ListOffsetsTopic,
};
use spliceway_protocol::{BrokerId, Offset};
use spliceway_replication::{Image, PartitionId, Topic};
use tokio::time::{Instant, timeout_at};

use super::page::Page;
use super::report::Report;
use super::table::*;
use crate::follower;
use crate::group::SurveyedGroup;
use crate::shard::Mailbox;

/// For the other brokers, which are all asked at once.
const PATIENCE: Duration = Duration::from_secs(2);

/// The first in which a new leader refuses to give a high watermark that may be stale.
const LIST_OFFSETS_VERSION: i16 = 5;

type Ends = HashMap<PartitionId, Offset>;

/// The indexes that are wanted of each topic.
type Wanted<'a> = BTreeMap<&'a str, BTreeSet<i32>>;

/// `messenger` is a shard that can talk to the other brokers.
pub(super) async fn write(
    messenger: &Mailbox,
    me: BrokerId,
    image: &Image,
    reports: &[&Report],
    page: &mut Page,
) {
    let groups: Vec<_> = reports.iter().flat_map(|report| &report.groups.groups).collect();
    let mut ends: Ends = reports.iter().flat_map(|it| &it.logs.high_watermarks).copied().collect();
    let questions = by_leader(image, &groups).into_iter().filter(|(leader, _)| *leader != me);
    let answers: Vec<_> =
        questions.map(|(leader, wanted)| ask(messenger, leader, wanted)).collect();
    let deadline = Instant::now() + PATIENCE;
    for answer in answers {
        if let Ok(Some(response)) = timeout_at(deadline, answer).await {
            ends.extend(high_watermarks(image, &response));
        }
    }

    page.put(OMITTED_GROUPS, &[], reports.iter().map(|it| it.groups.omitted).sum::<usize>());
    // Prometheus takes an empty label for none, and the group without a name is a relic anyway.
    for group in groups.into_iter().filter(|group| !group.id.is_empty()) {
        page.put(GROUP_MEMBERS, &[&group.id], group.members);
        for (topic, commits) in known_topics(image, group) {
            write_topic(&group.id, topic, commits, &ends, page);
        }
    }
}

fn known_topics<'a>(
    image: &'a Image,
    group: &'a SurveyedGroup,
) -> impl Iterator<Item = (&'a Topic, &'a [(i32, i64)])> {
    group.offsets.iter().filter_map(|(name, commits)| Some((&**image.topic(name)?, &commits[..])))
}

fn by_leader<'a>(image: &'a Image, groups: &[&'a SurveyedGroup]) -> BTreeMap<BrokerId, Wanted<'a>> {
    let mut leaders = BTreeMap::<_, Wanted>::new();
    for (topic, commits) in groups.iter().flat_map(|group| known_topics(image, group)) {
        for &(index, _) in commits {
            if let Some(leader) = topic.partitions.get(index as usize).and_then(|it| it.leader) {
                leaders.entry(leader).or_default().entry(&topic.name).or_default().insert(index);
            }
        }
    }
    leaders
}

fn ask(
    messenger: &Mailbox,
    leader: BrokerId,
    wanted: Wanted<'_>,
) -> impl Future<Output = Option<ListOffsetsResponse>> + use<> {
    let timestamp = ListOffsetsPartition::LATEST;
    let latest = |index| ListOffsetsPartition { index, timestamp, ..Default::default() };
    let topics = wanted.into_iter().map(|(name, indexes)| ListOffsetsTopic {
        name: name.into(),
        partitions: indexes.into_iter().map(latest).collect(),
    });
    let request = ListOffsetsRequest { topics: topics.collect(), ..Default::default() };
    messenger.call(async move |shard| {
        let answer = follower::ask(&shard, leader, LIST_OFFSETS_VERSION, &request, PATIENCE).await;
        answer.inspect_err(|error| tracing::debug!("no offsets from broker {leader}: {error}")).ok()
    })
}

fn high_watermarks(image: &Image, response: &ListOffsetsResponse) -> Vec<(PartitionId, Offset)> {
    let topics = response.topics.iter().filter_map(|it| Some((image.topic(&it.name)?.id, it)));
    let ends = topics.flat_map(|(topic, listed)| {
        let found = listed.partitions.iter().filter(|it| !it.error_code.is_error());
        found.map(move |it| (PartitionId { topic, index: it.index }, Offset(it.offset)))
    });
    ends.collect()
}

/// Clients may commit any number, so the sums are made in floating point, as Prometheus keeps them.
fn write_topic(group: &str, topic: &Topic, commits: &[(i32, i64)], ends: &Ends, page: &mut Page) {
    let labels = [group, &topic.name];
    let lags = commits.iter().filter_map(|&(index, committed)| {
        let end = ends.get(&PartitionId { topic: topic.id, index })?;
        Some(end.0.saturating_sub(committed).max(0) as f64)
    });
    let lags: Vec<_> = lags.collect();
    if let Some(max) = lags.iter().copied().reduce(f64::max) {
        page.put(GROUP_LAG, &labels, lags.iter().sum::<f64>());
        page.put(GROUP_MAX_LAG, &labels, max);
    }
    page.put(GROUP_POSITION, &labels, commits.iter().map(|(_, it)| *it as f64).sum::<f64>());
    page.put(GROUP_UNMEASURED, &labels, commits.len() - lags.len());
}
