use super::ResourceType;
use crate::ErrorCode;

message! {
    struct AlterConfigsRequest {
        resources: Vec<AlterConfigsResource>,
        validate_only: bool,
    }

    struct AlterConfigsResource {
        resource_type: ResourceType,
        resource_name: String,
        configs: Vec<AlterableConfig>,
    }

    struct AlterableConfig {
        name: String,
        value: Option<String>,
    }

    /// Also the answer to IncrementalAlterConfigs.
    struct AlterConfigsResponse {
        throttle_time_ms: i32,
        responses: Vec<AlteredResource>,
    }

    struct AlteredResource {
        error_code: ErrorCode,
        error_message: Option<String>,
        resource_type: ResourceType,
        resource_name: String,
    }
}
