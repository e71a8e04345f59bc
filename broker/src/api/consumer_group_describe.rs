//! ConsumerGroupDescribe. Tools fall back to DescribeGroups when it does not find a group.

use spliceway_protocol::ErrorCode;
use spliceway_protocol::messages::{
    ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse, DescribedConsumerGroup,
};

use super::{Context, groups, operations};

pub(super) async fn handle(
    cx: &Context,
    request: ConsumerGroupDescribeRequest,
) -> ConsumerGroupDescribeResponse {
    let questions = request.group_ids.into_iter().map(|id| (id, ()));
    let answers =
        groups::ask_each(cx, questions, |groups, _, id, ()| Ok(groups.describe_consumer(id)));
    let mut groups = Vec::new();
    for (group_id, answer) in answers.await {
        let refused = |error_code, error_message| DescribedConsumerGroup {
            error_code,
            error_message,
            ..Default::default()
        };
        let group = match groups::check_id(&group_id).and(answer) {
            Ok(Ok(group)) => group,
            Ok(Err(refusal)) => refused(refusal.code, Some(refusal.message)),
            Err(code) => refused(code, None),
        };
        let wanted = request.include_authorized_operations && group.error_code == ErrorCode::NONE;
        let authorized_operations = operations::if_wanted(wanted, operations::ON_GROUP);
        groups.push(DescribedConsumerGroup { group_id, authorized_operations, ..group });
    }
    ConsumerGroupDescribeResponse { groups, ..Default::default() }
}
