//! OffsetDelete: remove a group's offsets in topics that it no longer reads.

use spliceway_protocol::ErrorCode;
use spliceway_protocol::messages::{
    AclOperation, CommittedPartition, CommittedTopic, OffsetDeleteRequest, OffsetDeleteResponse,
};

use super::{Context, groups};
use crate::access::Resource;

pub(super) async fn handle(cx: &Context, request: OffsetDeleteRequest) -> OffsetDeleteResponse {
    match delete(cx, request).await {
        Ok(topics) => OffsetDeleteResponse { topics, ..Default::default() },
        Err(error_code) => OffsetDeleteResponse { error_code, ..Default::default() },
    }
}

async fn delete(
    cx: &Context,
    request: OffsetDeleteRequest,
) -> Result<Vec<CommittedTopic>, ErrorCode> {
    cx.check(AclOperation::DELETE, Resource::Group(&request.group_id))?;
    groups::check_id(&request.group_id)?;
    let (image, mut topics, mut doomed) = (cx.image(), Vec::new(), Vec::new());
    for asked in request.topics {
        let permitted = cx.check(AclOperation::READ, Resource::Topic(&asked.name));
        let topic =
            permitted.and(image.topic(&asked.name).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION));
        let partitions = asked.partitions.iter().map(|partition| {
            let index = partition.index;
            let exists = topic.and_then(|topic| groups::check_partition(topic, index));
            doomed.extend(exists.map(|()| (asked.name.clone(), index)));
            CommittedPartition { index, error_code: exists.err().unwrap_or_default() }
        });
        topics.push(CommittedTopic {
            partitions: partitions.collect(),
            name: asked.name,
            ..Default::default()
        });
    }
    let errors = cx.shard.ask_coordinator(request.group_id, |groups, now, id| {
        groups.delete_offsets(now, id, doomed)
    });
    groups::fill_in(&mut topics, Ok(errors.await?));
    Ok(topics)
}
