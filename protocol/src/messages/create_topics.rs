use crate::{ErrorCode, Uuid};

message! {
    struct CreateTopicsRequest {
        topics: Vec<CreatableTopic>,
        timeout_ms: i32 = 60_000,
        validate_only: bool,
    }

    struct CreatableTopic {
        name: String,
        num_partitions: i32 = -1,
        replication_factor: i16 = -1,
        assignments: Vec<CreatableAssignment>,
        configs: Vec<CreatableConfig>,
    }

    struct CreatableAssignment {
        index: i32,
        broker_ids: Vec<i32>,
    }

    struct CreatableConfig {
        name: String,
        value: Option<String>,
    }

    struct CreateTopicsResponse {
        throttle_time_ms: i32,
        topics: Vec<CreatedTopic>,
    }

    struct CreatedTopic {
        name: String,
        topic_id: Uuid [7..],
        error_code: ErrorCode,
        error_message: Option<String>,
        num_partitions: i32 [5..] = -1,
        replication_factor: i16 [5..] = -1,
        configs: Option<Vec<CreatedConfig>> [5..] = Some(Vec::new()),
        topic_config_error_code: ErrorCode [5.., tag 0],
    }

    struct CreatedConfig {
        name: String,
        value: Option<String>,
        read_only: bool,
        config_source: i8 = -1,
        is_sensitive: bool,
    }
}
