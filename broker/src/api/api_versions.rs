//! ApiVersions: which APIs this broker serves, and at which versions.

use spliceway_protocol::messages::{
    ApiVersionRange, ApiVersionsRequest, ApiVersionsResponse, FinalizedFeature, SupportedFeature,
};
use spliceway_protocol::{ApiKey, ErrorCode};

use super::{Context, SERVED};

/// Each is always on, at this level. At `transaction.version` 2, producers that can take a new
/// epoch for each transaction do (KIP-890).
const FEATURES: [(&str, i16); 2] = [("group.version", 1), ("transaction.version", 2)];

pub(super) async fn handle(cx: &Context, request: ApiVersionsRequest) -> ApiVersionsResponse {
    match check(cx, &request) {
        Ok(()) => ApiVersionsResponse {
            api_keys: SERVED.iter().copied().map(range).collect(),
            supported_features: FEATURES.map(supported).into(),
            finalized_features_epoch: 0,
            finalized_features: FEATURES.map(finalized).into(),
            ..Default::default()
        },
        Err(error_code) => ApiVersionsResponse { error_code, ..Default::default() },
    }
}

/// The answer to a version that we do not know, to be encoded as version 0. It tells the client
/// which version to try instead (KIP-511).
pub(super) fn unsupported_version() -> ApiVersionsResponse {
    ApiVersionsResponse {
        error_code: ErrorCode::UNSUPPORTED_VERSION,
        api_keys: vec![range(ApiKey::ApiVersions)],
        ..Default::default()
    }
}

fn check(cx: &Context, request: &ApiVersionsRequest) -> Result<(), ErrorCode> {
    let software = [&request.client_software_name, &request.client_software_version];
    if cx.version >= 3 && !software.into_iter().all(|text| is_software_label(text)) {
        return Err(ErrorCode::INVALID_REQUEST);
    }
    // A client may say whom it expects, in case the address has passed to another (KIP-1242).
    match (&request.cluster_id, request.node_id) {
        (None, -1) => Ok(()),
        (None, _) | (_, -1) => Err(ErrorCode::INVALID_REQUEST),
        (Some(cluster), node) => {
            let is_us = node == cx.node().id.0 && *cluster == cx.image().cluster_id().to_string();
            if is_us { Ok(()) } else { Err(ErrorCode::REBOOTSTRAP_REQUIRED) }
        }
    }
}

fn is_software_label(text: &str) -> bool {
    let is_word = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(is_word)
        && text.ends_with(is_word)
        && text.chars().all(|c| is_word(c) || matches!(c, '-' | '.'))
}

fn range(key: ApiKey) -> ApiVersionRange {
    let (oldest, max_version) = key.versions().into_inner();
    // librdkafka compresses only for a broker that lists Produce version 0, so Kafka lists it too.
    let min_version = if key == ApiKey::Produce { 0 } else { oldest };
    ApiVersionRange { api_key: key as i16, min_version, max_version }
}

fn supported((name, level): (&str, i16)) -> SupportedFeature {
    SupportedFeature { name: name.into(), min_version: level, max_version: level }
}

fn finalized((name, level): (&str, i16)) -> FinalizedFeature {
    FinalizedFeature { name: name.into(), min_version_level: level, max_version_level: level }
}
