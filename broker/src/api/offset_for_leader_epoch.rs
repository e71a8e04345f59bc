//! OffsetForLeaderEpoch: where an epoch ends, by which a reader detects truncation (KIP-320).

use std::rc::Rc;

use spliceway_protocol::messages::{
    AclOperation, EpochEndOffset, EpochPartition, EpochTopicResult, OffsetForLeaderEpochRequest,
    OffsetForLeaderEpochResponse,
};
use spliceway_protocol::{ErrorCode, LeaderEpoch, Offset};

use super::Context;
use crate::access::Resource;
use crate::partition::Partition;

pub(super) async fn handle(
    cx: &Context,
    request: OffsetForLeaderEpochRequest,
) -> OffsetForLeaderEpochResponse {
    let mut answers = ask(cx, &request).await;
    if answers.contains(&Ok(None)) {
        if cx.catch_up().await {
            answers = ask(cx, &request).await;
        } else {
            let unknown = answers.iter_mut().filter(|answer| **answer == Ok(None));
            unknown.for_each(|answer| *answer = Err(ErrorCode::NOT_LEADER_OR_FOLLOWER));
        }
    }
    let mut answers = answers.into_iter();

    let topics = request.topics.iter().map(|topic| EpochTopicResult {
        name: topic.name.clone(),
        partitions: topic
            .partitions
            .iter()
            .zip(&mut answers)
            .map(|(query, answer)| result(query.index, answer))
            .collect(),
    });
    OffsetForLeaderEpochResponse { topics: topics.collect(), ..Default::default() }
}

type Answer = Result<Option<(LeaderEpoch, Offset)>, ErrorCode>;

async fn ask(cx: &Context, request: &OffsetForLeaderEpochRequest) -> Vec<Answer> {
    let catalog = &cx.shard.catalog().clone();
    let sees_all = cx.may(AclOperation::CLUSTER_ACTION, Resource::Cluster);
    let questions = request.topics.iter().flat_map(|topic| {
        let permitted = match sees_all {
            true => Ok(()),
            false => cx.check(AclOperation::DESCRIBE, Resource::Topic(&topic.name)),
        };
        topic.partitions.iter().map(move |query| {
            Ok((permitted.and(catalog.route(&topic.name, query.index))?, query.clone()))
        })
    });
    cx.shard.ask_owners(questions, end_of_epoch).await
}

async fn end_of_epoch(partition: Rc<Partition>, query: EpochPartition) -> Answer {
    partition.check_epoch(query.current_leader_epoch)?;
    partition.check_leader()?;
    partition.view(|log| log.end_of_epoch(LeaderEpoch::from_wire(query.leader_epoch)?))
}

fn result(index: i32, answer: Answer) -> EpochEndOffset {
    let (epoch, end) = answer.ok().flatten().unzip();
    EpochEndOffset {
        index,
        error_code: answer.err().unwrap_or_default(),
        leader_epoch: LeaderEpoch::to_wire(epoch),
        end_offset: Offset::to_wire(end),
    }
}
