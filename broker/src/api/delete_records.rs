//! DeleteRecords: move the start of a log.

use std::rc::Rc;

use spliceway_protocol::Offset;
use spliceway_protocol::messages::{
    DeleteRecordsPartitionResult, DeleteRecordsRequest, DeleteRecordsResponse,
    DeleteRecordsTopicResult,
};

use super::Context;
use crate::partition::Partition;

const HIGH_WATERMARK: i64 = -1;

pub(super) async fn handle(cx: &Context, request: DeleteRecordsRequest) -> DeleteRecordsResponse {
    let catalog = &cx.shard.catalog().clone();
    let questions = request.topics.iter().flat_map(|topic| {
        topic.partitions.iter().map(move |partition| {
            let offset = (partition.offset != HIGH_WATERMARK).then_some(Offset(partition.offset));
            Ok((catalog.route(&topic.name, partition.index)?, offset))
        })
    });
    let delete = async |partition: Rc<Partition>, offset| partition.delete_records(offset).await;
    let mut answers = cx.shard.ask_owners(questions, delete).await.into_iter();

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
