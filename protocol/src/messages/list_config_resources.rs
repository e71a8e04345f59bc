use super::ResourceType;
use crate::ErrorCode;

message! {
    struct ListConfigResourcesRequest {
        /// Empty asks for all. Version 0 lists only client metrics.
        resource_types: Vec<ResourceType> [1..],
    }

    struct ListConfigResourcesResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        config_resources: Vec<ConfigResource>,
    }

    struct ConfigResource {
        resource_name: String,
        resource_type: ResourceType [1..] = ResourceType::CLIENT_METRICS,
    }
}
