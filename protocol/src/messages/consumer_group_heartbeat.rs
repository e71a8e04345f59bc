use crate::{ErrorCode, Uuid};

message! {
    /// A null field, or a timeout of -1, is unchanged since the member's last heartbeat.
    struct ConsumerGroupHeartbeatRequest {
        group_id: String,
        member_id: String,
        /// 0 joins, -1 leaves, and -2 is a static member that means to return.
        member_epoch: i32,
        instance_id: Option<String>,
        rack_id: Option<String>,
        rebalance_timeout_ms: i32 = -1,
        subscribed_topic_names: Option<Vec<String>>,
        subscribed_topic_regex: Option<String> [1..],
        server_assignor: Option<String>,
        /// What the member owns.
        topic_partitions: Option<Vec<TopicIdPartitions>>,
    }

    struct TopicIdPartitions {
        topic_id: Uuid,
        partitions: Vec<i32>,
    }

    struct ConsumerGroupHeartbeatResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<String>,
        member_id: Option<String>,
        member_epoch: i32,
        heartbeat_interval_ms: i32,
        assignment: Option<HeartbeatAssignment>,
    }

    struct HeartbeatAssignment {
        topic_partitions: Vec<TopicIdPartitions>,
    }
}

nullable!(HeartbeatAssignment);
