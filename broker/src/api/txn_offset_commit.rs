//! TxnOffsetCommit: offsets that count only if their transaction commits.

use spliceway_protocol::messages::{
    AclOperation, TxnOffsetCommitRequest, TxnOffsetCommitResponse, TxnOffsetCommitTopic,
    TxnPartitionResult, TxnTopicResult,
};
use spliceway_protocol::{ErrorCode, Producer};

use super::transactions::offsets_partition;
use super::{Context, groups};
use crate::access::Resource;
use crate::group::{Commit, Committer, NewOffset, Unverified};
use crate::transaction::is_final;

const FIRST_VERSION_WITH_LOAD_IN_PROGRESS: i16 = 2;
const FIRST_VERSION_WITH_ABORTABLE: i16 = 4;
const FIRST_VERSION_THAT_JOINS: i16 = 5;

/// A marker that comes during a verification voids it, which is rare twice in a row.
const MAX_VERIFICATIONS: usize = 5;

pub(super) async fn handle(
    cx: &Context,
    mut request: TxnOffsetCommitRequest,
) -> TxnOffsetCommitResponse {
    let permitted = cx
        .check(AclOperation::WRITE, Resource::TransactionalId(&request.transactional_id))
        .and_then(|()| cx.check(AclOperation::READ, Resource::Group(&request.group_id)));
    let mut offsets = Vec::new();
    let topics = std::mem::take(&mut request.topics).into_iter();
    let mut topics =
        Vec::from_iter(topics.map(|topic| sort_out(cx, permitted, topic, &mut offsets)));
    if !offsets.is_empty() {
        let outcome = commit(cx, request, offsets).await.map_err(|error| for_version(cx, error));
        let partitions = topics.iter_mut().flat_map(|topic| &mut topic.partitions);
        groups::fill_in_codes(partitions.map(|partition| &mut partition.error_code), outcome);
    }
    TxnOffsetCommitResponse { topics, ..<_>::default() }
}

/// Answers for the partitions that are refused or do not exist, and adds the others to `offsets`.
fn sort_out(
    cx: &Context,
    permitted: Result<(), ErrorCode>,
    asked: TxnOffsetCommitTopic,
    offsets: &mut Vec<NewOffset>,
) -> TxnTopicResult {
    let image = cx.image();
    let topic = permitted
        .and_then(|()| cx.check(AclOperation::READ, Resource::Topic(&asked.name)))
        .and(image.topic(&asked.name).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION));
    let partitions = asked.partitions.into_iter().map(|it| {
        let place = (it.committed_offset, it.committed_leader_epoch);
        let offset = topic
            .and_then(|topic| groups::new_offset(topic, it.index, place, it.committed_metadata));
        TxnPartitionResult {
            index: it.index,
            error_code: offset.map(|it| offsets.push(it)).err().unwrap_or_default(),
        }
    });
    TxnTopicResult { partitions: partitions.collect(), name: asked.name }
}

async fn commit(
    cx: &Context,
    request: TxnOffsetCommitRequest,
    offsets: Vec<NewOffset>,
) -> Result<Vec<ErrorCode>, ErrorCode> {
    let TxnOffsetCommitRequest { transactional_id, group_id, member_id, .. } = request;
    if group_id.is_empty() {
        return Err(ErrorCode::INVALID_GROUP_ID);
    }
    let (instance_id, generation) =
        (request.group_instance_id, request.generation_id_or_member_epoch);
    let committer = Committer { version: cx.version, member_id, instance_id, generation };
    let commit = Commit { committer, retention_ms: None, offsets };
    let (producer, mut guard) = (Producer::new(request.producer_id, request.producer_epoch), None);
    for _ in 0..=MAX_VERIFICATIONS {
        let commit = commit.clone();
        let attempt = cx.shard.ask_coordinator(group_id.clone(), move |groups, now, id| {
            groups.commit_in_transaction(now, id, (producer, guard), commit)
        });
        match attempt.await? {
            Ok(errors) => return Ok(errors),
            Err(Unverified(issued)) => guard = Some(issued),
        }
        let partition = offsets_partition(cx, &group_id).ok_or(ErrorCode::NOT_COORDINATOR)?;
        let joins = cx.version >= FIRST_VERSION_THAT_JOINS;
        cx.shard
            .enlist(transactional_id.clone(), producer, joins, partition)
            .await
            .map_err(unconfirmed)?;
    }
    Err(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS)
}

/// The other coordinator's troubles must not send the client looking for this one.
fn unconfirmed(error: ErrorCode) -> ErrorCode {
    if is_final(error) { error } else { ErrorCode::COORDINATOR_LOAD_IN_PROGRESS }
}

fn for_version(cx: &Context, error: ErrorCode) -> ErrorCode {
    match (error, cx.version) {
        (ErrorCode::PRODUCER_FENCED, _) => ErrorCode::INVALID_PRODUCER_EPOCH,
        (ErrorCode::TRANSACTION_ABORTABLE, ..FIRST_VERSION_WITH_ABORTABLE) => {
            ErrorCode::INVALID_TXN_STATE
        }
        (ErrorCode::COORDINATOR_LOAD_IN_PROGRESS, ..FIRST_VERSION_WITH_LOAD_IN_PROGRESS) => {
            ErrorCode::COORDINATOR_NOT_AVAILABLE
        }
        _ => error,
    }
}
