//! Which errors are worth another attempt.

use spliceway_protocol::ErrorCode;
use spliceway_protocol::client::ClientError;

use crate::cli::text::plain;

/// An error code in an answer.
#[derive(Debug, thiserror::Error)]
#[error("{code}{}", message.as_ref().map(|text| format!(": {text}")).unwrap_or_default())]
pub struct Refused {
    code: ErrorCode,
    message: Option<String>,
}

impl Refused {
    pub(super) fn is_of_unknown_topic(&self) -> bool {
        matches!(self.code, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION | ErrorCode::UNKNOWN_TOPIC_ID)
    }

    /// Whether the same request may succeed later.
    pub fn is_passing(&self) -> bool {
        matches!(
            self.code,
            ErrorCode::NOT_CONTROLLER
                | ErrorCode::REQUEST_TIMED_OUT
                | ErrorCode::LEADER_NOT_AVAILABLE
                | ErrorCode::NOT_LEADER_OR_FOLLOWER
                | ErrorCode::OFFSET_NOT_AVAILABLE
                | ErrorCode::NOT_ENOUGH_REPLICAS
                | ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND
                | ErrorCode::COORDINATOR_NOT_AVAILABLE
                | ErrorCode::COORDINATOR_LOAD_IN_PROGRESS
                | ErrorCode::NOT_COORDINATOR
                | ErrorCode::UNSTABLE_OFFSET_COMMIT
        )
    }
}

/// An error that no further attempt can help.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Final(pub String);

pub fn check(code: ErrorCode, message: &Option<String>) -> Result<(), Refused> {
    if !code.is_error() {
        return Ok(());
    }
    Err(Refused { code, message: message.as_deref().filter(|text| !text.is_empty()).map(plain) })
}

/// The answer to a request that had one entry.
pub fn sole<T>(entries: Vec<T>) -> Result<T, Final> {
    entries.into_iter().next().ok_or_else(|| Final("the broker's answer is empty".into()))
}

/// Whatever goes wrong with a connection may pass, unless it is the credentials.
pub(super) fn is_passing(error: &anyhow::Error) -> bool {
    match (error.downcast_ref::<Refused>(), error.downcast_ref::<ClientError>()) {
        (Some(refused), _) => refused.is_passing(),
        (_, Some(ClientError::Authentication(_))) => false,
        (_, Some(ClientError::Tls(error))) => error.kind() != std::io::ErrorKind::InvalidData,
        _ => !error.is::<Final>(),
    }
}
