use crate::{ErrorCode, Uuid};

message! {
    struct ConsumerGroupDescribeRequest {
        group_ids: Vec<String>,
        include_authorized_operations: bool,
    }

    struct ConsumerGroupDescribeResponse {
        throttle_time_ms: i32,
        groups: Vec<DescribedConsumerGroup>,
    }

    struct DescribedConsumerGroup {
        error_code: ErrorCode,
        error_message: Option<String>,
        group_id: String,
        group_state: String,
        group_epoch: i32,
        assignment_epoch: i32,
        assignor_name: String,
        members: Vec<DescribedConsumer>,
        authorized_operations: i32 = i32::MIN,
    }

    struct DescribedConsumer {
        member_id: String,
        instance_id: Option<String>,
        rack_id: Option<String>,
        member_epoch: i32,
        client_id: String,
        client_host: String,
        subscribed_topic_names: Vec<String>,
        subscribed_topic_regex: Option<String>,
        assignment: DescribedAssignment,
        target_assignment: DescribedAssignment,
        /// 0 for a member that uses the classic protocol, and 1 for any other.
        member_type: i8 [1..] = -1,
    }

    struct DescribedAssignment {
        topic_partitions: Vec<AssignedTopic>,
    }

    struct AssignedTopic {
        topic_id: Uuid,
        topic_name: String,
        partitions: Vec<i32>,
    }
}
