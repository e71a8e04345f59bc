//! ListTransactions: the transactional ids that this broker coordinates.

use std::sync::Arc;

use spliceway_protocol::ErrorCode;
use spliceway_protocol::messages::{
    AclOperation, ListTransactionsRequest, ListTransactionsResponse,
};

use super::Context;
use crate::access::Resource;
use crate::engine::now_ms;
use crate::transaction::Filter;

pub(super) async fn handle(
    cx: &Context,
    request: ListTransactionsRequest,
) -> ListTransactionsResponse {
    list(cx, request)
        .await
        .unwrap_or_else(|error_code| ListTransactionsResponse { error_code, ..<_>::default() })
}

async fn list(
    cx: &Context,
    request: ListTransactionsRequest,
) -> Result<ListTransactionsResponse, ErrorCode> {
    let (filter, mut transaction_states) = (Arc::new(Filter::new(request, now_ms())?), Vec::new());
    for mailbox in &cx.node().mailboxes {
        let filter = filter.clone();
        let listed =
            mailbox.call(async move |shard| shard.transactions.gather(|it| it.list(&filter)));
        transaction_states.extend(listed.await?);
    }
    transaction_states.retain(|it| {
        cx.may(AclOperation::DESCRIBE, Resource::TransactionalId(&it.transactional_id))
    });
    transaction_states.sort_unstable_by(|a, b| a.transactional_id.cmp(&b.transactional_id));
    Ok(ListTransactionsResponse {
        transaction_states,
        unknown_state_filters: filter.unknown_states(),
        ..<_>::default()
    })
}
