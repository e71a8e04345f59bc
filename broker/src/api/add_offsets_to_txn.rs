//! AddOffsetsToTxn: adds the partition that holds a group's offsets to a transaction.

use spliceway_protocol::messages::{
    AclOperation, AddOffsetsToTxnRequest, AddOffsetsToTxnResponse, TxnTopic,
};
use spliceway_protocol::{ErrorCode, Producer};

use super::transactions::{for_version, offsets_partition};
use super::{Context, find_coordinator};
use crate::access::Resource;
use crate::controller::internal_topics::InternalTopic;
use crate::transaction::Request;

const FIRST_VERSION_WITH_PRODUCER_FENCED: i16 = 2;

pub(super) async fn handle(
    cx: &Context,
    request: AddOffsetsToTxnRequest,
) -> AddOffsetsToTxnResponse {
    let error = add(cx, request).await.err().unwrap_or_default();
    AddOffsetsToTxnResponse {
        error_code: for_version(cx, FIRST_VERSION_WITH_PRODUCER_FENCED, error),
        ..<_>::default()
    }
}

async fn add(cx: &Context, request: AddOffsetsToTxnRequest) -> Result<(), ErrorCode> {
    cx.check(AclOperation::WRITE, Resource::TransactionalId(&request.transactional_id))?;
    cx.check(AclOperation::READ, Resource::Group(&request.group_id))?;
    // The producer may be the first ever to name a group.
    find_coordinator::create(cx, &InternalTopic::offsets(&cx.node().settings))
        .await
        .map_err(|it| it.code)?;
    let (name, index) =
        offsets_partition(cx, &request.group_id).ok_or(ErrorCode::COORDINATOR_NOT_AVAILABLE)?;
    let producer = Producer::new(request.producer_id, request.producer_epoch);
    let topics = vec![TxnTopic { name, partitions: vec![index] }];
    cx.shard.transact(request.transactional_id, Request::Add { producer, topics }).await.map(drop)
}
