//! DescribeProducers: what any replica of a partition knows of its producers (KIP-664).

use std::rc::Rc;

use foldhash::HashSet;
use spliceway_protocol::messages::{
    AclOperation, ActiveProducer, DescribeProducersRequest, DescribeProducersResponse,
    PartitionProducers, TopicProducers, TxnTopic,
};
use spliceway_protocol::{ErrorCode, Offset};

use super::Context;
use crate::access::Resource;
use crate::controller::topics::check_name;
use crate::partition::Partition;

/// A partition that is named again is refused, or a small request could ask for gigabytes.
pub(super) async fn handle(
    cx: &Context,
    request: DescribeProducersRequest,
) -> DescribeProducersResponse {
    let (catalog, mut seen) = (cx.shard.catalog().clone(), HashSet::default());
    let asked = request
        .topics
        .iter()
        .flat_map(|topic| topic.partitions.iter().map(|index| (&topic.name, *index)));
    let questions = asked.map(|(topic, index)| {
        check_name(topic).map_err(|refusal| refusal.code)?;
        cx.check(AclOperation::READ, Resource::Topic(topic))?;
        let route = catalog.route(topic, index)?;
        seen.insert(route.key).then_some((route, ())).ok_or(ErrorCode::INVALID_REQUEST)
    });
    let mut answers = cx.shard.ask_owners(questions, producers).await.into_iter();
    let describe = |TxnTopic { name, partitions }| {
        let partitions =
            partitions.into_iter().zip(&mut answers).map(|(index, answer)| match answer {
                Ok(active_producers) => {
                    PartitionProducers { index, active_producers, ..<_>::default() }
                }
                Err(error_code) => PartitionProducers { index, error_code, ..<_>::default() },
            });
        TopicProducers { name, partitions: partitions.collect() }
    };
    DescribeProducersResponse {
        topics: request.topics.into_iter().map(describe).collect(),
        ..<_>::default()
    }
}

async fn producers(partition: Rc<Partition>, (): ()) -> Result<Vec<ActiveProducer>, ErrorCode> {
    let active = |producer: spliceway_storage::ActiveProducer| ActiveProducer {
        producer_id: producer.id.0,
        producer_epoch: producer.progress.epoch.into(),
        last_sequence: producer.progress.last_sequence,
        last_timestamp: producer.last_timestamp,
        coordinator_epoch: producer.progress.coordinator_epoch,
        current_txn_start_offset: Offset::to_wire(producer.transaction_start),
    };
    let mut producers = Vec::from_iter(partition.log()?.producers().map(active));
    producers.sort_unstable_by_key(|producer| producer.producer_id);
    Ok(producers)
}
