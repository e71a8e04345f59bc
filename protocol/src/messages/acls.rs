//! DescribeAcls, CreateAcls and DeleteAcls.

use crate::ErrorCode;

codes! {
    /// `ANY` is for filters, here and below.
    AclResourceType {
        ANY = 1,
        TOPIC = 2,
        GROUP = 3,
        CLUSTER = 4,
        TRANSACTIONAL_ID = 5,
        DELEGATION_TOKEN = 6,
        USER = 7,
    }

    /// A filter with `MATCH` finds the patterns of every type that cover its name.
    PatternType {
        ANY = 1,
        MATCH = 2,
        LITERAL = 3,
        PREFIXED = 4,
    }

    AclOperation {
        ANY = 1,
        ALL = 2,
        READ = 3,
        WRITE = 4,
        CREATE = 5,
        DELETE = 6,
        ALTER = 7,
        DESCRIBE = 8,
        CLUSTER_ACTION = 9,
        DESCRIBE_CONFIGS = 10,
        ALTER_CONFIGS = 11,
        IDEMPOTENT_WRITE = 12,
        CREATE_TOKENS = 13,
        DESCRIBE_TOKENS = 14,
        TWO_PHASE_COMMIT = 15,
    }

    AclPermission {
        ANY = 1,
        DENY = 2,
        ALLOW = 3,
    }
}

/// The name of the one resource of the type `CLUSTER`.
pub const CLUSTER_RESOURCE: &str = "kafka-cluster";

pub type DescribeAclsRequest = AclFilter;

message! {
    /// The default matches every ACL.
    struct AclFilter {
        resource_type_filter: AclResourceType = AclResourceType::ANY,
        resource_name_filter: Option<String>,
        pattern_type_filter: PatternType = PatternType::ANY,
        principal_filter: Option<String>,
        host_filter: Option<String>,
        operation: AclOperation = AclOperation::ANY,
        permission_type: AclPermission = AclPermission::ANY,
    }

    struct DescribeAclsResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<String>,
        resources: Vec<DescribedAclResource>,
    }

    struct DescribedAclResource {
        resource_type: AclResourceType,
        resource_name: String,
        pattern_type: PatternType,
        acls: Vec<DescribedAcl>,
    }

    struct DescribedAcl {
        principal: String,
        host: String,
        operation: AclOperation,
        permission_type: AclPermission,
    }

    struct CreateAclsRequest {
        creations: Vec<AclCreation>,
    }

    struct AclCreation {
        resource_type: AclResourceType,
        resource_name: String,
        resource_pattern_type: PatternType = PatternType::LITERAL,
        principal: String,
        host: String,
        operation: AclOperation,
        permission_type: AclPermission,
    }

    struct CreateAclsResponse {
        throttle_time_ms: i32,
        results: Vec<CreatedAcl>,
    }

    struct CreatedAcl {
        error_code: ErrorCode,
        error_message: Option<String>,
    }

    struct DeleteAclsRequest {
        filters: Vec<AclFilter>,
    }

    struct DeleteAclsResponse {
        throttle_time_ms: i32,
        filter_results: Vec<DeletedAcls>,
    }

    struct DeletedAcls {
        error_code: ErrorCode,
        error_message: Option<String>,
        matching_acls: Vec<DeletedAcl>,
    }

    struct DeletedAcl {
        error_code: ErrorCode,
        error_message: Option<String>,
        resource_type: AclResourceType,
        resource_name: String,
        pattern_type: PatternType,
        principal: String,
        host: String,
        operation: AclOperation,
        permission_type: AclPermission,
    }
}
