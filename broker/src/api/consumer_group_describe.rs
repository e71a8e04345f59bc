//! ConsumerGroupDescribe. Tools fall back to DescribeGroups when it does not find a group.

use spliceway_protocol::ErrorCode;
use spliceway_protocol::messages::{
    AclOperation, ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse,
    DescribedConsumerGroup,
};

use super::{Context, groups};
use crate::access::Resource;

pub(super) async fn handle(
    cx: &Context,
    request: ConsumerGroupDescribeRequest,
) -> ConsumerGroupDescribeResponse {
    let questions = request.group_ids.into_iter().map(|id| (id, ()));
    let answers = groups::ask_each(cx, AclOperation::DESCRIBE, questions, |groups, _, id, ()| {
        Ok(groups.describe_consumer(id))
    });
    let mut groups = Vec::new();
    for (group_id, answer) in answers.await {
        let refused = |error_code, error_message| DescribedConsumerGroup {
            error_code,
            error_message,
            ..Default::default()
        };
        let answer = match answer {
            Err(ErrorCode::GROUP_AUTHORIZATION_FAILED) => answer,
            _ => groups::check_id(&group_id).and(answer),
        };
        let group = match answer {
            Ok(Ok(group)) if !may_see_topics(cx, &group) => refused(
                ErrorCode::TOPIC_AUTHORIZATION_FAILED,
                Some("The group reads topics that the caller may not describe.".into()),
            ),
            Ok(Ok(group)) => group,
            Ok(Err(refusal)) => refused(refusal.code, Some(refusal.message)),
            Err(code) => refused(code, None),
        };
        let wanted = request.include_authorized_operations && group.error_code == ErrorCode::NONE;
        let authorized_operations = cx.authorized_operations(wanted, Resource::Group(&group_id));
        groups.push(DescribedConsumerGroup { group_id, authorized_operations, ..group });
    }
    ConsumerGroupDescribeResponse { groups, ..Default::default() }
}

fn may_see_topics(cx: &Context, group: &DescribedConsumerGroup) -> bool {
    let assignments = group.members.iter().flat_map(|it| [&it.assignment, &it.target_assignment]);
    assignments.flat_map(|it| &it.topic_partitions).all(|topic| cx.may_see_topic(&topic.topic_name))
}
