use super::{ConfigSource, ConfigType, ResourceType};
use crate::ErrorCode;

message! {
    struct DescribeConfigsRequest {
        resources: Vec<DescribeConfigsResource>,
        include_synonyms: bool,
        include_documentation: bool [3..],
    }

    struct DescribeConfigsResource {
        resource_type: ResourceType,
        resource_name: String,
        /// Null or empty asks for all.
        configuration_keys: Option<Vec<String>>,
    }

    struct DescribeConfigsResponse {
        throttle_time_ms: i32,
        results: Vec<DescribeConfigsResult>,
    }

    struct DescribeConfigsResult {
        error_code: ErrorCode,
        error_message: Option<String>,
        resource_type: ResourceType,
        resource_name: String,
        configs: Vec<DescribedConfig>,
    }

    struct DescribedConfig {
        name: String,
        value: Option<String>,
        read_only: bool,
        source: ConfigSource = ConfigSource(-1),
        is_sensitive: bool,
        synonyms: Vec<ConfigSynonym>,
        config_type: ConfigType [3..],
        documentation: Option<String> [3..],
    }

    struct ConfigSynonym {
        name: String,
        value: Option<String>,
        source: ConfigSource,
    }
}
