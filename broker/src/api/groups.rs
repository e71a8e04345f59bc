//! What the handlers of the group APIs share.

use spliceway_protocol::ErrorCode;
use spliceway_protocol::messages::{AclOperation, CommittedTopic};
use spliceway_replication::Topic;

use super::Context;
use crate::access::Resource;
use crate::group::{Coordinator, NewOffset, Now, Reply, Ticket};

/// Only the APIs of offsets and of administration accept the empty group id.
pub(super) fn check_id(group_id: &str) -> Result<(), ErrorCode> {
    if group_id.is_empty() { Err(ErrorCode::INVALID_GROUP_ID) } else { Ok(()) }
}

/// What a member needs.
pub(super) fn check_member(cx: &Context, group_id: &str) -> Result<(), ErrorCode> {
    cx.check(AclOperation::READ, Resource::Group(group_id))?;
    check_id(group_id)
}

/// Waits for other members, unless the client leaves or the broker stops first.
pub(super) async fn wait_in_group(
    cx: &Context,
    group_id: String,
    operation: impl FnOnce(&mut Coordinator, Now, Ticket) + Send + 'static,
) -> Result<Reply, ErrorCode> {
    check_member(cx, &group_id)?;
    tokio::select! {
        biased;
        reply = cx.shard.wait_in_group(group_id, operation) => reply,
        () = cx.peer.leaving() => Err(ErrorCode::NOT_COORDINATOR),
    }
}

/// Asks the coordinators of all these groups at once, if the caller has the right that is `needed`.
/// A group is asked about once however often it is named, or a small request could ask for its
/// members a hundred thousand times.
pub(super) async fn ask_each<Q, T>(
    cx: &Context,
    needed: AclOperation,
    questions: impl IntoIterator<Item = (String, Q)>,
    answer: fn(&mut Coordinator, Now, &str, Q) -> Result<T, ErrorCode>,
) -> Vec<(String, Result<T, ErrorCode>)>
where
    Q: Send + 'static,
    T: Send + 'static,
{
    let mut seen = foldhash::HashSet::default();
    let distinct = questions.into_iter().filter(|(id, _)| seen.insert(id.clone()));
    let ask = |(id, question): (String, Q)| {
        let operation =
            move |groups: &mut Coordinator, now, id: &str| answer(groups, now, id, question);
        let permitted = cx.check(needed, Resource::Group(&id));
        (id.clone(), permitted.map(|()| cx.shard.ask_coordinator(id, operation)))
    };
    let mut answers = Vec::new();
    for (id, answer) in distinct.map(ask).collect::<Vec<_>>() {
        answers.push((id, async { answer?.await }.await));
    }
    answers
}

pub(super) fn check_partition(topic: &Topic, index: i32) -> Result<(), ErrorCode> {
    let exists = usize::try_from(index).is_ok_and(|index| index < topic.partitions.len());
    exists.then_some(()).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
}

pub(super) fn new_offset(
    topic: &Topic,
    partition: i32,
    (offset, leader_epoch): (i64, i32),
    metadata: Option<String>,
) -> Result<NewOffset, ErrorCode> {
    check_partition(topic, partition)?;
    let metadata = metadata.unwrap_or_default();
    Ok(NewOffset {
        topic: topic.name.clone(),
        topic_id: topic.id,
        partition,
        offset,
        leader_epoch,
        metadata,
    })
}

/// Gives the partitions that have no error yet the coordinator's: one each, or one for all.
pub(super) fn fill_in(topics: &mut [CommittedTopic], outcome: Result<Vec<ErrorCode>, ErrorCode>) {
    let partitions = topics.iter_mut().flat_map(|topic| &mut topic.partitions);
    fill_in_codes(partitions.map(|partition| &mut partition.error_code), outcome);
}

pub(super) fn fill_in_codes<'a>(
    codes: impl Iterator<Item = &'a mut ErrorCode>,
    outcome: Result<Vec<ErrorCode>, ErrorCode>,
) {
    for (at, code) in codes.filter(|code| !code.is_error()).enumerate() {
        *code = outcome.as_ref().map_or_else(|all| *all, |each| each[at]);
    }
}
