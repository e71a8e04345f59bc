//! InitProducerId: a new id for an idempotent producer, or the next epoch of a transactional one.

use spliceway_protocol::messages::{AclOperation, InitProducerIdRequest, InitProducerIdResponse};
use spliceway_protocol::{ErrorCode, Producer};

use super::Context;
use super::transactions::for_version;
use crate::access::Resource;
use crate::transaction::Request;

const FIRST_VERSION_WITH_PRODUCER_FENCED: i16 = 4;

pub(super) async fn handle(cx: &Context, request: InitProducerIdRequest) -> InitProducerIdResponse {
    match start(cx, request).await {
        Ok(Producer { id, epoch }) => InitProducerIdResponse {
            producer_id: id.0,
            producer_epoch: epoch,
            ..Default::default()
        },
        Err(error) => InitProducerIdResponse {
            error_code: for_version(cx, FIRST_VERSION_WITH_PRODUCER_FENCED, error),
            ..Default::default()
        },
    }
}

async fn start(cx: &Context, request: InitProducerIdRequest) -> Result<Producer, ErrorCode> {
    match &request.transactional_id {
        Some(id) => cx.check(AclOperation::WRITE, Resource::TransactionalId(id))?,
        None if cx.may_write_some_topic() => {}
        None => cx.check(AclOperation::IDEMPOTENT_WRITE, Resource::Cluster)?,
    }
    let was = match (request.producer_id, request.producer_epoch) {
        (-1, -1) => None,
        (-1, _) | (_, -1) => return Err(ErrorCode::INVALID_REQUEST),
        (id, epoch) => Some(Producer::new(id, epoch)),
    };
    let Some(id) = request.transactional_id else {
        // Producers retry this error, which Kafka also gives while it has no ids.
        let id = cx.node().controller.next_producer_id().await;
        return Ok(Producer {
            id: id.map_err(|_| ErrorCode::COORDINATOR_LOAD_IN_PROGRESS)?,
            epoch: 0,
        });
    };
    let timeout_ms = request.transaction_timeout_ms;
    let max_ms = cx.node().settings.transaction_max_timeout.as_millis() as i32;
    if !id.is_empty() && !(1..=max_ms).contains(&timeout_ms) {
        return Err(ErrorCode::INVALID_TRANSACTION_TIMEOUT);
    }
    cx.shard.transact(id, Request::Init { timeout_ms, was }).await
}
