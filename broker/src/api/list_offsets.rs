//! ListOffsets: the offset at an end of the log, or at a time.

use std::rc::Rc;

use foldhash::HashMap;
use spliceway_protocol::batch::NO_TIMESTAMP;
use spliceway_protocol::messages::{
    AclOperation, ListOffsetsPartition as Query, ListOffsetsRequest, ListOffsetsResponse,
    ListedPartition, ListedTopic,
};
use spliceway_protocol::{ErrorCode, LeaderEpoch};
use spliceway_storage::{Log, TimestampedOffset};

use super::Context;
use crate::access::Resource;
use crate::partition::{Partition, Visible};

const FIRST_VERSION_WITH_OFFSET_NOT_AVAILABLE: i16 = 5;

pub(super) async fn handle(cx: &Context, request: ListOffsetsRequest) -> ListOffsetsResponse {
    let queries = || {
        request
            .topics
            .iter()
            .flat_map(|topic| topic.partitions.iter().map(move |query| (&topic.name, query)))
    };
    let mut times_asked = HashMap::<_, u32>::default();
    queries().for_each(|(topic, query)| *times_asked.entry((topic, query.index)).or_default() += 1);

    let catalog = cx.shard.catalog().clone();
    let questions = queries().map(|(topic, query)| {
        cx.check(AclOperation::DESCRIBE, Resource::Topic(topic))?;
        if times_asked[&(topic, query.index)] > 1 {
            return Err(ErrorCode::INVALID_REQUEST);
        }
        check_version(query.timestamp, cx.version)?;
        Ok((catalog.route(topic, query.index)?, query.clone()))
    });
    let visible = Visible::at_isolation(request.isolation_level);
    let look_up = async move |partition, query| look_up(partition, query, visible).await;
    let mut answers = cx.shard.ask_owners(questions, look_up).await.into_iter();

    let topics = request.topics.iter().map(|topic| ListedTopic {
        name: topic.name.clone(),
        partitions: topic
            .partitions
            .iter()
            .zip(&mut answers)
            .map(|(query, answer)| listed(cx.version, query.index, answer))
            .collect(),
    });
    ListOffsetsResponse { topics: topics.collect(), ..Default::default() }
}

fn check_version(timestamp: i64, version: i16) -> Result<(), ErrorCode> {
    let first_version = match timestamp {
        Query::EARLIEST.. => 0,
        Query::MAX_TIMESTAMP => 7,
        Query::EARLIEST_LOCAL => 8,
        Query::LATEST_TIERED => 9,
        Query::EARLIEST_PENDING_UPLOAD => 11,
        _ => i16::MAX,
    };
    if version < first_version { Err(ErrorCode::UNSUPPORTED_VERSION) } else { Ok(()) }
}

async fn look_up(
    partition: Rc<Partition>,
    query: Query,
    visible: Visible,
) -> Result<Option<TimestampedOffset>, ErrorCode> {
    partition.check_epoch(query.current_leader_epoch)?;
    partition.check_leader()?;
    let start = partition.log()?.start();
    // An earlier leader may have shown more than this one has yet (KIP-207).
    let is_current = partition.replica().is_high_watermark_current();
    let unless_early = |found: Option<_>| match found {
        None if !is_current => Err(ErrorCode::OFFSET_NOT_AVAILABLE),
        found => Ok(found),
    };
    let (offset, leader_epoch) = match query.timestamp {
        Query::LATEST | Query::MAX_TIMESTAMP if !is_current => return unless_early(None),
        Query::LATEST => (partition.limit(visible)?, Some(partition.leader_epoch())),
        Query::EARLIEST | Query::EARLIEST_LOCAL => (start, partition.log()?.epoch_at(start)),
        Query::LATEST_TIERED | Query::EARLIEST_PENDING_UPLOAD => return Ok(None),
        Query::MAX_TIMESTAMP => return partition.find(visible, Log::find_newest).await,
        timestamp => {
            return unless_early(
                partition.find(visible, |log| log.find_timestamp(timestamp)).await?,
            );
        }
    };
    Ok(Some(TimestampedOffset { timestamp: NO_TIMESTAMP, offset, leader_epoch }))
}

fn listed(
    version: i16,
    index: i32,
    answer: Result<Option<TimestampedOffset>, ErrorCode>,
) -> ListedPartition {
    let none = ListedPartition { index, ..Default::default() };
    match answer {
        Ok(Some(TimestampedOffset { timestamp, offset, leader_epoch })) => ListedPartition {
            timestamp,
            offset: offset.0,
            leader_epoch: LeaderEpoch::to_wire(leader_epoch),
            ..none
        },
        Ok(None) => none,
        Err(ErrorCode::OFFSET_NOT_AVAILABLE)
            if version < FIRST_VERSION_WITH_OFFSET_NOT_AVAILABLE =>
        {
            ListedPartition { error_code: ErrorCode::LEADER_NOT_AVAILABLE, ..none }
        }
        Err(error_code) => ListedPartition { error_code, ..none },
    }
}
