//! InitProducerId, for idempotent producers.

use spliceway_protocol::messages::{AclOperation, InitProducerIdRequest, InitProducerIdResponse};
use spliceway_protocol::{ErrorCode, ProducerId};

use super::Context;
use crate::access::Resource;

pub(super) async fn handle(cx: &Context, request: InitProducerIdRequest) -> InitProducerIdResponse {
    match allocate(cx, &request).await {
        Ok(id) => {
            InitProducerIdResponse { producer_id: id.0, producer_epoch: 0, ..Default::default() }
        }
        Err(error_code) => InitProducerIdResponse { error_code, ..Default::default() },
    }
}

async fn allocate(cx: &Context, request: &InitProducerIdRequest) -> Result<ProducerId, ErrorCode> {
    match &request.transactional_id {
        Some(id) => cx.check(AclOperation::WRITE, Resource::TransactionalId(id))?,
        None if cx.may_write_some_topic() => {}
        None => cx.check(AclOperation::IDEMPOTENT_WRITE, Resource::Cluster)?,
    }
    if (request.producer_id == -1) != (request.producer_epoch == -1) {
        return Err(ErrorCode::INVALID_REQUEST);
    }
    match request.transactional_id.as_deref() {
        Some("") => Err(ErrorCode::INVALID_REQUEST),
        Some(_) => Err(ErrorCode::NOT_COORDINATOR),
        // Producers retry this error, which Kafka also gives while it has no ids.
        None => {
            let id = cx.node().controller.next_producer_id().await;
            id.map_err(|_| ErrorCode::COORDINATOR_LOAD_IN_PROGRESS)
        }
    }
}
