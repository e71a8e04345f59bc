//! SaslAuthenticate: one round of the mechanism that the client has chosen.

use spliceway_protocol::ErrorCode;
use spliceway_protocol::messages::{SaslAuthenticateRequest, SaslAuthenticateResponse};

use super::Context;
use crate::engine;
use crate::security::{Login, LoginError};

pub(super) async fn handle(
    cx: &Context,
    request: SaslAuthenticateRequest,
) -> SaslAuthenticateResponse {
    let refused = |error_code, message| SaslAuthenticateResponse {
        error_code,
        error_message: Some(message),
        ..Default::default()
    };
    let Some(login) = &cx.peer.login else {
        return refused(ErrorCode::ILLEGAL_SASL_STATE, "This listener does not use SASL.".into());
    };
    match answer_token(cx, login, &request.auth_bytes).await {
        Ok(token) => SaslAuthenticateResponse {
            auth_bytes: token.into(),
            session_lifetime_ms: login.lifetime().map_or(0, |it| it.as_millis() as i64),
            ..Default::default()
        },
        Err(error) => refused(error.code(), error.message()),
    }
}

/// A failure takes its time, which slows whoever guesses passwords.
pub async fn answer_token(
    cx: &Context,
    login: &Login,
    token: &[u8],
) -> Result<Vec<u8>, LoginError> {
    let answer = login.answer(&cx.image(), token).await;
    if answer.is_err() {
        engine::sleep(cx.node().settings.connection_failed_authentication_delay).await;
    }
    answer
}
