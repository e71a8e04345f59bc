//! AddPartitionsToTxn: from a producer before it writes, or from a broker that has been written to.

use spliceway_protocol::group::OFFSETS_TOPIC;
use spliceway_protocol::messages::{
    AclOperation, AddPartitionsToTxnRequest, AddPartitionsToTxnResponse, TxnAddition,
    TxnAdditionResult, TxnTopic,
};
use spliceway_protocol::{ErrorCode, Producer};

use super::transactions::{for_version, results};
use super::{Context, groups};
use crate::access::Resource;
use crate::controller::topics::is_internal;
use crate::transaction::Request;

const FIRST_VERSION_WITH_PRODUCER_FENCED: i16 = 2;
const FIRST_VERSION_OF_BROKERS: i16 = 4;

pub(super) async fn handle(
    cx: &Context,
    request: AddPartitionsToTxnRequest,
) -> AddPartitionsToTxnResponse {
    let AddPartitionsToTxnRequest {
        transactions,
        transactional_id,
        producer_id,
        producer_epoch,
        topics,
    } = request;
    if cx.version < FIRST_VERSION_OF_BROKERS {
        let addition = TxnAddition {
            transactional_id,
            producer_id,
            producer_epoch,
            verify_only: false,
            topics,
        };
        return AddPartitionsToTxnResponse {
            topics: add(cx, addition).await.topics,
            ..<_>::default()
        };
    }
    if let Err(error_code) = cx.check(AclOperation::CLUSTER_ACTION, Resource::Cluster) {
        return AddPartitionsToTxnResponse { error_code, ..<_>::default() };
    }
    let mut response = AddPartitionsToTxnResponse::default();
    for started in Vec::from_iter(transactions.into_iter().map(|addition| add(cx, addition))) {
        response.transactions.push(started.await);
    }
    response
}

/// Starts at once. One partition that may not be added stops them all.
fn add(cx: &Context, addition: TxnAddition) -> impl Future<Output = TxnAdditionResult> {
    let TxnAddition { transactional_id, producer_id, producer_epoch, verify_only, topics } =
        addition;
    let mut answers = results(&topics, |topic, index| {
        check(cx, &transactional_id, topic, index).err().unwrap_or_default()
    });
    let is_refused =
        answers.iter().flat_map(|topic| &topic.partitions).any(|it| it.error_code.is_error());
    let producer = Producer::new(producer_id, producer_epoch);
    let requests = match (is_refused, verify_only) {
        (true, _) => Vec::new(),
        (false, false) => vec![Request::Add { producer, topics }],
        (false, true) => {
            each_alone(&topics).map(|topics| Request::Verify { producer, topics }).collect()
        }
    };
    let started =
        requests.into_iter().map(|request| cx.shard.transact(transactional_id.clone(), request));
    let mut started = Vec::from_iter(started).into_iter();
    async move {
        let mut code = ErrorCode::OPERATION_NOT_ATTEMPTED;
        for partition in answers.iter_mut().flat_map(|topic| &mut topic.partitions) {
            if let Some(outcome) = started.next() {
                code = for_version(
                    cx,
                    FIRST_VERSION_WITH_PRODUCER_FENCED,
                    outcome.await.err().unwrap_or_default(),
                );
            }
            if !partition.error_code.is_error() {
                partition.error_code = code;
            }
        }
        TxnAdditionResult { transactional_id, topics: answers }
    }
}

fn check(cx: &Context, id: &str, topic: &str, index: i32) -> Result<(), ErrorCode> {
    // A broker asks about a partition that it leads, perhaps before this one has heard of it.
    if cx.peer.follower.is_some() {
        return Ok(());
    }
    if cx.version < FIRST_VERSION_OF_BROKERS {
        cx.check(AclOperation::WRITE, Resource::TransactionalId(id))?;
        cx.check(AclOperation::WRITE, Resource::Topic(topic))?;
    }
    // No marker can be written to the others.
    if is_internal(topic) && (cx.version < FIRST_VERSION_OF_BROKERS || topic != OFFSETS_TOPIC) {
        return Err(ErrorCode::TOPIC_AUTHORIZATION_FAILED);
    }
    groups::check_partition(
        cx.image().topic(topic).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?,
        index,
    )
}

fn each_alone(topics: &[TxnTopic]) -> impl Iterator<Item = Vec<TxnTopic>> {
    topics.iter().flat_map(|TxnTopic { name, partitions }| {
        partitions
            .iter()
            .map(|&index| vec![TxnTopic { name: name.clone(), partitions: vec![index] }])
    })
}
