//! SaslHandshake: the client chooses a mechanism, to log in or to do so again.

use spliceway_protocol::ErrorCode;
use spliceway_protocol::messages::{SaslHandshakeRequest, SaslHandshakeResponse};

use super::Context;

pub(super) async fn handle(cx: &Context, request: SaslHandshakeRequest) -> SaslHandshakeResponse {
    let Some(login) = &cx.peer.login else {
        let error_code = ErrorCode::ILLEGAL_SASL_STATE;
        return SaslHandshakeResponse { error_code, ..Default::default() };
    };
    let chosen = login.choose(&request.mechanism, cx.version == 0);
    SaslHandshakeResponse {
        error_code: chosen.map_or_else(|error| error.code(), |()| ErrorCode::NONE),
        mechanisms: login.mechanisms().map(|mechanism| mechanism.name().into()).collect(),
    }
}
