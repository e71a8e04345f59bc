use bytes::Bytes;

use crate::ErrorCode;

message! {
    struct SaslHandshakeRequest {
        mechanism: String,
    }

    struct SaslHandshakeResponse {
        error_code: ErrorCode,
        mechanisms: Vec<String>,
    }

    struct SaslAuthenticateRequest {
        auth_bytes: Bytes,
    }

    struct SaslAuthenticateResponse {
        error_code: ErrorCode,
        error_message: Option<String>,
        auth_bytes: Bytes,
        /// Zero for a session that does not end (KIP-368).
        session_lifetime_ms: i64 [1..],
    }
}
