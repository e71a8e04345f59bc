//! DescribeClientQuotas and AlterClientQuotas (KIP-546).

use crate::ErrorCode;

codes! {
    /// `SPECIFIED` matches every name, and the default.
    QuotaMatchType {
        EXACT = 0,
        DEFAULT = 1,
        SPECIFIED = 2,
    }
}

message! {
    struct DescribeClientQuotasRequest {
        components: Vec<QuotaFilter>,
        /// Leaves out entities that have parts of other types.
        strict: bool,
    }

    struct QuotaFilter {
        entity_type: String,
        match_type: QuotaMatchType,
        name: Option<String>,
    }

    struct DescribeClientQuotasResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<String>,
        entries: Option<Vec<DescribedQuotas>>,
    }

    struct DescribedQuotas {
        entity: Vec<QuotaEntityPart>,
        values: Vec<QuotaValue>,
    }

    struct QuotaEntityPart {
        entity_type: String,
        /// Null for the default.
        entity_name: Option<String>,
    }

    struct QuotaValue {
        key: String,
        value: f64,
    }

    struct AlterClientQuotasRequest {
        entries: Vec<QuotaAlteration>,
        validate_only: bool,
    }

    struct QuotaAlteration {
        entity: Vec<QuotaEntityPart>,
        ops: Vec<QuotaEdit>,
    }

    struct QuotaEdit {
        key: String,
        value: f64,
        remove: bool,
    }

    struct AlterClientQuotasResponse {
        throttle_time_ms: i32,
        entries: Vec<AlteredQuotas>,
    }

    struct AlteredQuotas {
        error_code: ErrorCode,
        error_message: Option<String>,
        entity: Vec<QuotaEntityPart>,
    }
}

impl QuotaEntityPart {
    pub const USER: &str = "user";
    pub const CLIENT_ID: &str = "client-id";
    pub const IP: &str = "ip";
}
