//! EndTxn: answered once the outcome is committed to `__transaction_state`. The markers follow.

use spliceway_protocol::Producer;
use spliceway_protocol::messages::{AclOperation, EndTxnRequest, EndTxnResponse};

use super::Context;
use super::transactions::for_version;
use crate::access::Resource;
use crate::transaction::Request;

const FIRST_VERSION_WITH_PRODUCER_FENCED: i16 = 2;
const FIRST_VERSION_THAT_RAISES_THE_EPOCH: i16 = 5;

pub(super) async fn handle(cx: &Context, request: EndTxnRequest) -> EndTxnResponse {
    let end = Request::End {
        producer: Producer::new(request.producer_id, request.producer_epoch),
        commit: request.committed,
        raises_epoch: cx.version >= FIRST_VERSION_THAT_RAISES_THE_EPOCH,
    };
    let permitted =
        cx.check(AclOperation::WRITE, Resource::TransactionalId(&request.transactional_id));
    match async { permitted.map(|()| cx.shard.transact(request.transactional_id, end))?.await }
        .await
    {
        Ok(next) => {
            EndTxnResponse { producer_id: next.id.0, producer_epoch: next.epoch, ..<_>::default() }
        }
        Err(error) => EndTxnResponse {
            error_code: for_version(cx, FIRST_VERSION_WITH_PRODUCER_FENCED, error),
            ..<_>::default()
        },
    }
}
