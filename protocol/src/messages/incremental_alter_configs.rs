use super::{AlterConfigsResponse, ConfigOperation, ResourceType};

pub type IncrementalAlterConfigsResponse = AlterConfigsResponse;

message! {
    struct IncrementalAlterConfigsRequest {
        resources: Vec<IncrementalAlterConfigsResource>,
        validate_only: bool,
    }

    struct IncrementalAlterConfigsResource {
        resource_type: ResourceType,
        resource_name: String,
        configs: Vec<ConfigEdit>,
    }

    struct ConfigEdit {
        name: String,
        operation: ConfigOperation,
        value: Option<String>,
    }
}
