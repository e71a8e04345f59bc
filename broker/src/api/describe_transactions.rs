//! DescribeTransactions: the state of transactional ids that this broker coordinates.

use foldhash::HashSet;
use spliceway_protocol::ErrorCode;
use spliceway_protocol::messages::{
    AclOperation, DescribeTransactionsRequest, DescribeTransactionsResponse, DescribedTransaction,
};

use super::Context;
use crate::access::Resource;

/// An id is described once however often it is named, or a small request could ask for gigabytes.
pub(super) async fn handle(
    cx: &Context,
    request: DescribeTransactionsRequest,
) -> DescribeTransactionsResponse {
    let (mut response, mut seen) = (DescribeTransactionsResponse::default(), HashSet::default());
    for id in request.transactional_ids.iter().filter(|id| seen.insert(*id)) {
        let failed = |error_code| DescribedTransaction {
            error_code,
            transactional_id: id.clone(),
            ..<_>::default()
        };
        response.transaction_states.push(describe(cx, id).await.unwrap_or_else(failed));
    }
    response
}

async fn describe(cx: &Context, id: &str) -> Result<DescribedTransaction, ErrorCode> {
    cx.check(AclOperation::DESCRIBE, Resource::TransactionalId(id))?;
    if id.is_empty() {
        return Err(ErrorCode::INVALID_REQUEST);
    }
    let mut described = cx.shard.describe_transaction(id.into()).await?;
    described.topics.retain(|topic| cx.may_see_topic(&topic.name));
    Ok(described)
}
