//! FindCoordinator. There are no coordinators, but librdkafka uses LZ4 only if this API is listed.

use spliceway_protocol::ErrorCode;
use spliceway_protocol::messages::{Coordinator, FindCoordinatorRequest, FindCoordinatorResponse};

use super::Context;

const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;
const SHARE_GROUP: i8 = 2;

pub(super) async fn handle(
    cx: &Context,
    request: FindCoordinatorRequest,
) -> FindCoordinatorResponse {
    let (error_code, message) = match (request.key_type, cx.version) {
        (GROUP | TRANSACTION, _) | (SHARE_GROUP, 6..) => {
            (ErrorCode::COORDINATOR_NOT_AVAILABLE, "Spliceway has no groups or transactions.")
        }
        _ => (ErrorCode::INVALID_REQUEST, "Unknown type of coordinator."),
    };
    let coordinator = |key| Coordinator {
        key,
        node_id: -1,
        host: String::new(),
        port: -1,
        error_code,
        error_message: Some(message.into()),
    };
    FindCoordinatorResponse {
        error_code,
        error_message: Some(message.into()),
        node_id: -1,
        port: -1,
        coordinators: request.coordinator_keys.into_iter().map(coordinator).collect(),
        ..Default::default()
    }
}
