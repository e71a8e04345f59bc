//! OffsetFetch: the offsets that groups have committed.

use spliceway_protocol::ErrorCode;
use spliceway_protocol::messages::{
    AclOperation, GroupOffsets, OffsetFetchGroup, OffsetFetchRequest, OffsetFetchResponse,
    OffsetFetchTopic, PartitionOffset, TopicOffsets,
};

use super::{Context, groups};
use crate::access::Resource;

const FIRST_VERSION_WITH_GROUP_ERROR: i16 = 2;
const FIRST_VERSION_WITH_MANY_GROUPS: i16 = 8;
const FIRST_VERSION_WITH_TOPIC_IDS: i16 = 10;

pub(super) async fn handle(cx: &Context, request: OffsetFetchRequest) -> OffsetFetchResponse {
    let OffsetFetchRequest { group_id, topics, groups, require_stable } = request;
    if cx.version >= FIRST_VERSION_WITH_MANY_GROUPS {
        return OffsetFetchResponse {
            groups: fetch(cx, groups, require_stable).await,
            ..Default::default()
        };
    }
    let asked = topics.as_ref().filter(|_| cx.version < FIRST_VERSION_WITH_GROUP_ERROR).cloned();
    let group = OffsetFetchGroup { group_id, topics, ..Default::default() };
    let GroupOffsets { mut topics, error_code, .. } =
        fetch(cx, vec![group], require_stable).await.remove(0);
    if error_code.is_error() {
        topics.extend(asked.into_iter().flatten().map(|topic| failed(topic, error_code)));
    }
    OffsetFetchResponse { topics, error_code, ..Default::default() }
}

async fn fetch(
    cx: &Context,
    groups: Vec<OffsetFetchGroup>,
    require_stable: bool,
) -> Vec<GroupOffsets> {
    let by_id = cx.version >= FIRST_VERSION_WITH_TOPIC_IDS;
    let questions =
        groups.into_iter().map(|group| (group.group_id.clone(), (group, by_id, require_stable)));
    let answers = groups::ask_each(
        cx,
        AclOperation::DESCRIBE,
        questions,
        |groups, _, _, (group, by_id, stable)| {
            Ok((groups.fetch_offsets(&group, by_id, stable)?, group.topics.is_none()))
        },
    );
    let answer = |(group_id, outcome)| match outcome {
        Ok((topics, are_all)) => GroupOffsets {
            group_id,
            topics: censor(cx, topics, are_all),
            error_code: ErrorCode::NONE,
        },
        Err(error_code) => GroupOffsets { group_id, topics: Vec::new(), error_code },
    };
    answers.await.into_iter().map(answer).collect()
}

/// Topics that the caller may not describe are left out of a list of all, and else refused.
fn censor(cx: &Context, mut topics: Vec<TopicOffsets>, are_all: bool) -> Vec<TopicOffsets> {
    if are_all {
        topics.retain(|topic| cx.may_see_topic(&topic.name));
        return topics;
    }
    let image = cx.image();
    for topic in &mut topics {
        let name = match cx.version {
            ..FIRST_VERSION_WITH_TOPIC_IDS => Ok(&*topic.name),
            _ => image
                .topic_by_id(topic.topic_id)
                .map(|it| &*it.name)
                .ok_or(ErrorCode::UNKNOWN_TOPIC_ID),
        };
        let checked = name.and_then(|name| cx.check(AclOperation::DESCRIBE, Resource::Topic(name)));
        if let Err(error) = checked {
            topic
                .partitions
                .iter_mut()
                .for_each(|it| *it = PartitionOffset::missing(it.index, error));
        }
    }
    topics
}

fn failed(topic: OffsetFetchTopic, error: ErrorCode) -> TopicOffsets {
    let partitions = topic.partition_indexes.into_iter();
    let partitions = partitions.map(|index| PartitionOffset::missing(index, error)).collect();
    TopicOffsets { name: topic.name, topic_id: topic.topic_id, partitions }
}
