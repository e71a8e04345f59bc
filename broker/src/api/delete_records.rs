//! DeleteRecords: move the start of a log, and wait for its followers to do the same.

use std::rc::Rc;
use std::time::{Duration, Instant};

use spliceway_protocol::messages::{
    AclOperation, DeleteRecordsPartitionResult, DeleteRecordsRequest, DeleteRecordsResponse,
    DeleteRecordsTopicResult,
};
use spliceway_protocol::{ErrorCode, Offset};

use super::Context;
use crate::access::Resource;
use crate::controller::topics::is_internal;
use crate::engine;
use crate::partition::Partition;

const HIGH_WATERMARK: i64 = -1;

pub(super) async fn handle(cx: &Context, request: DeleteRecordsRequest) -> DeleteRecordsResponse {
    let catalog = &cx.shard.catalog().clone();
    let deadline = Instant::now() + Duration::from_millis(request.timeout_ms.max(0) as u64);
    let asked = request.topics.iter().flat_map(|topic| {
        let permitted = cx.check(AclOperation::DELETE, Resource::Topic(&topic.name));
        let route = move |index| match permitted.and_then(|()| catalog.route(&topic.name, index)) {
            Ok(_) if is_internal(&topic.name) => Err(ErrorCode::INVALID_TOPIC_EXCEPTION),
            route => route,
        };
        topic.partitions.iter().map(move |it| (route(it.index), it.offset))
    });
    let questions = asked
        .clone()
        .map(|(route, offset)| Ok((route?, (offset != HIGH_WATERMARK).then_some(Offset(offset)))));
    let delete = async |partition: Rc<Partition>, offset| partition.delete_records(offset).await;
    let deleted = cx.shard.ask_owners(questions, delete).await;

    let questions = asked.zip(deleted).map(|((route, _), offset)| Ok((route?, offset?)));
    let on_all_replicas = async move |partition: Rc<Partition>, offset| {
        tokio::select! {
            biased;
            low_watermark = partition.low_watermark(offset) => low_watermark,
            () = engine::sleep(deadline.saturating_duration_since(Instant::now())) => Err(ErrorCode::REQUEST_TIMED_OUT),
        }
    };
    let mut answers = cx.shard.ask_owners(questions, on_all_replicas).await.into_iter();

    let topics = request.topics.iter().map(|topic| {
        let results = topic.partitions.iter().zip(&mut answers).map(|(partition, start)| {
            DeleteRecordsPartitionResult {
                index: partition.index,
                low_watermark: Offset::to_wire(start.ok()),
                error_code: start.err().unwrap_or_default(),
            }
        });
        DeleteRecordsTopicResult { name: topic.name.clone(), partitions: results.collect() }
    });
    DeleteRecordsResponse { topics: topics.collect(), ..Default::default() }
}
