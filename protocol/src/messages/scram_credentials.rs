//! DescribeUserScramCredentials and AlterUserScramCredentials (KIP-554). A mechanism is 1 for
//! SCRAM-SHA-256 and 2 for SCRAM-SHA-512.

use bytes::Bytes;

use crate::ErrorCode;

message! {
    struct DescribeUserScramCredentialsRequest {
        /// Null or empty asks for all.
        users: Option<Vec<UserName>>,
    }

    struct UserName {
        name: String,
    }

    struct DescribeUserScramCredentialsResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<String>,
        results: Vec<DescribedUser>,
    }

    struct DescribedUser {
        user: String,
        error_code: ErrorCode,
        error_message: Option<String>,
        credential_infos: Vec<CredentialInfo>,
    }

    struct CredentialInfo {
        mechanism: i8,
        iterations: i32,
    }

    struct AlterUserScramCredentialsRequest {
        deletions: Vec<ScramCredentialDeletion>,
        upsertions: Vec<ScramCredentialUpsertion>,
    }

    struct ScramCredentialDeletion {
        name: String,
        mechanism: i8,
    }

    struct ScramCredentialUpsertion {
        name: String,
        mechanism: i8,
        iterations: i32,
        salt: Bytes,
        salted_password: Bytes,
    }

    struct AlterUserScramCredentialsResponse {
        throttle_time_ms: i32,
        results: Vec<AlteredUser>,
    }

    struct AlteredUser {
        user: String,
        error_code: ErrorCode,
        error_message: Option<String>,
    }
}
